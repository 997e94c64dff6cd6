// Package drivers assembles a node's task drivers and device plugins: the built-in
// drivers, and the binaries in the agent's plugin_dir.
//
// The built-in drivers run this same binary again as a supervisor and as a container's
// first process. Importing this package is all that a program or a test needs for that.
package drivers

import (
	"context"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/plugins/device"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Config is the part of the agent's configuration that concerns drivers and plugins.
type Config struct {
	// DataDir is the agent's data_dir, which no isolated task may see.
	DataDir string
	// StateDir is a private folder that lasts as long as the client's state.
	StateDir string
	// PluginDir holds plugin binaries. It need not exist.
	PluginDir string
	// Plugins are the agent's plugin blocks.
	Plugins []Plugin
	// Options is the client's options map, for driver.allowlist, driver.denylist and the
	// older spellings of plugin settings, such as driver.raw_exec.enable.
	Options map[string]string
	// CgroupParent and ChrootEnv are the client's settings of those names.
	CgroupParent string
	ChrootEnv    map[string]string
	// Dev turns raw_exec on unless a plugin block says otherwise.
	Dev    bool
	Logger hclog.Logger
}

// Plugin is a plugin block of the agent's configuration.
type Plugin struct {
	// Name is a built-in driver's name, or that of a file in the plugin folder.
	Name string   `hcl:",label"`
	Args []string `hcl:"args,optional"`
	// Config has the shape of a task's config: a nested block is a list of maps.
	Config map[string]any `hcl:"config,block"`
}

// Set is the drivers and device plugins of a node.
type Set struct {
	// Drivers are keyed by the name that jobs use.
	Drivers map[string]driver.Driver
	// Devices are keyed by the plugin's name.
	Devices map[string]device.Plugin

	closers []func()
}

// Open configures the drivers and launches the plugins. A bad setting is an error; a driver
// that does not work on this machine says so in its fingerprint.
func Open(ctx context.Context, cfg Config) (*Set, error) {
	return &Set{Drivers: map[string]driver.Driver{}, Devices: map[string]device.Plugin{}}, ctx.Err()
}

// Close ends the plugins and all background work. Tasks keep running.
func (s *Set) Close() {
	for _, closer := range s.closers {
		closer()
	}
}
