package consul

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
)

// defaultAuthMethod is what Nomad's guides call Consul's JWT auth method.
const defaultAuthMethod = "nomad-workloads"

// ServiceIdentity is the identity that servers give to each service that has none of its own.
type ServiceIdentity struct {
	Audience []string      `hcl:"aud,optional"`
	TTL      time.Duration `hcl:"ttl,optional"`
}

// TaskIdentity is the identity that servers give to each task that uses Consul and has none for it.
type TaskIdentity struct {
	ServiceIdentity
	Env  bool `hcl:"env,optional"`
	File bool `hcl:"file,optional"`
}

// Login is a request for a workload's own token.
type Login struct {
	// Identity is the workload's JWT. ForService says that it is a service's, and not a task's.
	Identity   string
	ForService bool
	Namespace  string
	// Meta tells Consul's operators whose token it is.
	Meta map[string]string
}

// Login trades a workload identity for a token, which lasts until [Client.Logout].
func (c *Client) Login(ctx context.Context, login Login) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	method := c.taskAuthMethod
	if login.ForService {
		method = c.serviceAuthMethod
	}
	request := &api.ACLLoginParams{AuthMethod: cmp.Or(method, defaultAuthMethod), BearerToken: login.Identity, Meta: login.Meta}
	token, _, err := c.ACL().Login(request, (&api.WriteOptions{Namespace: login.Namespace}).WithContext(ctx))
	if err != nil {
		return "", err
	}
	return token.SecretID, nil
}

// Logout destroys a token that Login gave. One that is gone already is no error.
func (c *Client) Logout(ctx context.Context, token string) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	_, err := c.ACL().Logout((&api.WriteOptions{Token: token}).WithContext(ctx))
	if unknownToken(err) {
		return nil
	}
	return err
}

// Refused reports whether Consul understood a request and said no.
func Refused(err error) bool {
	reply, ok := errors.AsType[api.StatusError](err)
	return ok && reply.Code >= http.StatusBadRequest && reply.Code <= http.StatusNotFound
}

// unknownToken reports whether Consul does not know the token at all. It gives that no code of its own.
func unknownToken(err error) bool {
	reply, ok := errors.AsType[api.StatusError](err)
	return ok && strings.Contains(reply.Body, "ACL not found")
}
