package api

import (
	"context"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Workloads lists the workloads of the client's namespace.
func (c *Client) Workloads() Query[[]*model.Workload] {
	return NewQuery[[]*model.Workload](c, V1("workloads"))
}

// Workload reads the workload of a job that has a queue or is a gang.
func (c *Client) Workload(job string) Query[*model.Workload] {
	return NewQuery[*model.Workload](c, V1("job", job, "workload"))
}

// SuspendJob stops a queued job or a gang, and keeps it out of line until it is resumed.
func (c *Client) SuspendJob(ctx context.Context, job string) (model.JobResponse, error) {
	return Put[model.JobResponse](ctx, c, V1("job", job, "suspend"), nil)
}

// ResumeJob puts a suspended job back in its place in line.
func (c *Client) ResumeJob(ctx context.Context, job string) (model.JobResponse, error) {
	return Put[model.JobResponse](ctx, c, V1("job", job, "resume"), nil)
}

// ActivateCheck says whether the controller of an admission check can answer.
// Queues that use the check admit nothing until it can.
func (c *Client) ActivateCheck(ctx context.Context, check string, activation model.CheckActivation) error {
	return c.Write(ctx, http.MethodPut, V1("admission-check", check, "active"), activation)
}

// AwaitingCheck lists the workloads, of all namespaces, that wait for a check's answer.
func (c *Client) AwaitingCheck(check string) Query[[]*model.Workload] {
	return NewQuery[[]*model.Workload](c, V1("admission-check", check, "workloads"))
}

// AnswerCheck gives a verdict on a workload. It is refused as a conflict if the
// workload has lost the reservation that was checked.
func (c *Client) AnswerCheck(ctx context.Context, check string, answer model.CheckAnswer) error {
	return c.Write(ctx, http.MethodPut, V1("admission-check", check, "answer"), answer)
}

// TaintNode adds taints to a node and removes others.
func (c *Client) TaintNode(ctx context.Context, id string, change model.TaintChange) (model.NodeResponse, error) {
	return Put[model.NodeResponse](ctx, c, V1("node", id, "taints"), change)
}
