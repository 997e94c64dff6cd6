// Package admission decides how a pending workload could be given quota: on which
// flavors, at what size, and by evicting whom. It keeps the ledger of who holds what.
// It never picks nodes, and keeps no waiting jobs: those are in package queue.
//
// A [Nomination] is the best way found so far to admit one workload, or else the [Obstacle]
// to it. A [Candidate] is one such way, put to the cycle so that it looks for nodes.
//
// The cycle uses the package in three steps:
//  1. [Engine.Nominate] judges the head of each queue on quota alone.
//  2. A [Round] says in which order those nominations have their turn.
//  3. The cycle asks placement about the nomination's [Candidate]. If that has no
//     nodes, [Nomination.Candidates] yields others, best first.
//
// A limit that is not a queue's quota, such as one for each user, is a [Limit].
//
// Invariants:
//   - Nothing is evicted unless that lets a named workload start, and what is
//     freed is that workload's from the moment of eviction.
//   - Between cycles the ledger is a function of the stored workloads alone.
package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// State is what admission reads of the stored state. A method returns nil for what does not exist.
type State interface {
	Job(model.JobKey) *jobstate.Record
	Namespace(name string) *model.Namespace
	PastUsage(model.LocalQueueKey) *plan.PastUsage
}

// Counter is a version that a blocked job can watch.
type Counter struct{ version uint64 }

// Version changes whenever what the counter stands for does.
func (c *Counter) Version() uint64 { return c.version }

func (c *Counter) move() { c.version++ }

// Engine is the ledger with all that is counted in it.
type Engine struct {
	*Rules
	state State
	now   time.Time

	limits  []Limit
	users   *users // also the first of limits
	locals  map[model.LocalQueueKey]*localQueue
	cohorts map[*quota.Node]*cohort // by root

	// holders are the workloads that have an admission. Of those, leaving have evicted
	// members that are stopping, and awaiting may start only once some of those have stopped.
	holders           map[model.JobKey]*holder
	leaving, awaiting map[model.JobKey]*model.Workload
	ends              ends
	// Holdings moves whenever any holder changes, and Lending when what a queue may lend does.
	Holdings, Lending Counter

	// undo has what this cycle's assumptions replaced.
	undo []assumption
	// unevictable are the jobs to which this cycle's plan gives quota or members.
	unevictable map[model.JobKey]bool

	// forecasts has the forecast of each backfill queue whose head is blocked.
	forecasts map[string]*Forecast
	// unsaved are the local queues whose past usage has changed since the last plan.
	unsaved map[*localQueue]bool
	// degraded are the nodes that may have capacity out of service. slackStale says
	// that slack queues have yet to allow for them.
	degraded   map[string]*model.Node
	slackStale bool
}

// cohort is a whole tree of cohorts, or a queue that has none.
type cohort struct {
	// freed moves when quota is returned, or is about to be.
	freed Counter
	// borrowed moves when a queue borrows more. All that it holds may then be reclaimed.
	borrowed Counter
	// epoch changes when the preemption-loop guard is to forget who evicted whom: see guard.go.
	epoch Counter
	// claims has the blocked heads of strict queues that keep others from borrowing.
	// claimDropped moves when one is withdrawn.
	claims       map[*quota.Node]*Nomination
	claimDropped Counter
}

// localQueue is the account of one local queue, which need not exist. It outlives
// changes of the configuration.
type localQueue struct {
	route
	key model.LocalQueueKey
	// phases counts its unfinished workloads, and hash adds up their hashes.
	phases map[model.WorkloadPhase]int
	hash   uint64
	usage  pastUsage
}

// New returns an engine that knows of no queue and no workload. limits are added to its own.
func New(rulesOut LabelTest, limits ...Limit) *Engine {
	e := &Engine{
		Rules:       &Rules{rulesOut: rulesOut},
		locals:      map[model.LocalQueueKey]*localQueue{},
		holders:     map[model.JobKey]*holder{},
		leaving:     map[model.JobKey]*model.Workload{},
		awaiting:    map[model.JobKey]*model.Workload{},
		unevictable: map[model.JobKey]bool{},
		unsaved:     map[*localQueue]bool{},
		degraded:    map[string]*model.Node{},
	}
	e.users = newUsers(e)
	e.limits = append([]Limit{e.users}, limits...)
	e.Configure(&model.QueueSet{Config: &model.QueueConfig{}})
	return e
}

// Use gives the engine the version of the state to read from now on.
func (e *Engine) Use(st State) { e.state = st }

// SetTime tells the engine the time, on which the order within a queue may depend.
func (e *Engine) SetTime(now time.Time) { e.now = now }

// Advance begins a cycle: it sets the time, and brings the lending limits up to date.
func (e *Engine) Advance(now time.Time) {
	e.SetTime(now)
	e.takeUpSlack()
}

// Configure replaces the queues, and counts every holder anew.
func (e *Engine) Configure(set *model.QueueSet) {
	e.Rules = NewRules(set, e.rulesOut)
	e.cohorts = map[*quota.Node]*cohort{}
	e.forecasts = map[string]*Forecast{}
	e.ends = newEnds()
	e.slackStale = true
	for key, l := range e.locals {
		if len(l.phases) == 0 && !e.unsaved[l] {
			delete(e.locals, key)
		} else {
			e.connect(l)
		}
	}
	// In a fixed order, since that of the leaving holders shows in plans.
	for _, job := range slices.SortedFunc(maps.Keys(e.holders), model.JobKey.Compare) {
		e.hold(e.holders[job].workload, e.holders[job].spec)
	}
}

func (e *Engine) cohortOf(queue *quota.Node) *cohort {
	c := e.cohorts[queue.Root]
	if c == nil {
		c = &cohort{epoch: Counter{e.configHash}, claims: map[*quota.Node]*Nomination{}}
		e.cohorts[queue.Root] = c
	}
	return c
}

func (e *Engine) local(key model.LocalQueueKey) *localQueue {
	l := e.locals[key]
	if l == nil {
		l = &localQueue{key: key, phases: map[model.WorkloadPhase]int{}}
		l.usage.PastUsage = model.Value(e.state.PastUsage(key))
		e.locals[key] = l
		e.connect(l)
	}
	return l
}

func (e *Engine) connect(l *localQueue) {
	l.route = e.route(l.key, e.state.Namespace(l.key.Namespace))
	if l.node != nil {
		e.cohortOf(l.node).epoch.version += l.hash
	}
}

// Observe follows a change of a stored workload. Either argument may be nil.
func (e *Engine) Observe(before, after *model.Workload) {
	if after != nil && after.ChangedAt.After(e.now) {
		e.now = after.ChangedAt
	}
	// A row that is new to the engine is not a change of usage: either the engine is starting,
	// and the stored figure already allows for it, or its admission has just been penalized.
	if before != nil {
		for _, w := range []*model.Workload{before, after} {
			if w != nil && w.Phase == model.WorkloadAdmitted {
				e.updateConsumed(e.local(w.LocalQueueKey()), 0)
			}
		}
	}
	e.count(before, -1)
	e.count(after, +1)
	e.update(cmp.Or(after, before).Key(), after)
}

// count adds a stored workload to the figures of its local queue, or takes it off.
func (e *Engine) count(w *model.Workload, sign int) {
	if w == nil || w.Phase == model.WorkloadFinished {
		return
	}
	l := e.local(w.LocalQueueKey())
	l.phases[w.Phase] += sign
	if l.phases[w.Phase] == 0 {
		delete(l.phases, w.Phase)
	}
	e.countInEpoch(l, w, sign)
	if w.Phase == model.WorkloadAdmitted {
		e.countUsage(l, w.Admission, sign)
	}
}

// NeedsCycle reports whether there are lending limits to adjust, or past usage to store.
func (e *Engine) NeedsCycle() bool { return e.slackStale || len(e.unsaved) > 0 }

// spec returns the current version of a job, or nil if it has been purged.
func (e *Engine) spec(job model.JobKey) *model.Job {
	if record := e.state.Job(job); record != nil {
		return record.Spec()
	}
	return nil
}

// earliest returns the earlier of two times, of which zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
