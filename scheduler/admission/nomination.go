package admission

import (
	"iter"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/preempt"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Memo is what admission keeps about an equivalence class from one attempt to the
// next. The zero value is ready for use.
type Memo struct {
	// ask is the class's request for the quota of queue. It is nil if no flavor suits, and
	// noFlavor then says why.
	queue    *quota.Node
	ask      *quota.Ask
	noFlavor error
	// fitsEmpty is what the class was last found to fit, if nothing else ran.
	fitsEmpty emptyCluster
}

// Obstacle is what keeps a workload from being admitted.
type Obstacle int

// The obstacles.
const (
	None Obstacle = iota
	// NoFlavor means that none of the queue's flavors suits a group.
	NoFlavor
	// NoQuota means that the quota is not there, and that preemption is no remedy.
	NoQuota
	// NoVictims means that preemption could free the quota, but too little may be evicted.
	NoVictims
	// NoNodes means that quota could be had, but nodes could not.
	NoNodes
	// Releasing means that the quota is held by preempted jobs that have yet to stop.
	Releasing
	// Claimed means that the quota is kept for the head of a strict queue.
	Claimed
	// DelaysHead means that the workload could delay the head of its backfill queue.
	DelaysHead
	// Bidding means that a copy of another region's job would evict, if that region chose this one.
	Bidding
	// OverLimit means that a [Limit] forbids it.
	OverLimit
)

// Nomination is the best way found so far to admit one workload.
type Nomination struct {
	Workload *model.Workload
	Queue    *quota.Node
	*choice

	// Misses has the reason of each candidate that found no nodes, on any of the flavors tried.
	Misses []*Unschedulable
	// RetryAt is when time alone may change the outcome, or zero.
	RetryAt time.Time
	// ProtectedUntil is when the first min_run_time ends that kept a holder from being a victim.
	ProtectedUntil time.Time
	// OverBudget says in a clause which budget is spent, if the workload may run even so.
	OverBudget string

	engine    *Engine
	cohort    *cohort
	memo      *Memo
	preemptor preempt.Preemptor
	// behind is set for a workload that would pass the head of its backfill queue.
	// With leavesHeadsQuota it will still be running when that head starts.
	behind           *Forecast
	leavesHeadsQuota bool
	// narrow keeps arrays at the fewest members with which they can start or grow.
	narrow bool
	// limitsMet are the limits that have turned down some choice.
	limitsMet []Limit
	// supposing is what the nodes are to suppose while they are asked.
	supposing Supposition
	// metGuard says that the preemption-loop guard spared a holder, and underClaims
	// that the claims of strict heads were on the ledger.
	metGuard, underClaims bool
}

// choice is flavors, a size and victims for a workload, or the nearest miss.
type choice struct {
	quota.Assignment
	victims  []preempt.Victim
	Obstacle Obstacle
	// Members are where placement would put them, if it has been asked.
	Members []*model.Allocation
	// Unschedulable is set with NoNodes.
	Unschedulable *Unschedulable
	// Excess is set with OverLimit, to the limit's own words.
	Excess string
}

// Viable reports whether the workload can be admitted, as far as has been looked.
func (c *choice) Viable() bool { return c.Obstacle == None }

// askNodes asks placement about a choice. It returns nil if every member has a node.
// Where an askNodes is itself nil, nodes are left out of the search.
type askNodes func(*choice) *Unschedulable

// Nominate judges a pending workload on quota alone, as if it were the only one.
// Its local queue must be open. Arrays are judged by their next member, or their floor.
func (e *Engine) Nominate(w *model.Workload, memo *Memo) *Nomination {
	n := e.newNomination(w, memo)
	n.choice = n.search(nil)
	return n
}

func (e *Engine) newNomination(w *model.Workload, memo *Memo) *Nomination {
	queue := e.local(w.LocalQueueKey()).node
	if memo.queue != queue {
		*memo = Memo{queue: queue}
		memo.ask, memo.noFlavor = e.ask(queue, e.spec(w.Key()), w.Groups, w.Admission)
	}
	n := &Nomination{Workload: w, Queue: queue, engine: e, cohort: e.cohortOf(queue), memo: memo}
	n.preemptor = preempt.Preemptor{
		Workload: w, Queue: queue, Config: e.set.Config, Spares: n.spares,
		LocalUsage: func(h *quota.Holder) float64 { return e.Usage(h.LocalQueueKey()) },
	}
	n.weighBudgets()
	return n
}

// NominateNarrow returns a nomination for the least with which a workload could start.
// It has no outcome until [Nomination.Candidates] has been gone through.
func (e *Engine) NominateNarrow(w *model.Workload, memo *Memo) *Nomination {
	n := e.newNomination(w, memo)
	n.narrow = true
	return n
}

// withoutPreemption returns a nomination that evicts nobody, and has yet to search.
func (e *Engine) withoutPreemption(w *model.Workload, memo *Memo) *Nomination {
	n := e.newNomination(w, memo)
	n.preemptor.Spares = func(*quota.Holder) bool { return true }
	return n
}

// spares reports whether a holder is safe from this workload, whatever policy says.
func (n *Nomination) spares(h *quota.Holder) bool {
	e := n.engine
	switch until := h.ProtectedUntil(); {
	case h.Key() == n.Workload.Key(), n.OverBudget != "":
		return true
	case n.cohort.guarded(n.Workload, h.Workload):
		n.metGuard = true
		return true
	case e.unevictable[h.Key()]:
		n.RetryAt = e.now // the next cycle can evict it
		return true
	case until.After(e.now):
		n.RetryAt = earliest(n.RetryAt, until)
		n.ProtectedUntil = earliest(n.ProtectedUntil, until)
		return true
	default:
		return false
	}
}

// Candidates searches again, this time with nodes. It yields candidates best first,
// and the caller answers each by setting its Unschedulable if it has no nodes. The caller
// must leave the cluster as it was, since the search may go on after a success to
// look for fewer victims or more members. Afterwards the nomination has the outcome.
func (n *Nomination) Candidates() iter.Seq[*Candidate] {
	return func(yield func(*Candidate) bool) {
		if n.behind != nil {
			n.choice = n.searchBehind(n.asker(yield))
		} else {
			n.choice = n.search(n.asker(yield))
		}
	}
}

// asker lets the search put its questions to the loop that ranges over candidates.
func (n *Nomination) asker(yield func(*Candidate) bool) askNodes {
	stopped := false
	return func(c *choice) *Unschedulable {
		if stopped {
			return &Unschedulable{Idle: true}
		}
		candidate := n.candidate(c)
		stopped = !yield(candidate)
		n.note(candidate.Unschedulable)
		c.Members = candidate.Members
		return candidate.Unschedulable
	}
}

// SetUnschedulable records that the candidate from [Nomination.Candidate] found no nodes.
func (n *Nomination) SetUnschedulable(unschedulable *Unschedulable) {
	n.note(unschedulable)
	n.Obstacle, n.Unschedulable = NoNodes, unschedulable
}

// note remembers why a candidate found no nodes, if it found none.
func (n *Nomination) note(unschedulable *Unschedulable) {
	if unschedulable == nil {
		return
	}
	n.RetryAt = earliest(n.RetryAt, unschedulable.Until)
	n.Misses = append(n.Misses, unschedulable)
}

// MayEvict reports whether the workload could use a node that is not free. One
// that grows may stop members of its own.
func (n *Nomination) MayEvict() bool {
	policy := n.Queue.Queue.Preemption
	return n.Workload.Admission != nil || n.Queue.Name == quota.NoQueue || n.Queue.Queue.AdmitsOverBudget() ||
		policy.WithinQueue.Enabled() || policy.ReclaimWithinCohort.Enabled()
}

// FlavorError says why no flavor suits the workload, if that is its obstacle.
func (n *Nomination) FlavorError() error { return n.memo.noFlavor }

// Sources returns the versions of what the nomination has read in this package. A workload that
// is turned down is tried again when one of them moves.
func (n *Nomination) Sources() []Source {
	sources := append(make([]Source, 0, 2), &n.cohort.freed)
	if n.Queue.Queue.Preemption.ReclaimWithinCohort.Enabled() {
		sources = append(sources, &n.cohort.borrowed)
	}
	if n.metGuard {
		sources = append(sources, &n.cohort.epoch)
	}
	if n.underClaims {
		sources = append(sources, &n.cohort.claimDropped)
	}
	if n.behind != nil {
		sources = append(sources, n.behind.promise)
	}
	if n.OverBudget != "" {
		sources = append(sources, n.engine.users)
	}
	for _, limit := range n.limitsMet {
		sources = append(sources, limit)
	}
	return sources
}

// HeadOnly reports whether the next workload of the class might fare differently.
func (n *Nomination) HeadOnly() bool { return n.metGuard || n.Obstacle == Bidding }

// Behind reports whether the workload was judged as one that passes a backfill queue's head.
func (n *Nomination) Behind() bool { return n.behind != nil }
