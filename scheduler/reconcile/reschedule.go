package reconcile

import (
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// keptReschedules is enough history for any delay function, and for avoiding the
// nodes on which a member failed lately.
const keptReschedules = 5

// retry returns when a failed allocation may be replaced, and whether its policy
// allows that at all. tracker gives the history for a replacement made at some time.
func retry(a *model.Allocation, policy *model.ReschedulePolicy) (at time.Time, tracker func(time.Time) *model.RescheduleTracker, ok bool) {
	failure, history := failedAt(a), model.Value(a.RescheduleTracker).Events
	unlimited, attempts := *policy.Unlimited, *policy.Attempts
	if !unlimited {
		history = slices.DeleteFunc(slices.Clone(history), func(e *model.RescheduleEvent) bool {
			return failure.Sub(time.Unix(0, e.RescheduleTime)) >= *policy.Interval
		})
	}
	delay := backoff(policy, history, failure)
	tracker = func(now time.Time) *model.RescheduleTracker {
		kept := history[max(0, len(history)-max(attempts, keptReschedules)):]
		return &model.RescheduleTracker{Events: append(slices.Clip(kept), &model.RescheduleEvent{
			RescheduleTime: now.UnixNano(), PrevAllocID: a.ID, PrevNodeID: a.NodeID, Delay: delay,
		})}
	}
	return failure.Add(delay), tracker, unlimited || len(history) < attempts
}

// failedAt goes by the servers' clock, which a node's may be far from.
func failedAt(a *model.Allocation) time.Time { return time.Unix(0, a.EndTime) }

func backoff(policy *model.ReschedulePolicy, history []*model.RescheduleEvent, failure time.Time) time.Duration {
	base, ceiling := *policy.Delay, model.Value(policy.MaxDelay)
	if len(history) == 0 || policy.DelayFunction == "constant" {
		return base
	}
	last := history[len(history)-1]
	if ceiling > 0 && failure.Sub(time.Unix(0, last.RescheduleTime)) > ceiling {
		return base // it ran well for a good while
	}
	delay := 2 * last.Delay
	if policy.DelayFunction == "fibonacci" {
		// The series starts, and starts over, with the base delay twice.
		if delay = base; len(history) > 1 && history[len(history)-2].Delay <= last.Delay {
			delay = history[len(history)-2].Delay + last.Delay
		}
	}
	if ceiling > 0 {
		return min(delay, ceiling)
	}
	return max(delay, last.Delay) // should it overflow
}
