package admission

import (
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// This file keeps the ledger in step with the workloads that hold quota, as stored and as a cycle assumes them.

// holder is a workload that has an admission, and so holds quota. Its Holder is nil if its queue is gone.
type holder struct {
	workload *model.Workload
	*quota.Holder
	// spec is the job's version when the workload last changed, which it does with each version.
	// endings are its entries in [ends].
	spec    *model.Job
	endings []ending
}

// update is the one way in which holdings change, and so where their versions move.
func (e *Engine) update(job model.JobKey, w *model.Workload) {
	before, after := e.replace(job, w)
	if before == nil && after == nil {
		return
	}
	e.Holdings.move()
	if before != nil && !keepsAll(before, after) {
		e.cohortOf(before.Queue).freed.move()
	}
	if after != nil && (before == nil || !holdsAtLeast(before.Usage, after.Usage)) && borrows(after.Queue, after.Usage) {
		e.cohortOf(after.Queue).borrowed.move()
	}
}

// keepsAll reports whether a change to a holder is one of those that are known to
// help no other workload: it holds no less, and is no easier to evict.
func keepsAll(before, after *quota.Holder) bool {
	return after != nil && after.Queue == before.Queue && after.Priority >= before.Priority &&
		(before.Admission.OverBudget || !after.Admission.OverBudget) &&
		(after.Phase == model.WorkloadEvicting) == (before.Phase == model.WorkloadEvicting) &&
		(before.Admission.ReleaseAt.IsZero() || wasPreempted(after.Workload) == wasPreempted(before.Workload)) &&
		holdsAtLeast(after.Usage, before.Usage) && holdsAtLeast(after.Stopping(), before.Stopping()) &&
		slices.EqualFunc(after.Admission.Groups, before.Admission.Groups, func(a, b model.AdmittedGroup) bool { return a.Floor >= b.Floor })
}

func holdsAtLeast(u, other quota.Usage) bool {
	return !slices.ContainsFunc(other, func(a quota.Amount) bool { return u.Of(a.Pair) < a.Value })
}

// borrows reports whether a queue, or a cohort above it, uses more of something than it owns.
func borrows(n *quota.Node, of quota.Usage) bool {
	return n.Parent != nil && (n.Over(of) || borrows(n.Parent, of))
}

// replace counts w, which may be nil, in place of what the job held.
func (e *Engine) replace(job model.JobKey, w *model.Workload) (before, after *quota.Holder) {
	held := e.Holder(job)
	if old := e.holders[job]; old != nil {
		before = old.Holder
		if before != nil {
			before.Release()
		}
		e.ends.remove(old)
		delete(e.holders, job)
		delete(e.leaving, job)
		delete(e.awaiting, job)
	}
	if w != nil && w.Admission != nil {
		after = e.hold(w, e.spec(job))
	}
	if holds := e.Holder(job); held != holds {
		for _, limit := range e.limits {
			limit.Count(held, holds)
		}
	}
	return before, after
}

func (e *Engine) hold(w *model.Workload, spec *model.Job) *quota.Holder {
	h := &holder{workload: w, spec: spec}
	if queue := e.ledger.Queue(w.Admission.Queue); queue != nil {
		h.Holder = queue.Hold(w)
	}
	e.holders[w.Key()] = h
	e.ends.add(h)
	if !w.Admission.ReleaseAt.IsZero() {
		e.leaving[w.Key()] = w
	}
	if len(w.Admission.Awaits) > 0 {
		e.awaiting[w.Key()] = w
	}
	return h.Holder
}

type assumption struct {
	job    model.JobKey
	before *model.Workload
}

// Assume counts a workload as this cycle's plan will store it, until [Engine.Rollback].
func (e *Engine) Assume(w *model.Workload) {
	before := e.Holder(w.Key())
	if before == w || before == nil && w.Admission == nil {
		return
	}
	e.undo = append(e.undo, assumption{w.Key(), before})
	e.update(w.Key(), w)
}

// SpareThisCycle keeps a job from being evicted until [Engine.Rollback]. It is for a job
// whose own plan has changed what an eviction would have to stop.
func (e *Engine) SpareThisCycle(job model.JobKey) {
	if e.holders[job] != nil {
		e.unevictable[job] = true
	}
}

// Rollback undoes a cycle's assumptions. The change feed then brings those that were committed.
func (e *Engine) Rollback() {
	for _, a := range slices.Backward(e.undo) {
		e.replace(a.job, a.before)
	}
	e.undo = nil
	clear(e.unevictable)
}

// Holder returns a job's workload if it has an admission, and otherwise nil.
func (e *Engine) Holder(job model.JobKey) *model.Workload {
	if h := e.holders[job]; h != nil {
		return h.workload
	}
	return nil
}

// HoldsQuota reports whether an allocation's job has been admitted by a queue.
func (e *Engine) HoldsQuota(a *model.Allocation) bool {
	w := e.Holder(a.JobKey())
	return w != nil && w.Admission.Queue != quota.NoQueue
}

// Leaving reports whether a job holds quota for evicted members that may still be running.
func (e *Engine) Leaving(job model.JobKey) bool { return e.leaving[job] != nil }

// Due returns the holders that are due for a review: the time for their evicted
// members to stop is over, or a workload whose quota they await has left. next is
// when time alone will make another one due, or zero.
func (e *Engine) Due(now time.Time) (jobs []model.JobKey, next time.Time) {
	for job, w := range e.leaving {
		if w.Admission.ReleaseAt.After(now) {
			next = earliest(next, w.Admission.ReleaseAt)
		} else {
			jobs = append(jobs, job)
		}
	}
	for job, w := range e.awaiting {
		if slices.ContainsFunc(w.Admission.Awaits, func(other model.JobKey) bool { return !e.Leaving(other) }) {
			jobs = append(jobs, job)
		}
	}
	return jobs, next
}
