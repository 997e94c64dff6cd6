// Package simulate runs the production state machine, scheduler and leader logic
// on a virtual clock, with simulated nodes. Equal seeds and inputs give equal runs.
package simulate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/leader"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler"
)

// Epoch is when every simulation starts.
var Epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// Cluster is one server that always leads, and the nodes that are registered with it.
type Cluster struct {
	Store   *state.Store
	Planner *leader.Planner
	Now     time.Time
	// Behaviour says what a node does with an allocation that it is to start. The
	// default runs it, in good health.
	Behaviour func(*model.Allocation) Outcome
	// Nodes, if set, takes the place of [Cluster.Work] when the cluster settles.
	Nodes func() (busy bool)
	// Applied, if set, is told of every entry that was applied.
	Applied func(*raft.Log, state.Result)

	advisor *leader.Planner
	rng     *rand.Rand
	steps   []leader.Step
	// nodesReordered says that a node has been purged in this term, so that a new leader
	// would number the nodes differently.
	nodesReordered bool
	// successes are the batch members that [Cluster.Check] has seen succeed.
	successes map[model.JobKey][]*model.Allocation
	// graces has, by ID, until when it has seen the quota of evicted allocations held for them.
	graces map[string]time.Time
	// sound is the latest version of the state in which it found nothing wrong.
	sound *state.Batch
}

// New returns a cluster without nodes or jobs.
func New(seed uint64) *Cluster { return NewFrom(state.New(), Epoch, seed) }

// NewFrom returns a cluster that takes over a store.
func NewFrom(store *state.Store, now time.Time, seed uint64) *Cluster {
	c := &Cluster{
		Store: store, Now: now, rng: rand.New(rand.NewPCG(seed, 0)), steps: []leader.Step{leader.Launch, leader.Begin, leader.Drain, leader.Reserve, leader.ReleaseClaims},
		Behaviour: func(*model.Allocation) Outcome { return Runs },
		successes: map[model.JobKey][]*model.Allocation{},
		graces:    map[string]time.Time{},
	}
	c.Elect()
	return c
}

func (c *Cluster) seed() (seed state.Seed) {
	binary.LittleEndian.PutUint64(seed[:8], c.rng.Uint64())
	binary.LittleEndian.PutUint64(seed[8:], c.rng.Uint64())
	return seed
}

// Elect starts a new term: all that the leader knew outside the state is forgotten.
func (c *Cluster) Elect() {
	seed := c.seed()
	c.Planner = leader.NewPlanner(c.Store, seed[:])
	c.advisor, c.nodesReordered = nil, false
}

// Consult asks a question as the server does: of a scheduler that never cycles.
func (c *Cluster) Consult(ask func(*scheduler.Scheduler, state.Scheduling)) {
	if c.advisor == nil {
		c.advisor = leader.NewAdvisor(c.Store, []byte("advisor"))
	}
	c.advisor.Consult(ask)
}

// Restart replaces the store by one restored from its snapshot, and starts a new term.
func (c *Cluster) Restart() error {
	var snapshot bytes.Buffer
	if err := c.Store.Save(&snapshot); err != nil {
		return err
	}
	c.Store = state.New()
	defer c.Elect()
	return c.Store.Restore(io.NopCloser(&snapshot))
}

// Do applies a command, through the encoding of the Raft log.
func (c *Cluster) Do(command state.Command) state.Result {
	data, err := state.Encode(state.Entry{Time: c.Now, Seed: c.seed(), Command: command})
	if err != nil {
		return state.Result{Err: err}
	}
	log := &raft.Log{Index: c.Store.Read().Index() + 1, Type: raft.LogCommand, Data: data}
	result := c.Store.Apply(log).(state.Result)
	if _, purges := command.(state.PurgeNodes); purges {
		c.nodesReordered = true
	}
	if c.Applied != nil {
		c.Applied(log, result)
	}
	return result
}

// Submit gives a job its defaults, validates it and registers it.
func (c *Cluster) Submit(job *model.Job) error {
	jobspec.SetDefaults(job)
	if _, err := jobspec.Validate(job); err != nil {
		return err
	}
	return c.Do(state.RegisterJob{Job: job}).Err
}

// Commit applies the plan of a cycle from [leader.Planner.Cycle].
func (c *Cluster) Commit(cycle *scheduler.Cycle) state.Result {
	result := c.Do(state.ApplyPlan{Plan: cycle.Plan})
	c.Planner.HandleResult(cycle, result, result.Err)
	return result
}

// maxRounds is far more than any sound run needs without new input.
const maxRounds = 10_000

// ErrRestless means that a cluster kept changing without new input.
var ErrRestless = errors.New("the cluster does not come to rest")

// Lead does the leader's work until none is due, while the nodes stand still. It
// returns when more will be due; zero means never.
func (c *Cluster) Lead() (next time.Time, err error) {
	for range maxRounds {
		before := c.Store.Read().Index()
		cycle, next := c.Planner.Cycle(c.Now)
		if cycle != nil {
			if err := c.Commit(cycle).Err; err != nil {
				return next, fmt.Errorf("committing a plan: %w", err)
			}
			continue
		}
		for _, step := range c.steps {
			due, at := step(c.Store.Read(), c.Now)
			for _, command := range due {
				c.Do(command)
			}
			if next.IsZero() || !at.IsZero() && at.Before(next) {
				next = at
			}
		}
		if c.Store.Read().Index() == before {
			return next, nil
		}
	}
	return next, ErrRestless
}

// Settle lets the leader and the nodes work until neither has anything to do at
// this time. It returns when the leader next will.
func (c *Cluster) Settle() (next time.Time, err error) {
	for range maxRounds {
		if next, err = c.Lead(); err != nil || !c.Work() {
			return next, err
		}
	}
	return next, ErrRestless
}

// Advance moves the clock on, and settles at every deadline on the way.
func (c *Cluster) Advance(d time.Duration) error {
	for end := c.Now.Add(d); ; {
		next, err := c.Settle()
		switch {
		case err != nil || c.Now.Equal(end):
			return err
		case next.After(c.Now) && next.Before(end):
			c.Now = next
		default:
			c.Now = end
		}
	}
}

// Collect collects garbage as "nomad system gc" does, sparing nothing for its age.
func (c *Cluster) Collect() {
	forced := leader.Retention{FinishedJobs: 24 * time.Hour, MaxFinishedJobs: 1000}
	due, _ := forced.Step(c.Store.Read(), c.Now.Add(time.Second))
	for _, command := range due {
		c.Do(command)
	}
}
