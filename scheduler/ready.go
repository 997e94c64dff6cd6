package scheduler

import (
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
)

// This file gives the ready jobs their turns. A job whose workload is pending is put off
// until admit.go has run. Every other job is decided here.

// takeReady takes the ready jobs. While a queue has a head to attempt, unqueued jobs stay
// ready, because they compete with it for nodes. Each is taken just before the first
// workload that it outranks is started, or else by [Cycle.takeTheRest].
func (c *Cycle) takeReady() {
	var left []queue.Work
	for c.size+len(left) < planSize {
		work, ok := c.s.queue.Pop()
		if !ok {
			break
		}
		if c.s.queue.HasActive() && c.placesWithoutWorkload(work.Job) {
			left = append(left, work)
		} else {
			c.takeOnce(work)
		}
	}
	for _, work := range left {
		c.s.queue.Push(work)
	}
}

// takeTheRest decides, by rank, the jobs that admission has not started.
func (c *Cycle) takeTheRest() {
	c.admissionOver = true
	deferred := slices.SortedFunc(maps.Values(c.deferred), func(a, b queue.Work) int { return a.Compare(b.Rank) })
	var holdNothing []queue.Work
	for _, work := range deferred {
		_, evicted := c.writtenBy[work.Job] // it has no job plan yet, so a preemptor's has written it
		switch {
		case c.s.engine.Holder(work.Job) == nil:
			holdNothing = append(holdNothing, work)
		case evicted:
			c.nextCycle = append(c.nextCycle, work) // the state has yet to show which members have gone
		default:
			c.take(work) // first, since the room that its members have left is still its own
		}
	}
	c.takeUnqueued(nil)
	for _, work := range holdNothing {
		c.take(work)
	}
}

// placesWithoutWorkload reports whether a job may want nodes, and takes them without admission.
func (c *Cycle) placesWithoutWorkload(key model.JobKey) bool {
	job := c.s.state.Job(key)
	return job != nil && !job.Whole && !job.Halted()
}

// isOutranked reports whether the first ready job goes before w, and the plan has room
// for that job. If w is nil, any ready job does.
func (c *Cycle) isOutranked(w *model.Workload) bool {
	first, ok := c.s.queue.Peek()
	if !ok || c.size-c.admissionSize >= planSize {
		return false
	}
	return w == nil || first.Compare(queue.Rank{Priority: w.Priority, Index: c.s.state.Job(w.Key()).RunIndex, Job: w.Key()}) < 0
}

// takeUnqueued takes the ready, unqueued jobs that outrank a workload, or all if it is nil.
// Other ready jobs wait for the next cycle, since a review would change the queues during a round.
func (c *Cycle) takeUnqueued(before *model.Workload) {
	for c.isOutranked(before) {
		work, _ := c.s.queue.Pop()
		if c.placesWithoutWorkload(work.Job) {
			c.takeOnce(work)
		} else {
			c.size++
			c.nextCycle = append(c.nextCycle, work)
		}
	}
}

// takeOnce gives a job one turn in a cycle, since a second would not see what the first did.
func (c *Cycle) takeOnce(work queue.Work) {
	c.size++
	if c.decided[work.Job] {
		c.nextCycle = append(c.nextCycle, work)
		return
	}
	c.decided[work.Job] = true
	c.take(work)
}

// take decides one job, as far as that needs no new quota. It places the members of a job that
// has no workload, and those that an admitted workload has quota for already, such as replacements.
func (c *Cycle) take(work queue.Work) {
	d := c.review(work.Job)
	if !c.admissionOver {
		pending := d.enqueue()
		if pending && !d.mustGiveTurn() {
			c.deferred[work.Job] = work // its plan depends on what admission makes of it
			return
		}
	}
	d.reconcile()
	d.placeEach(maxPlacements)
	if len(work.Evals) == 0 && len(d.jobPlan.Placements) > 0 {
		c.s.queue.Started(c.s.queue.Unschedulable(work.Job))
	}
	if d.job != nil {
		c.s.queue.SetUnschedulable(rankOf(d.job), d.shortages)
	}
	if d.unfinished {
		// Its evaluations stay pending, so that whoever follows one sees the whole outcome.
		c.nextCycle = append(c.nextCycle, c.s.queue.Yield(work))
		work.Evals = nil
	}
	d.jobPlan.Evals = work.Evals
	if d.workload != nil {
		d.storeWorkload()
	}
	if d.changesSomething() {
		c.addToPlan(d, work)
	} else if d.jobPlan.WakeAt.After(c.now) {
		c.s.queue.SetTimer(work.Rank, d.jobPlan.WakeAt) // it has gone off already if the clock was set back
	}
}
