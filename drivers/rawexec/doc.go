// Package rawexec is the raw_exec driver: it runs a command on the host, as the agent's
// user unless the task names another, with no isolation and no limits. It needs no root.
package rawexec
