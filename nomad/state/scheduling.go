package state

import (
	"iter"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

// Scheduling offers a version of the state to the scheduler, which cannot import this package.
type Scheduling struct{ ReadTx }

// Job returns a job's record, or nil.
func (s Scheduling) Job(key model.JobKey) *jobstate.Record { return Job(s.ReadTx, key) }

// JobAllocs returns a job's allocations.
func (s Scheduling) JobAllocs(key model.JobKey) iter.Seq[*model.Allocation] {
	return AllocsOfJob(s.ReadTx, key)
}

// Alloc returns an allocation, or nil.
func (s Scheduling) Alloc(id string) *model.Allocation { return Allocs.Get(s.ReadTx, id) }

// Deployment returns a deployment, or nil.
func (s Scheduling) Deployment(id string) *model.Deployment { return Deployments.Get(s.ReadTx, id) }

// Workload returns a job's workload, or nil.
func (s Scheduling) Workload(key model.JobKey) *model.Workload { return Workload(s.ReadTx, key) }

// QueueSet returns every object that configures queues.
func (s Scheduling) QueueSet() *model.QueueSet { return QueueSet(s.ReadTx) }

// Namespace returns a namespace, or nil.
func (s Scheduling) Namespace(name string) *model.Namespace { return Namespaces.Get(s.ReadTx, name) }

// PastUsage returns what a local queue has consumed, or nil.
func (s Scheduling) PastUsage(key model.LocalQueueKey) *plan.PastUsage {
	return PastUsage(s.ReadTx, key)
}

// Rows returns every row of every table, allocations last.
func Rows(tx ReadTx) iter.Seq[any] {
	return func(yield func(any) bool) {
		for _, t := range tables {
			if !t.each(tx, yield) {
				return
			}
		}
	}
}
