package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// Notifications holds the messages that have yet to be delivered, oldest first. Each is written in
// the transaction of its event, so a change of leader loses none.
var Notifications = newTable("notifications", func(n *model.Notification) string { return n.ID })

func init() { register[DeleteNotifications]("notification-delete") }

// DeleteNotifications forgets messages that were delivered or given up. One that is gone already is no error.
type DeleteNotifications struct{ IDs []string }

func (c DeleteNotifications) apply(tx *Txn) error {
	for _, id := range c.IDs {
		if n := Notifications.Get(tx, id); n != nil {
			Notifications.delete(tx, n)
		}
	}
	return nil
}

// notifyOfAlloc turns a member's change of status into its job's start or eviction. old is nil for a new member.
func (tx *Txn) notifyOfAlloc(job *jobstate.Record, old, a *model.Allocation) {
	if len(job.Spec().Notify) == 0 || old == nil || !old.Live() || job.Halted() {
		return
	}
	// A short task may have ended before it is first reported.
	started := old.ClientStatus == model.ClientPending && a.RunSpan().Start != 0
	switch {
	case started && !job.Underway:
		job.Underway = true
		tx.notify(job, model.NotifyStart, "It runs on "+a.NodeName)
	case job.Underway && (a.Displaced() || a.ClientStatus == model.ClientLost):
		job.Underway = false
		tx.notify(job, model.NotifyEviction, fmt.Sprintf("%s had to leave %s: %s", a.Name, a.NodeName, cmp.Or(a.DesiredDescription, a.ClientDescription)))
	}
}

func (tx *Txn) notifyOfEnd(job *jobstate.Record) {
	job.Underway = false
	if job.Result == model.JobFailed {
		tx.notify(job, model.NotifyFailure, job.Reason)
	} else {
		tx.notify(job, model.NotifyEnd, job.Reason)
	}
}

// notify stores a message for each of the job's blocks that asks for the event. A failure is an end too.
func (tx *Txn) notify(job *jobstate.Record, event model.NotifyEvent, reason string) {
	spec := job.Spec()
	for _, block := range spec.Notify {
		if slices.Contains(block.On, event) || event == model.NotifyFailure && slices.Contains(block.On, model.NotifyEnd) {
			// One entry can both start a job and end it, and the start is to be sent first.
			order := 0
			if event != model.NotifyStart {
				order = 1
			}
			Notifications.put(tx, &model.Notification{
				ID: fmt.Sprintf("%016x%d-%s", tx.Index(), order, tx.newID()), Event: event, Time: tx.now,
				Namespace: spec.Namespace, JobID: spec.ID, JobName: spec.Name, Owner: spec.Owner,
				Result: job.Result, Reason: reason, Channel: block.Channel, To: block.To,
			})
		}
	}
}
