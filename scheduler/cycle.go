package scheduler

import (
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

// Every other write waits while a plan is applied, so plans stay small. A cycle
// takes no more jobs past planSize, counting each job as one allocation more, and
// one job places at most maxPlacements before it gives way to the others.
const (
	planSize      = 2048
	maxPlacements = 4096
)

// Cycle is one round of decisions.
type Cycle struct {
	// Plan is nil if there is nothing to commit.
	Plan *plan.Plan

	s     *Scheduler
	state State
	now   time.Time
	// size is that of the plan so far, and admitted is admission's share of it.
	size, admitted int
	// decided are the jobs that have had their turn, and again is work for the next cycle.
	decided map[model.JobKey]bool
	again   []work
	// stoppedBy gives the part that stops each allocation.
	stoppedBy map[string]int
	// taken is the work behind each part, to do again if the part is not applied.
	taken []work
	// deferred are the jobs that wait for admission's turn, and is nil after it.
	deferred map[model.JobKey]work
	// writtenBy gives the last part that writes each workload.
	writtenBy map[model.JobKey]int
	// started has the members of the workloads admitted so far, which are not stored yet.
	started map[model.JobKey][]*model.Allocation
	// dry is set for a cycle that only answers a question.
	dry bool
}

// Cycle takes the work that is ready, up to a bound, and decides it. If the cycle
// has a plan, commit that, observe its changes and call [Cycle.Settle] before the next.
func (s *Scheduler) Cycle(st State, now time.Time) *Cycle {
	c := s.newCycle(st, now)
	if s.view.Config().PauseEvalBroker {
		c.Plan = nil
		return c
	}
	defer s.view.Rollback(0)
	c.dry, c.deferred, c.writtenBy = false, map[model.JobKey]work{}, map[model.JobKey]int{}
	c.started, c.decided = map[model.JobKey][]*model.Allocation{}, map[model.JobKey]bool{}
	for _, key := range s.queueing.engine.Due() {
		s.enqueue(work{rank: rank{priority: model.DefaultPriority, job: key}})
	}
	for key, t, ok := s.timers.First(); ok && !t.at.After(now); key, t, ok = s.timers.First() {
		s.timers.Delete(key)
		s.wake(st, key)
	}
	s.openLines()

	c.takeBeforeAdmission()
	c.admit()
	for _, w := range c.again {
		s.enqueue(w)
	}
	if len(c.Plan.Parts)+len(c.Plan.Usage) == 0 {
		c.Plan = nil
	}
	return c
}

func (s *Scheduler) newCycle(st State, now time.Time) *Cycle {
	s.Queues(st, now)
	s.queueing.cycle = &Cycle{
		Plan: &plan.Plan{Previous: st.LastPlan(), Seen: st.Index()},
		s:    s, state: st, now: now, stoppedBy: map[string]int{}, dry: true,
	}
	return s.queueing.cycle
}

// take decides one job.
func (c *Cycle) take(w work) {
	d := c.review(w.job)
	if d.defers(w) {
		return
	}
	d.compare()
	if d.place(maxPlacements); d.job != nil {
		c.s.park(rankOf(d.job), d.shortages)
	} else {
		c.s.park(w.rank, nil)
	}
	if d.unfinished {
		// Its evaluations stay pending, so that whoever follows one sees the whole outcome.
		c.s.turn++
		rest := w
		rest.yielded, w.evals = c.s.turn, nil
		c.again = append(c.again, rest)
	}
	if d.part.Evals = w.evals; d.workload != nil {
		d.storeWorkload()
	}
	if d.changesSomething() {
		c.add(d.part, w)
	}
}

// add puts a part into the plan, after those whose stops it counts on.
func (c *Cycle) add(part *plan.Part, behind work) {
	c.orderWorkloads(part)
	for _, p := range part.Placements {
		for _, m := range p.Members {
			for _, id := range model.Value(m.Hold).Allocs {
				if earlier, ok := c.stoppedBy[id]; ok && !slices.Contains(part.Needs, earlier) {
					part.Needs = append(part.Needs, earlier)
				}
			}
		}
	}
	for _, stop := range part.Stops {
		if _, ok := c.stoppedBy[stop.ID]; !ok {
			c.stoppedBy[stop.ID] = len(c.Plan.Parts)
		}
	}
	c.Plan.Parts, c.taken, c.size = append(c.Plan.Parts, part), append(c.taken, behind), c.size+part.Size()
}

// Settle tells the scheduler which parts of the plan were rejected, so that it tries those again.
func (c *Cycle) Settle(rejected []plan.Rejection) {
	for _, r := range rejected {
		c.s.enqueue(c.taken[r.Part])
		for _, w := range c.Plan.Parts[r.Part].Workloads {
			c.s.queueing.doubted = append(c.s.queueing.doubted, w.Key())
		}
	}
	if len(rejected) > 0 {
		c.s.view.FreeAll() // others were parked for room that those parts did not take after all
	}
}

// Abandon is [Cycle.Settle] for a plan that may not have been applied at all.
func (c *Cycle) Abandon() {
	rejected := make([]plan.Rejection, len(c.taken))
	for i := range rejected {
		rejected[i].Part = i
	}
	c.Settle(rejected)
}
