//go:build !unix

package artifact

import (
	"os/exec"

	"github.com/caravan-scheduler/nomad/internal/machine/runas"
)

// detach has nothing to do: no agent is root here, so the account is its own.
func detach(*exec.Cmd, runas.Account) error { return nil }
