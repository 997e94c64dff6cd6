package scheduler

import (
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

	// size is that of the plan so far, and admissionSize is admission's share of it.
	size, admissionSize int
	// taken is the work behind each job plan, to do again if that is not applied.
	taken []queue.Work
	// penalties has what each job plan that admits a workload has added to past usage.
	penalties map[int]admission.Penalty
	// decided are the jobs that have had their turn, and nextCycle is the work that is put off.
	decided   map[model.JobKey]bool
	nextCycle []queue.Work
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

	// The package comment walks through these steps.
	c.takeReady()
	c.admit()
	c.keepNodes()
	c.takeTheRest()

	for _, work := range c.nextCycle {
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
