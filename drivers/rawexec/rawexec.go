//go:build linux

package rawexec

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/drivers/supervisor"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Config is the driver's plugin block.
type Config struct {
	// Enabled is off by default, because a task can do all that the agent can.
	Enabled bool `hcl:"enabled,optional"`
	// NoCgroups leaves tasks in the agent's cgroup.
	NoCgroups bool `hcl:"no_cgroups,optional"`
}

// Driver is the raw_exec driver.
type Driver struct {
	*supervisor.Client
	Config       Config
	CgroupParent string
}

// Capabilities implements [driver.Driver].
func (*Driver) Capabilities() driver.Capabilities {
	return driver.Capabilities{Isolation: driver.IsolationNone}
}

// Fingerprint implements [driver.Driver].
func (d *Driver) Fingerprint(context.Context) model.DriverInfo {
	if !d.Config.Enabled {
		return supervisor.Fingerprint("raw_exec", supervisor.ErrDisabled)
	}
	return supervisor.Fingerprint("raw_exec", nil)
}

// Start implements [driver.Driver].
func (d *Driver) Start(ctx context.Context, task *driver.Task, _ func(string)) (driver.Handle, error) {
	return d.LaunchAs(ctx, task, d.spec)
}

func (d *Driver) spec(task *driver.Task) (*supervisor.Spec, error) {
	switch {
	case !d.Config.Enabled:
		return nil, errors.New(`raw_exec is off on this node; plugin "raw_exec" { config { enabled = true } } turns it on`)
	case len(task.Mounts) > 0:
		return nil, fmt.Errorf("raw_exec cannot mount %s; use exec or docker", task.Mounts[0].TaskPath)
	}
	var config jobspec.RawExecConfig
	if err := jobspec.DecodeConfig(task.Config, &config); err != nil {
		return nil, err
	}
	spec := &supervisor.Spec{Task: *task, Args: append([]string{config.Command}, config.Args...), WorkDir: config.WorkDir}
	if !d.Config.NoCgroups {
		spec.CgroupParent = d.CgroupParent
	}
	if task.User == "" {
		return spec, nil
	}
	account, err := supervisor.LookUpAccount(task.User)
	switch {
	case err != nil:
		return nil, err
	case os.Geteuid() == 0 && task.Confined: // or this driver would be a way round limits and device rules
		spec.Account, spec.CgroupParent, spec.Personal = account, d.CgroupParent, &supervisor.Personal{WorkDir: task.Dir}
	case task.Confined:
		return nil, errors.New("running a task as its job's owner takes an agent that runs as root")
	case os.Geteuid() == 0:
		spec.Account = account
	case int(account.Uid) != os.Geteuid():
		return nil, fmt.Errorf("running a task as %q takes an agent that runs as root", task.User)
	}
	return spec, nil
}
