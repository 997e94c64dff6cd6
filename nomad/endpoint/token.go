package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const maxTokenNameBytes = 256

func (s *Server) tokenRoutes() {
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/bootstrap", acl.Public, s.bootstrap, smallBody)
	httpapi.Handle(s.Mux, "GET /v1/acl/whoami", acl.Public, s.whoAmI, httpapi.On(httpapi.AnyServer))
	aclQuery(s, "GET /v1/acl/tokens", acl.Management, listTokens, httpapi.Params("global"))
	aclQuery(s, "GET /v1/acl/token/self", acl.Authenticated, readToken)
	aclQuery(s, "GET /v1/acl/token/{accessor}", acl.Authenticated, readToken)
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/token", acl.Management, s.putToken, smallBody)
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/token/{accessor}", acl.Management, s.putToken, smallBody)
	httpapi.Handle(s.Mux, "DELETE /v1/acl/token/{accessor}", acl.Management, s.deleteToken)
	httpapi.Handle(s.Mux, "PUT /v1/acl/token/onetime", acl.Authenticated, s.issueOneTimeToken)
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/token/onetime/exchange", acl.Public, s.exchangeOneTimeToken, smallBody)
}

func (s *Server) bootstrap(r *request, in *model.ACLBootstrapRequest) (*model.ACLToken, error) {
	if s.ACL.Enabled && s.ACL.HasSocket && !r.ACL.Administrator() {
		return nil, fmt.Errorf("%w: only root may bootstrap ACLs, on the socket of a server", acl.ErrDenied)
	}
	secret := cmp.Or(strings.TrimSpace(in.BootstrapSecret), uuid.NewString())
	if uuid.Validate(secret) != nil {
		return nil, httpapi.BadRequest("the bootstrap secret must be a UUID")
	}
	command := state.BootstrapACLs{Token: &model.ACLToken{
		AccessorID: uuid.NewString(), SecretID: secret, Name: "Bootstrap Token",
		Type: model.ManagementToken, Global: true, CreateTime: time.Now().UTC(),
	}}
	if text, err := os.ReadFile(s.ACL.ResetFile); err == nil {
		command.ResetIndex, _ = strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64) // the refusal gives the right one
	}
	result, err := s.writeACL(r, true, command)
	return state.Tokens.Get(s.Store.Read(), result.Value), err
}

// showToken gives a token's roles their present names, and leaves out deleted ones.
func showToken(tx state.ReadTx, token *model.ACLToken) *model.ACLToken {
	shown := *token
	shown.Roles = nil
	for _, link := range token.Roles {
		if role := state.Roles.Get(tx, link.ID); role != nil {
			shown.Roles = append(shown.Roles, &model.ACLLink{ID: role.ID, Name: role.Name})
		}
	}
	return &shown
}

func listTokens(r *request, tx state.ReadTx) (*page, error) {
	r.Index = state.Tokens.Index(tx)
	onlyGlobal := r.Flag("global")
	return httpapi.List(r, httpapi.Listing[*model.ACLToken]{
		Key:  func(t *model.ACLToken) httpapi.Key { return httpapi.Key{Order: t.CreateIndex, ID: t.AccessorID} },
		View: func(t *model.ACLToken) any { return jobspec.Redact(showToken(tx, t)) },
	}, where(state.Tokens.All(tx), func(t *model.ACLToken) bool { return t.SessionOf == "" && (t.Global || !onlyGlobal) }))
}

func readToken(r *request, tx state.ReadTx) (*model.ACLToken, error) {
	accessor := cmp.Or(r.PathValue("accessor"), r.ACL.Accessor)
	if accessor == r.ACL.Accessor && onSocket(r) {
		return nil, httpapi.Errorf(http.StatusNotFound, `ACL token not found: you are known by your account, as "nomad whoami" shows`)
	}
	if accessor != r.ACL.Accessor && !r.ACL.Management {
		return nil, r.Require("", acl.Management)
	}
	token, err := find(r, tx, state.Tokens, "ACL token", accessor)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(r.Token(), model.SessionPrefix) { // a node that was shown a session must not get the token for it
		token = jobspec.Redact(token)
	}
	return showToken(tx, token), nil
}

func (s *Server) putToken(r *request, token *model.ACLToken) (*model.ACLToken, error) {
	if err := s.checkACLRegion(token.Global); err != nil {
		return nil, err
	}
	tx := s.Store.Read()
	token.AccessorID = cmp.Or(r.PathValue("accessor"), token.AccessorID)
	update := token.AccessorID != ""
	if token.SessionOf != "" || token.Socket != nil || !update && token.AuthMethod != "" {
		return nil, httpapi.BadRequest("only the server sets a token's SessionOf, Socket and AuthMethod")
	}
	var err error
	if update {
		var old *model.ACLToken
		if old, err = find(r, tx, state.Tokens, "ACL token", token.AccessorID); err != nil {
			return nil, err
		}
		err = keepFixedFields(token, old)
	} else {
		err = s.mint(token, time.Now().UTC())
	}
	if err := cmp.Or(err, checkGrants(tx, token), checkPerson(token)); err != nil {
		return nil, httpapi.BadRequest("%w", err)
	}
	result, err := s.commit(r, state.PutACLs{ACLs: state.ACLs{Tokens: []*model.ACLToken{token}}, Update: update})
	return state.Tokens.Get(s.Store.Read(), result.Value), err
}

// mint gives a new token its IDs and its time of expiry.
func (s *Server) mint(token *model.ACLToken, now time.Time) error {
	if token.SecretID != "" {
		return errors.New("the server chooses a token's secret")
	}
	token.AccessorID, token.SecretID, token.CreateTime = uuid.NewString(), uuid.NewString(), now
	if token.ExpirationTTL != 0 {
		if token.ExpirationTime != nil {
			return errors.New("give either an expiration time or a TTL")
		}
		token.ExpirationTime = new(now.Add(time.Duration(token.ExpirationTTL)))
	}
	if token.ExpirationTime != nil {
		token.ExpirationTime = new(token.ExpirationTime.UTC())
		if ttl := token.ExpirationTime.Sub(now); ttl < s.ACL.MinTokenTTL || ttl > s.ACL.MaxTokenTTL {
			return fmt.Errorf("a token must expire between %v and %v from now, not %v", s.ACL.MinTokenTTL, s.ACL.MaxTokenTTL, ttl)
		}
	}
	return nil
}

// keepFixedFields lets an update repeat or leave out what cannot change.
func keepFixedFields(token, old *model.ACLToken) error {
	switch {
	case old.SessionOf != "" || old.Socket != nil:
		return errors.New("a token that stands for another, or for an account, cannot change")
	case token.Global != old.Global:
		return errors.New("whether a token is global cannot change")
	case cmp.Or(token.SecretID, old.SecretID) != old.SecretID:
		return errors.New("a token's secret cannot change")
	case cmp.Or(token.ExpirationTTL, old.ExpirationTTL) != old.ExpirationTTL,
		token.ExpirationTime != nil && !token.ExpirationTime.Equal(model.Value(old.ExpirationTime)):
		return errors.New("a token's expiry cannot change")
	}
	token.SecretID, token.CreateTime, token.AuthMethod = old.SecretID, old.CreateTime, old.AuthMethod
	token.ExpirationTime, token.ExpirationTTL = old.ExpirationTime, old.ExpirationTTL
	return nil
}

// checkGrants checks what a token is to hold, and resolves its links to roles.
func checkGrants(tx state.ReadTx, token *model.ACLToken) error {
	grants := len(token.Policies) + len(token.Roles)
	switch {
	case len(token.Name) > maxTokenNameBytes:
		return fmt.Errorf("a token's name is at most %d bytes", maxTokenNameBytes)
	case token.Type != model.ClientToken && token.Type != model.ManagementToken:
		return fmt.Errorf("a token's type is %q or %q, not %q", model.ClientToken, model.ManagementToken, token.Type)
	case token.Type == model.ClientToken && grants == 0:
		return errors.New("a client token needs a policy or a role")
	case token.Type == model.ManagementToken && grants > 0:
		return errors.New("a management token takes no policies or roles")
	}
	for _, link := range token.Roles {
		role := state.Roles.Get(tx, link.ID)
		if link.ID == "" {
			role = state.RoleNamed(tx, link.Name)
		}
		if role == nil {
			return fmt.Errorf("there is no role %q", cmp.Or(link.ID, link.Name))
		}
		link.ID, link.Name = role.ID, role.Name
	}
	return nil
}

// checkPerson checks whom a token is to stand for.
func checkPerson(token *model.ACLToken) error {
	switch {
	case token.User == "" && (token.Account != "" || len(token.Groups) > 0):
		return errors.New("a token with an account or groups needs a user")
	case token.User == "":
		return nil
	case token.Account == "":
		return acl.CheckUserName(token.User)
	}
	return cmp.Or(acl.CheckUserName(token.User), acl.CheckAccountName(token.Account))
}

func (s *Server) deleteToken(r *request) (nothing, error) {
	token, err := find(r, s.Store.Read(), state.Tokens, "ACL token", r.PathValue("accessor"))
	if err != nil {
		// It may be a global token that has yet to be copied here.
		return nil, cmp.Or(s.checkACLRegion(true), err)
	}
	_, err = s.writeACL(r, token.Global, state.DeleteACLs{Tokens: []string{token.AccessorID}})
	return nil, err
}

func (s *Server) issueOneTimeToken(r *request) (_ *model.OneTimeTokenResponse, err error) {
	accessor := r.ACL.Accessor
	switch {
	case onSocket(r):
		if accessor, err = s.issueStandIn(r); err != nil {
			return nil, err
		}
	case s.ACL.Enabled && (state.Tokens.Get(s.Store.Read(), accessor) == nil || strings.HasPrefix(r.Token(), model.SessionPrefix)):
		return nil, fmt.Errorf("%w: a workload identity has no one-time tokens, and neither has a session", acl.ErrDenied)
	}
	_, err = s.writeACL(r, false, state.IssueOneTimeToken{AccessorID: accessor, Secret: uuid.NewString()})
	return &model.OneTimeTokenResponse{OneTimeToken: state.OneTimeTokens.Get(s.Store.Read(), accessor)}, err
}

func (s *Server) exchangeOneTimeToken(r *request, in *model.OneTimeTokenExchangeRequest) (*model.OneTimeTokenExchangeResponse, error) {
	// Anyone may ask, so a wrong guess must not cost a write.
	if s.ACL.Enabled && state.OneTimeTokenWithSecret(s.Store.Read(), in.OneTimeSecretID) == nil {
		return nil, state.ErrSpent
	}
	result, err := s.writeACL(r, false, state.SpendOneTimeToken{Secret: in.OneTimeSecretID})
	if err != nil {
		return nil, err
	}
	tx := s.Store.Read()
	token := state.Tokens.Get(tx, result.Value)
	if token == nil || token.Expired(time.Now()) {
		return nil, errExpiredToken
	}
	return &model.OneTimeTokenExchangeResponse{Token: showToken(tx, token)}, nil
}
