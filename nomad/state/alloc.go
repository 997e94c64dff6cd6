package state

import (
	"cmp"
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

func init() {
	register[UpdateAllocs]("alloc-update")
	register[MigrateAllocs]("alloc-migrate")
}

// audience says whether the node must hear of a change to an allocation.
type audience bool

const (
	quietly  audience = false
	tellNode audience = true
)

// updateAlloc stores a changed copy of an allocation, and returns it.
func (tx *Txn) updateAlloc(old *model.Allocation, to audience, change func(*model.Allocation)) *model.Allocation {
	a := edit(old)
	change(a)
	a.ModifyIndex, a.ModifyTime = tx.Index(), tx.now.UnixNano()
	if a.Ended() && !old.Ended() {
		a.EndTime = a.ModifyTime
	}
	if to == tellNode {
		a.AllocModifyIndex = tx.Index()
	}
	tx.storeAlloc(old, a)
	if a.ClientStatus != old.ClientStatus {
		tx.followAlloc(a)
	}
	return a
}

// storeAlloc is the one place where allocations are written, and so counted.
// Collecting an ended one changes no count: a summary is also a history.
func (tx *Txn) storeAlloc(old, a *model.Allocation) {
	Allocs.replace(tx, old, a)
	tx.charge(old, a)
	if old != nil && old.ClientStatus == a.ClientStatus && old.DesiredStatus == a.DesiredStatus {
		return
	}
	if job := Job(tx, a.JobKey()); job == nil || !job.Owns(a) {
		return
	}
	job := tx.editJob(a.JobKey())
	tx.notifyOfAlloc(job, old, a)
	counts := job.Groups[a.TaskGroup]
	tally := func(a *model.Allocation, n int) {
		*bucket(&counts, a.ClientStatus) += n
		if a.Live() {
			job.Live += n
		}
		if !a.Ended() {
			job.Unended += n
		}
	}
	tally(a, +1)
	if old != nil {
		tally(old, -1)
	}
	counts.Lost = max(counts.Lost, 0) // one that comes back may have been counted before its group was last removed
	job.Groups[a.TaskGroup] = counts
	if a.Ended() && (old == nil || !old.Ended()) {
		job.EndIndex = tx.Index()
	}
}

func bucket(counts *model.TaskGroupSummary, status model.ClientStatus) *int {
	switch status {
	case model.ClientRunning:
		return &counts.Running
	case model.ClientComplete:
		return &counts.Complete
	case model.ClientFailed:
		return &counts.Failed
	case model.ClientLost:
		return &counts.Lost
	case model.ClientUnknown:
		return &counts.Unknown
	default:
		return &counts.Starting
	}
}

// UpdateAllocs records what a node reports. Reports of allocations that are not
// its own or that have ended are dropped, so late and repeated ones do no harm.
type UpdateAllocs struct {
	NodeID  string
	Updates []*inventory.AllocUpdate
}

func (c UpdateAllocs) apply(tx *Txn) error {
	for _, u := range c.Updates {
		if err := checkReport(u); err != nil {
			return err
		}
	}
	node := Nodes.Get(tx, c.NodeID)
	for _, u := range c.Updates {
		old := Allocs.Get(tx, u.ID)
		if old == nil || old.NodeID != c.NodeID || old.Hold != nil {
			continue
		}
		if old.Ended() {
			tx.meterLost(old, u)
			continue
		}
		if node != nil && node.Status == model.NodeDisconnected && !u.ClientStatus.Ended() {
			continue // sent before the silence
		}
		tx.recordReport(old, u)
	}
	return nil
}

func checkReport(u *inventory.AllocUpdate) error {
	switch u.ClientStatus {
	case model.ClientPending, model.ClientRunning, model.ClientComplete, model.ClientFailed:
		return nil
	default:
		return fmt.Errorf("%w: a node cannot report allocation %s as %q", ErrInvalid, u.ID, u.ClientStatus)
	}
}

// recordReport stores a report, and has the job scheduled if that calls for it.
func (tx *Txn) recordReport(old *model.Allocation, u *inventory.AllocUpdate) {
	a := tx.updateAlloc(old, quietly, func(a *model.Allocation) { tx.takeReport(a, u) })
	if trigger := triggerOf(tx, old, a); trigger != "" {
		tx.wake(a.JobKey(), trigger)
	}
	if a.Member != nil && old.Stopping() && a.Ended() {
		tx.concludeStoppedGang(a)
	}
}

func (tx *Txn) takeReport(a *model.Allocation, u *inventory.AllocUpdate) {
	tx.meter(a, u)
	a.ClientStatus, a.ClientDescription, a.SilentSince = u.ClientStatus, u.ClientDescription, 0
	a.TaskStates, a.NetworkStatus, a.Interrupted = u.TaskStates, u.NetworkStatus, u.Interrupted && u.ClientStatus.Ended()
	if a.StartTime == 0 && a.ClientStatus == model.ClientRunning {
		a.StartTime = tx.now.UnixNano()
	}
	if a.Interrupted && a.Job.Type.RunsOnce() {
		// Tools read "complete" as success. Only someone who stopped the job expects it.
		a.ClientDescription = "Stopped before it had finished"
		if job := Job(tx, a.JobKey()); job != nil && !job.Halted() {
			a.ClientStatus = model.ClientFailed
		}
	}
	if _, judged := a.Health(); !judged && u.Healthy != nil && u.DeploymentID == a.DeploymentID {
		a.DeploymentStatus = &model.AllocDeploymentStatus{Healthy: u.Healthy, Timestamp: tx.now, Canary: a.Canary(), ModifyIndex: tx.Index()}
	}
}

// triggerOf returns why a report needs the scheduler, or nothing if it does not:
// most are of tasks that start, or that succeed with no other waiting its turn.
func triggerOf(r Reader, old, a *model.Allocation) model.Trigger {
	job := Job(r, a.JobKey())
	switch {
	case job == nil || job.Halted():
		return ""
	case a.Member != nil:
		return gangTrigger(job, old, a)
	case old.ClientStatus == model.ClientUnknown:
		return model.TriggerReconnect
	case a.Ended() && !a.Succeeded() && old.Live():
		return model.TriggerAllocFail
	case a.Ended() && (job.Queued() > 0 || old.Live() && !a.Job.Type.RunsOnce()):
		return model.TriggerAllocEnd
	case job.Whole && a.Ended() && job.Unended > 0:
		return model.TriggerAllocEnd // its quota can be returned
	case job.Whole && a.Ended() && awaitsNewVersion(r, job):
		return model.TriggerAllocEnd // it has nothing left to keep its admission for
	case job.Whole && a.ClientStatus != old.ClientStatus && !a.Ended() && QueueConfig(r).Readiness != nil:
		return model.TriggerWorkload
	case a.DeploymentID != "" && old.DeploymentStatus != a.DeploymentStatus:
		return model.TriggerDeployment
	case a.StartTime != old.StartTime && cmp.Or(a.Group().MaxRunDuration, model.Value(job.Spec().Group(a.TaskGroup)).MaxRunDuration) != nil:
		return model.TriggerAllocStart
	default:
		return ""
	}
}

// MigrateAllocs asks for allocations to be stopped and replaced.
type MigrateAllocs struct {
	IDs []string
	// Drain is set by a drain, which passes over allocations that are gone. Without
	// it the command is "alloc stop", and returns an evaluation.
	Drain           bool `cbor:",omitempty"`
	NoShutdownDelay bool `cbor:",omitempty"`
}

func (c MigrateAllocs) apply(tx *Txn) error {
	for _, id := range c.IDs {
		if !c.Drain && Allocs.Get(tx, id) == nil {
			return fmt.Errorf("allocation %q %w", id, ErrNotFound)
		}
	}
	for _, id := range c.IDs {
		a := Allocs.Get(tx, id)
		if a == nil {
			continue
		}
		tx.updateAlloc(a, tellNode, func(a *model.Allocation) {
			a.DesiredTransition.Migrate, a.DesiredTransition.NoShutdownDelay = true, c.NoShutdownDelay
		})
		if c.Drain {
			tx.wake(a.JobKey(), model.TriggerNodeDrain)
		} else {
			tx.evaluateForCaller(a.JobKey(), model.TriggerAllocStop, 0)
		}
	}
	return nil
}
