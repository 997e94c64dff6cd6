package api

import (
	"context"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Services lists the names of services, by namespace.
func (c *Client) Services() Query[[]*model.ServiceList] {
	return NewQuery[[]*model.ServiceList](c, V1("services"))
}

// Service lists the instances of a service.
func (c *Client) Service(name string) Query[[]*model.ServiceRegistration] {
	return NewQuery[[]*model.ServiceRegistration](c, V1("service", name))
}

// DeleteService removes one instance of a service from the catalogue.
func (c *Client) DeleteService(ctx context.Context, name, id string) error {
	return c.Write(ctx, http.MethodDelete, V1("service", name, id), nil)
}
