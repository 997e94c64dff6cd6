//go:build !unix

package variable

import (
	"os/exec"
	"syscall"
)

// processGroup reaches only the command itself here, and cannot end it if this process is killed.
type processGroup struct{ cmd *exec.Cmd }

func newProcessGroup() (*processGroup, error) { return new(processGroup), nil }

func (g *processGroup) start(cmd *exec.Cmd) error {
	g.cmd = cmd
	return cmd.Start()
}

func (g *processGroup) signal(sig syscall.Signal) error { return g.cmd.Process.Signal(sig) }

func (*processGroup) dismiss() {}
