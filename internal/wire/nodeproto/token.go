package nodeproto

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
)

// ResolveToken says what the holder of a token may do. Nodes call it through
// [Client.Authenticate].
var ResolveToken = Route[TokenRequest, acl.ACL]{"/node/v1/token"}

// CheckToken refuses all but a valid token or workload identity, even while ACLs are off.
var CheckToken = Route[TokenRequest, struct{}]{"/node/v1/token/check"}

// TokenRequest holds the secret that a caller showed to a node. It is empty for
// an anonymous caller.
type TokenRequest struct {
	Secret string
	// User is the caller, if a server passed their request on from a socket. One on the node's own
	// socket travels with the request instead, so that the server notes which node vouches for them.
	User *model.SocketUser `json:",omitempty"`
}

// Authenticate asks a server about a caller's token. It suits the field of that
// name in a node's [httpapi.Mux].
func (c *Client) Authenticate(ctx context.Context, token string) (*acl.ACL, error) {
	request := &TokenRequest{Secret: token}
	if user := transport.SocketUserOf(ctx); user != nil && (user.OnServer || user.Node != nil) {
		request.User = user
	}
	rights, err := ResolveToken.Call(ctx, c, request)
	if refusal, ok := errors.AsType[*StatusError](err); ok && refusal.Code == http.StatusForbidden {
		return nil, fmt.Errorf("%w: the servers do not accept the token", acl.ErrDenied)
	}
	return rights, err
}

// Authenticator returns the Authenticate of a node's [httpapi.Mux]. With ACLs off it asks the
// servers only about a caller on a socket, who may own a job that runs as them.
func (c *Client) Authenticator(aclEnabled, dev bool) func(context.Context, string) (*acl.ACL, error) {
	return func(ctx context.Context, token string) (*acl.ACL, error) {
		if !aclEnabled && transport.SocketUserOf(ctx) == nil {
			return acl.WithoutACLs(dev), nil
		}
		return c.Authenticate(ctx, token)
	}
}
