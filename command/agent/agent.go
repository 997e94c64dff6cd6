package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/client"
	"github.com/caravan-scheduler/nomad/internal/agentlog"
	"github.com/caravan-scheduler/nomad/internal/machine/mounts"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/internal/version"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/nomad"
	"github.com/caravan-scheduler/nomad/nomad/cluster"
)

// agent is a server, a client or both, behind one HTTP port.
type agent struct {
	cfg   *Config
	log   *agentlog.Log
	audit *agentlog.Log // or nil
	tls   *transport.TLS

	http, rpc, serf endpoint
	listeners       []net.Listener
	// passed has the listeners from systemd that do not serve the HTTP port, by address.
	passed map[netip.AddrPort]net.Listener
	// mux holds the agent's own routes, and on a server all the others too.
	mux *httpapi.Mux

	server *nomad.Server  // or nil
	client *client.Client // or nil
	link   *transport.Link
	consul *consul.Client // or nil
	vaults map[string]*vault.Client

	// scratch is the data folder of -dev, which goes when the agent does.
	scratch string
}

// newAgent opens the ports and the state. If it succeeds, the caller must call run.
func newAgent(cfg *Config, log *agentlog.Log) (*agent, error) {
	a := &agent{cfg: cfg, log: log}
	if err := a.open(); err != nil {
		if a.server != nil {
			a.server.Cluster.Close()
		}
		return nil, errors.Join(err, a.release())
	}
	a.mux.Audit = a.auditLogger()
	a.addRoutes()
	a.announce()
	return a, nil
}

func (a *agent) open() (err error) {
	cfg := a.cfg
	if a.passed, err = takePassedListeners(); err != nil {
		return err
	}
	if err := cfg.checkSystem(); err != nil {
		return err
	}
	if cfg.DevConnect && os.Geteuid() != 0 {
		return errors.New("-dev-connect needs root, to give each allocation a network of its own")
	}
	if a.tls, err = transport.NewTLS(cfg.Region, cfg.TLSConfig); err != nil {
		return err
	}
	if cfg.Server.Standalone {
		a.tls.Seal()
	}
	if cfg.ACL.Enabled {
		a.tls.DoubtStrangers()
	}
	if a.consul, err = consul.New(cfg.Consul); err != nil {
		return err
	}
	if a.vaults, err = cfg.vaultClients(); err != nil {
		return err
	}
	if a.http, err = cfg.resolve("http", cfg.Addresses.HTTP, cfg.AdvertiseAddrs.HTTP, cfg.Ports.HTTP); err != nil {
		return err
	}
	for _, bind := range a.http.binds {
		if err := a.listenForHTTP(bind); err != nil {
			return err
		}
	}
	if cfg.SocketPath != "" { // so the machine has other accounts
		if err := a.listenOnAllOfLocalhost(); err != nil {
			return err
		}
		listener, err := a.listenOnSocket()
		if err != nil {
			return fmt.Errorf("socket_path: %w", err)
		}
		a.listeners = append(a.listeners, listener)
	}
	a.servePassedLocalhost()
	if cfg.Client.Enabled {
		useTasksUmask()
	}
	if cfg.DataDir == "" {
		if a.scratch, err = os.MkdirTemp("", "nomad-dev-"); err != nil {
			return err
		}
		cfg.DataDir = a.scratch
		err = os.Chmod(a.scratch, 0o711) // tasks of other users pass through it
	}
	if err = cmp.Or(err, os.MkdirAll(cfg.DataDir, 0o711)); err != nil {
		return fmt.Errorf("data_dir: %w", err)
	}
	if err := a.openAudit(); err != nil {
		return err
	}
	if cfg.Server.Enabled {
		if err := a.openServer(); err != nil {
			return err
		}
	}
	if cfg.Client.Enabled {
		return a.openClient()
	}
	return nil
}

func (a *agent) listen(name string, bind netip.AddrPort, limit int) (net.Listener, error) {
	listener, err := net.Listen("tcp", bind.String())
	if err != nil {
		return nil, fmt.Errorf("ports.%s: %w", name, err)
	}
	return transport.LimitPerHost(listener, limit, a.log.Named(name)), nil
}

func (a *agent) openServer() (err error) {
	cfg := a.cfg
	if a.rpc, err = cfg.resolve("rpc", cfg.Addresses.RPC, cfg.AdvertiseAddrs.RPC, cfg.Ports.RPC); err != nil {
		return err
	}
	if a.serf, err = cfg.resolve("serf", cfg.Addresses.Serf, cfg.AdvertiseAddrs.Serf, cfg.Ports.Serf); err != nil {
		return err
	}
	place := cluster.Config{
		Name: cfg.NodeName, Region: cfg.Region, Datacenter: cfg.Datacenter,
		Dir:          cmp.Or(cfg.Server.DataDir, filepath.Join(cfg.DataDir, "server")),
		InMemory:     a.scratch != "" && cfg.Server.DataDir == "",
		RPCAdvertise: a.rpc.advertise, RPCHandshakeTimeout: cfg.Limits.RPCHandshakeTimeout, TLS: a.tls,
		GossipBind: a.serf.binds[0],
		Autopilot:  cfg.Autopilot,
		Logger:     a.log.Named("server"),
	}
	if place.GossipAdvertise, err = a.serf.advertisedForGossip(); err != nil {
		return err
	}
	if place.RPC, err = a.listen("rpc", a.rpc.binds[0], cfg.Limits.RPCMaxConnsPerClient); err != nil {
		return err
	}
	cfg.ACL.HasSocket, cfg.ACL.Dev = cfg.SocketPath != "", cfg.DevMode
	if a.server, err = nomad.New(cfg.Server, cfg.ACL, cfg.vaults(), cfg.Consul, place); err != nil {
		return err
	}
	a.mux = a.server.Mux
	return nil
}

func (a *agent) openClient() (err error) {
	cfg, servers := a.cfg, a.cfg.clientServers()
	var ownServer []string
	if a.server != nil {
		servers = append(slices.Clone(servers), a.rpc.local())
		ownServer = []string{a.rpc.local(), a.rpc.advertise}
	}
	if len(servers) == 0 && !a.joinsThroughConsul() {
		a.log.Warn("this client has no server to register with; set client.servers or client.server_join")
	}
	if cfg.DevMode && !cfg.DevConnect && cfg.Client.NetworkInterface == "" {
		cfg.Client.NetworkInterface = loopbackInterface()
	}
	a.link = transport.NewLink(transport.LinkConfig{Servers: servers.Addresses(), OwnServer: ownServer, TLS: a.tls, Logger: a.log.Named("rpc")})
	if a.client, err = client.New(cfg.Client, client.Agent{
		Name: cfg.NodeName, Datacenter: cfg.Datacenter,
		DataDir: cfg.DataDir, PluginDir: cfg.pluginDir(), Plugins: cfg.Plugins,
		HTTPAddr: a.http.advertise, TLSEnabled: cfg.TLSConfig.HTTP, ACLEnabled: cfg.ACL.Enabled, Dev: cfg.DevMode, HasLogins: cfg.SocketPath != "",
		Logger: a.log, Audit: a.auditLogger(), Transport: a.link, SetServers: a.link.SetServers, Consul: a.consul, Vaults: a.vaults,
		API: refuseSessions(http.HandlerFunc(a.route)),
	}); err != nil {
		return err
	}
	if a.mux == nil {
		a.mux = a.clientMux()
	}
	a.link.Offer(a.client.Identity(), a.sessionHandler())
	return nil
}

// announce says what is about to run, and whether strangers can use it.
func (a *agent) announce() {
	cfg := a.cfg
	about := []any{"version", version.Number, "name", cfg.NodeName, "region", cfg.Region, "datacenter", cfg.Datacenter, "http", a.http.advertise}
	if a.server != nil {
		about = append(about, "rpc", a.rpc.advertise, "serf", a.serf.advertise)
	}
	if a.client != nil {
		about = append(about, "node_id", a.client.NodeID())
	}
	a.log.Info("Caravan agent started", about...)
	if lacks := a.missingDefences(); len(lacks) > 0 {
		a.log.Warn("this agent listens beyond loopback without " + strings.Join(lacks, " or ") +
			": whoever can reach it may be able to run any command on the cluster; see the manual's production guide")
	}
}

// missingDefences names what the ports that other machines can reach go without.
func (a *agent) missingDefences() (lacks []string) {
	cfg := a.cfg
	if !cfg.ACL.Enabled && (a.http.exposed() || a.rpc.exposed()) {
		lacks = append(lacks, "ACLs")
	}
	if a.http.exposed() && !cfg.TLSConfig.HTTP || a.rpc.exposed() && !cfg.TLSConfig.RPC {
		lacks = append(lacks, "TLS")
	}
	if a.serf.exposed() && !a.server.Cluster.Encrypted() {
		lacks = append(lacks, "gossip encryption")
	}
	return lacks
}

// run serves until ctx ends or a part fails.
func (a *agent) run(ctx context.Context) error {
	// The server outlasts the client, which may have last words for it.
	serving, stopServer := context.WithCancel(context.WithoutCancel(ctx))
	parts, ctx := errgroup.WithContext(ctx)
	if a.server != nil {
		parts.Go(func() error { return a.server.Run(serving) })
	}
	parts.Go(func() error { return a.serveHTTP(serving) })
	for _, unused := range a.passed {
		parts.Go(func() error { a.turnAway(unused); return nil })
	}
	context.AfterFunc(ctx, a.closeUnusedListeners)
	parts.Go(func() error { a.useConsul(ctx); return nil })
	parts.Go(func() error { a.lookUpServers(ctx); return nil })
	parts.Go(func() error {
		defer stopServer()
		if a.client == nil {
			<-ctx.Done()
			return nil
		}
		defer a.link.Close()
		return a.client.Run(ctx)
	})
	return errors.Join(parts.Wait(), a.release())
}

func (a *agent) release() error {
	a.closeUnusedListeners()
	for _, listener := range a.listeners {
		_ = listener.Close() // it has been, if it ever served
	}
	if a.audit != nil {
		_ = a.audit.Close() // each line was written as it came
	}
	if a.scratch == "" {
		return nil
	}
	// A volume whose allocation did not stop in time must keep its data.
	if err := mounts.Detach(a.scratch); err != nil {
		return err
	}
	return os.RemoveAll(a.scratch)
}
