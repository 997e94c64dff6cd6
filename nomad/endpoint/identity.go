package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-jose/go-jose/v4"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/auth/identity"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// identityRoutes give nodes their workloads' identities, and other systems the means to verify them.
func (s *Server) identityRoutes() {
	// Verifiers ask again when they meet a new key, so a follower that has yet to hear of it must not answer.
	httpapi.Handle(s.Mux, "GET "+identity.KeysPath, acl.Public, s.publicKeys, httpapi.On(httpapi.Leader))
	httpapi.Handle(s.Mux, "GET "+identity.DiscoveryPath, acl.Public, s.discovery, httpapi.On(httpapi.AnyServer))
	forNodes(s, nodeproto.SignIdentity, httpapi.Leader, s.signIdentity)
	forNodes(s, nodeproto.SignServiceIdentity, httpapi.Leader, s.signServiceIdentity)
	forNodes(s, nodeproto.CheckToken, httpapi.Local, s.checkToken)
}

func (s *Server) publicKeys(r *request) (*jose.JSONWebKeySet, error) {
	return s.Identities.PublicKeys(r.Context())
}

func (s *Server) discovery(*request) (*model.OIDCDiscovery, error) {
	if document := s.Identities.Discovery(); document != nil {
		return document, nil
	}
	return nil, httpapi.Errorf(http.StatusNotFound, "OIDC discovery is off; set oidc_issuer in the servers' configuration")
}

func (s *Server) signIdentity(r *request, node *model.Node, q *nodeproto.TaskQuery) (*nodeproto.IdentityReply, error) {
	t, err := s.findTask(s.Store.Read(), node, q)
	if err != nil {
		return nil, err
	}
	return identityReply(s.Identities.ForTask(r.Context(), t.alloc, node, t.alloc.Group().Task(q.Task), q.Name))
}

func (s *Server) signServiceIdentity(r *request, node *model.Node, q *nodeproto.TaskQuery) (*nodeproto.IdentityReply, error) {
	a, err := ownAlloc(s.Store.Read(), node, q.AllocID)
	if err != nil {
		return nil, err
	}
	if a.Ended() {
		return nil, fmt.Errorf("%w: allocation %s has ended", acl.ErrDenied, a.ID)
	}
	return identityReply(s.Identities.ForService(r.Context(), a, q.Task, q.Name))
}

func identityReply(token string, err error) (*nodeproto.IdentityReply, error) {
	if errors.Is(err, identity.ErrNotAsked) {
		return nil, fmt.Errorf("%w: %w", acl.ErrDenied, err)
	}
	return &nodeproto.IdentityReply{Token: token}, err
}

// checkToken judges a token even while ACLs are off.
func (s *Server) checkToken(r *request, _ *model.Node, in *nodeproto.TokenRequest) (*struct{}, error) {
	if in.Secret == "" {
		return nil, errUnknownToken
	}
	_, err := s.holderOf(r.Context(), s.Store.Read(), in.Secret)
	if err != nil && s.Cluster.CatchUp(r.Context()) {
		_, err = s.holderOf(r.Context(), s.Store.Read(), in.Secret)
	}
	return &struct{}{}, err
}

// authenticateWorkload returns what the holder of a workload identity may do now.
func (s *Server) authenticateWorkload(ctx context.Context, tx state.ReadTx, token string) (*acl.ACL, error) {
	claims, err := s.Identities.Verify(ctx, token)
	switch {
	case errors.Is(err, identity.ErrUnknown):
		return nil, errUnknownToken
	case errors.Is(err, identity.ErrExpired):
		return nil, errExpiredToken
	case err != nil:
		return nil, fmt.Errorf("%w: %w", acl.ErrDenied, err)
	}
	a := state.Allocs.Get(tx, claims.AllocID)
	if a == nil || a.Ended() {
		return nil, errExpiredToken
	}
	return s.taskACL(tx, a, claims.Task), nil
}
