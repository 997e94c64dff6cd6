package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/client/fingerprint"
	"github.com/caravan-scheduler/nomad/drivers"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
)

var errNoHostVolume = errors.New("the path does not exist")

// obstacles returns what on this machine would keep the agent from starting. It writes nothing, starts
// no plugin, and leaves the agent's ports alone, since the agent may be running.
func (c *Config) obstacles() []error {
	_, tlsErr := transport.NewTLS(c.Region, c.TLSConfig)
	_, consulErr := consul.New(c.Consul)
	_, vaultErr := c.vaultClients()
	_, httpErr := c.tryEndpoint("http", c.Addresses.HTTP, c.AdvertiseAddrs.HTTP, c.Ports.HTTP)
	all := append(c.pathObstacles(), c.checkSystem(), c.TrySyslog(), tlsErr, consulErr, vaultErr, httpErr)
	if c.Server.Enabled {
		_, rpcErr := c.tryEndpoint("rpc", c.Addresses.RPC, c.AdvertiseAddrs.RPC, c.Ports.RPC)
		serf, serfErr := c.tryEndpoint("serf", c.Addresses.Serf, c.AdvertiseAddrs.Serf, c.Ports.Serf)
		if serfErr == nil {
			_, serfErr = serf.advertisedForGossip()
		}
		all = append(all, rpcErr, serfErr)
	}
	if c.Client.Enabled {
		all = append(all, c.clientObstacles()...)
	}
	return slices.DeleteFunc(all, func(err error) bool { return err == nil })
}

// checkSystem is not part of check, since a laptop may validate the files of a Linux client.
func (c *Config) checkSystem() error {
	switch {
	case runtime.GOOS == "linux":
		return nil
	case c.Client.Enabled:
		return fmt.Errorf("a client needs Linux, and this is %s; for a server alone, add -client=false", runtime.GOOS)
	case c.SocketPath != "":
		return fmt.Errorf("socket_path needs Linux, and this is %s", runtime.GOOS)
	}
	return nil
}

// tryEndpoint also finds out whether the machine has each address, by listening there on a port that is free.
func (c *Config) tryEndpoint(name, address, advertise string, port int) (endpoint, error) {
	e, err := c.resolve(name, address, advertise, port)
	for _, bind := range e.binds {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(bind.Addr(), 0).String())
		if err != nil {
			return e, fmt.Errorf("the %s bind address: %w", name, err)
		}
		_ = listener.Close() // it served nobody
	}
	return e, err
}

func (c *Config) clientObstacles() []error {
	all := []error{
		drivers.CheckFiles(c.driverConfig()),
		fingerprint.CheckNetwork(fingerprint.Config{Interface: c.Client.NetworkInterface, HostNetworks: c.Client.HostNetworks, Logger: hclog.NewNullLogger()}),
	}
	for _, volume := range c.Client.HostVolumes {
		_, err := os.Stat(volume.Path)
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w: %s", errNoHostVolume, volume.Path)
		}
		if err != nil {
			all = append(all, fmt.Errorf("host_volume %q: %w", volume.Name, err))
		}
	}
	return all
}

func (c *Config) driverConfig() drivers.Config {
	return drivers.Config{
		DataDir: c.DataDir, PluginDir: c.pluginDir(), Plugins: c.Plugins, Options: c.Client.Options, ChrootEnv: c.Client.ChrootEnv,
	}
}

func (c *Config) pluginDir() string { return cmp.Or(c.PluginDir, filepath.Join(c.DataDir, "plugins")) }

// pathObstacles finds what stands where the agent would make a folder, a file or its socket.
func (c *Config) pathObstacles() (all []error) {
	const file fs.FileMode = 0
	try := func(used bool, key, path string, want fs.FileMode) {
		if !used || path == "" {
			return
		}
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission): // the agent may be root where we are not
		case err != nil:
			all = append(all, fmt.Errorf("%s: %w", key, err))
		case want == fs.ModeDir && !info.IsDir():
			all = append(all, fmt.Errorf("%s: %s is not a folder", key, path))
		case want == fs.ModeSocket && info.Mode().Type() != fs.ModeSocket:
			all = append(all, fmt.Errorf("%s: %s exists and is not a socket", key, path))
		case want == file && info.IsDir() && !os.IsPathSeparator(path[len(path)-1]):
			all = append(all, fmt.Errorf("%s: %s is a folder; name a file, or end the path with a slash", key, path))
		}
	}
	try(true, "data_dir", c.DataDir, fs.ModeDir)
	try(c.Server.Enabled, "server.data_dir", c.Server.DataDir, fs.ModeDir)
	try(c.Client.Enabled, "client.state_dir", c.Client.StateDir, fs.ModeDir)
	try(c.Client.Enabled, "client.alloc_dir", c.Client.AllocDir, fs.ModeDir)
	try(true, "socket_path", c.SocketPath, fs.ModeSocket)
	try(true, "log_file", c.LogFile, file)
	try(true, "audit_file", c.AuditFile, file)
	return all
}
