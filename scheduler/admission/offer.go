package admission

import (
	"slices"
	"sort"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/preempt"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// maxFlavorSets bounds the combinations of flavors that are tried on nodes for one
// workload. It is twice the flavors that one resource group can have.
const maxFlavorSets = 128

// offer is the best that can be done for a workload.
type offer struct {
	quota.Assignment
	victims []preempt.Victim
	// viable says that the workload fits once the victims are gone.
	viable bool
	// One that is not may have quota but no nodes, or have to wait for evicted
	// workloads to stop, or for a strict queue's head that has a claim.
	refusal   *Refusal
	releasing bool
	claimed   bool
	// behind marks an offer to pass a backfill queue's head, and delays one that is refused for its sake.
	behind, delays bool
}

// head is a workload that is being looked at.
type head struct {
	*entry
	*offer
	queue     *queue
	preemptor preempt.Preemptor
	// ended and avoids are passed on to proposals.
	ended  []preempt.Victim
	avoids []*model.Allocation
}

func (e *Engine) newHead(en *entry) *head {
	q, s := en.local.queue, en.shape
	if s.ask == nil && s.cannot == nil {
		s.ask, s.cannot = e.ask(q.Node, e.cluster.Spec(en.Key()), en.Groups, en.Admission)
	}
	return &head{entry: en, queue: q, preemptor: preempt.Preemptor{
		Workload: en.Workload, Queue: q.Node, Config: e.set.Config,
		Spares:     func(h *quota.Holder) bool { return e.spares(q.tree, en.Key(), h) },
		LocalUsage: func(h *quota.Holder) float64 { return e.usageOf(e.locals[h.LocalQueueKey()]) },
	}}
}

// Fought reports whether two jobs leave each other alone because one has evicted the other.
func (e *Engine) Fought(a, b model.JobKey) bool {
	en := e.entries[a]
	return en != nil && en.local.queue != nil && en.local.queue.tree.fought[[2]model.JobKey{a, b}]
}

// spares reports whether a holder is safe from a workload, whatever policy says.
func (e *Engine) spares(t *tree, from model.JobKey, h *quota.Holder) bool {
	if h.Key() == from || t.fought[[2]model.JobKey{from, h.Key()}] {
		return true
	}
	// One that is not stored as it is cannot be evicted, so the next cycle must look again.
	if en := e.entries[h.Key()]; h.Admission.Seen == e.seen || en.placedAt == e.seen || en.pinned {
		e.timed[t] = e.now
		return true
	}
	until := h.ProtectedUntil()
	if until.After(e.now) {
		e.timed[t] = earliest(e.timed[t], until)
	}
	return until.After(e.now)
}

// bestOffer looks for a way in at full size, and failing that at the largest size
// that the workload accepts. It asks the nodes only with onNodes.
func (e *Engine) bestOffer(h *head, onNodes bool) *offer {
	if h.shape.cannot != nil {
		return &offer{}
	}
	counts := countsOf(h.Groups)
	full := e.offerFor(h, counts, onNodes)
	flexible := slices.IndexFunc(h.Groups, func(g model.WorkloadGroup) bool { return g.MinCount > 0 })
	if full.viable || flexible < 0 || h.Admission != nil {
		return full
	}
	best, g := full, h.Groups[flexible]
	sort.Search(g.Count-g.MinCount, func(fewer int) bool {
		counts := slices.Clone(counts)
		counts[flexible] -= fewer + 1
		o := e.offerFor(h, counts, onNodes)
		if o.viable || !best.viable && o.refusal != nil {
			best = o
		}
		return o.viable
	})
	return best
}

// offerFor looks for flavors, victims and nodes for so many members. Flavors that
// turn out to be of no use give way to the next.
func (e *Engine) offerFor(h *head, counts []int, onNodes bool) *offer {
	search := quota.Search{Counts: counts, FairSharing: e.set.Config.FairSharing, Oracle: h.preemptor.Grade}
	stopsToPreempt := h.queue.Queue.Fungibility.WhenCanPreempt == model.StopSearch
	var tried, postponed []*offer
	exclusions := [][]quota.Choice{nil}
	for i := 0; i < len(exclusions) && len(tried) < maxFlavorSets; i++ {
		search.Excluded = exclusions[i]
		o := &offer{Assignment: h.shape.ask.Assign(search)}
		if i > 0 && (o.Outcome <= quota.NoVictims ||
			slices.ContainsFunc(tried, func(old *offer) bool { return slices.Equal(old.Choices, o.Choices) })) {
			continue
		}
		if tried = append(tried, o); o.Outcome <= quota.NoVictims {
			return o
		}
		if o.Outcome == quota.Fit {
			if onNodes {
				o.refusal = e.try(h, o)
			}
			if o.viable = o.refusal == nil; o.viable {
				return o
			}
		}
		// Like a lack of quota, a lack of nodes is a reason to try the next flavor before evicting.
		if postponed = append(postponed, o); o.Outcome != quota.Fit || stopsToPreempt {
			if found := e.firstWithVictims(h, postponed, onNodes); found != nil {
				return found
			}
			postponed = nil
		}
		for _, choice := range o.Choices {
			if o.refusal == nil && stopsToPreempt || o.refusal != nil && (o.refusal.Crowded || o.refusal.Group == h.Groups[choice.Group].Name) {
				exclusions = append(exclusions, append(slices.Clip(search.Excluded), choice))
			}
		}
	}
	if found := e.firstWithVictims(h, postponed, onNodes); found != nil {
		return found
	}
	for _, o := range slices.Backward(tried) {
		if o.refusal != nil {
			return o
		}
	}
	return tried[0]
}

// firstWithVictims returns the first of the offers that evictions would make viable, or nil.
func (e *Engine) firstWithVictims(h *head, offers []*offer, onNodes bool) *offer {
	for _, o := range offers {
		contested, nodes := o.Contested, preempt.FitsNodes(nil)
		if onNodes {
			// Any workload of these flavors may be the one that is in the way.
			contested, nodes = o.Usage, func(victims []preempt.Victim) bool {
				refusal := e.try(h, &offer{Assignment: o.Assignment, victims: victims})
				if refusal != nil && o.refusal == nil {
					o.refusal = refusal
				}
				return refusal == nil
			}
		}
		if o.victims = h.preemptor.Victims(o.Usage, contested, nodes); len(o.victims) > 0 {
			o.viable, o.refusal = true, nil
			return o
		}
	}
	return nil
}

// try asks the nodes about an offer.
func (e *Engine) try(h *head, o *offer) *Refusal {
	return e.note(h, e.cluster.Try(e.propose(h, o)))
}

// note remembers what a refusal, if there is one, says would help.
func (e *Engine) note(h *head, refusal *Refusal) *Refusal {
	if refusal == nil {
		return nil
	}
	for _, lacked := range refusal.Shapes {
		if !slices.Contains(h.shape.lacks, lacked) {
			h.shape.lacks = append(h.shape.lacks, lacked)
		}
	}
	if t := h.queue.tree; h.Admission != nil && !refusal.Until.IsZero() { // one that grows may then stop members of its own
		e.timed[t] = earliest(e.timed[t], refusal.Until)
	}
	return refusal
}
