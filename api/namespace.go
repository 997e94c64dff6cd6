package api

import (
	"context"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Namespaces lists namespaces.
func (c *Client) Namespaces() Query[[]*model.Namespace] {
	return NewQuery[[]*model.Namespace](c, V1("namespaces"))
}

// Namespace reads a namespace.
func (c *Client) Namespace(name string) Query[*model.Namespace] {
	return NewQuery[*model.Namespace](c, V1("namespace", name))
}

// ApplyNamespace creates or replaces a namespace.
func (c *Client) ApplyNamespace(ctx context.Context, namespace *model.Namespace) error {
	return c.Write(ctx, http.MethodPut, V1("namespace"), namespace)
}

// DeleteNamespace deletes a namespace in which nothing runs.
func (c *Client) DeleteNamespace(ctx context.Context, name string) error {
	return c.Write(ctx, http.MethodDelete, V1("namespace", name), nil)
}
