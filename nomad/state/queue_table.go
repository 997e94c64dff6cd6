package state

import (
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

// The objects of a [model.QueueSet], by name. LocalQueues is by Key(namespace,
// name), and leaves out those that a queue's Namespaces imply.
var (
	Topologies      = newTable("topologies", func(t *model.Topology) string { return t.Name })
	Flavors         = newTable("flavors", func(f *model.Flavor) string { return f.Name })
	Cohorts         = newTable("cohorts", func(c *model.Cohort) string { return c.Name })
	Queues          = newTable("queues", func(q *model.Queue) string { return q.Name })
	LocalQueues     = newTable("local-queues", func(l *model.LocalQueue) string { return Key(l.Namespace, l.Name) })
	PriorityClasses = newTable("priority-classes", func(p *model.PriorityClass) string { return p.Name })
	AdmissionChecks = newTable("admission-checks", func(c *model.AdmissionCheck) string { return c.Name })
)

var (
	queueConfig = newTable("queue-config", func(*model.QueueConfig) string { return "" })
	pastUsage   = newTable("past-usage", func(u *plan.PastUsage) string { return Key(u.Queue.Namespace, u.Queue.Name) })
)

// QueueConfig returns the settings that all queues share.
func QueueConfig(r Reader) *model.QueueConfig {
	if config := queueConfig.Get(r, ""); config != nil {
		return config
	}
	return &model.QueueConfig{}
}

// QueueSet returns every object that configures queues.
func QueueSet(r Reader) *model.QueueSet {
	return &model.QueueSet{
		Config:          QueueConfig(r),
		Topologies:      slices.Collect(Topologies.All(r)),
		Flavors:         slices.Collect(Flavors.All(r)),
		Cohorts:         slices.Collect(Cohorts.All(r)),
		Queues:          slices.Collect(Queues.All(r)),
		LocalQueues:     slices.Collect(LocalQueues.All(r)),
		PriorityClasses: slices.Collect(PriorityClasses.All(r)),
		Checks:          slices.Collect(AdmissionChecks.All(r)),
	}
}

// QueueSetIndex returns when the [QueueSet], or a namespace that it may select, last changed.
func QueueSetIndex(r Reader) uint64 {
	return max(queueConfig.Index(r), Topologies.Index(r), Flavors.Index(r), Cohorts.Index(r), Queues.Index(r),
		LocalQueues.Index(r), PriorityClasses.Index(r), AdmissionChecks.Index(r), Namespaces.Index(r))
}

// QueueingIndex returns when the queues or any workload last changed, and makes a blocking query watch them all.
func QueueingIndex(r Reader) uint64 {
	for _, table := range []string{
		Workloads.name, queueConfig.name, Topologies.name, Flavors.name, Cohorts.name, Queues.name, LocalQueues.name, AdmissionChecks.name,
	} {
		r.reader().watch.add(table, "", "")
	}
	return max(Workloads.Index(r), QueueSetIndex(r))
}

// LocalQueue returns a local queue, whether it is stored or implied, or nil.
func LocalQueue(r Reader, key model.LocalQueueKey) *model.LocalQueue {
	if stored := LocalQueues.Get(r, Key(key.Namespace, key.Name)); stored != nil {
		return stored
	}
	return Queues.Get(r, key.Name).Implies(key.Namespace)
}

// LocalQueuesOf returns a namespace's local queues: the stored ones, then the implied.
func LocalQueuesOf(r Reader, namespace string) []*model.LocalQueue {
	all := slices.Collect(LocalQueues.Prefix(r, Key(namespace, "")))
	for q := range Queues.All(r) {
		if implied := q.Implies(namespace); implied != nil && LocalQueues.Get(r, Key(namespace, q.Name)) == nil {
			all = append(all, implied)
		}
	}
	return all
}

// PastUsage returns what a local queue has consumed, or nil if nothing is recorded.
func PastUsage(r Reader, key model.LocalQueueKey) *plan.PastUsage {
	return pastUsage.Get(r, Key(key.Namespace, key.Name))
}
