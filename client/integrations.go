package client

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/connect"
	"github.com/caravan-scheduler/nomad/client/services"
	"github.com/caravan-scheduler/nomad/internal/outside/cloud"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

// integrationsEvery is how often Consul, Vault and the cloud are asked for their attributes while they answer.
const integrationsEvery = time.Minute

type fingerprinter func(context.Context) (map[string]string, error)

// integrate adds Consul, Vault and the cloud, as far as they are configured and not on fingerprint.denylist.
func (c *Client) integrate() {
	c.host.Consul, c.host.Vaults, c.integrations = c.agent.Consul, c.agent.Vaults, map[string]fingerprinter{}
	c.host.LogOutLater = c.logOutLater
	denied := c.cfg.list("fingerprint.denylist", "")
	if c.agent.Consul != nil && !slices.Contains(denied, "consul") {
		c.integrations["consul"] = c.agent.Consul.Fingerprint
		c.host.ConsulRegistry = consul.NewRegistry(c.agent.Consul, c.record.ID, c.logger)
		c.host.Connect = connect.NewNode(c.agent.Consul.Access, c.Node, c.logger.Named("connect"))
		c.consul = services.NewConsul(c.host.ConsulRegistry)
		c.host.Services[model.ProviderConsul] = c.consul
	}
	if !slices.Contains(denied, "vault") {
		for name, vault := range c.agent.Vaults {
			c.integrations[strings.TrimSuffix(model.VaultAttributes(name), ".")] = vault.Fingerprint
		}
	}
	if c.cfg.Cloud != "" {
		c.integrations[c.cfg.Cloud] = cloud.Fingerprints[c.cfg.Cloud]
	}
}

// awaitCloud gives a new node its cloud's attributes before it first registers. Without them it
// would pass a constraint such as "instance-life-cycle != spot", whatever it is.
func (c *Client) awaitCloud(ctx context.Context) {
	if name := c.cfg.Cloud; name != "" && c.record.Integrations[name] == nil {
		_ = c.probeIntegration(ctx, name, c.integrations[name]) // watchIntegration tries again, and logs
	}
}

func (c *Client) runIntegrations(ctx context.Context) {
	var loops sync.WaitGroup
	for name, probe := range c.integrations {
		loops.Go(func() { c.watchIntegration(ctx, name, probe) })
	}
	if c.agent.Consul != nil {
		loops.Go(func() { c.logOutSpentTokens(ctx) })
	}
	if c.consul != nil {
		c.consul.Run(ctx)
	}
	loops.Wait()
}

// watchIntegration keeps attributes up to date. They outlast an outage, and a restart during
// one, since a node that lost them would lose its system jobs too.
func (c *Client) watchIntegration(ctx context.Context, name string, probe fingerprinter) {
	for retry := new(pace.Backoff); ctx.Err() == nil; {
		err := c.probeIntegration(ctx, name, probe)
		if err == nil {
			retry.Reset()
			pace.Sleep(ctx, integrationsEvery)
			continue
		}
		if !retry.Failing() && ctx.Err() == nil {
			c.logger.Warn("a fingerprint has failed; trying again", "of", name, "error", err)
		}
		retry.Wait(ctx)
	}
}

func (c *Client) probeIntegration(ctx context.Context, name string, probe fingerprinter) error {
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	attributes, err := probe(limited)
	if err != nil {
		return err
	}
	return c.setIntegration(name, attributes)
}

func (c *Client) setIntegration(name string, attributes map[string]string) (err error) {
	c.changeNode(func() {
		if maps.Equal(c.record.Integrations[name], attributes) {
			return
		}
		record := c.record
		record.Integrations = map[string]map[string]string{}
		maps.Copy(record.Integrations, c.record.Integrations)
		record.Integrations[name] = attributes
		if err = c.host.Store.PutNode(record); err == nil {
			c.record = record
		}
	})
	return err
}
