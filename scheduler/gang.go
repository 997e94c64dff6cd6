package scheduler

import (
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/gang"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// This file carries out what package gang decides for a gang's members.

var verdicts = map[model.GangPhase]model.JobResult{model.GangSucceeded: model.JobSucceeded, model.GangFailed: model.JobFailed}

// supervise stands in for [reconcile.Job] for a gang: it carries out one step of its recovery.
func (d *decision) supervise(in reconcile.Input) *reconcile.Result {
	if d.admitting {
		return d.firstMembers(in)
	}
	if d.workload.Phase == model.WorkloadFinished && d.workload.Gang == nil {
		return d.lifecycle.Reconcile(d.workload, in)
	}
	observed := d.observedGang(in)
	step := gang.Step(observed)
	if step.Status != nil {
		d.workload = new(*d.workload)
		d.workload.Gang = step.Status
	}
	if status := d.workload.Gang; verdicts[status.Phase] != "" && !d.job.Halted() {
		d.jobPlan.Verdict, d.jobPlan.Reason = verdicts[status.Phase], status.Failure
	}

	failure := d.placeVacantSlots(observed, step)
	if failure != nil && d.workload.Gang.Phase != model.GangUnhealthy {
		d.workload = d.lifecycle.Evict(d.workload, d.allocs, model.ReasonNodeFailures, "Back in line for lack of room: "+failure.String())
		return d.supervise(in)
	}
	if failure != nil { // it has until its reset to find the room
		group := observed.Job.Group(failure.Group)
		shape := d.shape(observed.Job, group)
		lack := d.s.lackOf(observed.Job, group, shape)
		lack.anyNode = true
		d.shortages = append(d.shortages, lack.shortage())
		d.noteUnplaced(group.Name, d.s.view.Placer(shape, observed.Job, group, nil).Diagnose(0))
	}

	var needs *reconcile.Result
	if d.workload.Phase == model.WorkloadAdmitted {
		needs = d.carryOut(observed, step)
	} else {
		needs = d.lifecycle.Reconcile(d.workload, in)
	}
	for _, a := range step.Kill {
		needs.Stops = append(needs.Stops, reconcile.Stop{Alloc: a, Kind: plan.Killed})
	}
	needs.WakeAt = step.Wake
	return needs
}

func (d *decision) observedGang(in reconcile.Input) *gang.Observed {
	o := &gang.Observed{
		Job: d.job.Spec(), RunIndex: d.job.RunIndex, Workload: d.workload, Allocs: in.Allocs, Ended: in.Ended, Now: in.Now,
		Strays: len(d.job.Strays), Tolerations: map[string][]*model.Toleration{},
		Node: func(id string) *model.Node {
			if n := d.s.view.Node(id); n != nil {
				return n.Node
			}
			return nil
		},
	}
	if d.workload.Phase == model.WorkloadAdmitted {
		o.Job = workload.Covered(d.job, in.Allocs, d.workload.Admission)
		for _, group := range o.Job.TaskGroups {
			o.Tolerations[group.Name] = d.extra(group.Name).Tolerations
		}
	}
	return o
}

// firstMembers requests every member of the run that an admission begins.
func (d *decision) firstMembers(in reconcile.Input) *reconcile.Result {
	needs, observed := d.newNeeds(), d.observedGang(in)
	d.run = model.Value(d.workload.Gang).Run + 1
	for _, slot := range observed.Slots(d.run - 1) {
		needs.Requests = append(needs.Requests, requestFor(observed.Job, slot))
		needs.Changes[slot.Group].Place++
	}
	return needs
}

func requestFor(spec *model.Job, slot gang.Slot) reconcile.PlacementRequest {
	return reconcile.PlacementRequest{Spec: spec, Group: spec.Group(slot.Group), Index: slot.Index, Previous: slot.Alloc}
}

func (d *decision) newNeeds() *reconcile.Result {
	needs := &reconcile.Result{Changes: map[string]*model.DesiredUpdates{}}
	for _, group := range d.workload.Admission.Groups {
		needs.Changes[group.Name] = &model.DesiredUpdates{}
	}
	return needs
}

// placeVacantSlots finds room for a step's vacant slots, and puts them into the job plan.
// It evicts nothing: a gang that needs victims is queued again, and gets them from admission.
func (d *decision) placeVacantSlots(o *gang.Observed, step gang.Decision) *placement.GangFailure {
	if step.Fill == nil {
		return nil
	}
	view, mark := d.s.view, d.s.view.Mark()
	for _, a := range step.Stop {
		view.Stop(a)
	}
	request := &placement.GangRequest{Job: o.Job, NewID: d.s.ids.Next}
	var requests [][]reconcile.PlacementRequest
	for _, slot := range step.Fill {
		if slot.Index == 0 {
			spec := o.Job.Group(slot.Group)
			request.Groups = append(request.Groups, placement.GangGroup{Spec: spec, Extra: d.extra(spec.Name), Levels: d.levels(spec)})
			requests = append(requests, nil)
		}
		last, at := len(requests)-1, placement.Slot{Index: slot.Index, Taken: !slot.Vacant}
		if slot.Alloc != nil && !slot.Move {
			at.Node = view.Node(slot.Alloc.NodeID)
		}
		request.Groups[last].Slots = append(request.Groups[last].Slots, at)
		if slot.Vacant {
			requests[last] = append(requests[last], requestFor(o.Job, slot))
		} else if slot.Alloc != nil {
			request.Staying = append(request.Staying, slot.Alloc)
		}
	}
	members, failure := view.Place(request)
	if failure != nil {
		view.Rollback(mark)
		return failure
	}
	d.run, d.needs = step.Run, &reconcile.Result{}
	for i, group := range members {
		for j, m := range group {
			d.addMember(requests[i][j], m.Placed)
		}
	}
	return nil
}

// carryOut returns what a step needs beside nodes.
func (d *decision) carryOut(o *gang.Observed, step gang.Decision) *reconcile.Result {
	needs, status := d.newNeeds(), d.workload.Gang
	needs.Releases = step.Release
	leaving := map[*model.Allocation]bool{}
	for _, a := range step.Stop {
		leaving[a] = true
		needs.Stops = append(needs.Stops, reconcile.Stop{Alloc: a, Reason: stopReason(status)})
	}
	// An update also makes a node ask for the roster again.
	moved := status.Roster != model.Value(o.Workload.Gang).Roster
	for _, a := range o.Allocs {
		changes := needs.Changes[a.TaskGroup]
		switch {
		case !a.Live() || leaving[a] || changes == nil:
		case o.Job.JobModifyIndex == d.jobPlan.SpecIndex && (a.SpecIndex != d.jobPlan.SpecIndex || moved && a.Hold == nil):
			needs.Updates = append(needs.Updates, a)
			changes.InPlaceUpdate++
		default:
			changes.Ignore++
		}
	}
	for _, p := range d.jobPlan.Placements {
		needs.Changes[p.Group].Place += len(p.Members)
	}
	return needs
}

func stopReason(status *model.GangStatus) string {
	if len(status.Events) == 0 {
		return "Its gang has yet to start"
	}
	return fmt.Sprintf("Its gang is %s: %s", status.Phase, status.Events[len(status.Events)-1].Message)
}
