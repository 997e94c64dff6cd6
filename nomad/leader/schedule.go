package leader

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

// Planner keeps a scheduler in step with a store. Servers and the simulator both
// drive it: Cycle, commit the plan, HandleResult.
type Planner struct {
	seed         []byte
	newScheduler func(seed []byte) *scheduler.Scheduler

	mu        sync.Mutex
	at        *state.Batch // the last one observed
	scheduler *scheduler.Scheduler
}

// NewPlanner builds a scheduler from the state as it is now. No two planners of
// one cluster may have the same seed, since it makes the IDs of allocations.
func NewPlanner(store *state.Store, seed []byte) *Planner {
	return newPlanner(store, seed, scheduler.New)
}

// NewAdvisor is [NewPlanner] for a planner that is only consulted.
func NewAdvisor(store *state.Store, seed []byte) *Planner {
	return newPlanner(store, seed, scheduler.NewAdvisor)
}

func newPlanner(store *state.Store, seed []byte, newScheduler func([]byte) *scheduler.Scheduler) *Planner {
	p := &Planner{seed: seed, newScheduler: newScheduler, at: store.Subscribe()}
	p.rebuild()
	return p
}

func (p *Planner) rebuild() {
	p.seed = append(p.seed[:len(p.seed):len(p.seed)], '+')
	p.scheduler = p.newScheduler(p.seed)
	st := p.state()
	for row := range state.Rows(p.at.Tx) {
		p.scheduler.Observe(st, nil, row)
	}
}

func (p *Planner) state() scheduler.State { return state.Scheduling{ReadTx: p.at.Tx} }

// Consult calls ask with the scheduler and the latest state, which it has observed.
func (p *Planner) Consult(ask func(*scheduler.Scheduler, state.Scheduling)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for next := p.at.Next(); next != nil; next = p.at.Next() {
		p.at = next
		if next.Restored {
			p.rebuild()
		}
		st := p.state()
		for _, change := range next.Changes {
			p.scheduler.Observe(st, change.Before, change.After)
		}
	}
	ask(p.scheduler, state.Scheduling{ReadTx: p.at.Tx})
}

// Cycle returns a cycle that has a plan. If there is nothing to commit it returns
// nil, and when to call again even if the state does not change; zero means never.
func (p *Planner) Cycle(now time.Time) (cycle *scheduler.Cycle, next time.Time) {
	p.Consult(func(s *scheduler.Scheduler, st state.Scheduling) {
		var due bool
		for due, next = s.Due(now); due; due, next = s.Due(now) {
			if c := s.Cycle(st, now); c.Plan != nil {
				cycle = c
				return
			}
		}
	})
	return cycle, next
}

// HandleResult tells the scheduler what came of committing a cycle's plan.
func (p *Planner) HandleResult(cycle *scheduler.Cycle, result state.Result, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		cycle.Forget()
	} else {
		cycle.HandleResult(result.Rejected)
	}
}

// Sweep has the next cycle retry every waiting class. It returns how many jobs the sweeps so far have started.
func (p *Planner) Sweep() (found int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scheduler.Sweep()
	return p.scheduler.FoundBySweep()
}

// sweepInterval bounds the delay that a missed wake-up can cause. A sweep makes one
// attempt for each equivalence class, so it is kept rare.
const sweepInterval = 5 * time.Minute

// changed is closed once the state has moved on from what the last cycle saw.
func (p *Planner) changed() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.at.Followed()
}

// schedule is the scheduling loop. A cycle starts as soon as there is work, and
// what arrives while its plan is committed makes the next batch.
func (l *Leader) schedule(ctx context.Context) {
	p := NewPlanner(l.Store, []byte(rand.Text()))
	l.planner.set(p)
	defer l.planner.set(nil)
	defer l.foundBySweep.Store(0)
	sweepAt := time.Now().Add(sweepInterval)
	for ctx.Err() == nil {
		changed, began := p.changed(), time.Now()
		if l.heartbeats.wokeFromOutage(began) {
			l.awaitReports(ctx)
			continue
		}
		if !began.Before(sweepAt) {
			sweepAt = began.Add(sweepInterval)
			l.foundBySweep.Store(int64(p.Sweep()))
		}
		cycle, next := p.Cycle(began)
		if cycle == nil {
			select {
			case <-changed:
			case <-time.After(time.Until(sooner(next, sweepAt))):
			case <-ctx.Done():
			}
			continue
		}
		decided := time.Now()
		result, err := l.Commit(ctx, state.ApplyPlan{Plan: cycle.Plan})
		if l.Cycled != nil {
			l.Cycled(decided.Sub(began), time.Since(decided))
		}
		p.HandleResult(cycle, result, err)
		l.Log.Debug("scheduling cycle", "jobs", len(cycle.Plan.Parts), "deciding", decided.Sub(began), "index", result.Index)
		for _, r := range result.Rejected {
			l.Log.Debug("a job will be scheduled again", "job", cycle.Plan.Parts[r.Part].Job, "reason", r.Reason)
		}
		l.logWorkloads(cycle.Plan)
		if err != nil && ctx.Err() == nil {
			l.Log.Warn("a plan was not committed and will be made again", "error", err)
			pace.Sleep(ctx, stepPause)
		}
	}
}

// FoundBySweep counts the jobs of this term that started only because of a sweep, as of the latest.
func (l *Leader) FoundBySweep() int64 { return l.foundBySweep.Load() }

func (l *Leader) logWorkloads(p *plan.Plan) {
	if !l.Log.IsDebug() {
		return
	}
	for _, jobPlan := range p.Parts {
		for _, w := range jobPlan.Workloads {
			l.Log.Debug("workload", "job", w.Key(), "phase", w.Phase, "message", w.Message, "waiting", w.Waiting)
		}
	}
}

// termPlanner holds the planner of the present term, once it has been built.
type termPlanner struct {
	mu      sync.Mutex
	planner *Planner
	changed chan struct{}
}

func (t *termPlanner) set(p *Planner) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.planner = p
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

// plannerPatience covers building the view of a large cluster after an election.
const plannerPatience = 30 * time.Second

// Planner returns the planner of the present term, waiting for one that is being built.
func (l *Leader) Planner(ctx context.Context) (*Planner, error) {
	t := &l.planner
	for timeout := time.After(plannerPatience); ; {
		t.mu.Lock()
		if t.changed == nil {
			t.changed = make(chan struct{})
		}
		p, changed := t.planner, t.changed
		t.mu.Unlock()
		if p != nil {
			return p, nil
		}
		select {
		case <-changed:
		case <-timeout:
			return nil, errors.New("this server is not scheduling; it may have lost leadership")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
