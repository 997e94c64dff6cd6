package scheduler

import (
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/ids"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
)

// State is the stored state that the scheduler has been told of, change by change.
// A method returns nil for what does not exist.
type State interface {
	Index() uint64
	LastPlan() uint64
	Job(model.JobKey) *jobstate.Record
	JobAllocs(model.JobKey) iter.Seq[*model.Allocation]
	Alloc(id string) *model.Allocation
	Deployment(id string) *model.Deployment
	Workload(model.JobKey) *model.Workload
	QueueSet() *model.QueueSet
	Namespace(name string) *model.Namespace
	PastUsage(model.LocalQueueKey) *plan.PastUsage
}

// Scheduler is for one goroutine at a time.
type Scheduler struct {
	state   State
	ids     *ids.Source
	queue   *queue.Queue
	engine  *admission.Engine
	view    *placement.View
	tracker reconcile.Tracker
	keepers keepers

	// advisor is set for a scheduler that only answers questions, such as "job plan".
	advisor bool
	// reconfigure says that the queues have changed, and sweep that a sweep has been asked for.
	reconfigure, sweep bool
	// assumed are the jobs whose entry in the queue may differ from their stored workload.
	// A rollback leaves the queue alone, so the next cycle starts by putting these right.
	assumed []model.JobKey
	// toRefund are the penalties of job plans that were rejected, or whose fate is not known.
	toRefund []admission.Penalty
	// nodeChanges counts the changes to nodes and to what runs on them. Each outdates the backfill forecasts.
	nodeChanges uint64
}

// New returns a scheduler that knows of nothing. The seed makes its IDs and ports.
func New(seed []byte) *Scheduler {
	s := &Scheduler{ids: ids.NewSource(seed), engine: admission.New(placement.RulesOut), keepers: newKeepers(), reconfigure: true}
	s.queue = queue.New(s.engine)
	s.view = placement.NewView(rand.New(rand.NewChaCha8([32]byte([]byte(s.ids.Next())))))
	// Quota is a promise. Only the queues' own rules evict what they have admitted.
	s.view.Protected = s.engine.HoldsQuota
	s.view.Siblings = s.restOfGang
	return s
}

// NewAdvisor returns a scheduler that answers questions, and must not be cycled.
func NewAdvisor(seed []byte) *Scheduler {
	s := New(seed)
	s.advisor = true
	return s
}

// restOfGang returns the allocations that must be evicted with this one.
func (s *Scheduler) restOfGang(victim *model.Allocation) []*model.Allocation {
	if victim.Member == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Collect(s.state.JobAllocs(victim.JobKey())), func(a *model.Allocation) bool { return !a.Live() })
}

// use moves on to a version of the state.
func (s *Scheduler) use(st State) {
	s.state = st
	s.engine.Use(st)
	if s.reconfigure {
		s.reconfigure = false
		s.engine.Configure(st.QueueSet())
		s.queue.Reconfigure()
	}
}

// rollback undoes all that a cycle has assumed of nodes and quota.
func (s *Scheduler) rollback() {
	s.view.EndCycle()
	s.engine.Rollback()
}

// Due reports whether a cycle would have work now; and if not, when it will have
// some even if nothing changes. That time is zero for never.
func (s *Scheduler) Due(now time.Time) (due bool, next time.Time) {
	if s.view.Config().PauseEvalBroker {
		return false, time.Time{}
	}
	s.engine.SetTime(now)
	s.queue.Wake(now)
	holders, next := s.engine.Due(now)
	forecasts, throttleEnds := s.engine.StaleForecasts(s.nodeChanges)
	next = earliest(next, throttleEnds)
	if s.queue.MayBeOvertaken() { // users' standings are worked out once a minute
		next = earliest(next, now.Truncate(time.Minute).Add(time.Minute))
	}
	due = s.queue.HasWork() || len(holders) > 0 || s.engine.NeedsCycle() || len(forecasts) > 0 ||
		s.reconfigure || s.sweep || len(s.assumed) > 0 || len(s.toRefund) > 0 || s.keepers.stale
	return due, earliest(next, s.queue.NextTimer())
}

// Sweep has the next cycle retry every equivalence class. It is the safety net under waking.
func (s *Scheduler) Sweep() { s.sweep = true }

// FoundBySweep counts the jobs that only a sweep got going. Each is a missed wake-up.
func (s *Scheduler) FoundBySweep() int { return s.queue.FoundBySweep() }

// earliest returns the earlier of two times, of which zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
