package scheduler

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/explain"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
)

// decision turns what one job needs into its job plan. It is begun by [Cycle.take], or by
// [Cycle.attempt] for a candidate, and counts for nothing until [Cycle.addToPlan].
type decision struct {
	*Cycle
	job      *jobstate.Record    // nil if it was purged
	allocs   []*model.Allocation // all of the job's, but for the finished ones that progress sums up
	progress *reconcile.Progress
	workload *model.Workload // nil if it has none
	needs    *reconcile.Result
	jobPlan  *plan.JobPlan
	shapes   map[groupVersion]*placement.Shape

	// admitting says that the workload is being given its admission. run numbers the run
	// of a gang for which members are placed, from 1. It is zero for any other job.
	admitting bool
	run       int
	// These count, by group, an array's members that could start, those that do, and those
	// that must win their slots again. They are nil for a job without arrays.
	vacancies, refilled, leftToAdmission map[string]int
	// gaveBackTo is the cohort tree to which an array has returned slots, if one has.
	gaveBackTo *quota.Node

	// staying are the job's members that keep their nodes, and placed the new ones.
	staying, placed, evicted []*model.Allocation
	shortages                []queue.Shortage
	// budget is how many more members may be placed. unfinished says that it ran out.
	budget     int
	unfinished bool
	// explained is filled, in a dry cycle, for each group that lacks nodes.
	explained []explain.Group
}

func (c *Cycle) newDecision(key model.JobKey) *decision {
	d := &decision{Cycle: c, job: c.s.state.Job(key), jobPlan: &plan.JobPlan{Job: key}, shapes: map[groupVersion]*placement.Shape{}}
	d.allocs, d.progress = c.s.tracker.Open(d.job, c.s.state.JobAllocs(key))
	if d.job != nil {
		d.jobPlan.SpecIndex = d.job.Spec().JobModifyIndex
	}
	return d
}

// firstRequests is how many of a batch group's waiting members are listed at first. More are
// listed only while all find nodes, so a million that wait for one slot cost no more than these.
const firstRequests = 16

func (d *decision) input() reconcile.Input {
	in := reconcile.Input{
		Job: d.job, Allocs: d.allocs, Progress: d.progress,
		View: d.s.view, Shape: d.shape, Ended: d.ended, NewID: d.s.ids.Next, Now: d.now,
	}
	if d.job != nil && d.job.DeploymentID != "" {
		in.Deployment = d.s.state.Deployment(d.job.DeploymentID)
	}
	return in
}

// ended reports whether an allocation has ended, or is gone.
func (c *Cycle) ended(id string) bool {
	a := c.s.state.Alloc(id)
	return a == nil || a.Ended()
}

// reconcile works out what the job needs, and puts into its plan all that takes no node.
func (d *decision) reconcile() {
	in := d.input()
	switch {
	case d.workload == nil:
		if !d.dry {
			in.Limit = firstRequests
		}
		d.needs = reconcile.Job(in)
	case d.job != nil && d.job.Spec().Gang != nil && !d.workload.Dispatching():
		d.needs = d.supervise(in)
	default:
		d.needs = d.lifecycle.Reconcile(d.workload, in)
	}
	d.countVacancies()
	for _, stop := range d.needs.Stops {
		d.stop(stop.Alloc, plan.Stop{Reason: stop.Reason, Kind: stop.Kind})
	}
	d.jobPlan.Updates, d.jobPlan.Releases, d.jobPlan.Delayed = idsOf(d.needs.Updates), idsOf(d.needs.Releases), idsOf(d.needs.Delayed)
	d.jobPlan.Queued, d.jobPlan.RetryAt, d.jobPlan.RevertTo = d.needs.Queued, d.needs.RetryAt, d.needs.RevertTo
}
