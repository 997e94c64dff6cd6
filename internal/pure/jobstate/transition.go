package jobstate

import (
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Become records a workload's change of phase, in place of the one before.
func Become(w *model.Workload, phase model.WorkloadPhase, reason model.WorkloadReason, message string, now time.Time) {
	w.Phase, w.Reason, w.Message, w.ChangedAt = phase, reason, message, now
}

// Finish ends the workload, and gives up whatever it holds.
func Finish(w *model.Workload, message string, now time.Time) {
	w.Gang = gangStopped(w.Gang, now)
	w.RunTime, w.Admission, w.Waiting = w.TotalRunTime(now), nil, ""
	Become(w, model.WorkloadFinished, model.ReasonFinished, message, now)
}

// SeenBy returns the workload as a reader may see it: the keys of other jobs are
// empty unless they are of its own namespace or of one that mayList allows.
func SeenBy(w *model.Workload, mayList func(namespace string) bool) *model.Workload {
	seen := *w
	veil := func(job model.JobKey) model.JobKey {
		if job.Namespace == w.Namespace || mayList(job.Namespace) {
			return job
		}
		return model.JobKey{}
	}
	if w.PreemptedBy != nil {
		seen.PreemptedBy = new(veil(*w.PreemptedBy))
	}
	seen.Preemptions = slices.Clone(w.Preemptions)
	for i, p := range w.Preemptions {
		seen.Preemptions[i].By = veil(p.By)
	}
	if w.Admission != nil && w.Admission.Awaits != nil {
		seen.Admission = new(*w.Admission)
		seen.Admission.Awaits = make([]model.JobKey, len(w.Admission.Awaits))
		for i, job := range w.Admission.Awaits {
			seen.Admission.Awaits[i] = veil(job)
		}
	}
	return &seen
}

// MaxGangEvents bounds a status, which is written whole at every transition.
const MaxGangEvents = 64

// EnterPhase moves a gang to a phase, or stays in one, and records that as an event.
func EnterPhase(s *model.GangStatus, phase model.GangPhase, now time.Time, message string) {
	kept := s.Events[max(0, len(s.Events)-MaxGangEvents+1):]
	s.Phase, s.Events = phase, append(slices.Clip(kept), model.GangEvent{Time: now, Phase: phase, Run: s.Run, Message: message})
}

// gangStopped returns the status of a gang whose job is over. s may be nil.
func gangStopped(s *model.GangStatus, now time.Time) *model.GangStatus {
	if s == nil || s.Phase.Final() {
		return s
	}
	next := &model.GangStatus{Run: s.Run, Retries: s.Retries, ForceAt: s.ForceAt, Events: s.Events}
	EnterPhase(next, model.GangStopped, now, "The job has ended")
	return next
}

// GangAgain returns the status of a gang whose job is to run from the start. s may be nil.
func GangAgain(s *model.GangStatus, now time.Time) *model.GangStatus {
	if s == nil {
		return nil
	}
	next := new(*gangStopped(s, now))
	next.Retries, next.Failure, next.Deadline = 0, "", time.Time{}
	EnterPhase(next, model.GangWaiting, now, "The job was submitted again")
	return next
}

// Editable returns a copy of a deployment whose groups can be changed.
func Editable(d *model.Deployment) *model.Deployment {
	edit := *d
	edit.TaskGroups = maps.Clone(d.TaskGroups)
	return &edit
}
