package nodeproto

import (
	"net/url"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

// FindLogsPath is a GET that a node serves only on its session with a server. Its parameters are
// a [LogsQuery], and its reply is a [model.KeptLogsResponse]. The server checks who may see it.
const FindLogsPath = "/node/v1/find-logs"

// MaxFoundLogs bounds a node's reply to a search for logs, and a server's.
const MaxFoundLogs = 1000

// LogsQuery picks allocations whose logs a node has. An empty field picks all.
type LogsQuery struct {
	AllocPrefix, Namespace, JobID string
	OnlyFailed                    bool
}

// Matches reports whether the query picks these logs.
func (q LogsQuery) Matches(logs *model.KeptLogs) bool {
	return strings.HasPrefix(logs.AllocID, q.AllocPrefix) &&
		(q.Namespace == "" || q.Namespace == logs.Namespace) &&
		(q.JobID == "" || q.JobID == logs.JobID) &&
		(logs.Failed || !q.OnlyFailed)
}

// Encode returns the query as the parameters of a URL.
func (q LogsQuery) Encode() string {
	params := url.Values{"prefix": {q.AllocPrefix}, "namespace": {q.Namespace}, "job": {q.JobID}}
	if q.OnlyFailed {
		params.Set("failed", "true")
	}
	return params.Encode()
}

// DecodeLogsQuery reads what [LogsQuery.Encode] wrote.
func DecodeLogsQuery(params url.Values) LogsQuery {
	return LogsQuery{AllocPrefix: params.Get("prefix"), Namespace: params.Get("namespace"), JobID: params.Get("job"), OnlyFailed: params.Has("failed")}
}

// AddLogs adds logs to a reply, which keeps the newest [MaxFoundLogs] and names each allocation once.
func AddLogs(reply *model.KeptLogsResponse, logs []*model.KeptLogs) {
	if len(logs) == 0 {
		return
	}
	all := slices.Concat(reply.Logs, logs)
	slices.SortFunc(all, func(a, b *model.KeptLogs) int {
		if order := b.EndedAt.Compare(a.EndedAt); order != 0 {
			return order
		}
		return strings.Compare(a.AllocID, b.AllocID)
	})
	all = slices.CompactFunc(all, func(a, b *model.KeptLogs) bool { return a.AllocID == b.AllocID })
	reply.Logs = all[:min(len(all), MaxFoundLogs)]
	reply.Truncated = reply.Truncated || len(all) > MaxFoundLogs
}
