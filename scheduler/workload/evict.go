package workload

import (
	"fmt"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// Preemption is the eviction of a workload, or of some members of its arrays, for another.
type Preemption struct {
	// By is the preemptor, and Queue is its queue.
	By     model.JobKey
	Queue  string
	Reason model.WorkloadReason
	// Members is nil if the whole workload goes. Otherwise it lists, for each array,
	// the members that do, counted from the latest to have started.
	Members map[string][]int
	Guard   *model.PreemptionGuard
}

var preemptionCauses = map[model.WorkloadReason]string{
	model.ReasonPreemptedInQueue:     "which ranks higher in the same queue",
	model.ReasonReclaimed:            "which reclaims the quota that it lent",
	model.ReasonReclaimedForBorrower: "which borrows at a higher priority",
	model.ReasonFairSharing:          "which has less than its fair share",
}

// Preempt returns a victim as it is once the eviction has begun, and those of its
// job's allocations that are to be evicted.
func (l Lifecycle) Preempt(victim *model.Workload, allocs []*model.Allocation, p Preemption) (*model.Workload, []*model.Allocation) {
	w := editable(victim)
	w.PreemptedBy, w.Guard = &p.By, p.Guard
	l.remember(w, p)
	cause := fmt.Sprintf("for %s in queue %q, %s", NameFor(w, p.By), p.Queue, preemptionCauses[p.Reason])
	if victim.Admission.OverBudget {
		cause = fmt.Sprintf("for %s in queue %q, since it ran over budget", NameFor(w, p.By), p.Queue)
	}
	if p.Members != nil {
		return w, l.evictMembers(w, allocs, p, cause)
	}
	l.evict(w, allocs, p.Reason, "Preempted "+cause)
	return w, slices.DeleteFunc(slices.Clone(allocs), func(a *model.Allocation) bool { return !a.Live() })
}

// remember adds a preemption to the history of an editable workload.
func (l Lifecycle) remember(w *model.Workload, p Preemption) {
	record := model.Preemption{Time: l.Now, Reason: p.Reason, By: p.By, Queue: w.Admission.Queue, ByQueue: p.Queue}
	for _, members := range p.Members {
		record.Members += len(members)
	}
	kept := w.Preemptions[max(0, len(w.Preemptions)-model.MaxPreemptions+1):]
	w.Preemptions = append(slices.Clip(kept), record)
}

// NameFor names another job to the readers of a workload, who may not see into other namespaces.
func NameFor(w *model.Workload, other model.JobKey) string {
	if other.Namespace != w.Namespace {
		return "a job of another namespace"
	}
	return fmt.Sprintf("job %q", other.ID)
}

// Evict returns a workload that has an admission as it is once it starts to give that up.
func (l Lifecycle) Evict(w *model.Workload, allocs []*model.Allocation, reason model.WorkloadReason, message string) *model.Workload {
	w = editable(w)
	l.evict(w, allocs, reason, message)
	return w
}

// evict starts taking the quota from an editable workload.
func (l Lifecycle) evict(w *model.Workload, allocs []*model.Allocation, reason model.WorkloadReason, message string) {
	w.RunTime = w.TotalRunTime(l.Now)
	w.Waiting = ""
	w.Admission.Awaits = nil
	w.Admission.ReleaseAt = l.releaseTime(allocs)
	l.resetChecks(w)
	w.Evictions++
	l.evictRemote(w)
	jobstate.Become(w, model.WorkloadEvicting, reason, message, l.Now)
}

// resetChecks has the admission checks asked again at the next admission.
func (l Lifecycle) resetChecks(w *model.Workload) {
	w.Checks = slices.Clone(w.Checks)
	for i, check := range w.Checks {
		if check.State == model.VerdictRetry {
			check.Retries++
		}
		w.Checks[i] = model.WorkloadCheck{Name: check.Name, State: model.VerdictPending, Retries: check.Retries, ChangedAt: l.Now}
	}
}

// reportingDelay is how long after a member is killed its node may take to say so.
const reportingDelay = 10 * time.Second

// releaseTime returns by when allocations that are told to stop now should have been seen to.
func (l Lifecycle) releaseTime(allocs []*model.Allocation) time.Time {
	var longest time.Duration
	for _, a := range allocs {
		if !a.Ended() {
			longest = max(longest, a.Group().StopTime())
		}
	}
	return l.Now.Add(longest + reportingDelay)
}
