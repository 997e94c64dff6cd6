package admission

import (
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// MembersPlaced says that this cycle places members of a job.
func (e *Engine) MembersPlaced(job model.JobKey) {
	if en := e.entries[job]; en != nil {
		en.placedAt = e.seen
	}
}

// MemberEnded says that an allocation of a job has ended.
func (e *Engine) MemberEnded(job model.JobKey) {
	if e.leaving[job] != nil {
		e.due[job] = true
	}
}

// Starved reports whether any workload waits for nodes.
func (e *Engine) Starved() bool { return len(e.starved) > 0 }

// NodesFreed says that some nodes have more room. helps reports whether that could
// seat a member of a shape, by itself or with preempts together with evictions.
func (e *Engine) NodesFreed(helps func(shape *placement.Shape, preempts bool) bool) {
	for s := range e.starved {
		q := s.local.queue
		// One that grows may stop members of its own.
		preempts := s.first().Admission != nil || q.Name == quota.NoQueue ||
			q.Queue.Preemption.WithinQueue.Enabled() || q.Queue.Preemption.ReclaimWithinCohort.Enabled()
		if slices.ContainsFunc(s.lacks, func(shape *placement.Shape) bool { return helps(shape, preempts) }) {
			e.unpark(s)
		}
	}
}

// Doubt is [Engine.Observe] for a workload whose change was decided but may not
// have been stored. Whatever was turned down because of it gets another turn.
func (e *Engine) Doubt(job model.JobKey, stored *model.Workload) {
	e.Observe(job, stored)
	if en := e.entries[job]; en != nil && en.local.queue != nil {
		clear(en.local.queue.tree.fought)
		e.woken[en.local.queue.tree] = true
	}
}

// InLine reports whether a job's workload waits for quota.
func (e *Engine) InLine(job model.JobKey) bool { return model.Value(e.entries[job]).shape != nil }

// Due returns the jobs that must be reviewed now although no evaluation asks for it.
func (e *Engine) Due() []model.JobKey {
	for job, en := range e.leaving {
		if !en.Admission.ReleaseAt.After(e.now) {
			e.due[job] = true
		}
	}
	e.noteDepartures()
	defer clear(e.due)
	return slices.SortedFunc(maps.Keys(e.due), model.JobKey.Compare)
}

// noteDepartures makes the workloads due that wait for one which has left.
func (e *Engine) noteDepartures() {
	for job, en := range e.awaiting {
		if slices.ContainsFunc(en.Admission.Awaits, e.hasLeft) {
			e.due[job] = true
		}
	}
}

func (e *Engine) hasLeft(job model.JobKey) bool { return e.leaving[job] == nil }

// MayAdmit reports whether [Engine.Admit] has any workload to look at.
func (e *Engine) MayAdmit() bool { return len(e.active)+len(e.woken)+len(e.blocked)+len(e.timed) > 0 }

// Next says whether the engine has work to do now, and if not, when it will have.
func (e *Engine) Next() (busy bool, at time.Time) {
	e.noteDepartures()
	for _, en := range e.leaving {
		at = earliest(at, en.Admission.ReleaseAt)
	}
	for _, until := range e.timed {
		at = earliest(at, until)
	}
	return e.slackStale || len(e.blocked)+len(e.active)+len(e.woken)+len(e.due)+len(e.unsaved) > 0, at
}

// earliest returns the earlier of two times, of which zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
