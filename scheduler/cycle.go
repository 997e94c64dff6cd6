package scheduler

import (
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// Every other write waits while a plan is applied, so plans stay small. A plan's size is
// the number of its jobs plus that of the allocations which it touches. A cycle takes no
// more ready jobs once that reaches planSize, and admission may add as much again. One
// job places at most maxPlacements members before it gives way to the others.
const (
	planSize      = 2048
	maxPlacements = 4096
)

// Cycle is one pass over the work that is ready, and the plan that comes of it.
type Cycle struct {
	// Plan is nil if there is nothing to commit.
	Plan *plan.Plan

	s         *Scheduler
	now       time.Time
	lifecycle workload.Lifecycle
	// dry is set for a cycle that only answers a question.
	dry bool

	// size is that of the plan so far, and admitted is admission's share of it.
	size, admitted int
	// taken is the work behind each job plan, to do again if that is not applied.
	taken []queue.Work
	// penalties has what each job plan that admits a workload has added to past usage.
	penalties map[int]admission.Penalty
	// decided are the jobs that have had their turn, and again is work for the next cycle.
	decided map[model.JobKey]bool
	again   []queue.Work
	// deferred are the pending jobs whose own plan waits until admission is over.
	deferred      map[model.JobKey]queue.Work
	admissionOver bool
	// toBackfill are the backfill queues whose head is blocked. lackNodes are the
	// workloads that could have had quota in this cycle, but found no nodes.
	toBackfill map[string]bool
	lackNodes  []model.JobKey
	// shortOf has the shapes behind each answer that a candidate lacks nodes.
	shortOf map[*admission.Unschedulable]shortShapes

	// workloads has those that this cycle has changed, and placed the new members of their jobs.
	workloads map[model.JobKey]*model.Workload
	placed    map[model.JobKey][]*model.Allocation
	// stoppedBy gives the job plan that stops each allocation, and writtenBy the last that writes
	// each workload. gaveBack lists the job plans that return quota, by the root of their cohort tree.
	stoppedBy map[string]int
	writtenBy map[model.JobKey]int
	gaveBack  map[*quota.Node][]int
}

// Cycle takes the work that is ready, up to a bound, and decides it. If the cycle has
// a plan, commit that, observe its changes and call [Cycle.HandleResult] before the next.
func (s *Scheduler) Cycle(st State, now time.Time) *Cycle {
	c := s.newCycle(st, now)
	if s.view.Config().PauseEvalBroker {
		c.Plan = nil
		return c
	}
	defer s.rollback()
	c.wake()

	c.takeReady()
	c.admit()
	c.keepNodes()
	c.takeTheRest()

	for _, work := range c.again {
		s.queue.Push(work)
	}
	c.Plan.Usage = s.engine.UnsavedUsage()
	if len(c.Plan.Parts)+len(c.Plan.Usage) == 0 {
		c.Plan = nil
	}
	return c
}

func (s *Scheduler) newCycle(st State, now time.Time) *Cycle {
	s.use(st)
	s.engine.Advance(now)
	s.view.SetTime(now)
	return &Cycle{
		Plan: &plan.Plan{Previous: st.LastPlan(), Seen: st.Index()},
		s:    s, now: now, lifecycle: workload.Lifecycle{Queues: s.engine, Now: now, Seen: st.Index()},
		decided: map[model.JobKey]bool{}, deferred: map[model.JobKey]queue.Work{}, toBackfill: map[string]bool{},
		workloads: map[model.JobKey]*model.Workload{}, placed: map[model.JobKey][]*model.Allocation{},
		stoppedBy: map[string]int{}, writtenBy: map[model.JobKey]int{}, gaveBack: map[*quota.Node][]int{},
		penalties: map[int]admission.Penalty{}, shortOf: map[*admission.Unschedulable]shortShapes{},
	}
}

// wake brings the queue up to date with the state and the time.
func (c *Cycle) wake() {
	s := c.s
	for _, job := range s.assumed {
		s.setPending(job, s.state.Workload(job))
	}
	s.assumed = nil
	for _, penalty := range s.toRefund {
		s.engine.Refund(penalty)
	}
	s.toRefund = nil
	holders, _ := s.engine.Due(c.now)
	for _, job := range holders {
		s.queue.Push(workFor(s.state, job))
	}
	s.queue.Wake(c.now)
	if s.sweep {
		s.sweep = false
		s.queue.Sweep()
	}
}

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
			c.again = append(c.again, work) // the state has yet to show which members have gone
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
	if !ok || c.size-c.admitted >= planSize {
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
			c.again = append(c.again, work)
		}
	}
}

// takeOnce gives a job one turn in a cycle, since a second would not see what the first did.
func (c *Cycle) takeOnce(work queue.Work) {
	c.size++
	if c.decided[work.Job] {
		c.again = append(c.again, work)
		return
	}
	c.decided[work.Job] = true
	c.take(work)
}

// take decides one job, as far as that needs no new quota.
func (c *Cycle) take(work queue.Work) {
	d := c.review(work.Job)
	if !c.admissionOver && d.awaitsAdmission() {
		c.deferred[work.Job] = work
		return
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
		c.again = append(c.again, c.s.queue.Yield(work))
		work.Evals = nil
	}
	d.jobPlan.Evals = work.Evals
	if d.workload != nil {
		d.storeWorkload()
	}
	if d.changesSomething() {
		c.add(d, work)
	} else if d.jobPlan.WakeAt.After(c.now) {
		c.s.queue.SetTimer(work.Rank, d.jobPlan.WakeAt) // it has gone off already if the clock was set back
	}
}

// add puts a decision into the plan, and notes the earlier job plans without which it must
// not be applied. behind is the work to do again if it is rejected.
func (c *Cycle) add(d *decision, behind queue.Work) {
	jobPlan, index := d.jobPlan, len(c.Plan.Parts)
	for _, p := range jobPlan.Placements {
		for _, m := range p.Members {
			for _, id := range model.Value(m.Hold).Allocs {
				need(jobPlan, c.stoppedBy, id)
			}
		}
	}
	for _, w := range jobPlan.Workloads {
		need(jobPlan, c.writtenBy, w.Key())
		for _, job := range model.Value(w.Admission).Awaits {
			need(jobPlan, c.writtenBy, job)
		}
	}
	for _, w := range jobPlan.Workloads {
		c.writtenBy[w.Key()] = index
	}
	for _, stop := range jobPlan.Stops {
		if _, stopped := c.stoppedBy[stop.ID]; !stopped {
			c.stoppedBy[stop.ID] = index
		}
	}
	if d.workload != nil && len(d.placed) > 0 {
		c.placed[jobPlan.Job] = d.placed
		c.s.engine.Protect(jobPlan.Job)
	}
	c.Plan.Parts = append(c.Plan.Parts, jobPlan)
	c.taken = append(c.taken, behind)
	c.size += jobPlan.Size()
}

// need makes a job plan depend on the earlier job plan that doneBy lists for what, if there is one.
// If that is rejected, so is this one.
func need[K comparable](jobPlan *plan.JobPlan, doneBy map[K]int, what K) {
	if earlier, ok := doneBy[what]; ok && !slices.Contains(jobPlan.Needs, earlier) {
		jobPlan.Needs = append(jobPlan.Needs, earlier)
	}
}

// HandleResult tells the scheduler which job plans were rejected, so that it tries those again.
func (c *Cycle) HandleResult(rejected []plan.Rejection) {
	for _, r := range rejected {
		c.s.queue.Push(c.taken[r.Part])
		if penalty, admits := c.penalties[r.Part]; admits {
			c.s.toRefund = append(c.s.toRefund, penalty)
		}
		for _, w := range c.Plan.Parts[r.Part].Workloads {
			c.s.assumed = append(c.s.assumed, w.Key())
		}
	}
	if len(rejected) > 0 {
		c.s.queue.RetryAll() // others were blocked for room that those job plans did not take after all
		c.s.nodeChanges++
	}
}

// Forget is [Cycle.HandleResult] for a plan that may not have been applied at all.
func (c *Cycle) Forget() {
	rejected := make([]plan.Rejection, len(c.taken))
	for i := range rejected {
		rejected[i].Part = i
	}
	c.HandleResult(rejected)
	c.s.engine.SaveAgain(c.Plan.Usage)
}
