//go:build unix

package slurm

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// propagatedLimits returns the bash that gives a process the caller's soft limits on its stack and on core
// files, as scripts that run "ulimit -s unlimited" ahead of srun expect. Other limits stay the node's:
// a login node's on CPU time or locked memory would break jobs.
func propagatedLimits(given settings) string {
	limits := []struct {
		name, flag string
		resource   int
	}{{"stack", "-s", unix.RLIMIT_STACK}, {"core", "-c", unix.RLIMIT_CORE}}
	var b strings.Builder
	for _, l := range limits {
		if given.has("propagate") && !strings.Contains(strings.ToLower(given["propagate"]), l.name) {
			continue
		}
		var limit unix.Rlimit
		_ = unix.Getrlimit(l.resource, &limit) // it fails only for an unknown resource
		kilobytes := "unlimited"
		if limit.Cur != unix.RLIM_INFINITY {
			kilobytes = fmt.Sprint(limit.Cur / 1024)
		}
		// As in Slurm, a value above the node's hard limit is reported, and the program runs all the same.
		fmt.Fprintf(&b, "ulimit -S %s %s\n", l.flag, kilobytes)
	}
	return b.String()
}
