package preempt

import (
	"container/heap"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// classes are the queues to take from, in order.
type classes struct {
	// nearer use quota that lies nearer to the preemptor than to them.
	nearer cursors
	// rivals borrow the same quota that the preemptor would.
	rivals cursors
	own    cursor
}

// classical searches by priority and by nearness in the tree.
func (s *search) classical() {
	borrows := s.Queue.Queue.Preemption.BorrowWithinCohort.Enabled()
	// A queue that has all it owns, and may not evict in order to borrow, has no claim on its rivals.
	sated := !borrows && slices.ContainsFunc(s.short, func(a quota.Amount) bool { return a.Used() >= a.Nominal() })
	found := s.classify(sated)
	attempts := []bool{false, true} // whether each is strict
	switch {
	case sated || len(found.nearer)+len(found.rivals) == 0:
		attempts = attempts[:1]
	case !borrows && len(found.nearer) == 0:
		slices.Reverse(attempts)
	}
	for _, s.strict = range attempts {
		if s.attempt(found) {
			s.trim(0, len(s.victims))
			return
		}
		s.abandon()
	}
}

func (s *search) classify(sated bool) classes {
	found := classes{own: s.open(s.Queue, nil)}
	if !s.Queue.Queue.Preemption.ReclaimWithinCohort.Enabled() {
		return found
	}
	class := &found.rivals
	var collect func(n, cohort *quota.Node)
	collect = func(n, cohort *quota.Node) {
		if !n.Over(s.contested) {
			return
		}
		for _, child := range n.Children {
			collect(child, cohort)
		}
		if n.Queue != nil {
			if c := s.open(n, cohort); !c.done() {
				*class = append(*class, c)
			}
		}
	}
	for below := s.Queue; below.Parent != nil; below = below.Parent {
		if below.Covers(s.short) {
			class = &found.nearer
		}
		if sated && class == &found.rivals || !below.Parent.Lends(s.contested) {
			continue
		}
		for _, sibling := range below.Parent.Children {
			if sibling != below {
				collect(sibling, below.Parent)
			}
		}
	}
	return found
}

// attempt takes candidates until the preemptor fits, and reports whether it does.
func (s *search) attempt(found classes) bool {
	if s.strict && !s.canStayWithinNominal(found.own) {
		return false
	}
	if s.takeFrom(found.nearer, false) {
		return true
	}
	if s.strict || s.Queue.Queue.Preemption.BorrowWithinCohort.Enabled() {
		enough := s.takeFrom(found.rivals, true)
		if enough {
			return true
		}
	}
	for !found.own.done() {
		if s.take(s.pop(&found.own), model.ReasonPreemptedInQueue) {
			return true
		}
	}
	return s.enough()
}

// canStayWithinNominal spares a full queue the walk through its whole cohort.
func (s *search) canStayWithinNominal(own cursor) bool {
	var gone []Victim
	for !s.short.WithinNominal() && !own.done() {
		gone = append(gone, Victim{Holder: s.pop(&own)})
		remove(gone[len(gone)-1:])
	}
	defer restore(gone)
	return s.short.WithinNominal()
}

func (s *search) takeFrom(queues cursors, rivals bool) bool {
	queues = slices.Clone(queues)
	for heap.Init(&queues); len(queues) > 0; {
		c := &queues[0]
		if !s.stillOver(c) {
			heap.Pop(&queues)
			continue
		}
		h := s.pop(c)
		if c.done() {
			heap.Pop(&queues)
		} else {
			heap.Fix(&queues, 0)
		}
		reason := model.ReasonReclaimed
		if rivals && s.mayEvictToBorrow(h) {
			reason = model.ReasonReclaimedForBorrower
		} else if rivals && !s.strict {
			continue
		}
		if s.take(h, reason) {
			return true
		}
	}
	return false
}

// stillOver reports whether the cursor's queue borrows all the way up to the
// cohort that it shares with the preemptor.
func (s *search) stillOver(c *cursor) bool {
	for n := c.queue; n != c.cohort; n = n.Parent {
		if !n.Over(s.contested) {
			return false
		}
	}
	return true
}

func (s *search) mayEvictToBorrow(h *quota.Holder) bool {
	policy := s.Queue.Queue.Preemption
	return policy.BorrowWithinCohort.Enabled() && h.Priority < s.Priority &&
		(policy.MaxPriorityThreshold == nil || h.Priority <= *policy.MaxPriorityThreshold)
}
