// Package client is the node agent. It describes its machine to the servers, runs the
// allocations that they send, reports how those fare, and serves their files and tasks.
//
// Invariants:
//   - Tasks do not depend on the agent or on the servers: they outlive both.
//   - The node obeys only the servers of its own cluster.
//   - An allocation is forgotten only after the servers have taken its last status, or
//     have forgotten it themselves. So finished work is never sent, and run, again.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/batch"
	"github.com/caravan-scheduler/nomad/client/csi"
	"github.com/caravan-scheduler/nomad/client/devices"
	"github.com/caravan-scheduler/nomad/client/logstore"
	"github.com/caravan-scheduler/nomad/client/network"
	"github.com/caravan-scheduler/nomad/client/runner"
	"github.com/caravan-scheduler/nomad/client/services"
	"github.com/caravan-scheduler/nomad/client/state"
	"github.com/caravan-scheduler/nomad/client/taskapi"
	"github.com/caravan-scheduler/nomad/drivers"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// Agent is what the rest of the agent gives its client.
type Agent struct {
	Name, Datacenter   string
	DataDir, PluginDir string
	// HTTPAddr is the advertised address of the agent's API.
	HTTPAddr               string
	TLSEnabled, ACLEnabled bool
	// Dev stops every task when Run ends, since a development agent keeps no state.
	Dev bool
	// HasLogins says that people log in on this machine, as they do where the agent has a socket.
	HasLogins bool
	Plugins   []drivers.Plugin
	Logger    hclog.Logger
	// Audit is the audit log, or nil.
	Audit hclog.Logger
	// Transport reaches any live server, as this node.
	Transport http.RoundTripper
	// SetServers, unless nil, is told the servers' addresses after each heartbeat.
	SetServers func([]string)
	// Consul is nil unless it is configured. Vaults has those that are enabled, by name.
	Consul *consul.Client
	Vaults map[string]*vault.Client
	// API, unless nil, is the agent's HTTP API, which tasks reach through their sockets.
	API http.Handler
}

// Client is a node.
type Client struct {
	cfg    Config
	agent  Agent
	logger hclog.Logger
	host   *runner.Host
	mux    *httpapi.Mux
	logs   *logstore.Store

	// known is what state.db held when the agent started.
	known    drivers.Known
	plugins  *drivers.Set
	services *services.Native
	reports  *batch.Queue[*runner.Alloc]

	consul       *services.Consul // or nil
	integrations map[string]fingerprinter

	// machine is the part of the node that does not change while the agent runs.
	machine *model.Node
	node    atomic.Pointer[model.Node]
	lease   atomic.Pointer[lease]
	// session names this run of the agent, and leaving is set when that is about to end.
	session string
	leaving atomic.Bool
	// inventoryDue asks for a new stream. streamIndex is that of the latest message of one.
	inventoryDue chan struct{}
	streamIndex  uint64
	// nodeChanged asks for a heartbeat or registration now, registered follows the first, and crowded asks for garbage collection.
	nodeChanged, registered, crowded chan struct{}
	// registrationDue is set when the servers may hold an older description of the node than the last that they were sent.
	registrationDue atomic.Bool

	nodeMu  sync.Mutex // guards record and what follows, and orders stores to node
	record  state.Node
	drivers map[string]*model.DriverInfo
	devices []*model.DeviceGroup
	// diskHealth is empty unless the disk is full.
	diskHealth []model.ResourceHealth

	allocsMu sync.Mutex
	allocs   map[string]*entry
	runners  sync.WaitGroup
}

// New opens the node's state, measures its machine and launches its plugins.
// Run, which must follow, releases them.
func New(cfg Config, agent Agent) (_ *Client, err error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if err := cfg.setDefaults(agent); err != nil {
		return nil, err
	}
	// Tasks that run as other users pass through the allocations' folder, but cannot list it.
	if err := errors.Join(os.MkdirAll(cfg.AllocDir, 0o711), os.MkdirAll(cfg.StateDir, 0o700)); err != nil {
		return nil, err
	}
	store, record, stored, err := state.Open(filepath.Join(cfg.StateDir, "state.db"))
	if err != nil {
		return nil, err
	}
	c := &Client{
		cfg: cfg, agent: agent, logger: agent.Logger.Named("client"), record: record,
		session: uuid.NewString(), inventoryDue: make(chan struct{}, 1),
		nodeChanged: make(chan struct{}, 1), registered: make(chan struct{}), crowded: make(chan struct{}, 1),
		drivers: map[string]*model.DriverInfo{}, allocs: map[string]*entry{},
	}
	ctx := context.Background()
	c.plugins, err = drivers.Open(ctx, drivers.Config{
		DataDir: agent.DataDir, StateDir: cfg.StateDir, PluginDir: agent.PluginDir, Plugins: agent.Plugins, Options: cfg.Options,
		CgroupParent: cfg.CgroupParent, ChrootEnv: cfg.ChrootEnv, Dev: agent.Dev, HasLogins: agent.HasLogins, Logger: c.logger,
	})
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	c.assemble(store)
	c.integrate()
	c.host.CSI, err = csi.Open(csi.Config{
		Dir: filepath.Join(cfg.StateDir, "csi"), Logger: c.logger, Servers: c.host.Servers, Changed: func() { c.changeNode(func() {}) },
	})
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	if c.machine, err = c.describeMachine(ctx); err != nil {
		return nil, errors.Join(err, c.close())
	}
	c.fingerprintDrivers(ctx)
	c.fingerprintDevices(ctx)
	c.checkDisks(ctx)
	c.known = c.knownWork(stored)
	for _, record := range stored {
		c.allocs[record.Alloc.ID] = &entry{Alloc: runner.Restore(c.host, record)}
	}
	c.mux = c.routes()
	return c, nil
}

func (c *Client) assemble(store *state.Store) {
	cfg := &c.cfg
	servers := nodeproto.NewClient(c.agent.Transport, nodeproto.Caller{NodeID: c.record.ID, Secret: c.record.Secret, Session: c.session, ClusterID: c.clusterID})
	c.services = services.NewNative(servers, c.logger)
	c.logs = newLogStore(cfg)
	c.reports = batch.New(c.sendReports)
	c.host = &runner.Host{
		Logger: c.logger, Store: store, Servers: servers, Node: c.Node, Report: c.report, Local: c.alloc,
		Drivers: c.plugins.Drivers,
		Devices: devices.New(c.plugins.Devices, c.logger),
		Networks: &network.Manager{
			StateDir: filepath.Join(cfg.StateDir, "cni"), PluginDirs: filepath.SplitList(cfg.CNIPath), ConfigDir: cfg.CNIConfigDir,
			Bridge: cfg.BridgeNetworkName, Subnet: cfg.BridgeNetworkSubnet, Hairpin: cfg.BridgeHairpinMode,
		},
		Artifacts:           model.Value(cfg.Artifact).WithDefaults(),
		Services:            map[string]services.Provider{model.ProviderNomad: c.services},
		AllocDir:            cfg.AllocDir,
		Env:                 inheritedEnv(cfg.DeniedEnv()),
		Templates:           model.Value(cfg.Template),
		DeniedUsers:         map[string][]string{},
		SystemAccounts:      cfg.list("user.system_accounts", ""),
		MaxPoststopDuration: cfg.MaxPoststopDuration,
	}
	if c.agent.API != nil {
		c.host.TaskAPI = taskapi.Guard(c.agent.API, servers)
	}
	for _, driver := range cfg.list("user.checked_drivers", "exec,qemu,java") {
		c.host.DeniedUsers[driver] = cfg.list("user.denylist", "root,Administrator")
	}
}

// Run is the node's life, until ctx ends. Tasks go on running, except in development mode.
func (c *Client) Run(ctx context.Context) error {
	c.awaitCloud(ctx)
	if err := c.stopOrphans(ctx); err != nil || ctx.Err() != nil {
		return errors.Join(err, c.close())
	}
	work, stop := context.WithCancel(context.WithoutCancel(ctx))
	var loops, watching sync.WaitGroup
	for _, loop := range []func(context.Context){c.host.Store.Run, c.reports.Run, c.services.Run, c.host.CSI.Run, c.runIntegrations} {
		loops.Go(func() { loop(work) })
	}
	for _, e := range c.entries() {
		c.runners.Go(func() { e.Run(work) })
		c.report(e.Alloc, true) // the last status may not have been sent
	}
	for _, loop := range []func(context.Context){c.heartbeat, c.watchDrivers, c.watchDevices, c.watchActivity, c.watchLease, c.collect, c.watchDisks, c.relieveDisk} {
		watching.Go(func() { loop(ctx) })
	}
	c.watchAllocs(ctx, work)
	c.leaving.Store(true)
	watching.Wait()

	if c.agent.Dev {
		c.killAll()
	}
	stop()
	c.runners.Wait()
	loops.Wait()
	return c.close()
}

func (c *Client) close() error {
	c.plugins.Close()
	if err := c.host.Store.Close(); err != nil {
		return fmt.Errorf("closing the client's state: %w", err)
	}
	return nil
}

// NodeID returns the node's ID, which lasts as long as its state.
func (c *Client) NodeID() string { return c.machine.ID }

// Node returns the node as it describes itself now. It is shared, and holds the secret.
func (c *Client) Node() *model.Node { return cmp.Or(c.node.Load(), c.machine) }
