//go:build unix

package artifact

import (
	"os/exec"
	"syscall"

	"github.com/caravan-scheduler/nomad/internal/machine/runas"
)

// detach has a program run as an account. Cancelling it ends its helpers too, since git's do the downloading.
func detach(cmd *exec.Cmd, account runas.Account) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if account == runas.Agent {
		return nil
	}
	uid, gid, err := account.IDs()
	if err != nil {
		return err
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return nil
}
