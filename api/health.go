package api

import (
	"context"

	"github.com/caravan-scheduler/nomad/api/model"
)

// SetNodeHealth gives a verdict on one resource of a node. [model.HealthOK] withdraws it.
func (c *Client) SetNodeHealth(ctx context.Context, id string, health model.ResourceHealth) (model.NodeResponse, error) {
	return Put[model.NodeResponse](ctx, c, V1("node", id, "health"), health)
}
