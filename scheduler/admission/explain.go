package admission

import (
	"fmt"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Waiting says in one clause what a job's workload waits for, or nothing if it does not wait.
func (e *Engine) Waiting(job model.JobKey) string {
	en := e.entries[job]
	switch {
	case en == nil:
		return ""
	case e.remoteWait(en) != "":
		return e.remoteWait(en)
	case en.Phase == model.WorkloadEvicting:
		return "its members are stopping"
	case en.Suspend != "":
		return `it is suspended until "nomad job resume"`
	case en.Admission != nil && len(en.Admission.Awaits) > 0:
		return fmt.Sprintf("its quota is reserved, and %s has yet to stop", nameFor(en.Workload, en.Admission.Awaits[0]))
	case en.Phase == model.WorkloadReserved:
		for _, check := range en.Checks {
			if check.State != model.VerdictReady {
				return strings.TrimSuffix(fmt.Sprintf("its quota is reserved, and admission check %q is %s: %s", check.Name, check.State, check.Message), ": ")
			}
		}
		return "its nodes are reserved, and allocations on them have yet to stop"
	case en.Phase == model.WorkloadQueued && !en.RequeueAt.IsZero():
		return "it is back in line at " + en.RequeueAt.Format(time.RFC3339)
	case en.shape == nil:
		return ""
	case en.local.fault != "":
		return en.local.fault
	}
	q := en.local.queue
	if q.strict() {
		if first := e.first(q); first != en && model.Value(q.forecast).head == first.Key() {
			return e.notBackfilled(en)
		} else if first != en {
			return behind(en, first)
		}
	}
	return e.turnedDown(en.shape)
}

func (e *Engine) turnedDown(s *shape) string {
	o, q := s.parked, s.local.queue
	switch {
	case o == nil:
		return "its turn has yet to come"
	case s.cannot != nil:
		return s.cannot.Error()
	case o.releasing:
		return "the quota that it needs is held by evicted jobs that have yet to stop"
	case o.claimed:
		return "the quota that it would borrow is kept for the first job of a strict queue"
	case o.refusal != nil && q.Name == quota.NoQueue:
		return "it lacks nodes: " + o.refusal.Reason()
	case o.refusal != nil && len(o.Contested) > 0:
		return "no jobs that it may preempt would free its nodes: " + o.refusal.Reason()
	case o.refusal != nil:
		return fmt.Sprintf("queue %q has the quota, but it lacks nodes: %s", q.Name, o.refusal.Reason())
	case o.Outcome == quota.NoFit:
		return describeShortage(o.Short)
	}
	if policy := q.Queue.Preemption; !policy.WithinQueue.Enabled() && !policy.ReclaimWithinCohort.Enabled() {
		return describeShortage(o.Contested)
	}
	if until, timed := e.timed[q.tree]; timed && until.After(e.now) {
		return describeShortage(o.Contested) + "; jobs within their min_run_time cannot be preempted, the first until " + until.Format(time.RFC3339)
	}
	return describeShortage(o.Contested) + "; the jobs that it may preempt would not free enough"
}

// describeShortage compares amounts with what their queue can have.
func describeShortage(short quota.Usage) string {
	clauses := make([]string, len(short))
	for i, a := range short {
		has := fmt.Sprintf("has %d available (uses %d, owns %d)", a.Available(quota.Committed), a.Used(), a.Nominal())
		if a.Value > a.Ceiling() {
			has = fmt.Sprintf("can have at most %d", a.Ceiling())
		}
		clauses[i] = fmt.Sprintf("it needs %d%s %s in flavor %q, and queue %q %s", a.Value, units[a.Resource], a.Resource, a.Flavor, a.Node.Name, has)
	}
	return strings.Join(clauses, "; ")
}

var units = map[string]string{model.ResourceCPU: " MHz of", model.ResourceMemory: " MB of", model.ResourceDisk: " MB of"}

// Refusal returns what the nodes said when a waiting workload last had quota, or nil.
func (e *Engine) Refusal(job model.JobKey) *Refusal {
	if en := e.entries[job]; en != nil && en.shape != nil && en.shape.parked != nil {
		return en.shape.parked.refusal
	}
	return nil
}

// Position returns a workload's place in its queue, from 1, and how many wait
// there. Both are zero if it is not in a queue's line.
func (e *Engine) Position(job model.JobKey) (position, of int) {
	en := e.entries[job]
	if en == nil || en.shape == nil || en.local.queue == nil {
		return 0, 0
	}
	q := en.local.queue
	for _, l := range q.locals {
		of += l.line.Len()
		l.line.Ascend(func(other *entry) bool {
			ahead := e.compare(q, other, en) < 0
			if ahead {
				position++
			}
			return ahead
		})
	}
	return position + 1, of
}
