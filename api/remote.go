package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Dispatches lists the workloads, of all namespaces, that hold a queue's quota for a
// run in another region.
func (c *Client) Dispatches(queue string) Query[[]*model.Workload] {
	return NewQuery[[]*model.Workload](c, V1("queue", queue, "dispatches"))
}

// Nominate says which regions a job is to be offered to, if its queue leaves that to
// a controller. It is refused as a conflict once a region has won.
func (c *Client) Nominate(ctx context.Context, job string, nomination model.Nomination) error {
	return c.Write(ctx, http.MethodPut, V1("job", job, "nominate"), nomination)
}

// WhereJobRuns returns the client that finds a job's allocations and deployments:
// one for the worker region that it was sent to, or else this one.
func (c *Client) WhereJobRuns(ctx context.Context, job string) (*Client, error) {
	w, err := c.Workload(job).Get(ctx)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	if region := model.Value(model.Value(w).Remote).Region; region != "" {
		return c.InRegion(region), nil
	}
	return c, nil
}
