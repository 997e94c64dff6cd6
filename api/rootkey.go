package api

import (
	"context"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
)

// RootKeys lists the keys that encrypt variables and sign workload identities, oldest first.
func (c *Client) RootKeys() Query[[]*model.RootKeyMeta] {
	return NewQuery[[]*model.RootKeyMeta](c, V1("operator", "keyring", "keys"))
}

// RotateRootKey makes a new key the active one. With full, every variable is encrypted again.
func (c *Client) RotateRootKey(ctx context.Context, full bool) (*model.RootKeyMeta, error) {
	reply, err := Put[model.KeyRotateResponse](ctx, c, V1("operator", "keyring", "rotate").With("full", full), nil)
	return reply.Key, err
}

// RemoveRootKey forgets a key that nothing depends on.
func (c *Client) RemoveRootKey(ctx context.Context, id string) error {
	return c.Write(ctx, http.MethodDelete, V1("operator", "keyring", "key", id), nil)
}
