// Package device defines what finds a node's devices and hands them to tasks. A device
// plugin is a binary in the agent's plugin_dir that calls plugins.ServeDevice.
//
// A plugin does not track who holds what: the scheduler does, and never gives one ID to
// two tasks. A plugin can therefore be restarted at any time.
package device

import (
	"context"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Plugin manages one family of devices. Its methods may be called concurrently.
type Plugin interface {
	// Fingerprint lists the devices and their health. The agent asks every few seconds.
	Fingerprint(ctx context.Context) ([]*model.DeviceGroup, error)
	// Reserve says how a task reaches these devices. It is called before each start.
	Reserve(ctx context.Context, ids []string) (*Reservation, error)
	// Stats reads the devices' measurements once.
	Stats(ctx context.Context) ([]*model.DeviceGroupStats, error)
}

// Reservation is what the agent adds to a task that holds devices. Mounts are left out for
// a driver without isolation, whose tasks see the host's files. Devices lists all that the task may open.
type Reservation struct {
	// Env has variables that a job cannot override.
	Env     map[string]string
	Mounts  []driver.Mount
	Devices []driver.Device
	// IsolatedEnv is for a task that can open no devices but these, where they may have other
	// numbers. Its variables replace those of the same names in Env, and a job may override them.
	IsolatedEnv map[string]string `json:",omitempty"`
}
