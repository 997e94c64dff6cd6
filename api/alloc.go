package api

import (
	"context"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Allocs lists allocations.
func (c *Client) Allocs() Query[[]*model.AllocListStub] {
	return NewQuery[[]*model.AllocListStub](c, V1("allocations"))
}

// Alloc reads an allocation, with its job.
func (c *Client) Alloc(id string) Query[*model.Allocation] {
	return NewQuery[*model.Allocation](c, V1("allocation", id))
}

// StopAlloc stops an allocation and has it replaced.
func (c *Client) StopAlloc(ctx context.Context, id string, noShutdownDelay bool) (model.EvalResponse, error) {
	return Put[model.EvalResponse](ctx, c, V1("allocation", id, "stop").With("no_shutdown_delay", noShutdownDelay), nil)
}

// AllocStats asks an allocation's node what its tasks use.
func (c *Client) AllocStats(id string) Query[*model.AllocResourceUsage] {
	return NewQuery[*model.AllocResourceUsage](c, V1("client", "allocation", id, "stats"))
}

// AllocChecks asks an allocation's node for the results of its checks, by check ID.
func (c *Client) AllocChecks(id string) Query[map[string]*model.CheckResult] {
	return NewQuery[map[string]*model.CheckResult](c, V1("client", "allocation", id, "checks"))
}

// SignalAlloc sends a signal to an allocation's tasks.
func (c *Client) SignalAlloc(ctx context.Context, id string, req model.AllocSignalRequest) error {
	return c.Write(ctx, http.MethodPut, V1("client", "allocation", id, "signal"), req)
}

// RestartAlloc restarts an allocation's tasks where they are.
func (c *Client) RestartAlloc(ctx context.Context, id string, req model.AllocRestartRequest) error {
	return c.Write(ctx, http.MethodPut, V1("client", "allocation", id, "restart"), req)
}
