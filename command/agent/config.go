package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client"
	"github.com/caravan-scheduler/nomad/drivers"
	"github.com/caravan-scheduler/nomad/internal/agentlog"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
	"github.com/caravan-scheduler/nomad/internal/outside/autojoin"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/nomad"
	"github.com/caravan-scheduler/nomad/nomad/cluster"
	"github.com/caravan-scheduler/nomad/ui"
)

// Config is an agent's configuration files and flags, merged.
type Config struct {
	NodeName   string `hcl:"name,optional"`
	Region     string `hcl:"region,optional"`
	Datacenter string `hcl:"datacenter,optional"`
	DataDir    string `hcl:"data_dir,optional"`
	PluginDir  string `hcl:"plugin_dir,optional"`
	DevMode    bool
	// DevConnect keeps the tasks of -dev off loopback, which a proxy in a bridge cannot reach.
	DevConnect bool

	BindAddr       string              `hcl:"bind_addr,optional"`
	SocketPath     string              `hcl:"socket_path,optional"`
	Ports          Ports               `hcl:"ports,block"`
	Addresses      Addresses           `hcl:"addresses,block"`
	AdvertiseAddrs Addresses           `hcl:"advertise,block"`
	Limits         Limits              `hcl:"limits,block"`
	TLSConfig      transport.TLSConfig `hcl:"tls,block"`

	agentlog.Config
	Telemetry              Telemetry         `hcl:"telemetry,block"`
	AuditFile              string            `hcl:"audit_file,optional"`
	EnableDebug            bool              `hcl:"enable_debug,optional"`
	LeaveOnInt             bool              `hcl:"leave_on_interrupt,optional"`
	LeaveOnTerm            bool              `hcl:"leave_on_terminate,optional"`
	HTTPAPIResponseHeaders map[string]string `hcl:"http_api_response_headers,block"`

	Server    nomad.Config          `hcl:"server,block"`
	ACL       nomad.ACLConfig       `hcl:"acl,block"`
	Autopilot model.AutopilotConfig `hcl:"autopilot,block"`
	Client    client.Config         `hcl:"client,block"`
	UI        ui.Config             `hcl:"ui,block"`
	Consul    consul.Config         `hcl:"consul,block"`
	Vault     vault.Config          `hcl:"vault,block"`
	// OtherVaults are the vault blocks that have a name of their own.
	OtherVaults []vault.Config `json:",omitempty"`
	// Plugins are not shown by the API: only a plugin knows which of its settings are secret.
	Plugins []drivers.Plugin `hcl:"plugin,block" json:"-"`

	// Warnings name the settings that have no effect.
	Warnings []string `json:"-"`
}

// Ports are the ports that an agent listens on. A client needs only HTTP.
type Ports struct {
	HTTP int `hcl:"http,optional"`
	RPC  int `hcl:"rpc,optional"`
	Serf int `hcl:"serf,optional"`
}

// Addresses has an address, a host name or a go-sockaddr template for each port.
type Addresses struct {
	HTTP string `hcl:"http,optional"`
	RPC  string `hcl:"rpc,optional"`
	Serf string `hcl:"serf,optional"`
}

// Limits bound what one caller can tie up. Zero connections means no limit.
type Limits struct {
	HTTPSHandshakeTimeout time.Duration `hcl:"https_handshake_timeout,optional"`
	HTTPMaxConnsPerClient int           `hcl:"http_max_conns_per_client,optional"`
	RPCHandshakeTimeout   time.Duration `hcl:"rpc_handshake_timeout,optional"`
	RPCMaxConnsPerClient  int           `hcl:"rpc_max_conns_per_client,optional"`
}

func defaultConfig(dev bool) *Config {
	host, _ := os.Hostname() // without one, check asks for a name
	cfg := &Config{
		NodeName: host, Region: "global", Datacenter: "dc1", BindAddr: "0.0.0.0", DevMode: dev,
		Ports: Ports{HTTP: 4646, RPC: transport.DefaultPort, Serf: cluster.DefaultGossipPort},
		Limits: Limits{
			HTTPSHandshakeTimeout: 5 * time.Second, HTTPMaxConnsPerClient: 1024,
			RPCHandshakeTimeout: 5 * time.Second, RPCMaxConnsPerClient: 1024,
		},
		Autopilot: cluster.DefaultAutopilot(),
		Telemetry: Telemetry{PrometheusMetrics: true, PublishNodeMetrics: dev, PublishAllocationMetrics: dev},
		UI:        ui.Config{Enabled: true},
		Server:    nomad.Config{DefaultSchedulerConfig: *model.DefaultSchedulerConfig()},
	}
	if dev {
		cfg.BindAddr, cfg.EnableDebug = "127.0.0.1", true
		cfg.Server.Enabled, cfg.Server.BootstrapExpect, cfg.Client.Enabled = true, 1, true
	}
	return cfg
}

// sources are where a configuration comes from. Later ones win.
type sources struct {
	dev, devConnect bool
	paths           []string
	flags           hclfile.Body
	// join is -retry-join, whose meaning depends on the agent's role.
	join []string
}

// load returns what it could read even beside an error, which can then be logged as configured.
func (s sources) load() (*Config, error) {
	var (
		body hclfile.Body
		errs []error
	)
	for _, path := range s.paths {
		more, err := readPath(path)
		body, errs = append(body, more...), append(errs, err)
	}
	cfg, ignored := defaultConfig(s.dev || s.devConnect), map[string]hclfile.Pos{}
	if s.devConnect {
		cfg.DevConnect = true
		cfg.Consul.Address = cmp.Or(os.Getenv("CONSUL_HTTP_ADDR"), "127.0.0.1:8500")
	}
	body = dropUnused(append(body, s.flags...), "", ignored)
	for _, name := range slices.Sorted(maps.Keys(ignored)) {
		if slices.Contains(lacking, name) {
			errs = append(errs, ignored[name].Errorf("%s is a feature of Nomad that Caravan lacks, and the agent would be less safe than you asked; remove it", name))
			continue
		}
		cfg.Warnings = append(cfg.Warnings, ignored[name].Errorf("%s has no effect in Caravan", name).Error())
	}
	// Decoding the files as one is what merges them.
	decoder := &hclfile.Decoder{Lenient: true, MergeBlocks: true}
	body, named := separateVaults(body)
	var vaultsErr error
	cfg.OtherVaults, vaultsErr = decodeVaults(decoder, named)
	errs = append(errs, decoder.Decode(body, cfg), vaultsErr)
	if err := errors.Join(errs...); err != nil {
		return cfg, err
	}
	if cfg.Server.Enabled {
		cfg.Server.ServerJoin.RetryJoin = append(cfg.Server.ServerJoin.RetryJoin, s.join...)
	} else {
		cfg.Client.Servers = append(cfg.Client.Servers, s.join...)
	}
	if cfg.ACL.Enabled && cfg.SocketPath != "" && !cfg.Server.Standalone && !cfg.TLSConfig.RPC {
		cfg.Warnings = append(cfg.Warnings, "without tls.rpc, other agents do not believe who is on socket_path, and whoever reaches "+
			"the RPC port can join the cluster; set up TLS, or for one machine set server.standalone")
	}
	if cfg.Consul.LacksAddress() {
		cfg.Warnings = append(cfg.Warnings, `the consul block has no effect without an address, such as "127.0.0.1:8500"`)
	}
	cfg.Warnings = append(cfg.Warnings, cfg.vaultWarnings()...)
	return cfg, cfg.check()
}

// readPath reads a file, or the .hcl and .json files of a folder in order of name.
func readPath(path string) (hclfile.Body, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return readFile(path)
	}
	var (
		body hclfile.Body
		errs []error
	)
	for _, entry := range entries {
		name := entry.Name()
		// Editors leave hidden copies beside the files that they have open.
		if ext := filepath.Ext(name); (ext == ".hcl" || ext == ".json") && !entry.IsDir() && !strings.HasPrefix(name, ".") {
			more, err := readFile(filepath.Join(path, name))
			body, errs = append(body, more...), append(errs, err)
		}
	}
	return body, errors.Join(errs...)
}

func readFile(path string) (hclfile.Body, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, hclfile.MaxSize+1))
	if err != nil {
		return nil, err
	}
	if hclfile.IsJSON(text) {
		return hclfile.ParseJSON(path, text)
	}
	return hclfile.ParseHCL1(path, text)
}

// check finds the mistakes that need no look at the machine.
func (c *Config) check() error {
	var errs []error
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	refuse(!c.Server.Enabled && !c.Client.Enabled, "the agent has nothing to do: enable server or client, or try -dev")
	refuse(c.DataDir == "" && !c.DevMode, "data_dir is required, except with -dev")
	for _, dir := range [][2]string{
		{"data_dir", c.DataDir}, {"plugin_dir", c.PluginDir}, {"server.data_dir", c.Server.DataDir},
		{"client.state_dir", c.Client.StateDir}, {"client.alloc_dir", c.Client.AllocDir}, {"socket_path", c.SocketPath}, {"audit_file", c.AuditFile},
	} {
		refuse(dir[1] != "" && !filepath.IsAbs(dir[1]), "%s must be an absolute path, not %q", dir[0], dir[1])
	}
	refuse(len(c.SocketPath) > maxSocketPath, "socket_path has %d bytes, and a socket's path can have %d", len(c.SocketPath), maxSocketPath)
	refuse(c.Server.Standalone && (c.TLSConfig.RPC || len(c.clientServers()) > 0),
		"server.standalone keeps the RPC port to this agent, so it cannot go with tls.rpc or client.servers")
	refuse(c.NodeName == "", "name must not be empty")
	refuse(c.Region == "" || strings.ContainsAny(c.Region, " /*\x00"), "region must be a name without spaces, slashes or stars, not %q", c.Region)
	refuse(c.Datacenter == "" || strings.ContainsAny(c.Datacenter, "*\x00"), "datacenter must be a name without stars, not %q", c.Datacenter)
	for i, port := range []int{c.Ports.HTTP, c.Ports.RPC, c.Ports.Serf} {
		refuse(port < 1 || port > 65535, "ports.%s must be from 1 to 65535, not %d", []string{"http", "rpc", "serf"}[i], port)
	}
	refuse(c.Server.Enabled && c.Ports.RPC == c.Ports.Serf && c.Addresses.RPC == c.Addresses.Serf, "ports.rpc and ports.serf must differ")
	refuse(c.Server.Enabled && c.Ports.HTTP == c.Ports.RPC && c.Addresses.HTTP == c.Addresses.RPC, "ports.http and ports.rpc must differ")
	refuse(c.Server.Enabled && c.Ports.HTTP == c.Ports.Serf && c.Addresses.HTTP == c.Addresses.Serf, "ports.http and ports.serf must differ")
	for _, name := range negatives(reflect.ValueOf(*c), "") {
		refuse(true, "%s must not be negative", name)
	}
	errs = append(errs, c.Server.JoinAddrs().Check(), c.clientServers().Check())
	_, err := agentlog.ParseLevel(c.LogLevel)
	errs = append(errs, err, c.TLSConfig.Check(), c.UI.Check(), c.Consul.Check(), c.checkVaults(), c.Telemetry.check())
	if c.Server.Enabled {
		errs = append(errs, c.Server.Check(), c.Server.CheckIdentities(c.vaults()), c.Vault.CheckServer())
	}
	if c.Client.Enabled {
		errs = append(errs, c.Client.Validate(), new(model.Value(c.Client.Artifact)).Check())
		errs = append(errs, drivers.Check(c.driverConfig()))
	}
	return errors.Join(errs...)
}

// negatives names the numbers and durations below zero, which no setting of ours can be.
func negatives(block reflect.Value, prefix string) (names []string) {
	for field, value := range block.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("hcl"), ",")
		switch value = reflect.Indirect(value); {
		case field.Anonymous:
			names = append(names, negatives(value, prefix)...)
		case value.Kind() == reflect.Struct:
			names = append(names, negatives(value, prefix+name+".")...)
		case value.CanInt() && value.Int() < 0, value.CanFloat() && value.Float() < 0:
			names = append(names, prefix+name)
		}
	}
	return names
}

// clientServers returns the RPC addresses and auto-join queries that the client block names.
func (c *Config) clientServers() autojoin.List {
	if c.Client.ServerJoin == nil {
		return c.Client.Servers
	}
	return slices.Concat(c.Client.Servers, c.Client.ServerJoin.RetryJoin)
}
