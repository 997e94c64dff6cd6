package endpoint

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/auth/login"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// maxLogins bounds the logins that wait on identity providers, since anybody may begin one.
const maxLogins = 32

func (s *Server) loginRoutes() {
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/oidc/auth-url", acl.Public, s.beginLogin, smallBody)
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/oidc/complete-auth", acl.Public, s.completeLogin, smallBody)
	httpapi.HandleJSON(s.Mux, "PUT /v1/acl/login", acl.Public, s.logInWithJWT, smallBody)
	httpapi.Handle(s.Mux, "PUT /v1/acl/logout", acl.Authenticated, s.logOut)
	httpapi.Handle(s.Mux, "PUT /v1/acl/session", acl.Authenticated, s.openSession)
}

// withMethod runs a step of a login, in the region that makes the method's tokens.
func withMethod[Out any](s *Server, name string, kind model.AuthMethodType, step func(*model.AuthMethod) (Out, error)) (out Out, err error) {
	method := state.AuthMethods.Get(s.Store.Read(), name)
	if err := s.checkACLRegion(model.Value(method).TokenLocality == model.GlobalTokens); err != nil {
		return out, err
	}
	if method == nil || method.Type != kind {
		return out, httpapi.BadRequest("there is no %s auth method named %.200q", kind, name)
	}
	if !s.logins.TryAcquire(1) {
		return out, httpapi.Errorf(http.StatusTooManyRequests, "%d logins are waiting for their identity provider; try again", maxLogins)
	}
	defer s.logins.Release(1)
	if out, err = step(method); errors.Is(err, login.ErrRefused) {
		err = httpapi.Errorf(http.StatusForbidden, "%w", err)
	}
	return out, err
}

func (s *Server) beginLogin(r *request, in *model.OIDCAuthURLRequest) (*model.OIDCAuthURLResponse, error) {
	return withMethod(s, in.AuthMethodName, model.AuthOIDC, func(method *model.AuthMethod) (*model.OIDCAuthURLResponse, error) {
		address, err := s.providers.Begin(r.Context(), method, *in)
		return &model.OIDCAuthURLResponse{AuthURL: address}, err
	})
}

func (s *Server) completeLogin(r *request, in *model.OIDCCompleteAuthRequest) (*model.ACLToken, error) {
	return withMethod(s, in.AuthMethodName, model.AuthOIDC, func(method *model.AuthMethod) (*model.ACLToken, error) {
		user, err := s.providers.Complete(r.Context(), method, *in)
		if err != nil {
			return nil, err
		}
		return s.issueToken(r, method, user)
	})
}

func (s *Server) logInWithJWT(r *request, in *model.LoginRequest) (*model.ACLToken, error) {
	return withMethod(s, in.AuthMethodName, model.AuthJWT, func(method *model.AuthMethod) (*model.ACLToken, error) {
		user, err := s.providers.JWT(r.Context(), method, strings.TrimSpace(in.LoginToken))
		if err != nil {
			return nil, err
		}
		return s.issueToken(r, method, user)
	})
}

// bindUser returns an unsaved token with what a method's rules give to a user, or nil if that is nothing.
func bindUser(tx state.ReadTx, method *model.AuthMethod, user *login.User) (*model.ACLToken, error) {
	bound, err := login.Bind(state.BindingRulesOf(tx, method.Name), user)
	if err != nil {
		return nil, err
	}
	token := &model.ACLToken{Type: model.ClientToken, User: user.Name}
	if user.Name != "" {
		token.Account, token.Groups = bound.Account, user.Groups()
	}
	if bound.Management {
		token.Type = model.ManagementToken
		return token, nil
	}
	token.Policies = slices.DeleteFunc(bound.Policies, func(name string) bool { return state.Policies.Get(tx, name) == nil })
	for _, name := range bound.Roles {
		if role := state.RoleNamed(tx, name); role != nil {
			token.Roles = append(token.Roles, &model.ACLLink{ID: role.ID, Name: role.Name})
		}
	}
	if len(token.Policies)+len(token.Roles) == 0 {
		return nil, nil
	}
	return token, nil
}

func (s *Server) issueToken(r *request, method *model.AuthMethod, user *login.User) (*model.ACLToken, error) {
	token, err := bindUser(s.Store.Read(), method, user)
	if err != nil {
		return nil, err
	} else if token == nil {
		return nil, fmt.Errorf("%w: no binding rule of auth method %q gives %q a policy or a role", login.ErrRefused, method.Name, user.Name)
	}
	name := login.TokenName(method, user)
	token.Name, token.AuthMethod = strings.ToValidUTF8(name[:min(len(name), maxTokenNameBytes)], ""), method.Name
	token.Global = method.TokenLocality == model.GlobalTokens
	// The servers' bounds may have narrowed since the method was stored.
	token.ExpirationTTL = model.TTL(min(max(time.Duration(method.MaxTokenTTL), s.ACL.MinTokenTTL), s.ACL.MaxTokenTTL))
	if err := s.mint(token, time.Now().UTC()); err != nil {
		return nil, err
	}
	r.ACL = &acl.ACL{Accessor: token.AccessorID, User: token.User} // for the event and the audit log
	result, err := s.commit(r, state.PutACLs{ACLs: state.ACLs{Tokens: []*model.ACLToken{token}}})
	return state.Tokens.Get(s.Store.Read(), result.Value), err
}

// logOut ends the caller's session, or revokes their token if a login made it.
func (s *Server) logOut(r *request) (nothing, error) {
	token := state.TokenWithSecret(s.Store.Read(), r.Token())
	if token == nil || token.AuthMethod == "" && token.SessionOf == "" {
		return nil, httpapi.BadRequest("only a token that a login made can log out; an administrator deletes others")
	}
	_, err := s.writeACL(r, token.Global, state.DeleteACLs{Tokens: []string{token.AccessorID}})
	return nil, err
}
