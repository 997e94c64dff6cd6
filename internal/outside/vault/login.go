package vault

import (
	"cmp"
	"context"
	"errors"
	"path"
	"time"
)

// defaultLoginPath is where Nomad's guides mount Vault's JWT auth method.
const defaultLoginPath = "jwt-nomad"

// Login trades a workload identity for a token. Without a role, the auth method's default one applies.
func (c *Client) Login(ctx context.Context, identity, role string) (string, error) {
	request := map[string]any{"jwt": identity, "role": cmp.Or(role, c.defaultRole)}
	secret, err := c.Logical().WriteWithContext(ctx, path.Join("auth", cmp.Or(c.loginPath, defaultLoginPath), "login"), request)
	if err != nil {
		return "", err
	}
	if secret == nil || secret.Auth == nil || secret.Auth.ClientToken == "" {
		return "", errors.New("the login's reply has no token")
	}
	return secret.Auth.ClientToken, nil
}

// revokeTimeout is short, since an allocation keeps its room until its tokens have been dealt with.
const revokeTimeout = 3 * time.Second

// Revoke ends the client's own token. One that has ended already is no error.
func (c *Client) Revoke(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, revokeTimeout)
	defer cancel()
	if err := c.Auth().Token().RevokeSelfWithContext(ctx, ""); !Refused(err) {
		return err
	}
	return nil
}
