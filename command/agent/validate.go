package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"regexp"

	"github.com/caravan-scheduler/nomad/command/cli"
)

// The values of -machine.
const (
	thisMachine  = "this"
	otherMachine = "other"
)

var validateCommand = cli.Command{
	Name:    "config validate",
	Args:    "<file>...",
	Summary: "Check an agent's configuration without starting it",
	Help: `Takes files and folders, and merges them as the agent would. It also reads the
certificates, and tries the addresses and paths on this machine. What may be
different by the time that the agent starts gets only a warning: a missing host
volume, a relative path, a host name without a domain, and the lack of a private
address. With -machine=this those fail too. With -machine=other, it only reads
the configuration.`,
	Example: "nomad config validate /etc/nomad.d",
	Local:   true,
	Setup: func(f *cli.Flags) cli.Run {
		machine := f.Choice("machine", "Where the agent is to run", thisMachine, otherMachine)
		return func(_ context.Context, c *cli.Call) error { return validate(c, *machine) }
	},
}

func validate(c *cli.Call, machine string) error {
	cfg, err := sources{paths: c.Args}.load()
	for _, warning := range cfg.Warnings {
		c.Warn(warning)
	}
	if err != nil {
		return err
	}
	var faults []error
	if machine != otherMachine {
		for _, obstacle := range cfg.obstacles() {
			if machine != thisMachine && mayPass(obstacle) {
				c.Warn("as this machine is now, the agent would not start: " + obstacle.Error())
			} else {
				faults = append(faults, obstacle)
			}
		}
	}
	if len(faults) > 0 {
		return fmt.Errorf("the agent would not start on this machine (if it is for another, add -machine=other):\n%w", errors.Join(faults...))
	}
	c.Printf("Configuration is valid!")
	return nil
}

var shortHostName = regexp.MustCompile(`^[\w-]+$`)

// mayPass reports whether an obstacle lies in what the agent finds around it as it starts: its working
// folder, its search domains, and the network and mounts that come up during a boot.
func mayPass(obstacle error) bool {
	if lookup, ok := errors.AsType[*net.DNSError](obstacle); ok {
		return shortHostName.MatchString(lookup.Name)
	}
	if errors.Is(obstacle, errNoPrivateAddress) || errors.Is(obstacle, errNoHostVolume) {
		return true
	}
	file, ok := errors.AsType[*fs.PathError](obstacle)
	return ok && errors.Is(file, fs.ErrNotExist) && !filepath.IsAbs(file.Path)
}
