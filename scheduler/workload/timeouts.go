package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Deadline returns when a workload must be reviewed even if nothing happens, or zero.
func (l Lifecycle) Deadline(w *model.Workload, spec *model.Job) time.Time {
	switch w.Phase {
	case model.WorkloadQueued:
		return w.RequeueAt
	case model.WorkloadAdmitted:
		return earliest(outOfTimeAt(w, spec), l.notReadyAt(w.Admission))
	}
	return time.Time{}
}

func outOfTimeAt(w *model.Workload, spec *model.Job) time.Time {
	if spec.MaxExecutionTime == 0 {
		return time.Time{}
	}
	return w.Admission.AdmittedAt.Add(spec.MaxExecutionTime - w.RunTime)
}

func (l Lifecycle) notReadyAt(held *model.Admission) time.Time {
	policy := l.Queues.Config().Readiness
	switch {
	case policy == nil || held.UnreadySince.IsZero():
		return time.Time{}
	case !held.WasReady || policy.RecoveryTimeout == nil:
		return held.UnreadySince.Add(cmp.Or(policy.Timeout, model.DefaultReadinessTimeout))
	case *policy.RecoveryTimeout == 0:
		return time.Time{}
	}
	return held.UnreadySince.Add(*policy.RecoveryTimeout)
}

// reached reports whether a deadline has come. Zero never does.
func (r *review) reached(deadline time.Time) bool {
	return !deadline.IsZero() && !deadline.After(r.now())
}

// timeOut suspends a workload that has used up its job's max_execution_time.
func (r *review) timeOut() {
	r.suspend(model.ReasonOutOfTime)
	r.evict(r.w.Suspend, fmt.Sprintf("Suspended, having been admitted for its max_execution_time of %s", r.Job.Spec().MaxExecutionTime))
	r.w.RunTime = 0 // resuming starts a new allowance
}

// reachedRequeueLimit reports whether a member with requeue_at_limit has used up its time, so that the
// whole workload gives way. The members of an array are queued again one by one instead.
func (r *review) reachedRequeueLimit() bool {
	spec, gang := r.Job.Spec(), r.w.Gang
	if model.Value(gang).Phase == model.GangHeld {
		return false
	}
	for _, group := range spec.TaskGroups {
		if !group.RequeueAtLimit || group.MaxRunDuration == nil || group.Parallelism != nil {
			continue
		}
		for _, a := range r.Allocs {
			if a.TaskGroup != group.Name || !a.Live() || a.Hold != nil || gang == nil && a.StartTime == 0 {
				continue
			}
			start := time.Unix(0, a.StartTime)
			if gang != nil {
				start = gang.StartedAt
			}
			if r.reached(start.Add(*group.MaxRunDuration)) {
				return true
			}
		}
	}
	return false
}

// watchReadiness requeues a workload whose members are not all running in time.
func (r *review) watchReadiness() {
	w, held, policy := r.w, r.w.Admission, r.Queues.Config().Readiness
	if policy == nil || w.Remote != nil { // a worker region goes by its own policy
		held.UnreadySince = time.Time{}
		return
	}
	if !slices.ContainsFunc(held.Groups, r.shortOfRunning) {
		held.WasReady, held.UnreadySince = true, time.Time{}
		return
	}
	held.UnreadySince = cmp.Or(held.UnreadySince, r.now())
	deadline := r.notReadyAt(held)
	if !r.reached(deadline) {
		return
	}
	late := fmt.Sprintf("members were not all running after %s", deadline.Sub(held.UnreadySince))
	if policy.RequeueLimit != nil && w.Requeues >= *policy.RequeueLimit {
		r.suspend(model.ReasonRequeueLimit)
		r.evict(w.Suspend, fmt.Sprintf("Suspended: its %s, and the requeue_limit of %d is reached", late, *policy.RequeueLimit))
		return
	}
	backoff, longest := cmp.Or(policy.BackoffBase, model.DefaultBackoffBase), cmp.Or(policy.BackoffMax, model.DefaultBackoffMax)
	for i := 0; i < w.Requeues && backoff < longest; i++ {
		backoff *= 2
	}
	w.Requeues++
	w.RequeueAt = r.now().Add(min(backoff, longest))
	if !policy.KeepPlace {
		w.QueuedAt = r.now()
	}
	r.evict(model.ReasonNotReady, "Its "+late)
}

// shortOfRunning reports whether fewer members of a group run than should.
func (r *review) shortOfRunning(has model.AdmittedGroup) bool {
	if r.Job.Spec().Gang != nil {
		phase := model.Value(r.w.Gang).Phase
		return phase != model.GangRunning && phase != model.GangHeld
	}
	want := min(has.Count, r.remaining[has.Name], cmp.Or(has.Limit, has.Count))
	return model.Value(r.present[has.Name]).running < want
}
