package admission

import (
	"cmp"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/preempt"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Admit admits as many workloads as fit, or as the plan has room for. It goes in
// rounds, each of which takes one head from every queue.
func (e *Engine) Admit() {
	for t, until := range e.timed {
		if !until.After(e.now) {
			e.woken[t] = true
			delete(e.timed, t)
		}
	}
	for !e.cluster.Full() {
		for t := range e.woken {
			for s := range t.parked {
				e.unpark(s)
			}
			clear(t.claims)
			t.reclaims = false
		}
		if clear(e.woken); len(e.active) == 0 && !e.backfill() {
			return
		}
		r := round{Engine: e, changed: map[*tree]bool{}}
		r.run(e.nominate())
	}
}

// nominate judges each active queue's head on quota alone, as if it were the only one.
func (e *Engine) nominate() (heads []*head) {
	contested := map[*tree]bool{}
	for q := range e.active {
		en := e.first(q)
		if claim := q.tree.claims[q]; claim != nil && claim.entry != en {
			e.woken[q.tree] = true
			delete(q.tree.claims, q)
		}
		if en != nil && model.Value(en.shape.parked).behind {
			e.unpark(en.shape) // as the head it has more rights than it was turned down with
		}
		if en == nil {
			q.forecast = nil
		}
		if en == nil || en.shape.parked != nil {
			if delete(e.active, q); en != nil && q.Queue.Strategy == model.Backfill {
				e.blocked[q] = true
			}
			continue
		}
		delete(q.tree.claims, q)
		h := e.newHead(en)
		if h.offer = e.bestOffer(h, false); h.Outcome == quota.NoFit {
			e.park(en.shape, h.offer)
			continue
		}
		heads, contested[q.tree] = append(heads, h), true
	}
	for t := range contested {
		heads = slices.AppendSeq(heads, maps.Values(t.claims))
	}
	slices.SortFunc(heads, func(a, b *head) int {
		return cmp.Or(cmp.Compare(a.Level, b.Level), compareInLine(a.Workload, b.Workload))
	})
	return heads
}

// round is one pass over the heads.
type round struct {
	*Engine
	// claims are on the ledger until the round ends.
	claims []quota.Usage
	// changed are the trees in which the next round will start from something else.
	changed  map[*tree]bool
	admitted bool
}

func (r *round) run(heads []*head) {
	if r.set.Config.FairSharing {
		r.tournaments(heads)
	} else {
		for _, h := range heads {
			r.take(h)
		}
	}
	r.finish()
}

func (r *round) finish() {
	for _, claim := range r.claims {
		claim.Sub(quota.Committed)
	}
	if !r.admitted {
		return
	}
	for _, q := range r.queues {
		if q.forecast != nil {
			r.blocked[q] = true // its head may now start later
		}
	}
}

// take acts on a head's offer, now that earlier heads have had their turn.
func (r *round) take(h *head) {
	t := h.queue.tree
	switch {
	case r.cluster.Full() || h.shape == nil:
		// The plan is full, or the workload has just been evicted.
	case !h.viable:
		r.turnDown(h)
	case r.stillHolds(h):
		r.start(h)
	case !r.changed[t]:
		// Only the claims of strict heads are in the way, and they will be next round too.
		if h.offer = r.bestOffer(h, false); h.viable && len(h.victims) == 0 {
			r.start(h)
		} else {
			r.park(h.shape, &offer{claimed: true})
		}
	}
}

// stillHolds reports whether a head's victims are still there, and still enough.
func (r *round) stillHolds(h *head) (fits bool) {
	if slices.ContainsFunc(h.victims, func(v preempt.Victim) bool { return r.entries[v.Key()].holder != v.Holder }) {
		return false
	}
	preempt.Without(h.victims, func() { fits = h.Usage.Fits(quota.Committed) })
	return fits
}

// turnDown parks a head that could preempt if there were victims. Unless its
// queue could take the quota back at any time, later heads may not borrow it.
func (r *round) turnDown(h *head) {
	t := h.queue.tree
	if t.claims[h.queue] != h {
		r.park(h.shape, h.offer)
		r.changed[t] = true
	}
	if h.queue.Queue.Preemption.ReclaimWithinCohort == model.PreemptAny || h.queue.Parent == nil {
		return
	}
	claim := h.Usage.Claim(h.Level)
	claim.Add(quota.Committed)
	if r.claims = append(r.claims, claim); h.queue.strict() {
		t.claims[h.queue] = h
	}
}

// start finds nodes for a head that has quota, looking again at flavors, victims
// and size if those that quota alone chose have none.
func (r *round) start(h *head) {
	// One that cannot start lets nobody in ahead of the heads that come after it.
	if r.cluster.Outranked(h.Workload) && r.bestOffer(h, true).viable {
		r.cluster.GiveWay(h.Workload)
	}
	if r.commit(h) || h.releasing {
		return
	}
	if h.offer = r.bestOffer(h, true); !h.viable || !r.commit(h) && !h.releasing {
		r.park(h.shape, h.offer)
	}
}

// commit carries out a viable offer, and reports whether it could.
func (r *round) commit(h *head) bool {
	if h.Offered() && len(h.victims) > 0 {
		return false // it is parked as a bid, and evicts once its manager has chosen this region
	}
	// The preempted will be back in line by the time there is room, and may rank higher.
	// What any others leave is reserved now, before a later head can count on it.
	returns := func(leaving *quota.Holder) bool {
		return preemptionCauses[leaving.Reason] != "" && leaving.Usage.Shares(h.Usage)
	}
	if h.releasing = len(h.victims) == 0 && !h.Usage.Fits(quota.Occupied) && slices.ContainsFunc(h.queue.Root.Leaving, returns); h.releasing {
		r.park(h.shape, h.offer)
		return false
	}
	p, t, l := r.propose(h, h.offer), h.queue.tree, h.local
	if h.refusal = r.note(h, r.cluster.Start(p)); h.refusal != nil {
		return false
	}
	if h.Admission == nil {
		r.penalize(l, p.Workload.Admission)
	}
	for _, victim := range p.Victims {
		t.fought[[2]model.JobKey{h.Key(), victim.Key()}], t.fought[[2]model.JobKey{victim.Key(), h.Key()}] = true, true
		r.Observe(victim.Key(), victim)
	}
	r.Observe(h.Key(), p.Workload)
	if t.reclaims && borrows(h.queue.Node, h.Usage) {
		r.timed[t] = r.now // all that a borrower holds may be reclaimed, so the next cycle has new victims
	}
	r.changed[t], r.admitted = true, true
	return true
}

// borrows reports whether a queue, or a cohort above it, uses more of something than it owns.
func borrows(n *quota.Node, of quota.Usage) bool {
	return n.Parent != nil && (n.Over(of) || borrows(n.Parent, of))
}

// tournaments takes the heads of each tree in the order of fair sharing.
func (r *round) tournaments(heads []*head) {
	var roots []*quota.Node
	byRoot := map[*quota.Node][]*head{}
	for _, h := range heads {
		if byRoot[h.queue.Root] == nil {
			roots = append(roots, h.queue.Root)
		}
		byRoot[h.queue.Root] = append(byRoot[h.queue.Root], h)
	}
	for _, root := range roots {
		for left := byRoot[root]; len(left) > 0 && !r.cluster.Full(); {
			winner := champion(root, left)
			r.take(winner)
			// Those that have lost their room need not play on.
			left = slices.DeleteFunc(left, func(h *head) bool {
				return h == winner || r.changed[h.queue.tree] && h.viable && !r.stillHolds(h)
			})
		}
	}
}

// champion returns the head that a node puts forward among those below it.
func champion(n *quota.Node, heads []*head) (best *head) {
	if len(heads) == 1 {
		return heads[0]
	}
	var bestShare quota.Share
	var bestBorrows int
	play := func(child *quota.Node, h *head) {
		h.Usage.Add(quota.Committed)
		share, borrows := child.Share(), 0
		if child.Over(h.Usage) {
			borrows = 1
		}
		h.Usage.Sub(quota.Committed)
		if best == nil || cmp.Or(cmp.Compare(borrows, bestBorrows), share.Compare(bestShare), compareInLine(h.Workload, best.Workload)) < 0 {
			best, bestShare, bestBorrows = h, share, borrows
		}
	}
	below := map[*quota.Node][]*head{}
	for _, h := range heads {
		child := h.queue.Node
		for child.Parent != n {
			child = child.Parent
		}
		if child.Queue != nil {
			play(child, h)
		} else {
			below[child] = append(below[child], h)
		}
	}
	for child, heads := range below { // the order of play is total, so this order decides nothing
		play(child, champion(child, heads))
	}
	return best
}
