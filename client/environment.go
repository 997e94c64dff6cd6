package client

import (
	"os/user"
	"slices"

	"github.com/caravan-scheduler/nomad/internal/machine/hostenv"
)

// inheritedEnv returns the variables that tasks get from the agent. systemd sets no HOME for a
// service that runs as root, and many programs need one, so the agent's account fills the gaps.
func inheritedEnv(denied []string) map[string]string {
	env := hostenv.Public(denied...)
	account, err := user.Current()
	if err != nil {
		return env // as in a container whose user has only a number
	}
	for name, value := range map[string]string{"HOME": account.HomeDir, "USER": account.Username, "LOGNAME": account.Username} {
		if env[name] == "" && !slices.Contains(denied, name) {
			env[name] = value
		}
	}
	return env
}
