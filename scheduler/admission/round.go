package admission

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/preempt"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Round gives one turn to the head of each of some queues.
//
// A head that cannot start may make a claim: the quota that it waits for is counted as
// used, so that the heads after it in the round do not borrow it.
type Round struct {
	engine *Engine
	heads  []*Nomination
	// claims are on the ledger until the round ends.
	claims []quota.Usage
	// claimed are the cohorts that those are in, and changed the cohorts in which
	// the next round will start from something else.
	claimed, changed map[*cohort]bool
}

// NewRound returns a round for at most one nomination from each queue.
func (e *Engine) NewRound(heads []*Nomination) *Round {
	contested := map[*cohort]bool{}
	for _, n := range heads {
		contested[n.cohort] = true
	}
	heads = slices.Clone(heads)
	for c := range contested {
		heads = slices.AppendSeq(heads, maps.Values(c.claims))
	}
	slices.SortFunc(heads, compareTurns)
	return &Round{engine: e, heads: heads, claimed: map[*cohort]bool{}, changed: map[*cohort]bool{}}
}

// compareTurns puts first the head that borrows least far.
func compareTurns(a, b *Nomination) int {
	return cmp.Or(cmp.Compare(a.Level, b.Level), compareAge(a.Workload, b.Workload))
}

// compareAge orders workloads of different queues: by priority, then by how long they have waited.
func compareAge(a, b *model.Workload) int {
	if c := cmp.Compare(b.Priority, a.Priority); c != 0 {
		return c
	}
	if c := a.WaitingSince().Compare(b.WaitingSince()); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), a.Key().Compare(b.Key()))
}

// Turns yields the nominations in the order in which they have their turn. The caller
// tries to start one that is viable, and blocks one that is not. A nomination that
// an earlier turn has outdated is not yielded, and is made anew in the next round.
func (r *Round) Turns() iter.Seq[*Nomination] {
	return func(yield func(*Nomination) bool) {
		defer r.finish()
		for n := range r.order() {
			hasTurn := r.revise(n)
			if !hasTurn {
				continue
			}
			before := r.engine.Holdings
			if !yield(n) {
				return
			}
			if r.engine.Holdings != before {
				r.changed[n.cohort] = true
			}
		}
	}
}

func (r *Round) finish() {
	for _, claim := range r.claims {
		claim.Sub(quota.Committed)
	}
}

// revise brings a nomination up to date, now that earlier ones have had their turn, and makes
// its claim if it cannot start. It reports whether the nomination still has its turn in this round.
func (r *Round) revise(n *Nomination) (hasTurn bool) {
	if n.Workload.Admission != nil && r.engine.Holder(n.Workload.Key()) != n.Workload {
		return false // it asked for more, and has just been evicted instead
	}
	if !n.Viable() {
		return r.claim(n)
	}
	n.underClaims = r.claimed[n.cohort]
	if r.stillHolds(n) {
		return true
	}
	if r.changed[n.cohort] {
		return false
	}
	// Only the claims of strict heads are in the way, and they will be next round too.
	n.choice = n.search(nil)
	if n.Obstacle != OverLimit && (!n.Viable() || len(n.victims) > 0) {
		n.Obstacle = Claimed
	}
	return true
}

// stillHolds reports whether a nomination's victims are still there, and still enough.
func (r *Round) stillHolds(n *Nomination) bool {
	if slices.ContainsFunc(n.victims, func(v preempt.Victim) bool { return r.engine.Holder(v.Key()) != v.Workload }) {
		return false
	}
	if n.refuseIfOverLimit(new(*n.choice)) {
		return false
	}
	var fits bool
	preempt.Without(n.victims, func() { fits = n.Usage.Fits(quota.Committed) })
	return fits
}

// claim keeps later heads from borrowing the quota for which a head has found no
// victims. A strict queue's claim stands in later rounds too, until [Engine.DropClaim].
// It reports whether the nomination is new, and so has yet to be blocked.
func (r *Round) claim(n *Nomination) (isNew bool) {
	isNew = n.cohort.claims[n.Queue] != n
	if isNew {
		r.changed[n.cohort] = true
	}
	if !n.makesClaim() {
		return isNew
	}
	r.addClaim(n)
	if n.Queue.Queue.Strict() {
		n.cohort.claims[n.Queue] = n
	}
	return isNew
}

// makesClaim reports whether a nomination makes a claim. A queue that can take its
// quota back at any time needs none, and an array that runs has had its turn.
func (n *Nomination) makesClaim() bool {
	w := n.Workload
	return n.Obstacle == NoVictims && n.Queue.Parent != nil && n.Queue.Queue.Preemption.ReclaimWithinCohort != model.PreemptAny &&
		exceedsAdmission(w, leastCounts(w.Groups, w.Admission))
}

func (r *Round) addClaim(n *Nomination) {
	claim := n.Usage.Claim(n.Level)
	claim.Add(quota.Committed)
	r.claims = append(r.claims, claim)
	r.claimed[n.cohort] = true
}

// Claimant returns the workload for which a queue has a standing claim, or nil.
func (e *Engine) Claimant(queue string) *model.Workload {
	node := e.ledger.Queue(queue)
	if n := e.cohortOf(node).claims[node]; n != nil {
		return n.Workload
	}
	return nil
}

// DropClaim withdraws the standing claim of a queue that has one.
func (e *Engine) DropClaim(queue string) {
	node := e.ledger.Queue(queue)
	c := e.cohortOf(node)
	delete(c.claims, node)
	c.claimDropped.move()
}

// UnderClaims marks a nomination that fits only without the claims which the heads of
// other strict queues would make before its turn. It is for explanations.
func (n *Nomination) UnderClaims(heads []*Nomination) {
	r := n.engine.NewRound(nil)
	defer r.finish()
	for _, head := range heads {
		if head.makesClaim() && compareTurns(head, n) < 0 {
			r.addClaim(head)
		}
	}
	if n.Viable() && !r.stillHolds(n) {
		n.Obstacle = Claimed
	}
}

// order yields the heads by level of borrowing and age, or with fair sharing lowest
// share first. Shares are worked out anew after each turn.
func (r *Round) order() iter.Seq[*Nomination] {
	if !r.engine.set.Config.FairSharing {
		return slices.Values(r.heads)
	}
	var roots []*quota.Node
	byRoot := map[*quota.Node][]*Nomination{}
	for _, n := range r.heads {
		root := n.Queue.Root
		if byRoot[root] == nil {
			roots = append(roots, root)
		}
		byRoot[root] = append(byRoot[root], n)
	}
	return func(yield func(*Nomination) bool) {
		for _, root := range roots {
			for left := byRoot[root]; len(left) > 0; {
				next := lowestShareHead(root, left)
				if !yield(next) {
					return
				}
				// Those that have lost their room need not be compared again.
				left = slices.DeleteFunc(left, func(n *Nomination) bool {
					return n == next || r.changed[n.cohort] && n.Viable() && !r.stillHolds(n)
				})
			}
		}
	}
}

// lowestShareHead returns the head that a cohort puts forward. Each child puts one
// forward, and the child wins whose share would be lowest with that head admitted.
func lowestShareHead(cohort *quota.Node, heads []*Nomination) *Nomination {
	if len(heads) == 1 {
		return heads[0]
	}
	var best *Nomination
	var bestShare quota.Share
	var bestBorrows int
	consider := func(child *quota.Node, n *Nomination) {
		n.Usage.Add(quota.Committed)
		share, borrows := child.Share(), 0
		if child.Over(n.Usage) {
			borrows = 1
		}
		n.Usage.Sub(quota.Committed)
		if best == nil || cmp.Or(cmp.Compare(borrows, bestBorrows), share.Compare(bestShare), compareAge(n.Workload, best.Workload)) < 0 {
			best, bestShare, bestBorrows = n, share, borrows
		}
	}
	below := map[*quota.Node][]*Nomination{}
	for _, n := range heads {
		child := n.Queue
		for child.Parent != cohort {
			child = child.Parent
		}
		if child.Queue != nil {
			consider(child, n)
		} else {
			below[child] = append(below[child], n)
		}
	}
	for child, heads := range below { // the comparison is total, so this order decides nothing
		consider(child, lowestShareHead(child, heads))
	}
	return best
}
