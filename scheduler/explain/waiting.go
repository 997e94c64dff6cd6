// Package explain puts the scheduler's findings into words and figures, for "job why",
// "job plan", the warnings at submission and the status of queues. It decides nothing.
package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// Wait is where a workload stands.
type Wait struct {
	Workload *model.Workload
	// Queue is the one that it waits in or holds quota of, or nil.
	Queue *model.Queue
	// The rest is for a workload that is Pending.
	Pending bool
	// Fault names the object that keeps its local queue from admitting anything.
	Fault string
	// Head is the workload of a strict queue that is ahead of it. Forecast is that one's
	// in a backfill queue, or else its own.
	Head     *model.Workload
	Forecast *admission.Forecast
	// Nomination is its class's attempt, or nil if it has had none. Nodes is [LackOfNodes] for that.
	Nomination *admission.Nomination
	Nodes      string
}

// ForEvaluation is [Wait.String], but says nothing of an array that runs and is merely narrow.
func (wait Wait) ForEvaluation() string {
	if wait.Pending && workload.OnlyWidens(wait.Workload) {
		return ""
	}
	return wait.String()
}

// String says in one clause what the workload waits for, or nothing if it does not wait.
func (wait Wait) String() string {
	w := wait.Workload
	if w == nil || w.Phase == model.WorkloadFinished {
		return ""
	}
	if remote := wait.forRegion(); remote != "" {
		return remote
	}
	switch {
	case w.Phase == model.WorkloadEvicting:
		return "its members are stopping"
	case w.Suspend != "":
		return `it is suspended until "nomad job resume"`
	case w.Admission != nil && len(w.Admission.Awaits) > 0:
		return fmt.Sprintf("its quota is reserved, and %s has yet to stop", workload.NameFor(w, w.Admission.Awaits[0]))
	case w.Phase == model.WorkloadReserved:
		return describeReservation(w)
	case w.Phase == model.WorkloadQueued && !w.RequeueAt.IsZero():
		return "it is back in line at " + w.RequeueAt.Format(time.RFC3339)
	case !wait.Pending:
		return ""
	case wait.Fault != "":
		return wait.Fault
	case wait.Head != nil:
		return wait.behindHead()
	default:
		return wait.obstacle()
	}
}

// ExpectedStart returns when the workload will start at the latest, if it is the blocked
// head of a backfill queue and that can be told. Otherwise it is zero.
func (wait Wait) ExpectedStart() time.Time {
	if wait.Head != nil || wait.Forecast == nil {
		return time.Time{}
	}
	return wait.Forecast.Start
}

func describeReservation(w *model.Workload) string {
	for _, check := range w.Checks {
		if check.State != model.VerdictReady {
			return strings.TrimSuffix(fmt.Sprintf("its quota is reserved, and admission check %q is %s: %s", check.Name, check.State, check.Message), ": ")
		}
	}
	return "its nodes are reserved, and allocations on them have yet to stop"
}

func (wait Wait) behindHead() string {
	head := workload.NameFor(wait.Workload, wait.Head.Key())
	switch {
	case wait.Forecast == nil:
		return fmt.Sprintf("queue %q admits in order, and %s is first", wait.Queue.Name, head)
	case wait.Forecast.Start.IsZero():
		return head + " is first, and nothing passes it while it needs room that no max_run_duration will free"
	case wait.Nomination != nil && wait.Nomination.Obstacle == admission.DelaysHead:
		return fmt.Sprintf("by its max_run_duration it could delay %s, which is first", head)
	default:
		return wait.obstacle()
	}
}

func (wait Wait) obstacle() string {
	n := wait.Nomination
	if n == nil {
		return turnToCome
	}
	switch n.Obstacle {
	case admission.NoFlavor:
		return n.FlavorError().Error()
	case admission.NoQuota:
		return describeShortage(n.Short)
	case admission.NoVictims:
		return describeShortage(n.Contested) + whyNoVictims(n)
	case admission.NoNodes:
		return wait.noNodes()
	case admission.Releasing:
		return "the quota that it needs is held by evicted jobs that have yet to stop"
	case admission.Claimed:
		return "the quota that it would borrow is kept for the first job of a strict queue"
	case admission.OverLimit:
		return n.Excess
	default:
		return turnToCome
	}
}

const turnToCome = "its turn has yet to come"

func (wait Wait) noNodes() string {
	switch n := wait.Nomination; {
	case n.Unschedulable.Idle:
		return n.Unschedulable.Reason
	case n.Queue.Name == quota.NoQueue:
		return "it lacks nodes: " + wait.Nodes
	case len(n.Contested) > 0:
		return "no jobs that it may preempt would free its nodes: " + wait.Nodes
	default:
		return fmt.Sprintf("queue %q has the quota, but it lacks nodes: %s", n.Queue.Name, wait.Nodes)
	}
}

func whyNoVictims(n *admission.Nomination) string {
	switch policy := n.Queue.Queue.Preemption; {
	case n.OverBudget != "":
		return "; it evicts nobody, since " + n.OverBudget
	case !policy.WithinQueue.Enabled() && !policy.ReclaimWithinCohort.Enabled():
		return ""
	case !n.ProtectedUntil.IsZero():
		return "; jobs within their min_run_time cannot be preempted, the first until " + n.ProtectedUntil.Format(time.RFC3339)
	default:
		return "; the jobs that it may preempt would not free enough"
	}
}

// describeShortage compares amounts with what their queue can have.
func describeShortage(short quota.Usage) string {
	clauses := make([]string, len(short))
	for i, a := range short {
		has := fmt.Sprintf("has %d available (uses %d, owns %d)", a.Available(quota.Committed), a.Used(), a.Nominal())
		if a.Value > a.Ceiling() {
			has = fmt.Sprintf("can have at most %d", a.Ceiling())
		}
		clauses[i] = fmt.Sprintf("it needs %s in flavor %q, and queue %q %s", amount(a.Value, a.Resource), a.Flavor, a.Node.Name, has)
	}
	return strings.Join(clauses, "; ")
}

var units = map[string]string{model.ResourceCPU: " MHz of", model.ResourceMemory: " MB of", model.ResourceDisk: " MB of"}

func amount[N int | int64](value N, resource string) string {
	return fmt.Sprintf("%d%s %s", value, units[resource], resource)
}
