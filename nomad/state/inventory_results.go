package state

import (
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

// lostWhileWanted reports whether only the silence of its node ended an allocation.
func lostWhileWanted(a *model.Allocation) bool {
	return a.ClientStatus == model.ClientLost && a.DesiredDescription == reasonNodeDown
}

// canTakeBack reports whether a lost allocation that still runs may go on as if its
// node had never been given up. A member of a gang may not: the others were stopped.
func canTakeBack(r Reader, a *model.Allocation) bool {
	job := Job(r, a.JobKey())
	if !lostWhileWanted(a) || a.NextAllocation != "" || a.Member != nil || job == nil || job.Halted() || !job.Owns(a) {
		return false
	}
	if job.Result != "" && job.Result != model.JobFailed || !keepsVolumes(r, a) {
		return false
	}
	w := Workload(r, a.JobKey())
	if w == nil {
		return true
	}
	if w.Phase != model.WorkloadAdmitted || w.Admission.Seen >= a.CreateIndex {
		return false
	}
	// Its slot may have been given back meanwhile, also if a later version is no longer an array.
	has, counts := model.Value(w.Admission.Group(a.TaskGroup)), job.Groups[a.TaskGroup]
	return counts.Starting+counts.Running+counts.Unknown < has.Count
}

func (tx *Txn) takeBack(lost *model.Allocation, has *inventory.Alloc) {
	tx.reopen(lost.JobKey())
	tx.updateAlloc(lost, tellNode, func(a *model.Allocation) {
		a.DesiredStatus, a.DesiredDescription, a.EndTime = model.DesiredRun, "", 0
		tx.takeReport(a, has.Status)
	})
	if w := Workload(tx, lost.JobKey()); w != nil {
		tx.updateWorkload(w, func(*model.Workload) {}) // a plan that evicts it must know of this member
	}
	tx.noteReturn(lost.JobKey())
}

// finishedWork reports whether an allocation has done batch work that must not run again.
func finishedWork(row *model.Allocation, has *inventory.Alloc) bool {
	return has.Succeeded() && row.Job.Type.RunsOnce()
}

// recoverStop ends a row of a restored state whose allocation has come and gone since.
// A node never runs one allocation twice, and a stop that the servers have forgotten is
// not the job's fault, so the member is replaced without costing an attempt or a retry.
func (tx *Txn) recoverStop(old *model.Allocation) {
	tx.updateAlloc(old, tellNode, func(a *model.Allocation) {
		a.DesiredStatus, a.DesiredDescription = model.DesiredStop, "alloc had ended before a snapshot was restored"
		a.ClientStatus, a.ClientDescription = model.ClientLost, "It ended after the snapshot was saved"
		a.Hold, a.Interrupted = nil, true
	})
	tx.noteReturn(old.JobKey())
}

// takeLateResult records how an allocation ended that the servers had as lost, or as never started.
func (tx *Txn) takeLateResult(old *model.Allocation, has *inventory.Alloc) {
	succeeded := finishedWork(old, has)
	if old.Member != nil && !succeeded {
		return // its gang has been reset for the node already, at no cost
	}
	if succeeded {
		tx.reopen(old.JobKey())
	}
	a := tx.updateAlloc(old, quietly, func(a *model.Allocation) {
		switch {
		case a.Member != nil && a.Hold != nil:
			a.DesiredStatus = model.DesiredStop // so that its gang reserves the place anew
		case a.Member == nil && lostWhileWanted(a):
			a.DesiredStatus, a.DesiredDescription = model.DesiredRun, ""
		}
		a.Hold, a.EndTime = nil, tx.now.UnixNano()
		tx.takeReport(a, has.Status)
	})
	tx.concludeGang(a)
	tx.noteReturn(a.JobKey())
}

// reopen withdraws the result of a job that failed only for what its allocations
// said, so that it is judged again.
func (tx *Txn) reopen(key model.JobKey) {
	job := Job(tx, key)
	if job == nil || job.Halted() || job.Result != model.JobFailed {
		return
	}
	tx.withdrawResult(key)
}

func (tx *Txn) withdrawResult(key model.JobKey) {
	job := tx.editJob(key)
	if runs := slices.Collect(FinishedRuns(tx, key)); len(runs) > 0 && runs[len(runs)-1].CreateIndex >= job.RunIndex {
		FinishedJobs.delete(tx, runs[len(runs)-1])
	}
	job.Result, job.Reason = "", ""
}

// forgottenSpec returns the version of the job that an allocation without a row ran,
// if it succeeded and the job would otherwise do its work again.
func forgottenSpec(r Reader, has *inventory.Alloc) *model.Job {
	job, spec := Job(r, has.Job), listedSpec(r, specKey{has.Job, has.SpecIndex})
	if !has.Succeeded() || spec == nil || spec.SubmitTime != has.SubmitTime || !spec.Type.RunsOnce() || job.Halted() || job.Result != "" {
		return nil
	}
	if spec.Group(has.Group) == nil || !job.InRun(&model.Allocation{SpecIndex: has.SpecIndex, TaskGroup: has.Group}) {
		return nil
	}
	return spec
}

// recoverSuccess gives a row to a member that was placed, and succeeded, after a
// snapshot was saved. The spec is the servers' own, never a node's.
func (tx *Txn) recoverSuccess(node *model.Node, has *inventory.Alloc) {
	spec := forgottenSpec(tx, has)
	if spec == nil {
		return
	}
	now := tx.now.UnixNano()
	a := &model.Allocation{
		ID: has.Status.ID, Namespace: spec.Namespace, JobID: spec.ID, Job: spec, SpecIndex: spec.JobModifyIndex,
		TaskGroup: has.Group, Name: model.AllocName(spec.ID, has.Group, has.Index), NodeID: node.ID, NodeName: node.Name,
		AllocatedResources: &model.AllocatedResources{}, DesiredStatus: model.DesiredRun,
		CreateIndex: tx.Index(), ModifyIndex: tx.Index(), AllocModifyIndex: tx.Index(), CreateTime: now, ModifyTime: now, EndTime: now,
	}
	if spec.Gang != nil {
		// The gang has yet to make this run. The row must not pass for a place in it, or hide one.
		a.Member, a.DesiredStatus, a.CreateIndex = &model.GangMember{Run: has.Run}, model.DesiredStop, spec.JobModifyIndex
	}
	tx.takeReport(a, has.Status)
	tx.storeAlloc(nil, a)
	tx.concludeGang(a)
	tx.noteReturn(a.JobKey())
}

// launchIsNews reports whether an allocation is of a periodic launch that the state does not know of.
func launchIsNews(r Reader, has *inventory.Alloc) bool {
	parent := Job(r, model.JobKey{Namespace: has.Job.Namespace, ID: has.ParentID})
	return parent != nil && parent.Spec().Periodic != nil && Job(r, has.Job) == nil && parent.LastLaunch.Before(time.Unix(0, has.SubmitTime))
}

// recoverLaunch keeps a periodic job from making up for a launch that did take place.
func (tx *Txn) recoverLaunch(has *inventory.Alloc) {
	if launchIsNews(tx, has) {
		launched := min(has.SubmitTime, tx.now.UnixNano())
		tx.editJob(model.JobKey{Namespace: has.Job.Namespace, ID: has.ParentID}).LastLaunch = time.Unix(0, launched).UTC()
	}
}

// concludeStoppedGang is [Txn.concludeGang] for a member that was told to stop. Its
// run may have ended before the word reached the nodes, or their reports the servers.
func (tx *Txn) concludeStoppedGang(member *model.Allocation) {
	job := Job(tx, member.JobKey())
	lastToStop := job != nil && job.Unended == job.Live
	if lastToStop && !tx.format1 {
		tx.concludeGang(member)
	}
}

// concludeGang ends a gang if a late result completes one of its runs. The scheduler
// looks only at the present run, which it has given up or failed by then.
func (tx *Txn) concludeGang(member *model.Allocation) {
	key := member.JobKey()
	job, w := Job(tx, key), Workload(tx, key)
	if member.Member == nil || job == nil || w == nil || job.Spec().Gang == nil || !job.Spec().Type.RunsOnce() || !job.InRun(member) {
		return
	}
	status := model.Value(w.Gang)
	undecided := !job.Halted() && !status.Phase.Final()
	failed := status.Phase == model.GangFailed && job.Verdict == model.JobFailed && !job.Spec().Stop
	if !undecided && !failed || !runSucceeded(tx, job, &status, member.Member.Run) {
		return
	}
	if job.Result != "" {
		tx.withdrawResult(key)
	}
	status.Failure, status.Deadline = "", time.Time{}
	jobstate.EnterPhase(&status, model.GangSucceeded, tx.now, "All members had succeeded before the servers heard of it")
	tx.updateWorkload(w, func(w *model.Workload) {
		w.Gang, w.Groups = &status, nil
		if w.Phase == model.WorkloadFinished {
			w.Message = "The job has " + string(model.JobSucceeded)
		}
	})
	job = tx.editJob(key)
	job.Verdict, job.Reason = model.JobSucceeded, ""
	tx.noteReturn(key)
}

// runSucceeded reports whether every member of a run that is no helper has succeeded.
func runSucceeded(r Reader, job *jobstate.Record, status *model.GangStatus, run int) bool {
	done := map[string]bool{}
	for a := range AllocsOfJob(r, job.Key()) {
		if a.Member != nil && a.Member.Run == run && job.InRun(a) && a.Succeeded() {
			done[a.Name] = true
		}
	}
	spec := job.Spec()
	for _, group := range spec.TaskGroups {
		if spec.Gang.IsHelper(group.Name) {
			continue
		}
		members := *group.Count
		for _, admitted := range model.Value(status.Roster).Groups {
			if status.Run == run && admitted.Name == group.Name { // perhaps fewer, by partial admission
				members = len(admitted.Addresses)
			}
		}
		for index := range members {
			if !done[model.AllocName(spec.ID, group.Name, index)] {
				return false
			}
		}
	}
	return true
}
