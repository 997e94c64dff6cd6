// Package workload is the life of a workload: what it asks for, and how it goes from
// phase to phase. It never gives quota, and never picks nodes.
//
//	queued -> reserved -> admitted -> evicting -> queued | suspended | finished
//
// A reserved workload has quota and nodes, but its members are held until its victims have
// stopped and its admission checks have passed. One with nothing to wait for skips that phase.
//
// [Lifecycle.Review] takes every step that needs no new quota: sizing, timeouts,
// admission checks, and the return of quota. [Lifecycle.Admit] and [Lifecycle.Preempt]
// carry out what admission has decided. [Lifecycle.Reconcile] keeps a job's members within
// what its workload holds. Workloads are never changed in place: each function returns
// the next version, for the plan to store.
//
// Invariants:
//   - A workload has an admission exactly while it is reserved, admitted or evicting.
//   - Only the members of an admitted workload run, and no more than it holds.
//   - Members are charged until they have stopped, or should have.
package workload

import (
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Queues is what a lifecycle needs to know of the queues and their holders.
type Queues interface {
	Config() *model.QueueConfig
	// Queue and LocalQueue return nil for what does not exist.
	Queue(name string) *model.Queue
	LocalQueue(model.LocalQueueKey) *model.LocalQueue
	// Route returns the queue that a local queue feeds, or nil.
	Route(model.LocalQueueKey) (queue *model.Queue, open bool)
	// Flavors returns those that an admitted group runs on.
	Flavors(*model.AdmittedGroup) []*model.Flavor
	// Objection says why a group cannot use a flavor of a queue, or nothing if it can.
	Objection(*model.Queue, *model.Job, *model.TaskGroup, *model.Flavor) string
	// Leaving reports whether a job holds quota for evicted members.
	Leaving(model.JobKey) bool
	// FreeGrowth returns what a workload would hold with its members at their new
	// sizes, if its queue limits none of the difference, and otherwise nil.
	FreeGrowth(*model.Job, *model.Workload) []model.AdmittedGroup
	// Overstays reports whether a new version would delay the head of a backfill queue.
	Overstays(w *model.Workload, was, spec *model.Job) bool
}

// Lifecycle steps workloads at one moment.
type Lifecycle struct {
	Queues Queues
	Now    time.Time
	// Seen is the index of the state that the cycle decides on.
	Seen uint64
}

// IsPending reports whether a workload waits for quota: it is queued, active and out
// of backoff, or it is admitted and asks for more.
func IsPending(w *model.Workload) bool {
	if w == nil || w.Groups == nil || w.Suspend != "" || model.Value(w.Guest).Phase == model.GuestEvicted {
		return false
	}
	switch w.Phase {
	case model.WorkloadQueued:
		return w.RequeueAt.IsZero()
	case model.WorkloadAdmitted:
		// An array asks for its evicted members again once they have stopped.
		return outgrows(w.Groups, w.Admission) || isNarrow(w.Groups, w.Admission) && !hasEvictingMembers(w.Admission)
	default:
		return false
	}
}

// HoldsMembersBack reports whether a workload's new members must be held even if their nodes have room.
func HoldsMembersBack(w *model.Workload) bool {
	return w != nil && w.Admission != nil && (w.Phase == model.WorkloadReserved || len(w.Admission.Awaits) > 0)
}

// SameQuota reports whether two versions of a workload hold the same, and on the same terms.
func SameQuota(a, b *model.Workload) bool {
	if a.Admission == nil || b.Admission == nil {
		return a.Admission == nil && b.Admission == nil
	}
	if (a.Phase == model.WorkloadEvicting) != (b.Phase == model.WorkloadEvicting) {
		return false
	}
	return slices.EqualFunc(a.Admission.Groups, b.Admission.Groups, sameAdmittedGroup)
}

// editable returns a copy of a workload that may be changed, its admission included.
func editable(w *model.Workload) *model.Workload {
	w = new(*w)
	if w.Admission != nil {
		w.Admission = new(*w.Admission)
		w.Admission.Groups = slices.Clone(w.Admission.Groups)
	}
	return w
}

// earliest returns the earlier of two times, of which zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
