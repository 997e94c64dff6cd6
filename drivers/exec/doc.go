// Package exec is the exec driver: it runs a command in namespaces and a cgroup of its own,
// with the task's folder as its root and the host's programs mounted read-only. It decides
// what a task may have; the supervisor builds that and runs it.
//
// Invariant: no task sees the agent's data_dir, or has a capability or a user that the operator has not allowed.
package exec
