package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

// Usage is not kept for entries of format 1. Some replicas applied those with a release
// that kept none, and all must agree.

// meter notes what a node's report says of an allocation's run.
//
// Reports can be hours late, so the times are the node's. Its clock may be wrong, so
// the run keeps its length but is moved to lie between its placement and the present.
func (tx *Txn) meter(a *model.Allocation, u *inventory.AllocUpdate) {
	if tx.format1 {
		return
	}
	a.Activity = cmp.Or(u.Activity, a.Activity)
	now, seen := tx.now.UnixNano(), spanOfTasks(u.TaskStates)
	var length int64
	if u.ClientStatus.Ended() && seen.Start != 0 && seen.End != 0 {
		length = max(seen.End-seen.Start, 0)
	}
	switch {
	case a.Run.Start != 0:
	case seen.Start != 0:
		a.Run.Start = max(min(seen.Start, now-length), a.CreateTime)
	case a.StartTime != 0:
		a.Run.Start = a.StartTime
	case u.ClientStatus == model.ClientRunning:
		a.Run.Start = now
	}
	switch {
	case a.Run.Start == 0, !u.ClientStatus.Ended():
		a.Run.End = 0
	case seen.End == 0:
		a.Run.End = cmp.Or(a.SilentSince, now)
	case seen.Start == 0:
		a.Run.End = min(seen.End, now)
	default:
		a.Run.End = min(a.Run.Start+length, now)
	}
}

// spanOfTasks returns the first start and the last end, by the node's clock. Either is zero if it is not known.
func spanOfTasks(tasks map[string]*model.TaskState) (span model.Span) {
	startKnown, endKnown := true, true
	for _, task := range tasks {
		if task == nil {
			continue
		}
		if first := cmp.Or(task.FirstStartedAt, task.StartedAt); !first.IsZero() && (span.Start == 0 || first.UnixNano() < span.Start) {
			span.Start = first.UnixNano()
		}
		if !task.FinishedAt.IsZero() {
			span.End = max(span.End, task.FinishedAt.UnixNano())
		}
		// An older node forgets the first start at a restart.
		startKnown = startKnown && (task.Restarts == 0 || !task.FirstStartedAt.IsZero())
		// A task that died with its machine is found dead only when that is back.
		endKnown = endKnown && !task.Vanished()
	}
	if !startKnown {
		span.Start = 0
	}
	if !endKnown {
		span.End = 0
	}
	return span
}

// runEndIsNews reports whether a node says when an allocation ended that was given up as lost.
func runEndIsNews(row *model.Allocation, u *inventory.AllocUpdate) bool {
	return row.ClientStatus == model.ClientLost && row.Run.End == 0 && u.ClientStatus.Ended() && spanOfTasks(u.TaskStates).Start != 0
}

// meterLost charges a lost allocation for as long as it really ran. It stays lost.
func (tx *Txn) meterLost(row *model.Allocation, u *inventory.AllocUpdate) {
	if !tx.format1 && runEndIsNews(row, u) {
		tx.updateAlloc(row, quietly, func(a *model.Allocation) { tx.meter(a, u) })
	}
}

// noteWhyStopped marks an allocation that a job plan stops for what becomes of its own workload.
func (tx *Txn) noteWhyStopped(a *model.Allocation, jobPlan *plan.JobPlan) {
	if job := Job(tx, a.JobKey()); tx.format1 || job == nil || job.Spec().Stop {
		return
	}
	w := Workload(tx, a.JobKey())
	if i := slices.IndexFunc(jobPlan.Workloads, func(w *model.Workload) bool { return w.Key() == a.JobKey() }); i >= 0 {
		w = jobPlan.Workloads[i]
	}
	if w == nil {
		return
	}
	switch gang := model.Value(w.Gang); {
	case gang.Phase == model.GangResetting, gang.Phase == model.GangFailed:
		a.GangFailed = true
		a.TimedOut = a.TimedOut || gang.TimedOut
	case w.Phase != model.WorkloadEvicting, w.Reason == model.ReasonJobChanged, w.Reason == model.ReasonJobStopped:
	default:
		a.Requeued = true
	}
}

// rememberRun keeps the time of an allocation that is collected before its job has finished.
func (tx *Txn) rememberRun(a *model.Allocation) {
	job, span := Job(tx, a.JobKey()), a.RunSpan()
	if tx.format1 || job == nil || job.Result != "" || !job.Spec().Type.RunsOnce() || !job.InRun(a) || span.Start == 0 {
		return
	}
	job = tx.editJob(a.JobKey())
	job.CollectedRuns = union(append(slices.Clone(job.CollectedRuns), span))
}

// timeJob gives the record of a finished job its first start, and the time in which any member ran.
func (tx *Txn) timeJob(f *model.FinishedJob, job *jobstate.Record, allocs []*model.Allocation) {
	if tx.format1 {
		return
	}
	var spans []model.Span
	for _, span := range job.CollectedRuns {
		if span.Start >= f.SubmittedAt.UnixNano() { // the others are from before it was run again
			spans = append(spans, span)
		}
	}
	for _, a := range allocs {
		if span := a.RunSpan(); span.Start != 0 {
			spans = append(spans, span)
		}
	}
	for i, span := range union(spans) {
		if i == 0 {
			f.StartedAt = time.Unix(0, span.Start).UTC()
		}
		f.RunTime += time.Duration(span.End - span.Start)
	}
}

// union sorts spans that have ended, and merges those that overlap. It reuses the slice.
func union(spans []model.Span) []model.Span {
	slices.SortFunc(spans, func(a, b model.Span) int { return cmp.Compare(a.Start, b.Start) })
	merged := spans[:0]
	for _, span := range spans {
		if last := len(merged) - 1; last >= 0 && span.Start <= merged[last].End {
			merged[last].End = max(merged[last].End, span.End)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}
