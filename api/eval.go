package api

import (
	"context"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Evals lists evaluations. The parameters "job" and "status" narrow it.
func (c *Client) Evals() Query[[]*model.Evaluation] {
	return NewQuery[[]*model.Evaluation](c, V1("evaluations"))
}

// Eval reads an evaluation.
func (c *Client) Eval(id string) Query[*model.Evaluation] {
	return NewQuery[*model.Evaluation](c, V1("evaluation", id))
}

// EvalAllocs lists the allocations that an evaluation placed or changed.
func (c *Client) EvalAllocs(id string) Query[[]*model.AllocListStub] {
	return NewQuery[[]*model.AllocListStub](c, V1("evaluation", id, "allocations"))
}

// EvalCount counts evaluations, or with [Query.Filter] some of them.
func (c *Client) EvalCount() Query[model.EvalCount] {
	return NewQuery[model.EvalCount](c, V1("evaluations", "count"))
}

// DeleteEvals deletes evaluations that are finished, and returns how many.
func (c *Client) DeleteEvals(ctx context.Context, req model.EvalDeleteRequest) (int, error) {
	deleted, _, err := exchange[model.EvalCount](ctx, c, http.MethodDelete, V1("evaluations"), req)
	return deleted.Count, err
}
