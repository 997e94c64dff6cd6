package scheduler

import (
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// This file is how an array takes turns. When a member ends and nobody else waits, the
// next member simply takes its slot. Otherwise the slot goes back to the queue, and the
// array competes for it like any other job. So does a slot for which no member can start.

// appliesForSlots reports whether the job is an admitted array that may not simply refill its
// slots: another job is pending in its cohort tree, or a budget has been spent or renewed.
func (d *decision) appliesForSlots() bool {
	w := d.workload
	if w == nil || w.Phase != model.WorkloadAdmitted || !workload.HasArrays(w) {
		return false
	}
	return d.hasOtherPending(d.s.engine.Cohort(w.Admission.Queue)) || d.s.engine.BudgetHasTurned(w)
}

func (d *decision) hasOtherPending(node *quota.Node) bool {
	if node.Queue != nil {
		return d.s.queue.ClusterQueue(node.Name).HasOtherThan(d.jobPlan.Job)
	}
	return slices.ContainsFunc(node.Children, d.hasOtherPending)
}

// mustGiveTurn reports whether the job may have slots to give back before admission begins.
func (d *decision) mustGiveTurn() bool {
	return workload.HasEmptySlots(d.workload, d.allocs) && d.appliesForSlots()
}

// withoutSpare drops one of an array's requests for each spare slot, highest index first, and
// returns the rest. Those slots are then given back, and their members wait for admission.
func (d *decision) withoutSpare(requests []reconcile.PlacementRequest) []reconcile.PlacementRequest {
	if len(requests) == 0 || d.vacancies == nil || d.dry {
		return requests
	}
	group := requests[0].Group.Name
	spare := workload.SpareSlots(d.workload, group)
	if spare == 0 {
		return requests
	}
	spare -= d.idleSlots(*d.workload.Admission.Group(group)) + d.leftToAdmission[group]
	for i := len(requests) - 1; i >= 0 && spare > 0; i-- {
		if !isVacancy(requests[i]) {
			continue
		}
		requests = slices.Delete(requests, i, i+1)
		spare--
		d.leftToAdmission[group]++
		d.countQueued(group, 1)
	}
	return requests
}

// idleSlots counts the empty slots of an array for which no member can start now.
func (d *decision) idleSlots(has model.AdmittedGroup) int {
	return max(0, workload.EmptySlots(has, d.allocs)-d.vacancies[has.Name])
}

// countVacancies notes how many empty slots of each array have a member that could start.
func (d *decision) countVacancies() {
	if d.workload == nil || !workload.HasArrays(d.workload) {
		return
	}
	d.vacancies, d.refilled, d.leftToAdmission = map[string]int{}, map[string]int{}, map[string]int{}
	for _, r := range d.needs.Requests {
		if isVacancy(r) {
			d.vacancies[r.Group.Name]++
		}
	}
}

// giveBackSlots gives up the spare slots of the job's arrays that no member has taken.
func (d *decision) giveBackSlots() {
	if d.workload == nil || d.workload.Phase != model.WorkloadAdmitted || d.dry || d.unfinished {
		return
	}
	held := d.workload.Admission
	for _, has := range held.Groups {
		if slots := min(workload.SpareSlots(d.workload, has.Name), workload.EmptySlots(has, d.allocs)-d.refilled[has.Name]); slots > 0 {
			d.gaveBackTo = d.s.engine.Cohort(held.Queue)
			d.workload = d.lifecycle.GiveBack(d.workload, has.Name, slots)
		}
	}
}

// givesTurnAtOnce reports whether slots that the job gives back are offered in this very
// cycle, so that unqueued jobs cannot take their nodes meanwhile. The admissions that
// follow then fail with this job plan. The job may be among them and get a second job plan, which
// is sound only if this one touches no allocation.
func (d *decision) givesTurnAtOnce() bool {
	return d.gaveBackTo != nil && !d.admissionOver && d.jobPlan.Size() == 0
}

// checkIdleSlots turns down a candidate that gives an array more slots than it has members
// which can start now, as when the rest wait out a reschedule delay.
func (d *decision) checkIdleSlots(before *model.Workload) *admission.Unschedulable {
	for _, has := range d.workload.Admission.Groups {
		least := 0
		if has.Floor > 1 {
			least = has.Floor
		}
		if before.Admission != nil {
			least = max(least, model.Value(before.Admission.Group(has.Name)).Count)
		}
		if has.Floor == 0 || has.Count <= least {
			continue
		}
		if d.idleSlots(has) > 0 {
			return &admission.Unschedulable{Group: has.Name, Idle: true, Reason: "no more of its members can start yet", Until: d.needs.WakeAt}
		}
	}
	return nil
}
