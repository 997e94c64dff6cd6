// Package gang supervises a job whose members start, fail and recover as one.
// [Step] is the whole of recovery: from what is stored and the time, it decides
// the next status and what to do. It never picks nodes.
//
// Members are always placed held, and only Step releases them.
//
// Invariants:
//   - A run starts whole, and only when every earlier allocation has ended.
//   - A seat never has two members that run.
//   - Retries never passes the limit. Bad hardware and eviction cost none.
//   - Every change of phase is an event, and follows [model.GangPhase.CanBecome].
//   - Step keeps nothing: every deadline is in the status, and repeating a step
//     whose decision was carried out decides nothing.
package gang

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// maxEvents bounds a status, which is written whole at every transition.
const maxEvents = 64

// Observed is all that a step decides from.
type Observed struct {
	// Job is the version that the workload's admission covers.
	Job      *model.Job
	Workload *model.Workload
	// Allocs are all of the job's allocations.
	Allocs []*model.Allocation
	// Node returns a node, or nil if it is gone.
	Node func(id string) *model.Node
	// Tolerations gives those that a group has from its flavors.
	Tolerations map[string][]*model.Toleration
	// Ended reports whether an allocation that a hold waits for has ended.
	Ended func(allocID string) bool
	Now   time.Time
}

// Decision is what a step wants done, all in one plan.
type Decision struct {
	// Status is the gang's next status, or nil if that is unchanged.
	Status *model.GangStatus
	// Stop and Kill end allocations, in order and at once. Release sends held ones to their nodes.
	Stop, Kill, Release []*model.Allocation
	// Seats is set if some of them are vacant. Each of those needs a held
	// allocation of Run; if they cannot all have one, the gang must be requeued.
	Seats []Seat
	Run   int
	// Wake is when to step again even if nothing has happened, or zero.
	Wake time.Time
}

// machine is one step in progress.
type machine struct {
	*Observed
	Decision
	spec    *model.Gang
	status  model.GangStatus
	stopped map[*model.Allocation]bool
}

// Step decides what a gang does next.
func Step(o *Observed) Decision {
	m := &machine{Observed: o, spec: o.Job.Gang, status: model.Value(o.Workload.Gang), stopped: map[*model.Allocation]bool{}}
	m.status.Phase = cmp.Or(m.status.Phase, model.GangWaiting)
	before := m.status
	// A phase whose period is zero is left in the step that enters it.
	for phase := model.GangPhase(""); phase != m.status.Phase && m.Seats == nil && m.Release == nil; {
		phase = m.status.Phase
		m.advance()
	}
	m.forceStops()
	if m.status.Deadline.After(m.Now) && !m.status.Phase.Final() {
		m.wakeAt(m.status.Deadline)
	}
	if o.Workload.Gang == nil || m.status.Roster != before.Roster || !slices.Equal(m.status.Events, before.Events) ||
		m.status.Deadline != before.Deadline || m.status.ForceAt != before.ForceAt {
		m.Status = &m.status
	}
	return m.Decision
}

// Again returns the status of a finished gang whose job was submitted anew.
func Again(status *model.GangStatus, now time.Time) *model.GangStatus {
	m := &machine{Observed: &Observed{Now: now}, status: *status}
	m.status.Retries = 0
	m.enter(model.GangWaiting, time.Time{}, "The job was submitted again")
	return &m.status
}

func (m *machine) advance() {
	admitted := m.Workload.Phase == model.WorkloadAdmitted
	switch phase := m.status.Phase; {
	case phase.Final():
		m.stop(everything)
	case phase == model.GangHeld:
		if !admitted || m.due() {
			m.enter(model.GangFailed, time.Time{}, "The hold for inspection is over")
		}
	case phase == model.GangStopping:
		if m.stop(m.started); !slices.ContainsFunc(m.Allocs, m.lingers) {
			m.enter(model.GangWaiting, time.Time{}, "All members have stopped")
		}
	case phase == model.GangWaiting:
		if admitted {
			m.resume()
		}
	case !admitted:
		m.stop(everything)
		m.enter(model.GangStopping, time.Time{}, "%s", cmp.Or(m.Workload.Message, "The job lost its admission"))
	case phase == model.GangResetting:
		m.resume()
	default:
		m.inspect()
	}
}

// inspect judges a run that has started. The first rule that applies decides.
func (m *machine) inspect() {
	c := m.census(m.status.Run)
	switch {
	case c.working == 0 && m.Job.Type.RunsOnce():
		m.enter(model.GangSucceeded, m.Now.Add(*m.spec.SuccessTTL), "All members succeeded")
	case len(c.displaced) > 0 && len(c.failed) == 0 && m.spec.OnNodeFailure == model.GangReplace:
		m.replace(c)
	case len(c.displaced) > 0:
		m.reset("%s must move because %s; this costs no retry", c.name(c.displaced), c.cause)
	case len(c.failed) > 0:
		m.suffer(c)
	case m.status.Phase == model.GangRunning, m.releaseReplacements(c):
		// Nothing is due.
	case c.starting == 0:
		m.enter(model.GangRunning, time.Time{}, "All %d members are running", len(c.seats))
	case m.due():
		m.retry(fmt.Sprintf("%d of %d members were not running after %s", c.starting, len(c.seats), *m.spec.WarmupGrace))
	}
}

// suffer handles members that failed with no bad hardware in sight.
func (m *machine) suffer(c census) {
	failure, terminal := c.failure(m.spec)
	if m.status.Phase != model.GangUnhealthy {
		m.status.FailedAt = m.Now
		m.enter(model.GangUnhealthy, m.Now.Add(*m.spec.FailureGrace), "%s", failure)
		return
	}
	switch {
	case !m.status.ReplacedAt.IsZero() && m.status.FailedAt.Before(m.status.ReplacedAt.Add(*m.spec.FailureGrace)):
		m.reset("%s just after a replacement; this costs no retry", failure)
	case m.due() && terminal:
		m.fail(failure)
	case m.due():
		m.retry(failure)
	case !terminal && m.status.Retries < *m.spec.RetryLimit:
		// What a failed member held is free, and must not be gone by the next run.
		m.reserve(func(seat int) bool { _, failed := slices.BinarySearch(c.failed, seat); return failed })
	}
}

// retry resets the gang at the cost of a retry, or fails it if it has none left.
func (m *machine) retry(failure string) {
	if m.status.Retries >= *m.spec.RetryLimit {
		m.fail(fmt.Sprintf("%s, and the retry limit of %d is reached", failure, *m.spec.RetryLimit))
		return
	}
	m.status.Retries++
	m.reset("%s; retry %d of %d", failure, m.status.Retries, *m.spec.RetryLimit)
}

func (m *machine) reset(format string, args ...any) {
	m.stop(m.started)
	m.enter(model.GangResetting, cmp.Or(m.status.FailedAt, m.Now).Add(*m.spec.RetryPause), format, args...)
}

func (m *machine) fail(failure string) {
	if m.spec.HoldOnFailure == 0 {
		m.enter(model.GangFailed, time.Time{}, "%s", failure)
		return
	}
	m.enter(model.GangHeld, m.Now.Add(m.spec.HoldOnFailure), "%s; held for %s", failure, m.spec.HoldOnFailure)
}

// replace moves the displaced members, and lets the others run on.
func (m *machine) replace(c census) {
	leaving := map[*model.Allocation]bool{}
	for _, i := range c.displaced {
		c.seats[i].Vacant, c.seats[i].Move, leaving[c.seats[i].Alloc] = true, true, true
	}
	m.stop(func(alloc *model.Allocation) bool { return leaving[alloc] || !m.started(alloc) })
	m.Seats, m.Run = c.seats, m.status.Run
	m.status.FailedAt, m.status.ReplacedAt = time.Time{}, m.Now
	m.enter(model.GangStarting, time.Time{}, "Replacing %s because %s", c.name(c.displaced), c.cause)
}

// releaseReplacements starts held replacements once those they replace have
// ended. It reports whether there are any.
func (m *machine) releaseReplacements(c census) bool {
	var held []*model.Allocation
	for _, seat := range c.seats {
		if seat.Alloc.Hold != nil {
			held = append(held, seat.Alloc)
		}
	}
	if len(held) > 0 && !slices.ContainsFunc(m.Allocs, (*model.Allocation).Stopping) && !slices.ContainsFunc(held, m.blocked) {
		m.Release, m.status.Roster = held, m.roster(c.seats)
		m.status.ReplacedAt, m.status.Deadline = m.Now, m.Now.Add(*m.spec.WarmupGrace)
	}
	return len(held) > 0
}

// resume starts the next run once all its seats are filled, the last run has
// ended and the pause is over.
func (m *machine) resume() {
	m.stop(m.started)
	seats := m.reserve(func(int) bool { return true })
	if m.Seats != nil || m.Now.Before(m.status.Deadline) || slices.ContainsFunc(m.Allocs, m.lingers) ||
		slices.ContainsFunc(seats, func(s Seat) bool { return m.blocked(s.Alloc) }) {
		return
	}
	m.Release = make([]*model.Allocation, len(seats))
	for i, seat := range seats {
		m.Release[i] = seat.Alloc
	}
	m.status.Run++
	m.status.Roster, m.status.FailedAt, m.status.ReplacedAt = m.roster(seats), time.Time{}, time.Time{}
	m.enter(model.GangStarting, m.Now.Add(*m.spec.WarmupGrace), "Starting %d members", len(seats))
}

// reserve asks for room in the next run for those of the wanted seats that have
// none that is sound. It returns that run's seats.
func (m *machine) reserve(wanted func(seat int) bool) []Seat {
	last, next := m.seats(m.status.Run), m.seats(m.status.Run+1)
	unsound := map[*model.Allocation]bool{}
	for i := range next {
		seat := &next[i]
		if seat.Alloc != nil && m.displaced(*seat) == "" {
			continue
		}
		unsound[seat.Alloc] = true
		if seat.Alloc == nil || last[i].Alloc != nil && last[i].Alloc.CreateIndex >= seat.Alloc.CreateIndex {
			seat.Alloc = last[i].Alloc
		}
		if wanted(i) {
			seat.Vacant, seat.Move = true, seat.Alloc == nil || m.unfit(seat.Alloc) != ""
			m.Seats, m.Run = next, m.status.Run+1
		}
	}
	m.stop(func(alloc *model.Allocation) bool { return unsound[alloc] })
	return next
}

// forceStops kills members that take too long to stop.
func (m *machine) forceStops() {
	var stopping []*model.Allocation
	for _, alloc := range m.Allocs {
		if alloc.Hold == nil && !alloc.DesiredTransition.Kill && (alloc.Stopping() || m.stopped[alloc]) {
			stopping = append(stopping, alloc)
		}
	}
	switch {
	case len(stopping) == 0:
		m.status.ForceAt = time.Time{}
	case m.status.ForceAt.IsZero():
		m.status.ForceAt = m.Now.Add(*m.spec.ForceStopAfter)
		m.wakeAt(m.status.ForceAt)
	case m.Now.Before(m.status.ForceAt) || len(m.Stop) > 0:
		m.wakeAt(m.status.ForceAt)
	default:
		m.Kill, m.status.ForceAt = stopping, time.Time{}
		m.record(fmt.Sprintf("Killing %d members that did not stop within %s", len(stopping), *m.spec.ForceStopAfter))
	}
}

func everything(*model.Allocation) bool { return true }

// started reports whether an allocation is of this run or an earlier one.
func (m *machine) started(alloc *model.Allocation) bool { return runOf(alloc) <= m.status.Run }

// lingers reports whether an allocation of this run or an earlier one may still be running.
func (m *machine) lingers(alloc *model.Allocation) bool {
	return m.started(alloc) && !alloc.Ended() && alloc.Hold == nil
}

// blocked reports whether the room of a held allocation is still in use.
func (m *machine) blocked(alloc *model.Allocation) bool {
	return slices.ContainsFunc(model.Value(alloc.Hold).Allocs, func(id string) bool { return !m.Ended(id) })
}

func (m *machine) stop(chosen func(*model.Allocation) bool) {
	for _, alloc := range m.Allocs {
		if alloc.Live() && !m.stopped[alloc] && chosen(alloc) {
			m.Stop, m.stopped[alloc] = append(m.Stop, alloc), true
		}
	}
}

// due reports whether the phase's period has ended.
func (m *machine) due() bool { return !m.Now.Before(m.status.Deadline) }

func (m *machine) wakeAt(at time.Time) {
	if m.Wake.IsZero() || at.Before(m.Wake) {
		m.Wake = at
	}
}

func (m *machine) enter(phase model.GangPhase, deadline time.Time, format string, args ...any) {
	m.status.Phase, m.status.Deadline = phase, deadline
	m.record(fmt.Sprintf(format, args...))
}

func (m *machine) record(message string) {
	kept := m.status.Events[max(0, len(m.status.Events)-maxEvents+1):]
	m.status.Events = append(slices.Clip(kept), model.GangEvent{Time: m.Now, Phase: m.status.Phase, Run: m.status.Run, Message: message})
}
