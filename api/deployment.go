package api

import (
	"context"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Deployments lists deployments.
func (c *Client) Deployments() Query[[]*model.Deployment] {
	return NewQuery[[]*model.Deployment](c, V1("deployments"))
}

// Deployment reads a deployment.
func (c *Client) Deployment(id string) Query[*model.Deployment] {
	return NewQuery[*model.Deployment](c, V1("deployment", id))
}

// DeploymentAllocs lists a deployment's allocations.
func (c *Client) DeploymentAllocs(id string) Query[[]*model.AllocListStub] {
	return NewQuery[[]*model.AllocListStub](c, V1("deployment", "allocations", id))
}

// PromoteDeployment promotes the canaries of some groups, or with none named of all.
func (c *Client) PromoteDeployment(ctx context.Context, id string, groups ...string) (model.DeploymentResponse, error) {
	return Put[model.DeploymentResponse](ctx, c, V1("deployment", "promote", id), model.DeploymentPromoteRequest{All: len(groups) == 0, Groups: groups})
}

// PauseDeployment pauses a deployment, or resumes it.
func (c *Client) PauseDeployment(ctx context.Context, id string, pause bool) (model.DeploymentResponse, error) {
	return Put[model.DeploymentResponse](ctx, c, V1("deployment", "pause", id), model.DeploymentPauseRequest{Pause: pause})
}

// FailDeployment fails a deployment, which reverts its job if that is set to.
func (c *Client) FailDeployment(ctx context.Context, id string) (model.DeploymentResponse, error) {
	return Put[model.DeploymentResponse](ctx, c, V1("deployment", "fail", id), nil)
}

// SetAllocHealth judges those allocations of a deployment whose health check is "manual".
func (c *Client) SetAllocHealth(ctx context.Context, id string, req model.DeploymentHealthRequest) (model.DeploymentResponse, error) {
	return Put[model.DeploymentResponse](ctx, c, V1("deployment", "allocation-health", id), req)
}
