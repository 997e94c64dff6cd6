package admission

import (
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Source is something that admission reads. Its version moves whenever it may have more to offer.
type Source interface {
	Version() uint64
}

// Limit caps what queued workloads may hold beside their queues' quotas. Preemption is no
// remedy for it, and a workload that is over it holds up nobody, even in a strict queue.
//
// To add one, implement this in a file of this package, as users.go does, and add it to the
// list in [New]. There it can embed a [Counter], and ask the engine for a workload's queue.
// Sizing, waking, rollback and "job why" then follow. The warning at submission does not.
// Keep its settings in the queues' configuration, since a change of that retries every job.
type Limit interface {
	// Source's version must move whenever Excess may allow more than before.
	Source
	// Count replaces what a job holds. Either workload is nil if it holds nothing. It is
	// also called for a cycle's assumptions, and to undo them. It hears of every admission,
	// even in a queue that the limit does not bind, and in [quota.NoQueue].
	Count(before, after *model.Workload)
	// Binds reports whether the limit concerns a queue at all. If not, Excess is not asked.
	Binds(*model.Queue) bool
	// Excess says in a clause why a workload may not hold these groups in place of
	// its present admission, or nothing if it may. until, if set, is when time alone ends that.
	Excess(w *model.Workload, groups []model.AdmittedGroup) (clause string, until time.Time)
	// Class is equal for workloads that the limit treats alike, such as those of one owner. It is
	// asked when a workload joins its queue, so it must not depend on settings, which may change.
	Class(w *model.Workload) string
}

// LimitClass is equal for workloads that every limit treats alike.
func (e *Engine) LimitClass(w *model.Workload) string {
	class := ""
	for _, limit := range e.limits {
		class += limit.Class(w) + "\x00"
	}
	return class
}

// refuseIfOverLimit gives a choice the obstacle OverLimit if a limit forbids it, and reports whether one does.
func (n *Nomination) refuseIfOverLimit(c *choice) bool {
	if n.Queue.Name == quota.NoQueue {
		return false
	}
	for _, limit := range n.engine.limits {
		if !limit.Binds(n.Queue.Queue) {
			continue
		}
		clause, until := limit.Excess(n.Workload, granted(n.Workload, &c.Assignment))
		if clause == "" {
			continue
		}
		c.Excess, n.RetryAt = clause, earliest(n.RetryAt, until)
		c.Obstacle = OverLimit
		if !slices.Contains(n.limitsMet, limit) {
			n.limitsMet = append(n.limitsMet, limit)
		}
		return true
	}
	return false
}
