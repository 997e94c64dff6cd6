package api

import (
	"cmp"
	"context"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

// QueueSet reads every object that configures queues, in all namespaces.
func (c *Client) QueueSet() Query[*model.QueueSet] {
	return NewQuery[*model.QueueSet](c, V1("queue-set"))
}

// ApplyQueues creates or replaces the objects of a set, all or none. A local
// queue that names no namespace gets the client's.
func (c *Client) ApplyQueues(ctx context.Context, set *model.QueueSet) (model.QueueResponse, error) {
	return Put[model.QueueResponse](ctx, c, V1("queue-set"), set)
}

// DeleteQueueObject deletes an object that is not in use. A queue that has
// running jobs goes once they have ended.
func (c *Client) DeleteQueueObject(ctx context.Context, kind model.QueueKind, name string) (model.QueueResponse, error) {
	return Delete[model.QueueResponse](ctx, c, V1(pathOf(kind), name))
}

// StopQueue sets the stop policy of a [model.KindQueue] or a [model.KindLocalQueue].
func (c *Client) StopQueue(ctx context.Context, kind model.QueueKind, name string, policy model.StopPolicy) (model.QueueResponse, error) {
	return Put[model.QueueResponse](ctx, c, V1(pathOf(kind), name, cmp.Or(string(policy), "resume")), nil)
}

func pathOf(kind model.QueueKind) string { return strings.ReplaceAll(string(kind), "_", "-") }

// Queues lists queues.
func (c *Client) Queues() Query[[]*model.Queue] { return NewQuery[[]*model.Queue](c, V1("queues")) }

// Queue reads a queue as it was applied.
func (c *Client) Queue(name string) Query[*model.Queue] {
	return NewQuery[*model.Queue](c, V1("queue", name))
}

// QueueStatus reads what a queue holds and whether it admits.
func (c *Client) QueueStatus(name string) Query[*model.QueueStatus] {
	return NewQuery[*model.QueueStatus](c, V1("queue", name, "status"))
}

// QueueStatuses lists the status of every queue.
func (c *Client) QueueStatuses() Query[[]*model.QueueStatus] {
	return NewQuery[[]*model.QueueStatus](c, V1("queues", "status"))
}

// QueueTree reads the trees of cohorts, with the status of all in them.
func (c *Client) QueueTree() Query[[]*model.CohortStatus] {
	return NewQuery[[]*model.CohortStatus](c, V1("queues", "tree"))
}

// PendingWorkloads reads the first workloads in a queue's line. With a limit of zero the server chooses.
func (c *Client) PendingWorkloads(queue string, limit int) Query[[]model.PendingWorkload] {
	return NewQuery[[]model.PendingWorkload](c, V1("queue", queue, "pending").With("limit", limit))
}

// LocalQueues lists the local queues of the client's namespace, implied ones too.
func (c *Client) LocalQueues() Query[[]*model.LocalQueue] {
	return NewQuery[[]*model.LocalQueue](c, V1("local-queues"))
}

// LocalQueue reads a local queue of the client's namespace.
func (c *Client) LocalQueue(name string) Query[*model.LocalQueue] {
	return NewQuery[*model.LocalQueue](c, V1("local-queue", name))
}

// Flavors lists flavors.
func (c *Client) Flavors() Query[[]*model.Flavor] {
	return NewQuery[[]*model.Flavor](c, V1("flavors"))
}

// Flavor reads a flavor.
func (c *Client) Flavor(name string) Query[*model.Flavor] {
	return NewQuery[*model.Flavor](c, V1("flavor", name))
}

// Topologies lists topologies.
func (c *Client) Topologies() Query[[]*model.Topology] {
	return NewQuery[[]*model.Topology](c, V1("topologies"))
}

// Topology reads a topology.
func (c *Client) Topology(name string) Query[*model.Topology] {
	return NewQuery[*model.Topology](c, V1("topology", name))
}

// Cohorts lists the cohorts that are defined.
func (c *Client) Cohorts() Query[[]*model.Cohort] {
	return NewQuery[[]*model.Cohort](c, V1("cohorts"))
}

// Cohort reads a cohort.
func (c *Client) Cohort(name string) Query[*model.Cohort] {
	return NewQuery[*model.Cohort](c, V1("cohort", name))
}

// PriorityClasses lists priority classes.
func (c *Client) PriorityClasses() Query[[]*model.PriorityClass] {
	return NewQuery[[]*model.PriorityClass](c, V1("priority-classes"))
}

// PriorityClass reads a priority class.
func (c *Client) PriorityClass(name string) Query[*model.PriorityClass] {
	return NewQuery[*model.PriorityClass](c, V1("priority-class", name))
}

// AdmissionChecks lists admission checks.
func (c *Client) AdmissionChecks() Query[[]*model.AdmissionCheck] {
	return NewQuery[[]*model.AdmissionCheck](c, V1("admission-checks"))
}

// AdmissionCheck reads an admission check.
func (c *Client) AdmissionCheck(name string) Query[*model.AdmissionCheck] {
	return NewQuery[*model.AdmissionCheck](c, V1("admission-check", name))
}
