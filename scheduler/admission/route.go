package admission

import (
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// route is the way from a namespace into a queue.
type route struct {
	spec *model.LocalQueue // nil if there is none
	node *quota.Node       // nil if there is none
	// fault names the object that keeps anything from being admitted this way.
	fault string
}

func (r *Rules) route(key model.LocalQueueKey, namespace *model.Namespace) route {
	if key.Name == "" {
		return route{spec: &model.LocalQueue{}, node: r.ledger.Queue(quota.NoQueue)}
	}
	to := route{spec: r.stored[key]}
	if node := r.ledger.Queue(key.Name); to.spec == nil && node != nil {
		to.spec = node.Queue.Implies(key.Namespace)
		if to.spec == nil {
			to.fault = fmt.Sprintf("namespace %q has no local queue %q, and is not among the namespaces of queue %[2]q", key.Namespace, key.Name)
			return to
		}
	}
	if to.spec == nil {
		to.fault = fmt.Sprintf("local queue %q does not exist in namespace %q", key.Name, key.Namespace)
		return to
	}
	to.node = r.ledger.Queue(to.spec.Queue)
	switch {
	case to.spec.StopPolicy != model.StopNone:
		to.fault = fmt.Sprintf("local queue %q is stopped (%s)", key.Name, to.spec.StopPolicy)
	case to.node == nil:
		to.fault = fmt.Sprintf("queue %q, which local queue %q feeds, does not exist", to.spec.Queue, key.Name)
	case to.node.Inactive != "":
		to.fault = fmt.Sprintf("queue %q is inactive: %s", to.node.Name, to.node.InactiveMessage)
	case namespace == nil || !to.node.Queue.Serves(namespace):
		to.fault = fmt.Sprintf("queue %q does not serve namespace %q", to.node.Name, key.Namespace)
	}
	return to
}

// Dispatches reports whether a local queue leads to a queue that sends its jobs to other regions.
func (r *Rules) Dispatches(key model.LocalQueueKey, namespace *model.Namespace) bool {
	to := r.route(key, namespace)
	return to.node != nil && to.node.Queue.Dispatch != nil
}

// Route returns the queue that a local queue feeds, or nil, and whether it admits anything that way.
func (e *Engine) Route(key model.LocalQueueKey) (queue *model.Queue, open bool) {
	l := e.local(key)
	if l.node == nil {
		return nil, false
	}
	return l.node.Queue, l.fault == ""
}

// LocalQueue returns a local queue, stored or implied, or nil if there is none.
func (e *Engine) LocalQueue(key model.LocalQueueKey) *model.LocalQueue { return e.local(key).spec }

// Fault names the object that keeps a local queue from admitting anything, if one does.
func (e *Engine) Fault(key model.LocalQueueKey) string { return e.local(key).fault }

// Cohort returns the root of the tree that a queue is in.
func (e *Engine) Cohort(queue string) *quota.Node { return e.ledger.Queue(queue).Root }
