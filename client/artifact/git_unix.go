//go:build unix

package artifact

import (
	"os/exec"
	"syscall"
)

// cancelWithChildren makes cancelling git end its helpers too, since they do the downloading.
func cancelWithChildren(git *exec.Cmd) {
	git.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	git.Cancel = func() error { return syscall.Kill(-git.Process.Pid, syscall.SIGKILL) }
}
