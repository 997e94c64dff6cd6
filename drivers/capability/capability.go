// Package capability decides which Linux capabilities a task gets, by one rule for every
// driver: the default set, within what the operator allows, changed as the task asks.
package capability

import (
	"fmt"
	"slices"
	"strings"

	linux "github.com/moby/sys/capability"
)

// Default is what a task gets unless it asks otherwise, and what operators allow unless
// they say otherwise. It is Docker's default without net_raw, which can forge packets.
func Default() []string {
	return []string{
		"audit_write", "chown", "dac_override", "fowner", "fsetid", "kill", "mknod",
		"net_bind_service", "setfcap", "setgid", "setpcap", "setuid", "sys_chroot",
	}
}

// Parse turns names such as "net_raw", "CAP_NET_RAW" or "all" into sorted ones like "CAP_NET_RAW".
func Parse(names []string) ([]string, error) {
	var parsed []string
	for _, name := range names {
		bare, before := strings.TrimPrefix(strings.ToLower(name), "cap_"), len(parsed)
		for _, known := range linux.ListKnown() {
			if bare == "all" || bare == known.String() {
				parsed = append(parsed, "CAP_"+strings.ToUpper(known.String()))
			}
		}
		if len(parsed) == before {
			return nil, fmt.Errorf("unknown capability %q", name)
		}
	}
	slices.Sort(parsed)
	return slices.Compact(parsed), nil
}

// Resolve returns a task's capabilities, and those of them that it asked for. Dropping comes
// before adding, so a task can drop "all" and add what it needs.
func Resolve(allow, add, drop []string) (granted, added []string, err error) {
	granted = Default()
	for _, list := range []*[]string{&granted, &allow, &add, &drop} {
		if *list, err = Parse(*list); err != nil {
			return nil, nil, err
		}
	}
	for _, name := range add {
		if !slices.Contains(allow, name) {
			return nil, nil, fmt.Errorf("capability %s is not in this node's allow_caps", name)
		}
	}
	granted = slices.DeleteFunc(granted, func(name string) bool {
		return !slices.Contains(allow, name) || slices.Contains(drop, name) || slices.Contains(add, name)
	})
	granted = append(granted, add...)
	slices.Sort(granted)
	return granted, add, nil
}
