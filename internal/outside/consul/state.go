package consul

import (
	"context"
	"errors"
	"maps"

	"github.com/hashicorp/consul/api"
)

// State is what a debug bundle keeps of Consul. It has only the services that this cluster
// registered, and nothing of Consul's own configuration, keys or tokens.
type State struct {
	Agent    map[string]string
	Leader   string
	Members  []*api.AgentMember
	Services map[string]*api.AgentService
	Checks   map[string]*api.AgentCheck
	// Error says why some of the rest is missing.
	Error string `json:",omitempty"`
}

// State asks the Consul agent how it is.
func (c *Client) State(ctx context.Context) *State {
	s := &State{Services: map[string]*api.AgentService{}, Checks: map[string]*api.AgentCheck{}}
	get := func(path string, into any) error {
		return c.call(ctx, "", func(q *api.QueryOptions) error {
			_, err := c.Raw().Query(path, into, q)
			return err
		})
	}
	var err error
	s.Agent, err = c.Fingerprint(ctx)
	if err = errors.Join(err, get("/v1/status/leader", &s.Leader), get("/v1/agent/members", &s.Members), c.list(ctx, "", s.Services, s.Checks)); err != nil {
		s.Error = err.Error()
	}
	maps.DeleteFunc(s.Services, func(_ string, service *api.AgentService) bool { return service.Meta[ownerKey] == "" })
	maps.DeleteFunc(s.Checks, func(_ string, check *api.AgentCheck) bool { return s.Services[check.ServiceID] == nil })
	for _, check := range s.Checks {
		// A check's headers, and what a task answers or prints, may be secret.
		check.Definition, check.Output = api.HealthCheckDefinition{}, ""
	}
	return s
}

// list adds the agent's services and checks in one namespace to the maps.
func (c *Client) list(ctx context.Context, namespace string, services map[string]*api.AgentService, checks map[string]*api.AgentCheck) error {
	return c.call(ctx, namespace, func(q *api.QueryOptions) error {
		someServices, err := c.Agent().ServicesWithFilterOpts("", q)
		if err != nil {
			return err
		}
		someChecks, err := c.Agent().ChecksWithFilterOpts("", q)
		maps.Copy(services, someServices)
		maps.Copy(checks, someChecks)
		return err
	})
}
