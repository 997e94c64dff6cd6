package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// FinishedJobs holds the records of finished batch jobs, by namespace, ID and age.
var FinishedJobs = newTable("finished", func(f *model.FinishedJob) string {
	return Key(Key(f.Namespace, f.ID), fmt.Sprintf("%016x", f.CreateIndex))
})

// FinishedRuns returns what is remembered of the runs of a job, oldest first.
func FinishedRuns(r Reader, job model.JobKey) iter.Seq[*model.FinishedJob] {
	return FinishedJobs.Prefix(r, Key(jobKey(job), ""))
}

// settleJob derives a job's status and result from its counts.
func (tx *Txn) settleJob(job *jobstate.Record) {
	if status := statusOf(job); status != job.Status {
		tx.countChild(job, job.Status, status)
		job.Status, job.StatusTime = status, tx.now.UnixNano()
	}
	switch {
	case job.Status == model.JobDead && job.Unended == 0 && job.Result == "":
		tx.finishJob(job)
	case job.Status == model.JobRunning && job.Result != "":
		job.Result, job.Reason = "", "" // a failed member was rescheduled by force
	}
}

func statusOf(job *jobstate.Record) model.JobStatus {
	spec := job.Spec()
	switch {
	case job.RemoteStatus != "":
		return job.RemoteStatus
	case spec.Stop || job.Verdict != "":
		if job.Live > 0 {
			return model.JobRunning
		}
		return model.JobDead
	case job.Waits():
		return model.JobPending
	case job.Unended > 0 || spec.IsParent() || spec.Type == model.JobSystem:
		return model.JobRunning
	case spec.Gang != nil && spec.LeaderGroup() != nil: // only a verdict ends it
		if job.Status == model.JobRunning && job.Queued() == 0 {
			return model.JobRunning
		}
		return model.JobPending
	case job.PendingEvals > 0 && job.Result == "", job.BlockedEval != "", job.DelayedEval != "", job.Queued() > 0:
		return model.JobPending
	default:
		return model.JobDead
	}
}

// countChild moves a job between the counts of its parent's children.
func (tx *Txn) countChild(child *jobstate.Record, from, to model.JobStatus) {
	key := model.JobKey{Namespace: child.Spec().Namespace, ID: child.Spec().ParentID}
	if key.ID == "" || from == model.JobDead && to == "" { // collected children stay counted
		return
	}
	if parent := Job(tx, key); parent == nil || parent.CreateIndex > child.CreateIndex {
		return
	}
	children := &tx.editJob(key).Children
	counts := map[model.JobStatus]*int{
		model.JobPending: &children.Pending, model.JobRunning: &children.Running, model.JobDead: &children.Dead, "": new(0),
	}
	*counts[from]--
	*counts[to]++
}

// finishJob gives a job its result, remembers it, and tells those that wait for it.
func (tx *Txn) finishJob(job *jobstate.Record) {
	spec := job.Spec()
	allocs := slices.DeleteFunc(slices.Collect(AllocsOfJob(tx, job.Key())), func(a *model.Allocation) bool { return !job.InRun(a) })
	stopped := stoppedUndone(job, allocs)
	switch a := firstFailure(job, allocs); {
	case job.Verdict == model.JobSucceeded && stopped != "": // another region ran the rest
		job.Result, job.Reason = model.JobStopped, stopped
	case job.Verdict != "":
		job.Result = job.Verdict
	case spec.Stop:
		job.Result = model.JobStopped
	case a != nil:
		job.Result, job.Reason = model.JobFailed, a.Name+" failed: "+cmp.Or(a.DesiredDescription, a.ClientDescription, "its tasks ended")
	case stopped != "":
		job.Result, job.Reason = model.JobStopped, stopped
	case spec.Type.RunsOnce():
		job.Result = model.JobSucceeded
	default:
		job.Result, job.Reason = model.JobStopped, "it is scaled to 0"
	}
	if spec.Type.RunsOnce() && !spec.IsParent() {
		FinishedJobs.put(tx, tx.summarize(job, allocs))
	}
	tx.notifyOfEnd(job)
	tx.finishWorkload(job)
	tx.resolveDependents(job.Key(), job.Result)
}

// firstFailure returns an allocation that leaves its member undone, or nil. A member
// that ran twice over, because its node was disconnected, is done if either run succeeded.
func firstFailure(job *jobstate.Record, allocs []*model.Allocation) *model.Allocation {
	var done map[string]bool
	for _, a := range allocs {
		if !job.Needs(a) || a.Succeeded() {
			continue
		}
		if done == nil && job.Spec().Type == model.JobBatch {
			done = map[string]bool{}
			for _, run := range allocs {
				done[run.Name] = done[run.Name] || run.Succeeded()
			}
		}
		if !done[a.Name] {
			return a
		}
	}
	return nil
}

func (tx *Txn) summarize(job *jobstate.Record, allocs []*model.Allocation) *model.FinishedJob {
	spec := job.Spec()
	f := &model.FinishedJob{
		Namespace: spec.Namespace, ID: spec.ID, ParentID: spec.ParentID, Owner: spec.Owner, Queue: spec.Queue, Version: spec.Version,
		Result: job.Result, Reason: job.Reason, FinishedAt: tx.now, CreateIndex: tx.Index(), Number: spec.Number, MemberNumbers: spec.MemberNumbers,
	}
	for _, v := range job.Versions {
		if v.Spec.JobModifyIndex >= job.RunIndex {
			f.SubmittedAt = time.Unix(0, v.Spec.SubmitTime).UTC()
		}
	}
	groups := map[string]*model.FinishedGroup{}
	f.Groups = make([]model.FinishedGroup, len(spec.TaskGroups))
	for i, g := range spec.TaskGroups {
		f.Groups[i] = finishedGroup(g)
		f.Groups[i].Succeeded = job.DoneElsewhere.Count(g)
		groups[g.Name] = &f.Groups[i]
	}
	for _, a := range allocs {
		group := groups[a.TaskGroup]
		if group == nil {
			continue
		}
		if a.Succeeded() && !job.DoneElsewhere.Has(a.TaskGroup, a.Index()) {
			group.Succeeded++
		}
		for _, task := range a.TaskStates {
			if code, exited := task.ExitCode(); exited {
				group.ExitCodes[code]++
			}
			if !task.StartedAt.IsZero() && (f.StartedAt.IsZero() || task.StartedAt.Before(f.StartedAt)) {
				f.StartedAt = task.StartedAt
			}
		}
	}
	tx.listSucceeded(f, job, allocs)
	tx.timeJob(f, job, allocs)
	return f
}

func finishedGroup(g *model.TaskGroup) model.FinishedGroup {
	f := model.FinishedGroup{Name: g.Name, Count: *g.Count, ExitCodes: map[int]int{}, Devices: map[string]int{}}
	for _, task := range g.Tasks {
		f.CPU += model.Value(task.Resources.CPU)
		f.MemoryMB += model.Value(task.Resources.MemoryMB)
		for _, device := range task.Resources.Devices {
			f.Devices[device.Name] += *device.Count
		}
	}
	return f
}
