package scheduler

import (
	"cmp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// This file is a decision's dealings with the job's workload: it is reviewed first, and stored last.

// review begins a decision with the job's workload, if it has one, as it should be now.
func (c *Cycle) review(key model.JobKey) *decision {
	d := c.newDecision(key)
	if d.job != nil && !d.job.Whole {
		return d
	}
	if stored := c.s.state.Workload(key); stored != nil {
		d.workload = c.lifecycle.Review(cmp.Or(c.workloads[key], stored), d.input())
	}
	return d
}

// enqueue hands a reviewed workload to the queue, and reports whether it is now pending there.
// One that gives up quota is left out until that is stored: see [decision.storeWorkload].
func (d *decision) enqueue() (pending bool) {
	if d.workload == nil || !d.keepsQuota() {
		return false
	}
	d.assume(d.workload)
	entry := d.s.queue.Pending(d.jobPlan.Job)
	if entry == nil {
		return false
	}
	if entry.Class.Head() == entry {
		d.s.queue.Retry(entry.Class) // an attempt reads the job's own members too, and they may have changed
	}
	return true
}

// keepsQuota reports whether the workload holds just what the ledger counts for it.
func (d *decision) keepsQuota() bool {
	if held := d.s.engine.Holder(d.jobPlan.Job); held != nil {
		return workload.SameQuota(held, d.workload)
	}
	return d.workload.Admission == nil
}

// holdsNoQuota reports whether the job is outside all queues. It then preempts, and is
// preempted, by priority.
func (d *decision) holdsNoQuota() bool {
	return d.workload == nil || d.workload.Admission != nil && d.workload.Admission.Queue == quota.NoQueue
}

// storeWorkload completes the plan of a job that has a workload.
func (d *decision) storeWorkload() {
	key := d.jobPlan.Job
	stored := d.s.state.Workload(key)
	if len(d.placed) > 0 {
		d.workload = d.lifecycle.Refilled(d.workload, d.job.Spec())
	}
	if d.keepsQuota() || d.givesTurnAtOnce() {
		d.assume(d.workload)
		if len(d.jobPlan.Evals) > 0 || d.workload != stored {
			d.setWaiting(d.lastWait(d.workload).ForEvaluation())
			d.assume(d.workload)
		}
		if d.jobPlan.Size() > 0 && workload.HasArrays(d.workload) {
			d.withdraw(key)
		}
	} else {
		// Quota that is given up stays counted until that is stored. The job plan may be
		// rejected, and the job then turn out to need it after all.
		d.setWaiting("")
		d.withdraw(key)
	}
	if d.givesTurnAtOnce() {
		d.gaveBack[d.gaveBackTo] = append(d.gaveBack[d.gaveBackTo], len(d.Plan.Parts))
	}
	if d.workload != stored {
		d.jobPlan.Workloads = []*model.Workload{d.workload}
	}
	if d.job != nil {
		d.jobPlan.WakeAt = earliest(d.jobPlan.WakeAt, d.lifecycle.Deadline(d.workload, d.job.Spec()))
	}
	if d.outdatesReview(len(d.jobPlan.Stops)) {
		d.jobPlan.WakeAt = d.now
	}
}

// outdatesReview reports whether the decision, which stops so many of the job's own members, changes what
// the workload's request was worked out from. No event would say so, and it must be reviewed again.
func (d *decision) outdatesReview(stops int) bool {
	if d.needs.LacksCanaryQuota {
		return true
	}
	// A job that joins a queue asks for all its running members, but only for its min_count once they are stopped.
	if stops > 0 && workload.IsPending(d.workload) {
		return true
	}
	// A version that waited for quota may need none now that the array holds fewer slots.
	return d.gaveBackTo != nil && model.Value(d.workload.Admission).SpecIndex != d.jobPlan.SpecIndex
}

func (d *decision) setWaiting(reason string) {
	if d.workload.Waiting != reason {
		d.workload = new(*d.workload)
		d.workload.Waiting = reason
	}
}
