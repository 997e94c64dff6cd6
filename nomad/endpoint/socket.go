package endpoint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/machine/unixid"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/nomad/auth/login"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// socketPrefix starts the accessor of a caller who has an account and no token.
const socketPrefix = "unix:"

// ordinaryPolicy is what the ordinary accounts of a server's machine hold while there is no unix auth method.
const ordinaryPolicy = `
namespace "default" { policy = "own" }
queue "*" { policy = "read" }
node { policy = "read" }
`

// socketACL returns what a caller on an agent's socket may do, or nil if they count as anonymous.
func (s *Server) socketACL(tx state.ReadTx, user *model.SocketUser) (*acl.ACL, error) {
	if user.OnServer && user.UID == 0 {
		return &acl.ACL{Accessor: socketPrefix + model.RootUser, User: model.RootUser, Account: model.RootUser, Management: true}, nil
	}
	// Root on a client is root there, and no more.
	if user.UID == 0 || user.Name == model.RootUser || user.Name == "" {
		return nil, nil
	}
	if err := cmp.Or(acl.CheckUserName(user.Name), acl.CheckAccountName(user.Name)); err != nil {
		return nil, fmt.Errorf("%w: %w", acl.ErrDenied, err)
	}
	rights := &acl.ACL{Accessor: socketPrefix + user.Name, User: user.Name, Account: user.Name, Groups: user.Groups}
	if !s.ACL.Enabled {
		rights.Management, rights.Unproven = true, !s.ACL.Dev
		return rights, nil
	}
	rights.Rules = s.compile(tx, []string{model.AnonymousPolicy})
	hasMethod, known := false, false
	for method := range state.AuthMethods.All(tx) {
		hasMethod = hasMethod || method.Type == model.AuthUnix
		if method.Type != model.AuthUnix || !believes(method, user) {
			continue
		}
		bound, err := bindUser(tx, method, login.UnixUser(user))
		if err != nil {
			return nil, fmt.Errorf("%w: %w", acl.ErrDenied, err)
		}
		if bound != nil {
			known = true
			rights.Management = rights.Management || bound.Type == model.ManagementToken
			rights.Rules.Merge(s.compile(tx, policiesOf(tx, bound)))
		}
	}
	if !hasMethod && user.OnServer && unixid.IsOrdinary(user.UID) { // no daemon should run jobs once broken into
		known = true
		rights.Rules.Merge(s.parsePolicy(ordinaryPolicy))
	}
	if !known {
		return nil, nil
	}
	return rights, nil
}

// believes reports whether a unix method takes the word of the machine that a caller is on. Only what
// a server saw of the node's connection counts, never a name or a label, which any node can claim.
func believes(method *model.AuthMethod, user *model.SocketUser) bool {
	if user.OnServer || user.Node == nil {
		return user.OnServer
	}
	isTrusted := func(name string) bool { return slices.Contains(method.Config.TrustedCertificateNames, name) }
	return slices.ContainsFunc(user.Node.CertificateNames, isTrusted) || slices.Contains(slices.Collect(maps.Values(method.NodeProofs)), user.Node.Proof)
}

// standInLife is how long a browser may act for an account before its user has to ask again.
const standInLife = 12 * time.Hour

// issueStandIn returns the accessor ID of a new token for the caller on a socket, whose browser cannot use that.
func (s *Server) issueStandIn(r *request) (string, error) {
	token := &model.ACLToken{
		Name: r.ACL.Accessor, Type: model.ClientToken, User: r.ACL.User, Account: r.ACL.Account, Socket: transport.SocketUserOf(r.Context()),
		ExpirationTTL: model.TTL(min(max(standInLife, s.ACL.MinTokenTTL), s.ACL.MaxTokenTTL)),
	}
	if err := s.mint(token, time.Now().UTC()); err != nil {
		return "", err
	}
	result, err := s.writeACL(r, false, state.PutACLs{ACLs: state.ACLs{Tokens: []*model.ACLToken{token}}})
	return result.Value, err
}

func onSocket(r *request) bool { return strings.HasPrefix(r.ACL.Accessor, socketPrefix) }

// standInACL returns what a token that stands for a caller on a socket may do now.
func (s *Server) standInACL(tx state.ReadTx, token *model.ACLToken) (*acl.ACL, error) {
	rights, err := s.socketACL(tx, token.Socket)
	if rights == nil {
		return nil, cmp.Or(err, errExpiredToken)
	}
	rights.Accessor = token.AccessorID
	return rights, nil
}

func (s *Server) whoAmI(r *request) (*model.Identity, error) {
	// The route is public, so the wrapper would pass a token that has expired off as none.
	rights, err := s.authenticateAnywhere(r.Context(), r.Token())
	if err != nil {
		return nil, err
	}
	return &model.Identity{
		Actor: rights.Actor(), Account: rights.Account, Groups: rights.Groups,
		ACLsEnabled: s.ACL.Enabled, Administrator: rights.Administrator(), Grants: rights.Rules.Grants(),
	}, nil
}
