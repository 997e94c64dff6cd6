package autojoin

import (
	"cmp"
	"context"
	"net"
	"strconv"
	"strings"
)

var srvProvider = provider{
	keys:  []string{"service", "proto", "domain"},
	check: func(q *query) error { return q.require("service", "domain") },
	find:  findSRV,
}

// findSRV returns the targets of the records _service._proto.domain, with their ports.
func findSRV(ctx context.Context, q *query) (addrs []string, _ error) {
	_, records, err := net.DefaultResolver.LookupSRV(ctx, q.values["service"], cmp.Or(q.values["proto"], "tcp"), q.values["domain"])
	if len(records) == 0 { // an error beside records says only that others were malformed
		return nil, err
	}
	for _, record := range records {
		// The target "." says that there is no such service.
		if host := strings.TrimSuffix(record.Target, "."); host != "" {
			addrs = append(addrs, net.JoinHostPort(host, strconv.Itoa(int(record.Port))))
		}
	}
	return addrs, nil
}
