package endpoint

import (
	"cmp"
	"slices"

	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/leader"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) policyRoutes() {
	aclQuery(s, "GET /v1/acl/policies", acl.Authenticated, listPolicies)
	aclQuery(s, "GET /v1/acl/policy/{name}", acl.Authenticated, readPolicy)
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/policy/{name}", acl.Management, s.putPolicy, smallBody)
	httpapi.Handle(s.Mux, "DELETE /v1/acl/policy/{name}", acl.Management, s.deletePolicy)
	aclQuery(s, "GET /v1/acl/roles", acl.Authenticated, listRoles)
	aclQuery(s, "GET /v1/acl/role/{id}", acl.Authenticated, readRole)
	aclQuery(s, "GET /v1/acl/role/name/{name}", acl.Authenticated, readRole)
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/role", acl.Management, s.putRole, smallBody)
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/role/{id}", acl.Management, s.putRole, smallBody)
	httpapi.Handle(s.Mux, "DELETE /v1/acl/role/{id}", acl.Management, s.deleteRole)
	aclQuery(s, "GET "+leader.ReplicaPath, acl.Management, readReplica)
}

// A caller sees the policies and roles that it holds, and only a management token sees others.

func holdsPolicy(r *request, tx state.ReadTx, name string) bool {
	token := state.Tokens.Get(tx, r.ACL.Accessor)
	return r.ACL.Management || token != nil && slices.Contains(policiesOf(tx, token), name)
}

func holdsRole(r *request, tx state.ReadTx, role *model.ACLRole) bool {
	links := model.Value(state.Tokens.Get(tx, r.ACL.Accessor)).Roles
	return r.ACL.Management || role != nil && slices.ContainsFunc(links, func(link *model.ACLLink) bool { return link.ID == role.ID })
}

func listPolicies(r *request, tx state.ReadTx) (*page, error) {
	r.Index = state.Policies.Index(tx)
	return httpapi.List(r, httpapi.Listing[*model.ACLPolicy]{
		Key: func(p *model.ACLPolicy) httpapi.Key { return httpapi.Key{ID: p.Name} },
		View: func(p *model.ACLPolicy) any {
			stub := *p
			stub.Rules = ""
			return &stub
		},
	}, where(state.Policies.All(tx), func(p *model.ACLPolicy) bool { return holdsPolicy(r, tx, p.Name) }))
}

func readPolicy(r *request, tx state.ReadTx) (*model.ACLPolicy, error) {
	if !holdsPolicy(r, tx, r.PathValue("name")) {
		return nil, r.Require("", acl.Management)
	}
	return find(r, tx, state.Policies, "ACL policy", r.PathValue("name"))
}

func (s *Server) putPolicy(r *request, policy *model.ACLPolicy) (nothing, error) {
	if err := settleName(&policy.Name, r.PathValue("name"), policy.Description); err != nil {
		return nil, err
	}
	if _, err := acl.Parse(policy.Rules); err != nil {
		return nil, httpapi.BadRequest("the rules are invalid: %w", err)
	}
	switch to := model.Value(policy.JobACL); {
	case to == model.JobACL{}:
		policy.JobACL = nil
	case to.Namespace == "" || to.JobID == "" || to.Task != "" && to.Group == "":
		return nil, httpapi.BadRequest("a policy for tasks needs a namespace and a job, and a group if it names a task")
	}
	_, err := s.writeACL(r, true, state.PutACLs{ACLs: state.ACLs{Policies: []*model.ACLPolicy{policy}}})
	return nil, err
}

func (s *Server) deletePolicy(r *request) (nothing, error) {
	_, err := s.writeACL(r, true, state.DeleteACLs{Policies: []string{r.PathValue("name")}})
	return nil, err
}

func listRoles(r *request, tx state.ReadTx) (*page, error) {
	r.Index = state.Roles.Index(tx)
	return httpapi.List(r, httpapi.Listing[*model.ACLRole]{
		Key: func(role *model.ACLRole) httpapi.Key { return httpapi.Key{ID: role.ID} },
	}, where(state.Roles.All(tx), func(role *model.ACLRole) bool { return holdsRole(r, tx, role) }))
}

func readRole(r *request, tx state.ReadTx) (*model.ACLRole, error) {
	r.Index = state.Roles.Index(tx)
	role := cmp.Or(state.Roles.Get(tx, r.PathValue("id")), state.RoleNamed(tx, r.PathValue("name")))
	switch {
	case !holdsRole(r, tx, role):
		return nil, r.Require("", acl.Management)
	case role == nil:
		return nil, httpapi.NotFound("ACL role")
	}
	return role, nil
}

func (s *Server) putRole(r *request, role *model.ACLRole) (*model.ACLRole, error) {
	if err := settleName(&role.Name, "", role.Description); err != nil {
		return nil, err
	}
	if len(role.Policies) == 0 {
		return nil, httpapi.BadRequest("a role needs at least one policy")
	}
	role.ID = cmp.Or(r.PathValue("id"), role.ID)
	update := role.ID != ""
	if !update {
		role.ID = uuid.NewString()
	}
	result, err := s.writeACL(r, true, state.PutACLs{ACLs: state.ACLs{Roles: []*model.ACLRole{role}}, Update: update})
	return state.Roles.Get(s.Store.Read(), result.Value), err
}

func (s *Server) deleteRole(r *request) (nothing, error) {
	if err := s.checkACLRegion(true); err != nil {
		return nil, err
	}
	role, err := readRole(r, s.Store.Read())
	if err != nil {
		return nil, err
	}
	return s.write(r, state.DeleteACLs{Roles: []string{role.ID}})
}

func readReplica(r *request, tx state.ReadTx) (state.ACLs, error) {
	r.Index = max(state.Policies.Index(tx), state.Roles.Index(tx), state.Tokens.Index(tx), state.AuthMethods.Index(tx), state.BindingRules.Index(tx))
	return state.SharedACLs(tx), nil
}
