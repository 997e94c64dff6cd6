package endpoint

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/auth/login"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// hiddenSecret stands for a client secret in replies. Sent back, it keeps the stored one.
const hiddenSecret = "redacted"

func (s *Server) authMethodRoutes() {
	// Whoever is about to log in must be able to learn how.
	aclQuery(s, "GET /v1/acl/auth-methods", acl.Public, listAuthMethods)
	aclQuery(s, "GET /v1/acl/auth-method/{name}", acl.Management, readAuthMethod)
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/auth-method", acl.Management, s.putAuthMethod, smallBody)
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/auth-method/{name}", acl.Management, s.putAuthMethod, smallBody)
	httpapi.Handle(s.Mux, "DELETE /v1/acl/auth-method/{name}", acl.Management, s.deleteAuthMethod)
	aclQuery(s, "GET /v1/acl/binding-rules", acl.Management, listBindingRules)
	aclQuery(s, "GET /v1/acl/binding-rule/{id}", acl.Management, readBindingRule)
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/binding-rule", acl.Management, s.putBindingRule, smallBody)
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/binding-rule/{id}", acl.Management, s.putBindingRule, smallBody)
	httpapi.Handle(s.Mux, "DELETE /v1/acl/binding-rule/{id}", acl.Management, s.deleteBindingRule)
}

func listAuthMethods(r *request, tx state.ReadTx) (*page, error) {
	return listTable(r, tx, state.AuthMethods, httpapi.Listing[*model.AuthMethod]{
		Key: func(m *model.AuthMethod) httpapi.Key { return httpapi.Key{ID: m.Name} },
		View: func(m *model.AuthMethod) any {
			return &model.AuthMethod{Name: m.Name, Type: m.Type, Default: m.Default, CreateIndex: m.CreateIndex, ModifyIndex: m.ModifyIndex}
		},
	})
}

func readAuthMethod(r *request, tx state.ReadTx) (*model.AuthMethod, error) {
	method, err := find(r, tx, state.AuthMethods, "ACL auth method", r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	return showAuthMethod(method), nil
}

func showAuthMethod(method *model.AuthMethod) *model.AuthMethod {
	shown := jobspec.Redact(method)
	if method != nil && method.Config.OIDCClientSecret != "" { // then shown and its config are copies
		shown.Config.OIDCClientSecret = hiddenSecret
	}
	return shown
}

func (s *Server) putAuthMethod(r *request, method *model.AuthMethod) (*model.AuthMethod, error) {
	if err := cmp.Or(s.checkACLRegion(true), settleName(&method.Name, r.PathValue("name"), "")); err != nil {
		return nil, err
	}
	jobspec.ClearServerFields(method)
	if err := login.Prepare(method); err != nil {
		return nil, httpapi.BadRequest("%w", err)
	}
	if ttl := time.Duration(method.MaxTokenTTL); method.Type != model.AuthUnix && (ttl < s.ACL.MinTokenTTL || ttl > s.ACL.MaxTokenTTL) {
		return nil, httpapi.BadRequest("MaxTokenTTL must be between %v and %v, not %v", s.ACL.MinTokenTTL, s.ACL.MaxTokenTTL, ttl)
	}
	tx, now := s.Store.Read(), time.Now().UTC()
	old := state.AuthMethods.Get(tx, method.Name)
	method.LoginKey, method.CreateTime, method.ModifyTime = rand.Text(), now, now
	if old != nil {
		method.LoginKey, method.CreateTime = old.LoginKey, old.CreateTime
		if method.Config.OIDCClientSecret == hiddenSecret {
			method.Config.OIDCClientSecret = old.Config.OIDCClientSecret
		}
	}
	if err := approveNodes(tx, method, model.Value(old).NodeProofs); err != nil {
		return nil, err
	}
	if _, err := s.commit(r, state.PutACLs{ACLs: state.ACLs{AuthMethods: []*model.AuthMethod{method}}}); err != nil {
		return nil, err
	}
	return showAuthMethod(state.AuthMethods.Get(s.Store.Read(), method.Name)), nil
}

// approveNodes ties each trusted ID to the node that has it now. An ID that was approved before stays
// tied to the node that had it then.
func approveNodes(tx state.ReadTx, method *model.AuthMethod, approved map[string]string) error {
	method.NodeProofs = map[string]string{}
	for _, id := range method.Config.TrustedNodeIDs {
		node := state.Nodes.Get(tx, id)
		switch {
		case approved[id] != "":
			method.NodeProofs[id] = approved[id]
		case node != nil:
			method.NodeProofs[id] = transport.NodeProof(node.ID, node.SecretID)
		default:
			return httpapi.BadRequest("no node of this region has the whole ID %.100q; start it first, or trust it by its certificate", id)
		}
	}
	return nil
}

// deleteAuthMethod takes the method's binding rules with it. The tokens that it made run out by themselves.
func (s *Server) deleteAuthMethod(r *request) (nothing, error) {
	if err := s.checkACLRegion(true); err != nil {
		return nil, err
	}
	method, err := readAuthMethod(r, s.Store.Read())
	if err != nil {
		return nil, err
	}
	return s.write(r, state.DeleteACLs{AuthMethods: []string{method.Name}})
}

func listBindingRules(r *request, tx state.ReadTx) (*page, error) {
	return listTable(r, tx, state.BindingRules, httpapi.Listing[*model.BindingRule]{
		Key: func(rule *model.BindingRule) httpapi.Key { return httpapi.Key{ID: rule.ID} },
	})
}

func readBindingRule(r *request, tx state.ReadTx) (*model.BindingRule, error) {
	return find(r, tx, state.BindingRules, "ACL binding rule", r.PathValue("id"))
}

func (s *Server) putBindingRule(r *request, rule *model.BindingRule) (*model.BindingRule, error) {
	if err := s.checkACLRegion(true); err != nil {
		return nil, err
	}
	tx, now := s.Store.Read(), time.Now().UTC()
	method := state.AuthMethods.Get(tx, rule.AuthMethod)
	switch {
	case method == nil:
		return nil, httpapi.BadRequest("there is no auth method %.200q", rule.AuthMethod)
	case len(rule.Description) > maxDescriptionBytes:
		return nil, httpapi.BadRequest("the description is longer than %d bytes", maxDescriptionBytes)
	}
	if err := login.CheckRule(rule, method); err != nil {
		return nil, httpapi.BadRequest("%w", err)
	}
	rule.ID = cmp.Or(r.PathValue("id"), rule.ID)
	update := rule.ID != ""
	rule.CreateTime, rule.ModifyTime = now, now
	if old := state.BindingRules.Get(tx, rule.ID); old != nil {
		rule.CreateTime = old.CreateTime
	} else if update {
		return nil, fmt.Errorf("ACL binding rule %w", state.ErrNotFound)
	} else {
		rule.ID = uuid.NewString()
	}
	result, err := s.commit(r, state.PutACLs{ACLs: state.ACLs{BindingRules: []*model.BindingRule{rule}}, Update: update})
	return state.BindingRules.Get(s.Store.Read(), result.Value), err
}

func (s *Server) deleteBindingRule(r *request) (nothing, error) {
	if err := s.checkACLRegion(true); err != nil {
		return nil, err
	}
	rule, err := readBindingRule(r, s.Store.Read())
	if err != nil {
		return nil, err
	}
	return s.write(r, state.DeleteACLs{BindingRules: []string{rule.ID}})
}
