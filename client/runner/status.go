package runner

import (
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/state"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

// FinishedAt returns when the last of the dead tasks ended.
func (a *Alloc) FinishedAt() (last time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, t := range a.tasks {
		if t.record.State.FinishedAt.After(last) {
			last = t.record.State.FinishedAt
		}
	}
	return last
}

// Status returns what the servers are to know.
func (a *Alloc) Status() *inventory.AllocUpdate {
	a.mu.Lock()
	defer a.mu.Unlock()
	update := &inventory.AllocUpdate{
		ID:            a.ID,
		ClientStatus:  a.status(),
		TaskStates:    make(map[string]*model.TaskState, len(a.tasks)),
		NetworkStatus: a.record.NetworkStatus,
		Interrupted:   a.record.Interrupted,
		Healthy:       a.record.Healthy,
		DeploymentID:  a.record.Alloc.DeploymentID,
		Activity:      a.record.Activity,
	}
	update.ClientDescription = descriptions[update.ClientStatus]
	if update.ClientStatus == model.ClientComplete && update.Interrupted {
		update.ClientDescription = "Tasks were stopped before they ended"
	}
	for _, t := range a.tasks {
		update.TaskStates[t.name] = new(t.record.State)
	}
	return update
}

var descriptions = map[model.ClientStatus]string{
	model.ClientPending:  "No tasks have started",
	model.ClientRunning:  "Tasks are running",
	model.ClientComplete: "All tasks have completed",
	model.ClientFailed:   "Failed tasks",
}

func (a *Alloc) status() model.ClientStatus {
	var running, pending, failed, started bool
	for _, t := range a.tasks {
		s := &t.record.State
		running = running || s.State == model.TaskRunning
		pending = pending || s.State == model.TaskPending
		failed = failed || s.Failed
		started = started || !s.StartedAt.IsZero()
	}
	switch {
	case a.record.Phase == state.Ended && failed:
		return model.ClientFailed
	case a.record.Phase == state.Ended:
		return model.ClientComplete
	case running, started && (!pending || a.record.Phase != state.Active):
		return model.ClientRunning
	}
	return model.ClientPending
}

// outline holds what the scheduler acts on. Other news can wait for a fuller batch.
type outline struct {
	status          model.ClientStatus
	judged          bool
	running, failed int
}

func (a *Alloc) outline() outline {
	o := outline{status: a.status(), judged: a.record.Healthy != nil}
	for _, t := range a.tasks {
		if !t.record.State.StartedAt.IsZero() {
			o.running++
		}
		if t.record.State.Failed {
			o.failed++
		}
	}
	return o
}
