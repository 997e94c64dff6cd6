// Package drivers assembles a node's task drivers and device plugins: the built-in
// drivers, and the binaries in the agent's plugin_dir.
//
// The built-in drivers run this same binary again as a supervisor and as a container's
// first process. Importing this package is all that a program or a test needs for that.
package drivers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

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
	Dev bool
	// HasLogins says that people log in on this node, so no container may have one's uid by accident.
	HasLogins bool
	Logger    hclog.Logger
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

	builtIn builtInState
	closers []func()
	// onlyChecking is set by [Check] and [CheckFiles], and checkingFiles by the latter.
	onlyChecking, checkingFiles bool
}

// Open configures the drivers and launches the plugins. A bad setting is an error; a driver
// that does not work on this machine says so in its fingerprint.
func Open(ctx context.Context, cfg Config) (*Set, error) {
	s := &Set{Drivers: map[string]driver.Driver{}, Devices: map[string]device.Plugin{}}
	if err := s.open(ctx, cfg); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Check finds the settings of built-in drivers that [Open] would refuse. It starts and writes nothing.
// Only Linux has those drivers, so elsewhere it finds none.
func Check(cfg Config) error { return (&Set{}).check(cfg) }

// CheckFiles is [Check], and also reads the plugin folder and the certificates that the settings name.
func CheckFiles(cfg Config) error {
	if _, err := executables(cfg.PluginDir); err != nil && !errors.Is(err, fs.ErrPermission) { // the agent may be root where we are not
		return fmt.Errorf("reading plugin_dir: %w", err)
	}
	return (&Set{checkingFiles: true}).check(cfg)
}

func (s *Set) check(cfg Config) error {
	if runtime.GOOS != "linux" {
		return nil
	}
	s.Drivers, s.onlyChecking = map[string]driver.Driver{}, true
	defer s.Close()
	cfg.Logger = hclog.NewNullLogger()
	return s.addBuiltIn(cfg)
}

func (s *Set) open(ctx context.Context, cfg Config) (err error) {
	// Other processes are told these paths, and have other working folders.
	for _, dir := range []*string{&cfg.DataDir, &cfg.StateDir, &cfg.PluginDir} {
		if *dir != "" {
			if *dir, err = filepath.Abs(*dir); err != nil {
				return err
			}
		}
	}
	if err := s.addBuiltIn(cfg); err != nil {
		return err
	}
	names, err := executables(cfg.PluginDir)
	if err != nil {
		return fmt.Errorf("reading plugin_dir: %w", err)
	}
	for _, name := range names {
		if err := s.addExternal(ctx, cfg, name); errors.Is(err, errNoPlugin) {
			cfg.Logger.Error("skipping a program in plugin_dir", "name", name, "error", err)
		} else if err != nil {
			return fmt.Errorf("plugin %q: %w", name, err)
		}
	}
	for _, block := range cfg.Plugins {
		if !slices.Contains(names, block.Name) && !slices.Contains(builtIn, block.Name) {
			cfg.Logger.Warn("plugin block has no effect: plugin_dir has no such program", "name", block.Name, "plugin_dir", cfg.PluginDir)
		} else if slices.Contains(builtIn, block.Name) && len(block.Args) > 0 {
			cfg.Logger.Warn("args has no effect in the plugin block of a built-in driver", "name", block.Name)
		}
	}
	return nil
}

// builtIn names the drivers that need no plugin.
var builtIn = []string{"docker", "exec", "host", "java", "qemu", "raw_exec"}

// plugin merges the blocks of one name. Later ones win, key by key.
func (c Config) plugin(name string) Plugin {
	merged := Plugin{Name: name, Config: map[string]any{}}
	for _, block := range c.Plugins {
		if block.Name == name {
			maps.Copy(merged.Config, block.Config)
			if block.Args != nil {
				merged.Args = block.Args
			}
		}
	}
	return merged
}

// list returns the words of the first of these options that is set.
func (c Config) list(options ...string) (words []string, set bool) {
	for _, option := range options {
		if text, set := c.Options[option]; set {
			return strings.Fields(strings.ReplaceAll(text, ",", " ")), true
		}
	}
	return nil, false
}

func (c Config) allows(name string) bool {
	allowed, _ := c.list("driver.allowlist", "driver.whitelist")
	denied, _ := c.list("driver.denylist", "driver.blacklist")
	return (len(allowed) == 0 || slices.Contains(allowed, name)) && !slices.Contains(denied, name)
}

// Close ends the plugins and all background work. Tasks keep running.
func (s *Set) Close() {
	for _, closer := range s.closers {
		closer()
	}
}
