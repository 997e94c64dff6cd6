// Package preempt chooses the workloads to evict so that another can be admitted.
//
// Invariants:
//   - Either the victims let the preemptor fit, in quota and on nodes, or there are none.
//   - No victim could be spared.
//   - A search leaves the ledger as it found it.
package preempt

import (
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Victim is a workload or a member of an array to evict, and the rule that allows it.
type Victim struct {
	*quota.Holder
	Reason model.WorkloadReason
}

// Preemptor is a workload that looks for victims.
type Preemptor struct {
	*model.Workload
	Queue  *quota.Node
	Config *model.QueueConfig
	// Spares, if set, rules out holders that policy would allow.
	Spares func(*quota.Holder) bool
	// LocalUsage gives the past usage of a holder's local queue. It is needed
	// only if a queue orders by usage.
	LocalUsage func(*quota.Holder) float64
}

// FitsNodes reports whether the preemptor's members would find nodes with these
// victims gone. More victims must never make it false.
type FitsNodes func([]Victim) bool

// Victims returns whom to evict so that all of usage fits, taking only from
// workloads that hold some of what is contested. A nil nodes always fits.
func (p *Preemptor) Victims(usage, contested quota.Usage, nodes FitsNodes) []Victim {
	policy := p.Queue.Queue.Preemption
	if !policy.WithinQueue.Enabled() && !policy.ReclaimWithinCohort.Enabled() && !p.Queue.Queue.AdmitsOverBudget() {
		return nil
	}
	s := &search{Preemptor: p, usage: usage, contested: contested, nodes: nodes, short: usage.Unavailable()}
	if s.short == nil {
		s.short = usage // it has the quota, and evicts for nodes
	}
	if p.Config.FairSharing {
		s.fair()
	} else {
		s.classical()
	}
	restore(s.victims)
	return s.victims
}

// Grade is the [quota.Oracle] of the preemptor.
func (p *Preemptor) Grade(amount quota.Amount) quota.Grade {
	alone := quota.Usage{amount}
	victims := p.Victims(alone, alone, nil)
	grade := quota.Grade{Outcome: quota.Reclaim}
	if len(victims) == 0 {
		grade.Outcome = quota.NoVictims
	} else if slices.ContainsFunc(victims, func(v Victim) bool { return v.Queue == p.Queue }) {
		grade.Outcome = quota.Preempt
	}
	Without(victims, func() { grade.Level = amount.Level(amount.Value) })
	return grade
}

// Without runs look with the victims' quota taken off the ledger.
func Without(victims []Victim, look func()) {
	remove(victims)
	look()
	restore(victims)
}

func remove(victims []Victim) {
	for _, v := range victims {
		v.Usage.Sub(quota.Committed)
	}
}

func restore(victims []Victim) {
	for _, v := range victims {
		v.Usage.Add(quota.Committed)
	}
}

// search is one hunt for victims. Those in victims are off the ledger.
type search struct {
	*Preemptor
	usage, contested quota.Usage
	// short is the part of usage that victims must make up. The preemptor's right to
	// reclaim goes by that part alone: it may take back its own GPUs although it
	// borrows CPU that nobody else is using.
	short quota.Usage
	nodes FitsNodes
	// strict asks for a fit without borrowing any of what is short.
	strict  bool
	victims []Victim
	// Nodes are slow to ask, so each failure doubles the wait for the next
	// question. Trimming takes back whatever that overshoots.
	failedAt, nextAsk int
}

func (s *search) fitsQuota() bool {
	return s.usage.Fits(quota.Committed) && (!s.strict || s.short.WithinNominal())
}

// take evicts one more, and reports whether that is known to be enough.
func (s *search) take(h *quota.Holder, reason model.WorkloadReason) bool {
	h.Usage.Sub(quota.Committed)
	s.victims = append(s.victims, Victim{h, reason})
	return len(s.victims) >= s.nextAsk && s.enough()
}

// enough reports whether the victims so far let the preemptor fit.
func (s *search) enough() bool {
	if len(s.victims) == s.failedAt || !s.fitsQuota() {
		return false
	}
	if s.nodes == nil || s.nodes(s.victims) {
		return true
	}
	s.failedAt, s.nextAsk = len(s.victims), 2*len(s.victims)
	return false
}

// abandon forgets the victims so far.
func (s *search) abandon() {
	restore(s.victims)
	s.victims, s.failedAt, s.nextAsk = nil, 0, 0
}

// trim spares each of victims[from:to] that is not needed, last first. It tries
// whole runs before their halves, since most of a long list is usually useless.
func (s *search) trim(from, to int) {
	run := s.victims[from:to]
	if len(run) < len(s.victims) {
		restore(run)
		if s.fitsQuota() && (s.nodes == nil || s.nodes(slices.Concat(s.victims[:from], s.victims[to:]))) {
			s.victims = slices.Delete(s.victims, from, to)
			return
		}
		remove(run)
	}
	if middle := (from + to) / 2; len(run) > 1 {
		s.trim(middle, to)
		s.trim(from, middle)
	}
}
