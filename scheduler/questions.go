package scheduler

import (
	"math"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/explain"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// This file answers "job plan" and "job why" with a dry cycle, which decides as a real
// one does and keeps nothing. Package explain puts what it finds into words.

// newDryCycle begins a question. Follow it with [Scheduler.rollback].
func (s *Scheduler) newDryCycle(st State, now time.Time) *Cycle {
	if s.advisor {
		s.queue.DropReady() // nothing else would take it
	}
	c := s.newCycle(st, now)
	c.dry = true
	return c
}

// Preview is what a cycle would do for a job.
type Preview struct {
	Changes  map[string]*model.DesiredUpdates
	Unplaced map[string]*model.AllocMetrics
	Evicted  []*model.Allocation
	// Waiting says why a job that has a workload would not be admitted now.
	Waiting string
	// Remote says that another region would run it, so nothing is known of its allocations.
	Remote bool
}

// Preview decides a job and keeps nothing of it. st is the state that the
// scheduler has observed, but may hold another version of this job.
func (s *Scheduler) Preview(st State, key model.JobKey, now time.Time) *Preview {
	c := s.newDryCycle(st, now)
	defer s.rollback()
	d := c.review(key)
	preview := &Preview{}
	var candidate *admission.Candidate
	if workload.IsPending(d.workload) {
		wait := c.newInquiry().waitOf(d.workload)
		if wait.Nomination != nil {
			candidate = wait.Nomination.Candidate()
		}
		if candidate == nil {
			preview.Waiting = wait.ForEvaluation()
		}
	}
	if candidate != nil {
		d = c.attempt(candidate)
	} else {
		d.reconcile()
		d.placeEach(math.MaxInt)
	}
	for _, p := range d.jobPlan.Placements {
		for _, m := range p.Members {
			d.needs.Changes[p.Group].Preemptions += len(m.Preempted)
		}
	}
	preview.Changes, preview.Unplaced, preview.Evicted = d.needs.Changes, d.jobPlan.Unplaced, d.evicted
	preview.Remote = d.workload != nil && d.workload.Dispatching()
	return preview
}

// Why explains what a job waits for. It returns nil if there is no such job.
func (s *Scheduler) Why(st State, key model.JobKey, now time.Time) *model.Why {
	if st.Job(key) == nil {
		return nil
	}
	c := s.newDryCycle(st, now)
	defer s.rollback()
	job := explain.Job{Record: st.Job(key), State: st, Now: now, Paused: s.view.Config().PauseEvalBroker}
	job.Position, job.Of = s.queue.UnschedulablePosition(key)
	if stored := st.Workload(key); stored != nil && job.Record.Whole {
		c.explainAdmission(&job, stored)
	}

	d := c.review(key)
	d.reconcile()
	d.placeEach(math.MaxInt)
	job.Workload, job.Needs, job.Fits, job.Groups = d.workload, d.needs, len(d.jobPlan.Placements) > 0, d.explained
	return job.Why()
}

// Position returns the place that [Scheduler.Why] gives a job, without attempting the job.
func (s *Scheduler) Position(key model.JobKey) (position, of int) {
	position, of = s.queue.PendingPosition(key)
	if of > 0 {
		return position, of
	}
	return s.queue.UnschedulablePosition(key)
}

// explainAdmission adds to an explanation what the job's workload waits for.
func (c *Cycle) explainAdmission(job *explain.Job, w *model.Workload) {
	inquiry := c.newInquiry()
	job.Wait = inquiry.waitOf(w)
	if position, of := c.s.queue.PendingPosition(w.Key()); of > 0 {
		job.Position, job.Of = position, of
	}
	n := job.Wait.Nomination
	if n == nil || n.Viable() {
		return
	}
	if w.Admission == nil && !model.Value(n.Unschedulable).Idle {
		forecast := c.forecast(w, c.memoFor(w))
		job.Never = forecast.Never
		if job.Position == 1 {
			job.RoomBy = forecast.Start
		}
	}
	spec := job.Record.Spec()
	if n.Unschedulable == nil || n.Unschedulable.Idle || spec.Group(n.Unschedulable.Group) == nil {
		return
	}
	shape := c.shortOf[n.Unschedulable].failed
	placer := c.s.view.Placer(shape, spec, spec.Group(n.Unschedulable.Group), nil)
	defer placer.Close()
	job.Unplaced = &explain.Group{GroupWhy: placer.Explain(0), Misfit: shape.Misfit()}
	if group := spec.Group(n.Unschedulable.Group); len(group.CSIVolumes()) > 0 {
		for index := 0; index < *group.Count && job.Unplaced.Volume == ""; index++ {
			job.Unplaced.Volume = shape.VolumeReason(index)
		}
	}
}

// memoFor returns the memo of a waiting workload's class. Trying a job in an empty cluster costs time for
// every allocation, and a list asks about many jobs that are alike.
func (c *Cycle) memoFor(w *model.Workload) *admission.Memo {
	if entry := c.s.queue.Pending(w.Key()); entry != nil && entry.Workload == w {
		return &memoOf(entry).Memo
	}
	return &admission.Memo{}
}

// explain notes, in a dry cycle, why some members of a group have no node.
func (d *decision) explain(placer *placement.Placer, shape *placement.Shape, unplaced []reconcile.PlacementRequest) {
	if !d.dry {
		return
	}
	index := 0
	if len(unplaced) > 0 {
		index = unplaced[0].Index
	}
	why := placer.Explain(index)
	why.Waiting, why.Nodes = len(unplaced), d.jobPlan.Unplaced[why.Name]
	d.explained = append(d.explained, explain.Group{GroupWhy: why, Misfit: shape.Misfit(), Volume: shape.VolumeReason(index)})
}
