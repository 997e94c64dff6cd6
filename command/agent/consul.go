package agent

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

// discoverEvery is how often an agent that lacks servers asks Consul for them.
const discoverEvery = 2 * time.Second

// joinsThroughConsul reports whether the agent's client asks Consul for its servers.
func (a *agent) joinsThroughConsul() bool {
	return a.consul != nil && a.server == nil && consul.On(a.cfg.Consul.ClientAutoJoin)
}

// useConsul lists the agent in Consul, and finds servers there, until ctx ends.
func (a *agent) useConsul(ctx context.Context) {
	if a.consul == nil {
		return
	}
	var loops sync.WaitGroup
	if consul.On(a.cfg.Consul.AutoAdvertise) {
		loops.Go(func() { a.advertise(ctx) })
	}
	if a.joinsThroughConsul() {
		a.discover(ctx, "rpc", a.client.Healthy, func(addrs []string) error {
			a.link.SetServers(append(a.link.Servers(), addrs...))
			return nil
		})
	} else if a.server != nil && consul.On(a.cfg.Consul.ServerAutoJoin) && a.cfg.Server.BootstrapExpect != 1 {
		a.discover(ctx, "serf", a.server.Cluster.KnownLeader, func(addrs []string) error {
			done := make(chan error, 1)
			go func() { // Serf's dials cannot be cancelled, and must not hold up a shutdown
				_, err := a.server.Cluster.Join(addrs)
				done <- err
			}()
			select {
			case err := <-done:
				return err
			case <-ctx.Done():
				return nil
			}
		})
	}
	loops.Wait()
}

// discover offers the addresses of the servers' port whenever the agent is not settled.
func (a *agent) discover(ctx context.Context, port string, settled func() bool, use func([]string) error) {
	var failing bool
	for ok := true; ok; ok = pace.Sleep(ctx, discoverEvery) {
		if settled() {
			continue
		}
		addrs, err := a.consul.Servers(ctx, a.cfg.Consul.ServerService(), port, a.cfg.Region)
		if len(addrs) > 0 {
			err = use(addrs)
		}
		if err != nil && !failing && ctx.Err() == nil {
			a.log.Warn("could not join servers through Consul; trying again", "error", err)
		}
		failing = err != nil
	}
}

// advertise keeps the agent's own ports listed, and removes them as ctx ends.
func (a *agent) advertise(ctx context.Context) {
	cfg, services := &a.cfg.Consul, []consul.Service{}
	if a.server != nil {
		services = append(services,
			a.ownService(cfg.ServerService(), "server", "http", a.http, cmp.Or(cfg.ServerHTTPCheckName, "Nomad Server HTTP Check")),
			a.ownService(cfg.ServerService(), "server", "rpc", a.rpc, cmp.Or(cfg.ServerRPCCheckName, "Nomad Server RPC Check")),
			a.ownService(cfg.ServerService(), "server", "serf", a.serf, cmp.Or(cfg.ServerSerfCheckName, "Nomad Server Serf Check")))
	}
	if a.client != nil {
		services = append(services,
			a.ownService(cmp.Or(cfg.ClientServiceName, "nomad-client"), "client", "http", a.http, cmp.Or(cfg.ClientHTTPCheckName, "Nomad Client HTTP Check")))
	}
	registry := consul.NewRegistry(a.consul, a.http.advertise, a.log.Named("consul"))
	for _, s := range services {
		registry.Put(s)
	}
	listing, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() {
		for _, s := range services {
			registry.Delete(s.ID)
		}
		stop()
	})
	registry.Run(listing, func(consul.Round) {})
}

func (a *agent) ownService(name, role, port string, at endpoint, checkName string) consul.Service {
	id, target := "_caravan-"+role+"-"+port+"-"+at.advertise, at.local()
	if a.cfg.Consul.ChecksUseAdvertise {
		target = at.advertise
	}
	check := &api.AgentServiceCheck{CheckID: id, Name: checkName, Interval: "10s", Timeout: "5s"}
	check.FailuresBeforeWarning, check.FailuresBeforeCritical = a.cfg.Consul.ClientFailuresBeforeWarning, a.cfg.Consul.ClientFailuresBeforeCritical
	if role == "server" {
		check.FailuresBeforeWarning, check.FailuresBeforeCritical = a.cfg.Consul.ServerFailuresBeforeWarning, a.cfg.Consul.ServerFailuresBeforeCritical
	}
	switch tls, health := a.cfg.TLSConfig, target+"/v1/agent/health?type="+role; {
	case port != "http", tls.HTTP && tls.VerifyHTTPSClient: // Consul has no certificate of this cluster
		check.TCP = target
	case tls.HTTP:
		check.HTTP, check.TLSSkipVerify = "https://"+health, true
	default:
		check.HTTP = "http://" + health
	}
	host, number, _ := net.SplitHostPort(at.advertise) // resolve has made it
	s := consul.Service{
		ID: id, Name: name, Address: host, Tags: slices.Concat([]string{port}, a.cfg.Consul.Tags),
		Meta: map[string]string{consul.RegionKey: a.cfg.Region}, Checks: api.AgentServiceChecks{check},
	}
	s.Port, _ = strconv.Atoi(number)
	return s
}
