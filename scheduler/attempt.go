package scheduler

import (
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// This file finds nodes for a candidate's members: for all of them, or for none.

// attempt makes the decision that would carry out a candidate: it stops the victims,
// and finds nodes for all the members that may start, or for none. It sets the candidate's
// Members or its Unschedulable. Its changes stay in the view either way, for the caller to roll back.
func (c *Cycle) attempt(candidate *admission.Candidate) *decision {
	d := c.newDecision(candidate.Workload.Key())
	grant := workload.Grant{Queue: candidate.Queue, Groups: candidate.Groups, Awaits: candidate.Awaits, OverBudget: candidate.OverBudget}
	w := c.lifecycle.Admit(candidate.Workload, d.job.Spec(), grant)

	// A workload that is only reserved still gets nodes for the members that it will have once admitted.
	d.workload = new(*w)
	d.workload.Phase = model.WorkloadAdmitted
	d.admitting = true
	d.reconcile()
	d.workload = w
	candidate.Unschedulable = d.checkIdleSlots(candidate.Workload)
	if candidate.Unschedulable != nil {
		return d
	}
	ownStops := len(d.jobPlan.Stops)
	d.jobPlan.Workloads = append([]*model.Workload{w}, d.preempt(candidate)...)

	groups := d.requestsByGroup()
	members, unschedulable := d.placeWhole(groups, candidate)
	if unschedulable != nil {
		candidate.Unschedulable = unschedulable
		return d
	}
	all := slices.Concat(members...)
	for i := ownStops; i < len(d.jobPlan.Stops) && len(all) > 0; i++ {
		d.jobPlan.Stops[i].For = all[0].Alloc.ID
	}
	if candidate.Workload.Admission == nil && slices.ContainsFunc(all, func(m placement.Member) bool { return len(m.Awaits) > 0 }) {
		workload.Reserve(w, "the allocations that use its room have stopped")
	}
	if workload.HoldsMembersBack(w) {
		d.jobPlan.Releases = nil
	}
	for i, requests := range groups {
		for j, m := range members[i] {
			d.addMember(requests[j], m.Placed)
		}
	}
	candidate.Members = d.placed
	d.jobPlan.Deployment = d.needs.Deployment()
	d.jobPlan.WakeAt = earliest(d.needs.WakeAt, c.lifecycle.Deadline(w, d.job.Spec()))
	if d.outdatesReview(ownStops) {
		d.jobPlan.WakeAt = c.now
	}
	return d
}

// suppose takes out of the view the allocations that a question about the future leaves out.
func (c *Cycle) suppose(candidate *admission.Candidate) {
	view := c.s.view
	for _, job := range candidate.Ended {
		for _, a := range append(c.openAllocs(job), c.placed[job]...) {
			if !a.Ended() {
				view.Remove(a)
			}
		}
	}
	if !candidate.At.IsZero() {
		view.SetTime(candidate.At)
		view.RemoveDisplaced()
	}
	if !candidate.Empty {
		return
	}
	own := candidate.Workload.Key()
	for n := range view.Nodes() {
		view.RemoveFunc(n, func(a *model.Allocation) bool { return a.Job.Type != model.JobSystem && a.JobKey() != own })
	}
}

// openAllocs returns a job's allocations, perhaps without those that are only history.
func (c *Cycle) openAllocs(job model.JobKey) []*model.Allocation {
	allocs, _ := c.s.tracker.Open(c.s.state.Job(job), c.s.state.JobAllocs(job))
	return allocs
}

// preempt evicts a candidate's victims, and returns their workloads as they will be stored.
func (d *decision) preempt(candidate *admission.Candidate) []*model.Workload {
	var victims []*model.Workload
	for _, v := range candidate.Victims {
		w, allocs := d.lifecycle.Preempt(v.Workload, d.openAllocs(v.Workload.Key()), workload.Preemption{
			By: d.jobPlan.Job, Queue: candidate.Queue.Name, Reason: v.Reason, Members: v.Members, Guard: v.Guard,
		})
		victims = append(victims, w)
		for _, a := range allocs {
			if !d.s.view.Stopping(a) {
				d.stop(a, plan.Stop{Kind: plan.Evicted, Reason: w.Message})
				d.evicted = append(d.evicted, a)
			}
		}
	}
	return victims
}

// placeWhole finds nodes for all the requests, or says why it cannot.
func (d *decision) placeWhole(groups [][]reconcile.PlacementRequest, candidate *admission.Candidate) ([][]placement.Member, *admission.Unschedulable) {
	view := d.s.view
	request := d.gangRequest(groups)
	request.Waiting = len(candidate.Victims) > 0
	request.Preempt = d.holdsNoQuota() && view.Config().PreemptionConfig.Allows(request.Job.Type)
	for _, a := range candidate.Avoids { // the room that the head of a backfill queue will need
		view.Add(a)
	}
	members, failure := view.Place(request)
	for _, a := range candidate.Avoids {
		view.Remove(a)
	}
	if failure == nil {
		return members, nil
	}

	unschedulable := &admission.Unschedulable{Group: failure.Group, Crowded: failure.Crowded, Reason: failure.String(), Until: d.needs.WakeAt}
	if request.Preempt && len(d.Plan.Parts) > 0 {
		unschedulable.Until = d.now // what this cycle has placed can be evicted once it is stored
	}
	var short shortShapes
	for _, g := range request.Groups {
		shape := d.shape(request.Job, g.Spec)
		short.all = append(short.all, shape)
		if g.Spec.Name == failure.Group {
			short.failed, short.levels = shape, g.Levels
		}
	}
	d.shortOf[unschedulable] = short
	return nil, unschedulable
}

// shortShapes is what the members of a candidate that found no nodes asked of them.
type shortShapes struct {
	// failed is the shape of the group that lacked nodes, and levels are those of its topology, if it has one.
	failed *placement.Shape
	levels []string
	// all has the shapes of all the groups, since room for any of them may help.
	all []*placement.Shape
}

// gangRequest asks for members together, and puts each group's requests in order of index.
func (d *decision) gangRequest(groups [][]reconcile.PlacementRequest) *placement.GangRequest {
	view := d.s.view
	for _, r := range slices.Concat(groups...) {
		if r.Outdated {
			view.Stop(r.Previous)
		}
	}
	request := &placement.GangRequest{Job: d.job.Spec(), NewID: d.s.ids.Next, Staying: slices.DeleteFunc(d.needs.Staying(), view.Stopping)}
	for _, requests := range groups {
		slices.SortStableFunc(requests, func(a, b reconcile.PlacementRequest) int { return a.Index - b.Index })
		spec := requests[0].Group
		g := placement.GangGroup{Spec: spec, Extra: d.extra(spec.Name), Levels: d.levels(spec)}
		for _, r := range requests {
			slot := placement.Slot{Index: r.Index}
			if r.Previous != nil && spec.EphemeralDisk.Sticky {
				slot.Node = view.Node(r.Previous.NodeID)
			}
			g.Slots = append(g.Slots, slot)
		}
		for _, a := range request.Staying {
			if node := view.Node(a.NodeID); g.Levels != nil && a.TaskGroup == spec.Name && node != nil {
				g.Slots = append(g.Slots, placement.Slot{Index: a.Index(), Taken: true, Node: node})
			}
		}
		slices.SortStableFunc(g.Slots, func(a, b placement.Slot) int { return a.Index - b.Index })
		request.Groups = append(request.Groups, g)
	}
	return request
}
