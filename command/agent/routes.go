package agent

import (
	"encoding/json"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/outside/autojoin"
	"github.com/caravan-scheduler/nomad/internal/version"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// addRoutes adds the routes that are about the agent itself.
func (a *agent) addRoutes() {
	here := httpapi.On(httpapi.Local)
	named, profiled := httpapi.Params("node_id", "server_id"), httpapi.Params("seconds", "debug", "gc")
	httpapi.Handle(a.mux, "GET /v1/agent/self", acl.ReadAgent, a.self, here)
	httpapi.HandleRaw(a.mux, "GET /v1/agent/health", acl.Public, a.health, here, httpapi.Params("type..."))
	httpapi.Handle(a.mux, "GET /v1/agent/servers", acl.ReadAgent, a.servers, here)
	httpapi.Handle(a.mux, "PUT /v1/agent/servers", acl.WriteAgent, a.setServers, here, httpapi.Params("address..."))
	httpapi.HandleRaw(a.mux, "GET /v1/agent/monitor", acl.ReadAgent, a.onNamedAgent(a.monitor), here, httpapi.Params("log_level", "log_json", "log_include_location", "plain"), named)
	httpapi.HandleRaw(a.mux, "GET /v1/agent/integrations", acl.WriteAgent, a.onNamedAgent(a.integrations), here, named)
	httpapi.HandleRaw(a.mux, "GET /v1/agent/pprof/{profile}", acl.WriteAgent, a.onNamedAgent(a.profile), here, named, profiled)
	httpapi.HandleRaw(a.mux, "GET /v1/agent/host", acl.ReadAgent, a.onNamedAgent(a.describeHost), here, named)
	httpapi.HandleRaw(a.mux, "GET /v1/metrics", acl.ReadAgent, a.onNamedAgent(a.metrics), here, named, httpapi.Params("format"))
	if a.cfg.EnableDebug {
		httpapi.HandleRaw(a.mux, "GET /debug/pprof/{profile...}", acl.WriteAgent, a.profile, here, profiled)
	}
}

func (a *agent) self(*httpapi.Request) (*model.AgentSelf, error) {
	cfg := a.cfg
	self := &model.AgentSelf{
		Member: model.Member{Name: cfg.NodeName, Tags: map[string]string{"region": cfg.Region, "dc": cfg.Datacenter}},
		Stats:  map[string]map[string]string{},
	}
	if a.server != nil {
		self.Member, self.Stats = *a.server.Cluster.Self(), a.server.Cluster.Stats()
	}
	if a.client != nil {
		self.Stats["client"] = a.client.Stats()
		self.Stats["client"]["known_servers"] = strings.Join(a.link.Servers(), ",")
	}
	self.Stats["runtime"] = map[string]string{
		"kernel.name": runtime.GOOS, "arch": runtime.GOARCH, "version": runtime.Version(),
		"cpu_count": strconv.Itoa(runtime.NumCPU()), "max_procs": strconv.Itoa(runtime.GOMAXPROCS(0)),
		"goroutines": strconv.Itoa(runtime.NumGoroutine()),
	}
	shown := jobspec.Redact(*cfg)
	shown.AdvertiseAddrs = Addresses{HTTP: a.http.advertise, RPC: a.rpc.advertise, Serf: a.serf.advertise}
	shown.LogLevel = a.log.GetLevel().String()
	text, err := json.Marshal(shown)
	if err != nil {
		return nil, err
	}
	self.Config = map[string]any{"Version": map[string]string{"Version": version.Nomad, "Caravan": version.Number}}
	if err := json.Unmarshal(text, &self.Config); err != nil {
		return nil, err
	}
	// Nomad's "operator debug" crashes without these names.
	if block, ok := self.Config["Consul"].(map[string]any); ok {
		block["Addr"], block["EnableSSL"] = cfg.Consul.Address, cfg.Consul.SSL
	}
	if block, ok := self.Config["Vault"].(map[string]any); ok {
		block["Addr"] = cfg.Vault.Address
	}
	return self, nil
}

// health answers 500 unless every role asked about, by default all that the agent has, works.
func (a *agent) health(w http.ResponseWriter, r *httpapi.Request) error {
	status, asked := http.StatusOK, r.URL.Query()["type"]
	judge := func(role string, enabled bool, works func() bool, otherwise string) *model.RoleHealth {
		switch {
		case !slices.Contains(asked, role) && (len(asked) > 0 || !enabled):
			return nil
		case !enabled:
			otherwise = role + " not enabled"
		case works():
			return &model.RoleHealth{OK: true, Message: "ok"}
		}
		status = http.StatusInternalServerError
		return &model.RoleHealth{Message: otherwise}
	}
	health := model.AgentHealth{
		Server: judge("server", a.server != nil, func() bool { return a.server.Cluster.KnownLeader() }, "no leader"),
		Client: judge("client", a.client != nil, func() bool { return a.client.Healthy() }, "not in touch with a server"),
	}
	return r.Reply(w, status, health)
}

func (a *agent) servers(*httpapi.Request) ([]string, error) {
	if a.server != nil {
		return a.server.Cluster.ServerAddrs(), nil
	}
	return append([]string{}, a.link.Servers()...), nil
}

func (a *agent) setServers(r *httpapi.Request) (struct{}, error) {
	addrs := r.URL.Query()["address"]
	switch {
	case a.client == nil:
		return struct{}{}, httpapi.BadRequest("this agent is not a client")
	case len(addrs) == 0:
		return struct{}{}, httpapi.BadRequest("give at least one address")
	case slices.ContainsFunc(addrs, autojoin.IsQuery):
		return struct{}{}, httpapi.BadRequest("%w", autojoin.ErrNotAddress)
	}
	a.link.SetServers(addrs)
	return struct{}{}, nil
}
