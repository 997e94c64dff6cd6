package template

import (
	"errors"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/internal/outside/consul"
)

// connect is service for the instances that take connections from the mesh: proxies, and native services.
func (p *pass) connect(arguments ...string) ([]*consulInstance, error) {
	return p.instances("mesh service", (*api.Health).Connect, arguments)
}

// caLeaf yields a service's certificate and key, which Consul renews.
func (p *pass) caLeaf(service string) (*api.LeafCert, error) {
	if service == "" || strings.Contains(service, "/") {
		return nil, errors.New("it takes the name of a service")
	}
	return fromConsul(p, kindVariable, "certificate of", service, func(c *consul.Client, name string, q *api.QueryOptions) (*api.LeafCert, *api.QueryMeta, error) {
		return c.Agent().ConnectCALeaf(name, q)
	})
}

// caRoots yields the authorities that the mesh trusts.
func (p *pass) caRoots() ([]*api.CARoot, error) {
	return fromConsul(p, kindVariable, "root certificates", "", func(c *consul.Client, _ string, q *api.QueryOptions) ([]*api.CARoot, *api.QueryMeta, error) {
		list, meta, err := c.Agent().ConnectCARoots(q)
		if err != nil {
			return nil, nil, err
		}
		return list.Roots, meta, nil
	})
}
