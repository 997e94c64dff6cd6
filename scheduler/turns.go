package scheduler

import (
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// This file orders a cycle. Jobs that have a workload are reviewed first, so that
// admission sees whole lines. Plain jobs, which have none, compete with those lines
// for nodes: each has its turn just before the first workload that it outranks starts.

// takeBeforeAdmission takes the ready work, but for the plain jobs that a workload may outrank.
func (c *Cycle) takeBeforeAdmission() {
	var passed []work
	for key, w, ok := c.s.ready.First(); ok && c.size+len(passed) < planSize; key, w, ok = c.s.ready.First() {
		if c.s.ready.Delete(key); c.s.queueing.engine.MayAdmit() && c.plain(key) {
			passed = append(passed, *w)
		} else {
			c.takeOnce(*w)
		}
	}
	for _, w := range passed {
		c.s.enqueue(w)
	}
}

// plain reports whether a job may want nodes, and takes them without admission.
func (c *Cycle) plain(key model.JobKey) bool {
	job := c.state.Job(key)
	return job != nil && !job.Whole && !job.Halted()
}

// takeOnce gives a job one part in a plan, since a second would not see the first.
func (c *Cycle) takeOnce(w work) {
	if c.size++; c.decided[w.job] {
		c.again = append(c.again, w)
		return
	}
	c.decided[w.job] = true
	c.take(w)
}

// defers reports whether a job's part must wait until admission has had its turn.
func (d *decision) defers(w work) bool {
	engine := d.s.queueing.engine
	if d.deferred == nil || d.workload == nil || !engine.Decided(w.job, d.workload) || !engine.InLine(w.job) {
		return false
	}
	d.deferred[w.job] = w
	return true
}

// admit runs admission, and then decides the jobs that it did not start.
func (c *Cycle) admit() {
	engine := c.s.queueing.engine
	engine.Admit()
	waiting := slices.SortedFunc(maps.Values(c.deferred), func(a, b work) int { return a.compare(b.rank) })
	c.takePlain(nil)
	c.deferred = nil
	for _, w := range waiting {
		c.take(w)
	}
	c.Plan.Usage = engine.UnsavedUsage()
}

// ahead returns the first ready work, if the plan has room for it and it outranks
// the workload. All work outranks a nil one.
func (c *Cycle) ahead(of *model.Workload) *work {
	_, w, ok := c.s.ready.First()
	if !ok || c.size-c.admitted >= planSize {
		return nil
	}
	if of != nil && w.compare(rank{priority: of.Priority, submitted: c.state.Job(of.Key()).RunIndex, job: of.Key()}) >= 0 {
		return nil
	}
	return w
}

// takePlain takes the ready plain jobs that outrank a workload. Others wait for
// the next cycle, since a review would change the lines under admission's feet.
func (c *Cycle) takePlain(before *model.Workload) {
	for w := c.ahead(before); w != nil; w = c.ahead(before) {
		if c.s.ready.Delete(w.job); c.plain(w.job) {
			c.takeOnce(*w)
		} else {
			c.size, c.again = c.size+1, append(c.again, *w)
		}
	}
}

// Outranked implements [admission.Cluster].
func (q *queueing) Outranked(w *model.Workload) bool { return q.cycle.ahead(w) != nil }

// GiveWay implements [admission.Cluster].
func (q *queueing) GiveWay(w *model.Workload) { q.cycle.takePlain(w) }
