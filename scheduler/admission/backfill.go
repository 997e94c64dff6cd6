package admission

import (
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/preempt"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// This file decides which workloads may pass the blocked head of a backfill queue.

// NominateBehind returns the nomination of a workload that would pass a forecast's head.
// It evicts nobody, and has no outcome until [Nomination.Candidates] has been gone through.
func (e *Engine) NominateBehind(w *model.Workload, memo *Memo, f *Forecast) *Nomination {
	n := e.withoutPreemption(w, memo)
	n.behind = f
	return n
}

// searchBehind returns a viable choice only for a workload that ends before the
// head starts, or that takes nothing which the head will need.
func (n *Nomination) searchBehind(nodes askNodes) *choice {
	e, f := n.engine, n.behind
	if f.Start.IsZero() {
		return &choice{Obstacle: DelaysHead}
	}
	n.supposing, n.leavesHeadsQuota = Supposition{}, false
	round := e.NewRound(nil)
	defer round.finish()
	for queue, head := range n.cohort.claims {
		if queue != n.Queue {
			round.addClaim(head)
			n.underClaims = true
		}
	}

	// Nobody knows how long an admission check takes.
	if len(n.Queue.Queue.Checks) == 0 {
		spec, gap := e.spec(n.Workload.Key()), f.Start.Sub(e.now)
		atFullSize := &quota.Assignment{Counts: make([]int, len(n.Workload.Groups))}
		for i, g := range n.Workload.Groups {
			atFullSize.Counts[i] = g.Count
		}
		endsInTime := func(a *quota.Assignment) bool { return runTime(spec, granted(n.Workload, a), true) <= gap }
		if endsInTime(atFullSize) {
			if c := n.search(nodes); !c.Viable() || endsInTime(&c.Assignment) {
				return c
			}
		}
	}

	c := n.search(nil)
	if !c.Viable() {
		return c
	}
	n.supposing.Avoids = f.members
	n.leavesHeadsQuota = true
	c = n.search(nodes)
	if !c.Viable() || !f.leavesQuotaFor(c.Usage) {
		c.Obstacle = DelaysHead
	}
	return c
}

// leavesQuotaFor reports whether a usage still fits once the head has started.
func (f *Forecast) leavesQuotaFor(usage quota.Usage) bool {
	var fits bool
	preempt.Without(f.ended, func() {
		f.usage.Add(quota.Committed)
		fits = usage.Fits(quota.Committed)
		f.usage.Sub(quota.Committed)
	})
	return fits
}

// Overstays reports whether a job that passed the head of its backfill queue has
// gone from version was to one that would run past the start promised to the head.
func (e *Engine) Overstays(w *model.Workload, was, spec *model.Job) bool {
	f := e.forecasts[w.Admission.Queue]
	if f == nil || runTime(spec, w.Admission.Groups, true) <= runTime(was, w.Admission.Groups, true) {
		return false
	}
	at := slices.IndexFunc(f.ended, func(v preempt.Victim) bool { return v.Key() == w.Key() })
	if at < 0 || f.Head.QueuedAt.After(w.Admission.ReservedAt) || compareAge(w, f.Head) < 0 {
		return false
	}
	end := endOf(spec, f.ended[at].Workload, true, e.now)
	return end.IsZero() || end.After(f.Start)
}
