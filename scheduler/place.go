package scheduler

import (
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
)

// This file places members that need no new quota. They go one by one, and those that find no node wait.

// placeEach finds nodes for as many of the job's requests as fit, up to a budget.
func (d *decision) placeEach(budget int) {
	d.budget = budget
	if len(d.needs.Requests) > 0 {
		d.staying = d.needs.Staying()
	}
	for _, requests := range d.requestsByGroup() {
		if d.appliesForSlots() {
			requests = d.withoutSpare(requests)
		}
		if len(requests) > 0 {
			d.placeGroup(requests)
		}
	}
	d.giveBackSlots()
	for _, group := range d.needs.NoFeasibleNode {
		shape := d.shape(d.job.Spec(), group)
		placer := d.s.view.Placer(shape, d.job.Spec(), group, nil)
		d.noteUnplaced(group.Name, placer.Diagnose(0))
		d.explain(placer, shape, nil)
	}
	d.jobPlan.Deployment = d.needs.Deployment()
	d.jobPlan.WakeAt = d.needs.WakeAt
}

// requestsByGroup gathers the members of one group and version, which share a placer.
func (d *decision) requestsByGroup() (groups [][]reconcile.PlacementRequest) {
	for rest := d.needs.Requests; len(rest) > 0; {
		alike := func(r reconcile.PlacementRequest) bool { return r.Spec == rest[0].Spec && r.Group == rest[0].Group }
		n := 1
		for n < len(rest) && alike(rest[n]) {
			n++
		}
		if at := slices.IndexFunc(groups, func(group []reconcile.PlacementRequest) bool { return alike(group[0]) }); at < 0 {
			groups = append(groups, rest[:n:n])
		} else {
			groups[at] = append(groups[at], rest[:n]...)
		}
		rest = rest[n:]
	}
	return groups
}

func isOutdated(r reconcile.PlacementRequest) bool { return r.Outdated }
func isVacancy(r reconcile.PlacementRequest) bool  { return !r.Outdated }

func (d *decision) placeGroup(requests []reconcile.PlacementRequest) {
	spec, group := requests[0].Spec, requests[0].Group
	shape := d.shape(spec, group)
	// In a flavor that has a topology, even a group that asks for none uses up the smallest gaps.
	byTopology := d.workload != nil && (group.Topology != nil || !shape.Steered() && d.levels(group) != nil)
	if byTopology {
		allPlaced := d.placeByTopology(requests)
		if allPlaced {
			return
		}
	}
	placer := d.s.view.Placer(shape, spec, group, d.staying)
	defer placer.Close()
	placer.Preempt = d.s.view.Config().PreemptionConfig.Allows(spec.Type)

	unplaced := requests
	if !byTopology || group.Topology == nil {
		unplaced = d.placeMembers(placer, shape, requests)
	}
	unplaced = d.withoutSpare(unplaced)
	unlisted := d.needs.Unlisted(group.Name)
	d.countQueued(group.Name, len(unplaced)+unlisted)
	if len(unplaced) == 0 {
		return
	}

	lack := d.s.lackOf(spec, group, shape)
	// What an outdated member would give up does not show in its shape, and one of an
	// earlier version evicts by a priority that is not its place in the queue.
	lack.anyNode = lack.anyNode || slices.ContainsFunc(unplaced, isOutdated) || placer.Preempt && spec.Priority != d.job.Spec().Priority
	var diagnosis *model.AllocMetrics
	if spec.Type.PerNode() {
		nodes := make([]*placement.Node, len(unplaced))
		for i, r := range unplaced {
			nodes[i] = r.Node
			lack.only[r.Node] = true
		}
		diagnosis = placer.DiagnoseOn(nodes, 0)
	} else {
		diagnosis = placer.Diagnose(unplaced[0].Index)
	}
	diagnosis.CoalescedFailures = len(unplaced) + unlisted - 1
	d.shortages = append(d.shortages, lack.shortage())
	d.noteUnplaced(group.Name, diagnosis)
	d.explain(placer, shape, unplaced)
}

// placeByTopology places members of a job that is no gang, near the others. It reports
// whether they all found a node, and otherwise places none.
func (d *decision) placeByTopology(requests []reconcile.PlacementRequest) bool {
	mark := d.s.view.Mark()
	members, failure := d.s.view.Place(d.gangRequest([][]reconcile.PlacementRequest{requests}))
	if failure != nil {
		d.s.view.Rollback(mark)
		return false
	}
	for i, m := range members[0] {
		d.addMember(requests[i], m.Placed)
	}
	return true
}

// placeMembers places one group's members one by one, and returns those that found no node.
func (d *decision) placeMembers(placer *placement.Placer, shape *placement.Shape, requests []reconcile.PlacementRequest) []reconcile.PlacementRequest {
	group := requests[0].Group.Name
	unplaced := requests[:0] // in place, since a million may wait
	for len(requests) > 0 {
		for i, r := range requests {
			if d.budget <= 0 {
				d.unfinished = true
				d.countQueued(group, len(requests)-i)
				return unplaced
			}
			// Members that bring no room of their own are alike: if one does not fit, none does.
			hopeless := len(unplaced) > 0 && r.Node == nil && !r.Outdated && !unplaced[len(unplaced)-1].Outdated && !shape.PerMember()
			placed := false
			if !hopeless {
				placed = d.placeMember(placer, r)
			}
			if !placed {
				unplaced = append(unplaced, r)
			}
		}
		if slices.ContainsFunc(unplaced, isVacancy) {
			break
		}
		requests = d.needs.ListMore(group, 2*len(requests))
	}
	return unplaced
}

func (d *decision) placeMember(placer *placement.Placer, r reconcile.PlacementRequest) bool {
	view := d.s.view
	mark := view.Mark()
	if r.Outdated {
		view.Stop(r.Previous)
		placer.Count(r.Previous, -1)
	}
	placed, ok := placer.Place(d.memberRequest(r))
	if ok {
		d.addMember(r, placed)
		return true
	}
	view.Rollback(mark)
	if r.Outdated {
		placer.Count(r.Previous, +1)
	}
	return false
}

func (d *decision) memberRequest(r reconcile.PlacementRequest) placement.Request {
	request := placement.Request{ID: d.s.ids.Next(), Index: r.Index, On: r.Node}
	if r.Previous != nil {
		request.Vacated = d.s.view.Node(r.Previous.NodeID)
		if r.Group.EphemeralDisk.Sticky {
			request.Prefer = request.Vacated
		}
	}
	for _, event := range model.Value(r.Reschedule).Events {
		if n := d.s.view.Node(event.PrevNodeID); n != nil {
			request.Avoid = append(request.Avoid, n)
		}
	}
	return request
}
