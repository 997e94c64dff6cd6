package scheduler

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/explain"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// decision turns what one job needs into its plan.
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

// awaitsAdmission tells the queue of a reviewed workload, and reports whether the job's
// plan should wait for what admission makes of it.
func (d *decision) awaitsAdmission() bool {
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
	return !d.mustGiveTurn()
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

func idsOf(allocs []*model.Allocation) (ids []string) {
	for _, a := range allocs {
		ids = append(ids, a.ID)
	}
	return ids
}

func (d *decision) stop(a *model.Allocation, stop plan.Stop) {
	stop.ID = a.ID
	d.jobPlan.Stops = append(d.jobPlan.Stops, stop)
	d.s.view.Stop(a)
}

// groupVersion is a group of one version of a job. Versions share the groups that are equal.
type groupVersion struct {
	spec  *model.Job
	group *model.TaskGroup
}

func (d *decision) shape(spec *model.Job, group *model.TaskGroup) *placement.Shape {
	key := groupVersion{spec, group}
	if d.shapes[key] == nil {
		d.shapes[key] = d.s.view.Shape(spec, group, d.extra(group.Name))
	}
	return d.shapes[key]
}

// extra returns the rules that a group has beside its job's own.
func (d *decision) extra(group string) placement.Extra {
	extra := placement.OnFlavors(d.flavors(group))
	extra.YieldsAt = d.yieldsAt()
	return extra
}

func (d *decision) flavors(group string) []*model.Flavor {
	if d.workload == nil || d.workload.Admission == nil {
		return nil
	}
	return d.s.engine.Flavors(d.workload.Admission.Group(group))
}

// levels returns those of the topology in which a group is placed, or nil.
func (d *decision) levels(group *model.TaskGroup) []string {
	topologies, flavors := d.s.engine.Topologies(), d.flavors(group.Name)
	if len(flavors) == 0 {
		return placement.LevelsFor(group.Topology, topologies)
	}
	for _, flavor := range flavors {
		if at := slices.IndexFunc(topologies, func(t *model.Topology) bool { return t.Name == flavor.Topology }); at >= 0 {
			return topologies[at].Levels
		}
	}
	return nil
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

// changesSomething reports whether the job plan is worth a write. An unschedulable job
// that was tried in vain is not.
func (d *decision) changesSomething() bool {
	p, job := d.jobPlan, d.job
	if len(p.Evals)+len(p.Workloads)+p.Size() > 0 || p.Deployment != nil || p.Verdict != "" {
		return true
	}
	if job == nil {
		return false
	}
	for name, counts := range job.Groups {
		if counts.Queued != p.Queued[name] {
			return true
		}
	}
	blocked, wasBlocked := len(p.Unplaced) > 0, job.BlockedEval != ""
	delayed, wasDelayed := !p.RetryAt.IsZero(), job.DelayedEval != ""
	return blocked != wasBlocked || delayed != wasDelayed || !p.WakeAt.Equal(job.WakeAt)
}
