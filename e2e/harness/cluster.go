//go:build linux

package harness

import (
	"fmt"
	"slices"
	"testing"

	"github.com/caravan-scheduler/nomad/api"
)

// Cluster is servers and clients in processes of their own. As an [Agent] it is its first server.
type Cluster struct {
	*Agent
	Servers, Clients []*Agent
}

// StartCluster starts a cluster whose agents all have config, and waits until it is ready.
func StartCluster(t testing.TB, servers, clients int, config Config) *Cluster {
	t.Helper()
	c := &Cluster{}
	for range servers {
		server := config
		server.Server, server.Client, server.BootstrapExpect, server.Join = true, false, servers, slices.Clone(c.Servers)
		c.Servers = append(c.Servers, New(t, server))
	}
	c.Agent = c.Servers[0]
	for _, server := range c.Servers {
		server.Launch()
	}
	for _, server := range c.Servers {
		server.AwaitReady()
	}
	for range clients {
		c.AddClient(config)
	}
	return c
}

// AddClient starts one more client, and waits until it is ready.
func (c *Cluster) AddClient(config Config) *Agent {
	c.t.Helper()
	config.Server, config.Client, config.Join = false, true, c.Servers
	client := Start(c.t, config)
	c.Clients = append(c.Clients, client)
	return client
}

// Leader waits until a running server says that it leads, and returns it.
func (c *Cluster) Leader() (leader *Agent) {
	c.t.Helper()
	Eventually(c.t, "a leader", func() error {
		for _, leader = range c.Servers {
			address, err := api.NewQuery[string](leader.API, api.V1("status", "leader")).Stale().Get(c.t.Context())
			if err == nil && address == leader.address(leader.RPCPort) {
				return nil
			}
		}
		return fmt.Errorf("none of %d servers leads", len(c.Servers))
	})
	return leader
}

// ClientNamed returns the client with this node name, as allocations give it.
func (c *Cluster) ClientNamed(name string) *Agent {
	c.t.Helper()
	i := slices.IndexFunc(c.Clients, func(a *Agent) bool { return a.Name == name })
	if i < 0 {
		c.t.Fatalf("no client is named %q", name)
	}
	return c.Clients[i]
}
