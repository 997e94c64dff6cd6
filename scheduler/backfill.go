package scheduler

import (
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
)

// backfill gives a turn to the workloads behind each blocked head of a backfill queue.
// It reports whether there was any such head.
func (c *Cycle) backfill() bool {
	stale, _ := c.s.engine.StaleForecasts(c.s.nodeChanges)
	for _, name := range stale {
		c.toBackfill[name] = true
	}
	names := slices.Sorted(maps.Keys(c.toBackfill))
	clear(c.toBackfill)
	for _, name := range names {
		c.backfillQueue(c.s.queue.ClusterQueue(name))
	}
	return len(names) > 0
}

// backfillQueue forecasts when a queue's blocked head will start, and admits the workloads
// behind it that would not delay it.
func (c *Cycle) backfillQueue(cq *queue.ClusterQueue) {
	waiting, engine := c.s.queue, c.s.engine
	head := waiting.Head(cq)
	if head == nil || !head.Class.Blocked() || memoOf(head).last.Behind() {
		engine.DropForecast(cq.Name)
		waiting.Activate(cq) // it comes back if its next head is blocked too
		return
	}
	forecast := engine.Promised(cq.Name)
	mayLetPass := forecast == nil || !forecast.Start.IsZero() && waiting.FirstActive(cq) != nil
	if mayLetPass || !forecast.Throttled(head.Workload) {
		forecast = c.forecast(head.Workload, &memoOf(head).Memo)
		if forecast.Never {
			c.setAside(cq, head, forecast)
			return
		}
		engine.Promise(forecast)
		waiting.WakeChanged()
	}

	for waiting.Head(cq) == head && head.Class.Blocked() {
		entry := waiting.FirstActive(cq)
		if entry == nil {
			return
		}
		if c.planIsFull() {
			c.toBackfill[cq.Name] = true
			return
		}
		n := engine.NominateBehind(entry.Workload, &memoOf(entry).Memo, forecast)
		c.tryOnNodes(n.Candidates())
		if n.Viable() && c.isOutranked(n.Workload) {
			c.takeUnqueued(n.Workload)
			continue // to look again at what they have left
		}
		admitted := c.admitCandidate(n)
		if !admitted {
			c.block(n)
		}
	}
}

// forecast works out when a blocked head will start.
func (c *Cycle) forecast(head *model.Workload, memo *admission.Memo) *admission.Forecast {
	f := c.s.engine.NewForecast(head, memo, c.s.view.Supply().Version(), c.s.nodeChanges)
	f.Moments = c.s.view.ReservationTimes()
	c.tryOnNodes(f.Candidates())
	return f
}

// setAside is for a head that would not fit even in an empty cluster. The next job becomes
// the head, until a change of the nodes or the quota might let this one fit.
func (c *Cycle) setAside(cq *queue.ClusterQueue, head *queue.Entry, f *admission.Forecast) {
	failure := queue.Failure{StepsAside: true, Readings: []queue.Reading{queue.Read(c.s.view.Supply(), nil)}}
	for _, source := range f.Sources() {
		failure.Readings = append(failure.Readings, queue.Read(source, nil))
	}
	c.s.queue.Block(head.Class, failure)
	if c.s.engine.Claimant(cq.Name) != nil {
		c.s.engine.DropClaim(cq.Name)
	}
	c.s.queue.Activate(cq)
}
