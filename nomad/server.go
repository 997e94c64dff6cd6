// Package nomad is the server. It wires together the state, the cluster that
// replicates it, the leader's work and the HTTP handlers, each a package below.
package nomad

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	vaultconfig "github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/cluster"
	"github.com/caravan-scheduler/nomad/nomad/dispatch"
	"github.com/caravan-scheduler/nomad/nomad/endpoint"
	"github.com/caravan-scheduler/nomad/nomad/keyring"
	"github.com/caravan-scheduler/nomad/nomad/leader"
	"github.com/caravan-scheduler/nomad/nomad/mesh"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/nomad/telemetry"
	"github.com/caravan-scheduler/nomad/nomad/vault"
)

// Server is one server of a region.
type Server struct {
	Cluster *cluster.Cluster
	// Mux is the public API. The agent may add to it before Run.
	Mux *httpapi.Mux

	cfg      Config
	log      hclog.Logger
	store    *state.Store
	keyring  *keyring.Keyring
	duties   *leader.Leader
	vault    *vault.Issuer // or nil
	mesh     *mesh.Mesh    // or nil
	api      *endpoint.Server
	activity *telemetry.Activity
}

// New opens a server's state and gossip port. The caller must then call Run, or close its Cluster.
func New(cfg Config, acls ACLConfig, vaults map[string]vaultconfig.Config, catalog consul.Config, place cluster.Config) (*Server, error) {
	s := &Server{cfg: cfg, log: place.Logger, store: state.New(), activity: telemetry.NewActivity()}
	var err error
	if s.Cluster, err = cluster.New(cfg.place(place), s.store); err != nil {
		return nil, err
	}
	if s.vault, err = vault.New(vaults[model.DefaultCluster], s.store, s.Cluster.Commit, s.log.Named("vault")); err != nil {
		s.Cluster.Close()
		return nil, err
	}
	consulClient, err := consul.New(catalog)
	if err != nil {
		s.Cluster.Close()
		return nil, err
	}
	if consulClient != nil {
		s.mesh = &mesh.Mesh{Consul: consulClient, Store: s.store, Commit: s.Cluster.Commit, Log: s.log.Named("mesh")}
	}
	s.keyring = &keyring.Keyring{Store: s.store, Commit: s.Cluster.Commit, Peers: s.Cluster.Peers}
	if !place.InMemory {
		s.keyring.Dir = filepath.Join(place.Dir, "keystore")
	}
	duties := leader.Config{
		Store: s.store, Commit: s.Cluster.Commit, Log: s.log.Named("leader"), Cycled: s.activity.Cycled,
		LastLed: s.Cluster.LastLed, Heartbeats: cfg.HeartbeatConfig, Retention: cfg.Retention,
	}
	authority := cmp.Or(cfg.AuthoritativeRegion, place.Region)
	if acls.Enabled && authority != place.Region {
		duties.Replication = &leader.Replication{Transport: s.Cluster.RegionTransport(authority), Token: acls.ReplicationToken}
	}
	s.duties = leader.New(duties)
	s.api = endpoint.New(endpoint.Config{
		Store: s.store, History: s.Cluster.History, Cluster: s.Cluster, Leader: s.duties, Keys: s.keyring, Region: place.Region, Log: s.log.Named("http"),
		Identity: cfg.identities(vaults, catalog), Vault: s.vault, DefaultServiceProvider: cfg.DefaultServiceProvider, Jobs: cfg.JobConfig,
		Notifications: cfg.NotifyChannels, Mesh: s.mesh,
		ACL: endpoint.ACLConfig{
			Enabled: acls.Enabled, AuthoritativeRegion: authority,
			MinTokenTTL: acls.TokenMinExpirationTTL, MaxTokenTTL: acls.TokenMaxExpirationTTL,
			ResetFile: filepath.Join(place.Dir, "acl-bootstrap-reset"), HasSocket: acls.HasSocket, Dev: acls.Dev,
		},
	})
	s.Mux = s.api.Mux
	s.addRoutes()
	return s, nil
}

// Run serves the RPC port and takes part in the cluster until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wg.Go(func() { s.keyring.Run(ctx) })
	if s.vault != nil {
		wg.Go(func() { s.vault.KeepAlive(ctx) })
	}
	wg.Go(func() { s.api.Events.Run(ctx) })
	wg.Go(func() { s.api.Dispatcher.Run(ctx) })
	wg.Go(func() { s.api.Dispatcher.WatchLag(ctx, s.Cluster.LeaderIndex) })
	wg.Go(func() { boundGarbage(ctx) })
	return s.Cluster.Run(ctx, cluster.Hooks{Handler: http.HandlerFunc(s.serveRPC), Lead: s.lead})
}

func (s *Server) serveRPC(w http.ResponseWriter, r *http.Request) {
	switch {
	case strings.HasPrefix(r.URL.Path, "/node/"):
		s.api.Nodes.ServeHTTP(w, r)
	case r.URL.Path == dispatch.Path:
		s.api.Managers.ServeHTTP(w, r)
	case strings.HasPrefix(r.URL.Path, keyring.PeerPath):
		s.keyring.ServeHTTP(w, r)
	default:
		s.Mux.ServeHTTP(w, r)
	}
}

func (s *Server) lead(ctx context.Context) {
	var counting sync.WaitGroup
	defer counting.Wait()
	counting.Go(func() { s.activity.Follow(ctx, s.store.Subscribe()) })
	if settings := s.cfg.DefaultSchedulerConfig; settings != *model.DefaultSchedulerConfig() && state.SchedulerConfig(s.store.Read()).ModifyIndex == 0 {
		_, err := s.Cluster.Commit(ctx, state.SetSchedulerConfig{Config: &settings, CAS: new(uint64)})
		if err != nil && !errors.Is(err, state.ErrConflict) {
			s.log.Warn("could not store default_scheduler_config; the next leader will", "error", err)
		}
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { dispatch.Manage(ctx, s.store, s.Cluster, s.log.Named("dispatch")) })
	wg.Go(func() { s.api.Worker.Run(ctx) })
	wg.Go(func() { s.cfg.NotifyChannels.Deliver(ctx, s.store, s.Cluster.Commit, s.log.Named("notify")) })
	wg.Go(func() { s.api.Identities.RotateKeys(ctx, s.log.Named("identity")) })
	wg.Go(func() { s.api.CSI.Attach(ctx, s.log.Named("csi")) })
	if s.vault != nil {
		wg.Go(func() { s.vault.Revoke(ctx) })
	}
	if s.mesh != nil {
		wg.Go(func() { s.mesh.Run(ctx) })
	}
	s.duties.Run(ctx)
}
