//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/drivers/supervisor"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Config is the driver's plugin block.
type Config struct {
	// Enabled is on by default, since a task can do no more than its owner could from a shell.
	Enabled bool `hcl:"enabled,optional"`
}

// Driver is the host driver.
type Driver struct {
	*supervisor.Client
	Config       Config
	CgroupParent string
}

// Capabilities implements [driver.Driver].
func (*Driver) Capabilities() driver.Capabilities {
	return driver.Capabilities{Isolation: driver.IsolationNone, Resumes: true}
}

// Fingerprint implements [driver.Driver].
func (d *Driver) Fingerprint(context.Context) model.DriverInfo {
	if !d.Config.Enabled {
		return supervisor.Fingerprint("host", supervisor.ErrDisabled)
	}
	return supervisor.Fingerprint("host", supervisor.CheckLimits())
}

// Start implements [driver.Driver].
func (d *Driver) Start(ctx context.Context, task *driver.Task, _ func(string)) (driver.Handle, error) {
	return d.LaunchAs(ctx, task, d.spec)
}

func (d *Driver) spec(task *driver.Task) (*supervisor.Spec, error) {
	switch {
	case !d.Config.Enabled:
		return nil, errors.New("the host driver is off on this node")
	case task.User == "":
		return nil, errors.New("the host driver runs nothing for a job whose owner has no account")
	case len(task.Mounts) > 0:
		return nil, fmt.Errorf("the host driver cannot mount %s; its tasks see the node's own files", task.Mounts[0].TaskPath)
	}
	var config jobspec.HostConfig
	if err := jobspec.DecodeConfig(task.Config, &config); err != nil {
		return nil, err
	}
	account, err := supervisor.LookUpAccount(task.User)
	if err != nil {
		return nil, err
	}
	workDir := config.WorkDir
	if !filepath.IsAbs(workDir) {
		workDir = filepath.Join("/", task.Env["HOME"], workDir)
	}
	return &supervisor.Spec{
		Task:         *task,
		Args:         append([]string{config.Command}, config.Args...),
		Account:      account,
		CgroupParent: d.CgroupParent,
		Personal:     &supervisor.Personal{WorkDir: workDir, Stdout: config.Stdout, Stderr: config.Stderr},
	}, nil
}
