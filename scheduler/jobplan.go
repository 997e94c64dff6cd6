package scheduler

import (
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// This file writes a decision into its job plan, and the job plan into the cycle's plan.

// addToPlan puts a decision into the plan, and notes the earlier job plans without which it must
// not be applied. behind is the work to do again if it is rejected.
func (c *Cycle) addToPlan(d *decision, behind queue.Work) {
	jobPlan, index := d.jobPlan, len(c.Plan.Parts)
	for _, p := range jobPlan.Placements {
		for _, m := range p.Members {
			for _, id := range model.Value(m.Hold).Allocs {
				dependOn(jobPlan, c.stoppedBy, id)
			}
		}
	}
	for _, w := range jobPlan.Workloads {
		dependOn(jobPlan, c.writtenBy, w.Key())
		for _, job := range model.Value(w.Admission).Awaits {
			dependOn(jobPlan, c.writtenBy, job)
		}
	}
	for _, w := range jobPlan.Workloads {
		c.writtenBy[w.Key()] = index
	}
	for _, stop := range jobPlan.Stops {
		if _, stopped := c.stoppedBy[stop.ID]; !stopped {
			c.stoppedBy[stop.ID] = index
		}
	}
	if d.workload != nil && len(d.placed) > 0 {
		c.placed[jobPlan.Job] = d.placed
		c.s.engine.SpareThisCycle(jobPlan.Job)
	}
	c.Plan.Parts = append(c.Plan.Parts, jobPlan)
	c.taken = append(c.taken, behind)
	c.size += jobPlan.Size()
}

// dependOn makes a job plan depend on the earlier job plan that doneBy lists for what, if there is one.
// If that is rejected, so is this one.
func dependOn[K comparable](jobPlan *plan.JobPlan, doneBy map[K]int, what K) {
	if earlier, ok := doneBy[what]; ok && !slices.Contains(jobPlan.Needs, earlier) {
		jobPlan.Needs = append(jobPlan.Needs, earlier)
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

func (d *decision) stop(a *model.Allocation, stop plan.Stop) {
	stop.ID = a.ID
	d.jobPlan.Stops = append(d.jobPlan.Stops, stop)
	d.s.view.Stop(a)
}

func idsOf(allocs []*model.Allocation) (ids []string) {
	for _, a := range allocs {
		ids = append(ids, a.ID)
	}
	return ids
}

// addMember puts a member that has been given a node into the job plan.
func (d *decision) addMember(r reconcile.PlacementRequest, placed placement.Placed) {
	a, awaits, shape := placed.Alloc, placed.Awaits, d.shape(r.Spec, r.Group)
	m := plan.Member{
		ID: a.ID, Index: r.Index, NodeID: a.NodeID, Ports: a.AllocatedResources.Shared.Ports,
		Canary: r.Canary, Reschedule: r.Reschedule, Preempted: idsOf(placed.Evicted),
	}
	if !shape.Uniform() {
		m.Tasks = a.AllocatedResources.Tasks
	}
	if r.Previous != nil {
		m.Previous = r.Previous.ID
		if r.Outdated {
			d.stop(r.Previous, plan.Stop{Reason: reconcile.ReasonUpdated})
		} else if r.Reschedule != nil {
			d.stop(r.Previous, plan.Stop{Reason: reconcile.ReasonRescheduled})
		}
		awaits = d.withPredecessors(awaits, r.Previous)
		if r.ReplacesSilentStandIn() && !d.s.view.Stopping(r.Previous) {
			d.stop(r.Previous, plan.Stop{Reason: reconcile.ReasonNotNeeded})
		}
	}
	if len(awaits) > 0 || d.run > 0 || workload.HoldsMembersBack(d.workload) {
		m.Hold = &model.Hold{Allocs: idsOf(awaits)}
	}
	for _, victim := range placed.Evicted {
		d.stop(victim, plan.Stop{Kind: plan.Evicted, For: a.ID, Reason: fmt.Sprintf("Preempted by alloc ID %s", a.ID)})
	}
	p := d.placementFor(shape, r)
	p.Members = append(p.Members, m)
	d.needs.Placed(r, a.ID)
	d.staying = append(d.staying, a)
	d.evicted = append(d.evicted, placed.Evicted...)
	if d.workload != nil {
		d.placed = append(d.placed, a)
	}
	if d.refilled != nil && isVacancy(r) {
		d.refilled[r.Group.Name]++
	}
	d.budget--
}

// withPredecessors adds to awaits the earlier runs of a member that are still stopping, so
// that two never overlap. A predecessor that never started may have been waiting for its own.
func (d *decision) withPredecessors(awaits []*model.Allocation, previous *model.Allocation) []*model.Allocation {
	for run := previous; run != nil; run = d.s.state.Alloc(run.PreviousAllocation) {
		if !run.Ended() && d.s.view.Stopping(run) && !slices.Contains(awaits, run) {
			awaits = append(awaits, run)
		}
		if run.StartTime != 0 {
			break
		}
	}
	return awaits
}

// placementFor returns the job plan's placement that a member belongs to.
func (d *decision) placementFor(shape *placement.Shape, r reconcile.PlacementRequest) *plan.Placement {
	older := r.Spec.JobModifyIndex
	if older == d.jobPlan.SpecIndex {
		older = 0
	}
	for _, p := range slices.Backward(d.jobPlan.Placements) {
		if p.Group == r.Group.Name && p.SpecIndex == older && p.DeploymentID == r.DeploymentID {
			return p
		}
	}
	p := &plan.Placement{
		Group: r.Group.Name, SpecIndex: older, DeploymentID: r.DeploymentID, Run: d.run,
		Tasks: shape.Tasks(), DiskMB: shape.Need().DiskMB, Metrics: d.s.view.Metrics(),
	}
	d.jobPlan.Placements = append(d.jobPlan.Placements, p)
	return p
}

func (d *decision) countQueued(group string, members int) {
	if members == 0 {
		return
	}
	if d.jobPlan.Queued == nil {
		d.jobPlan.Queued = map[string]int{}
	}
	d.jobPlan.Queued[group] += members
}

func (d *decision) noteUnplaced(group string, diagnosis *model.AllocMetrics) {
	if d.jobPlan.Unplaced == nil {
		d.jobPlan.Unplaced = map[string]*model.AllocMetrics{}
	}
	d.jobPlan.Unplaced[group] = diagnosis
}
