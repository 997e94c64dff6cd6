package preempt

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

var bothRules = []model.ShareRule{model.AtMostFinalShare, model.BelowInitialShare}

// fair takes from whoever has the highest share, for as long as a rule allows.
func (s *search) fair() {
	rules := s.Config.ShareRules
	if len(rules) == 0 {
		rules = bothRules
	}
	queues := map[*quota.Node]*cursor{}
	s.consider(s.Queue, queues)
	s.gather(s.Queue.Root, queues)
	setAside, fits := s.firstPass(queues, rules[0])
	if fits || len(rules) > 1 && s.secondPass(setAside) {
		s.trim(0, len(s.victims))
	} else {
		s.abandon()
	}
}

// gather finds the queues below a cohort that borrow what is contested.
func (s *search) gather(n *quota.Node, queues map[*quota.Node]*cursor) {
	for _, cohort := range n.Cohorts() {
		s.gather(cohort, queues)
	}
	if !n.Lends(s.contested) {
		return
	}
	for _, child := range n.Children {
		if child.Queue != nil && child.Over(s.contested) {
			s.consider(child, queues)
		}
	}
}

func (s *search) consider(queue *quota.Node, queues map[*quota.Node]*cursor) {
	if c := s.open(queue, nil); !c.done() {
		queues[queue] = &c
	}
}

// firstPass also returns the first candidate of each queue that the rule protected.
func (s *search) firstPass(queues map[*quota.Node]*cursor, rule model.ShareRule) (setAside map[*quota.Node]*cursor, fits bool) {
	setAside = map[*quota.Node]*cursor{}
	reclaims := s.short.WithinNominal()
	for c := s.richest(queues); c != nil; c = s.richest(queues) {
		var victim *quota.Holder
		reason := model.ReasonFairSharing
		switch {
		case c.queue == s.Queue:
			victim, reason = s.pop(c), model.ReasonPreemptedInQueue
		case reclaims:
			victim, reason = s.pop(c), model.ReasonReclaimed
		}
		for victim == nil && !c.done() {
			h := s.pop(c)
			if s.isFair(h, rule) {
				victim = h
			} else if setAside[c.queue] == nil {
				setAside[c.queue] = &cursor{queue: c.queue, rest: []*quota.Holder{h}, next: h}
			}
		}
		if c.done() {
			delete(queues, c.queue)
		}
		if victim == nil {
			continue
		}
		enough := s.take(victim, reason)
		if enough {
			return nil, true
		}
	}
	return setAside, s.enough()
}

func (s *search) secondPass(queues map[*quota.Node]*cursor) bool {
	for c := s.richest(queues); c != nil; c = s.richest(queues) {
		delete(queues, c.queue)
		h := c.peek()
		if !s.isFair(h, model.BelowInitialShare) {
			continue
		}
		enough := s.take(h, model.ReasonFairSharing)
		if enough {
			return true
		}
	}
	return s.enough()
}

// isFair compares the two sides of the lowest cohort that holds the preemptor and the holder.
func (s *search) isFair(h *quota.Holder, rule model.ShareRule) bool {
	mine, theirs := s.Queue, h.Queue
	for !theirs.Parent.Contains(mine) {
		theirs = theirs.Parent
	}
	for mine.Parent != theirs.Parent {
		mine = mine.Parent
	}
	s.usage.Add(quota.Committed)
	defer s.usage.Sub(quota.Committed)
	if rule == model.BelowInitialShare {
		return mine.Share().Compare(theirs.Share()) < 0
	}
	h.Usage.Sub(quota.Committed)
	defer h.Usage.Add(quota.Committed)
	return mine.Share().Compare(theirs.Share()) <= 0
}

// richest returns the queue to take from next, or nil if there is none.
func (s *search) richest(queues map[*quota.Node]*cursor) *cursor {
	if len(queues) == 0 {
		return nil
	}
	s.usage.Add(quota.Committed)
	defer s.usage.Sub(quota.Committed)
	return s.descend(s.Queue.Root, queues)
}

// descend steps to the child with the highest share among those with a candidate below them.
func (s *search) descend(n *quota.Node, queues map[*quota.Node]*cursor) (best *cursor) {
	if n.Queue != nil {
		return queues[n]
	}
	var bestChild *quota.Node
	var bestShare quota.Share
	for _, child := range n.Children {
		if child.Queue != nil && queues[child] == nil {
			continue
		}
		share := child.Share()
		order := 1
		if best != nil {
			order = share.Compare(bestShare)
		}
		if order < 0 || order == 0 && bestChild.Queue == nil || !share.Borrows() && !child.Contains(s.Queue) {
			continue
		}
		c := s.descend(child, queues)
		if c != nil && (order > 0 || child.Queue == nil || s.evictsSooner(c, best)) {
			best, bestChild, bestShare = c, child, share
		}
	}
	return best
}

// evictsSooner breaks a tie between queues: others come before the preemptor's own.
func (s *search) evictsSooner(a, b *cursor) bool {
	if a.queue == s.Queue || b.queue == s.Queue {
		return b.queue == s.Queue
	}
	return a.peek().Compare(b.peek()) < 0
}
