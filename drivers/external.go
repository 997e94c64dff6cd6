package drivers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/caravan-scheduler/nomad/internal/wire/pluginrpc"
	"github.com/caravan-scheduler/nomad/internal/wire/pluginrpc/remote"
	"github.com/caravan-scheduler/nomad/plugins"
)

// launchTimeout bounds a plugin's handshake, and then its configuration. GPU libraries can
// take many seconds to wake their devices.
const launchTimeout = time.Minute

// executables returns the names of the programs in the plugin folder.
func executables(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// external is a plugin binary, and all that is needed to launch it again.
type external struct {
	path  string
	args  []string
	setup plugins.Setup
	log   hclog.Logger

	launched atomic.Bool
}

// errNoPlugin marks a program that never got as far as being configured.
var errNoPlugin = errors.New("not a working plugin of this release")

func (e *external) launch(ctx context.Context) (id pluginrpc.Identity, conn *grpc.ClientConn, kill func(), err error) {
	if e.launched.Swap(true) {
		e.log.Warn("plugin is down; launching it again")
	}
	cmd := exec.Command(e.path, e.args...)
	cmd.SysProcAttr = endWithAgent()
	client, conn, err := pluginrpc.Dial(&plugin.ClientConfig{Cmd: cmd, Logger: e.log, StartTimeout: launchTimeout, AutoMTLS: true})
	kill = func() { end(client) }
	if err != nil {
		kill()
		return id, nil, nil, fmt.Errorf("%w: %w", errNoPlugin, err)
	}
	ctx, cancel := context.WithTimeout(ctx, launchTimeout)
	defer cancel()
	if id, err = pluginrpc.Call[pluginrpc.Identity](ctx, conn, pluginrpc.ConfigureMethod, e.setup); err != nil {
		kill()
		return id, nil, nil, pluginrpc.Plain(err)
	}
	return id, conn, kill, nil
}

// end stops a plugin and removes its socket, which one that crashed has left behind.
func end(client *plugin.Client) {
	client.Kill()
	if at := client.ReattachConfig(); at != nil {
		if info, err := os.Lstat(at.Addr.String()); err == nil && info.Mode().Type() == fs.ModeSocket {
			_ = os.Remove(at.Addr.String()) // it is only litter
		}
	}
}

// addExternal launches the plugin of this name and files it as what it says it is.
func (s *Set) addExternal(ctx context.Context, cfg Config, name string) error {
	block := cfg.plugin(name)
	e := &external{
		path:  filepath.Join(cfg.PluginDir, name),
		args:  block.Args,
		setup: plugins.Setup{Config: block.Config, StateDir: filepath.Join(cfg.StateDir, "plugins", name)},
		log:   cfg.Logger.Named(name),
	}
	if err := os.MkdirAll(e.setup.StateDir, 0o700); err != nil {
		return err
	}
	id, first, kill, err := e.launch(ctx)
	if err != nil {
		return err
	}
	link := pluginrpc.NewLink(func(ctx context.Context) (*grpc.ClientConn, func(), error) {
		_, conn, kill, err := e.launch(ctx)
		return conn, kill, err
	})
	link.Adopt(first, kill)
	s.closers = append(s.closers, link.Close)

	switch {
	case id.Driver == "":
		s.Devices[name] = remote.NewDevice(link)
	case !cfg.allows(id.Driver):
		link.Close()
	case s.Drivers[id.Driver] != nil:
		return fmt.Errorf("there is already a driver %q; remove one of the two", id.Driver)
	default:
		s.Drivers[id.Driver], err = remote.NewDriver(ctx, link)
	}
	return err
}
