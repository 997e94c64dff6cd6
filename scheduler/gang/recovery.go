// Package gang supervises a job whose members start, fail and recover as one.
// [Step] is the whole of recovery: from what is stored and the time, it decides
// the next status and what to do. It never picks nodes.
//
// Members are always placed held, and only Step releases them.
//
// Invariants:
//   - A run starts whole, and only when every earlier allocation has ended or is out of reach.
//   - A slot never has two members that run.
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
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// Observed is all that a step decides from.
type Observed struct {
	// Job is the version that the workload's admission covers.
	Job *model.Job
	// RunIndex is when the job was last asked to run from the start.
	RunIndex uint64
	Workload *model.Workload
	// Allocs are all of the job's allocations.
	Allocs []*model.Allocation
	// Strays counts members that were given up, and that a node which has returned is still stopping.
	Strays int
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
	// Fill lists the slots of Run if some of them are vacant. Each of those needs a held
	// allocation; if they cannot all have one, the gang must be requeued.
	Fill []Slot
	Run  int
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
	for phase := model.GangPhase(""); phase != m.status.Phase && m.Fill == nil && m.Release == nil; {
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

// Evicted returns the status of a gang whose workload is not admitted, or nil
// if its status says so already.
func Evicted(w *model.Workload, now time.Time) *model.GangStatus {
	m := &machine{Observed: &Observed{Workload: w, Now: now}, status: *w.Gang}
	switch phase := m.status.Phase; {
	case phase.Final(), phase == model.GangWaiting, phase == model.GangStopping:
		return nil
	case phase == model.GangHeld:
		m.enter(model.GangFailed, time.Time{}, "The hold for inspection was cut short")
	default:
		m.enter(model.GangStopping, time.Time{}, "%s", cmp.Or(w.Message, "The job lost its admission"))
	}
	return &m.status
}

func (m *machine) advance() {
	admitted := m.Workload.Phase == model.WorkloadAdmitted
	switch phase := m.status.Phase; {
	case phase.Final():
		m.stop(everything)
	case phase == model.GangHeld && admitted:
		if m.due() {
			m.enter(model.GangFailed, time.Time{}, "The hold for inspection is over")
		}
	case phase == model.GangStopping:
		m.stop(m.started)
		if !slices.ContainsFunc(m.Allocs, m.lingers) {
			m.enter(model.GangWaiting, time.Time{}, "All members have stopped")
		}
	case phase == model.GangWaiting:
		if admitted {
			m.resume()
		}
	case !admitted:
		m.stop(everything)
		m.status = *Evicted(m.Workload, m.Now)
	case phase == model.GangResetting:
		m.resume()
	default:
		m.inspect()
	}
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
		jobstate.EnterPhase(&m.status, m.status.Phase, m.Now, fmt.Sprintf("Killing %d members that did not stop within %s", len(stopping), *m.spec.ForceStopAfter))
	}
}

func everything(*model.Allocation) bool { return true }

// started reports whether an allocation is of this run or an earlier one.
func (m *machine) started(alloc *model.Allocation) bool { return m.runOf(alloc) <= m.status.Run }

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
	m.status.Deadline, m.status.TimedOut = deadline, false
	jobstate.EnterPhase(&m.status, phase, m.Now, fmt.Sprintf(format, args...))
}
