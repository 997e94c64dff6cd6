package agent

import (
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
)

// integrations tells how Consul and Vault look from this agent, which has their addresses and
// credentials. One that is not configured is left out.
func (a *agent) integrations(w http.ResponseWriter, r *httpapi.Request) error {
	var reply struct {
		Consul *consul.State `json:",omitempty"`
		Vault  *vault.State  `json:",omitempty"`
		// OtherVaults has those with a name of their own.
		OtherVaults map[string]*vault.State `json:",omitempty"`
	}
	if a.consul != nil {
		reply.Consul = a.consul.State(r.Context())
	}
	reply.OtherVaults = map[string]*vault.State{}
	for name, client := range a.vaults {
		if name == model.DefaultCluster {
			reply.Vault = client.State(r.Context())
		} else {
			reply.OtherVaults[name] = client.State(r.Context())
		}
	}
	return r.Reply(w, http.StatusOK, reply)
}
