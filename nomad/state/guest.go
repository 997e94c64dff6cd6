package state

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

func init() { register[ObeyManager]("guest-orders") }

const roleGuest = "guest"

// Guests returns the workloads that other regions have sent here.
func Guests(r Reader) iter.Seq[*model.Workload] { return workloadsByRole.Find(r, roleGuest) }

// OrderKind is what a manager asks of a worker.
type OrderKind string

// The orders, as they follow each other.
const (
	// OrderOffer puts a job in the worker's line, or gives it a new version.
	OrderOffer OrderKind = "offer"
	// OrderStart says that the manager has committed this worker as the winner.
	OrderStart OrderKind = "start"
	OrderStop  OrderKind = "stop"
	// OrderForget says that the manager needs no more news of a job that has ended.
	OrderForget OrderKind = "forget"
)

// Order concerns one generation of one job. It does nothing to any other, so an
// order that comes late or twice is harmless.
type Order struct {
	Kind       OrderKind
	Job        model.JobKey
	Generation uint64
	// The rest belongs to an offer. Done has the members that earlier generations saw succeed.
	Version uint64           `cbor:",omitempty" json:",omitempty"`
	Spec    *model.Job       `cbor:",omitempty" json:"-"`
	Done    jobstate.Members `cbor:",omitempty" json:",omitempty"`
}

// ObeyManager carries out a manager's orders, whose specs have been validated. The
// result's Rejected lists the offers that cannot be taken.
type ObeyManager struct {
	Manager string
	Orders  []Order
}

func (c ObeyManager) apply(tx *Txn) error {
	if c.Manager == "" {
		return fmt.Errorf("%w: the orders name no manager", ErrInvalid)
	}
	for i, order := range c.Orders {
		w, job := Workload(tx, order.Job), Job(tx, order.Job)
		guest := model.Value(model.Value(w).Guest)
		active, err := job != nil && !job.Spec().Stop, error(nil)
		switch {
		case guest.Manager != c.Manager || guest.Generation != order.Generation:
			if order.Kind == OrderOffer {
				err = tx.hostJob(c.Manager, order, job, w)
			}
		case order.Kind == OrderOffer && active && order.Version > guest.Version:
			if err = tx.checkGuest(order.Spec, job); err == nil {
				guest.Version = order.Version
				tx.addVersion(edit(WithRunTimes(tx, order.Spec)), nil, false)
				tx.setGuest(order.Job, guest)
			}
		case order.Kind == OrderStart && active && w.Offered():
			guest.Phase = model.GuestChosen
			tx.setGuest(order.Job, guest)
		case order.Kind == OrderStop && active:
			err = StopJob{Job: order.Job}.apply(tx)
		case order.Kind == OrderForget && IsOver(job, w):
			err = tx.forgetGuest(job, w)
		}
		if err != nil {
			tx.result.Rejected = append(tx.result.Rejected, plan.Rejection{Part: i, Reason: err.Error()})
		}
	}
	return nil
}

// IsOver reports whether nothing of a job runs or is left to decide. The job may be nil.
func IsOver(job *jobstate.Record, w *model.Workload) bool {
	return w.Admission == nil && (job == nil || job.Result != "" && job.PendingEvals == 0)
}

// hostJob takes an offer. What is left of an earlier visit of the same job makes way.
func (tx *Txn) hostJob(manager string, order Order, old *jobstate.Record, was *model.Workload) error {
	switch {
	case old != nil && old.Spec().Origin != manager:
		return errors.New("it has another job of the same ID")
	case old != nil && was == nil, was != nil && (was.Guest != nil || !IsOver(old, was)):
		return errors.New("an earlier run of the job has yet to end there")
	}
	if err := tx.checkGuest(order.Spec, nil); err != nil {
		return err
	}
	tx.deleteJob(order.Job)
	job := tx.addVersion(edit(WithRunTimes(tx, order.Spec)), nil, true)
	job.DoneElsewhere = job.StillCounted(order.Done, tx.Index())
	for _, g := range order.Spec.TaskGroups {
		counts := job.Groups[g.Name]
		counts.Complete = job.DoneElsewhere.Count(g)
		job.Groups[g.Name] = counts
	}
	tx.setGuest(order.Job, model.Guest{Manager: manager, Generation: order.Generation, Version: order.Version, Phase: model.GuestOffered})
	return nil
}

func (tx *Txn) checkGuest(spec *model.Job, old *jobstate.Record) error {
	local := LocalQueue(tx, model.LocalQueueKey{Namespace: spec.Namespace, Name: spec.Queue})
	switch {
	case local == nil:
		return fmt.Errorf("it has no local queue %q in namespace %q", spec.Queue, spec.Namespace)
	case model.Value(Queues.Get(tx, local.Queue)).Dispatch != nil:
		return fmt.Errorf("its queue %q dispatches too, and jobs are not passed on", local.Queue)
	case old != nil && old.Verdict != "" && slices.ContainsFunc(spec.TaskGroups, func(g *model.TaskGroup) bool {
		return old.Spec().Group(g.Name) == nil || jobspec.NeedsRestart(old.Spec(), spec, g.Name)
	}):
		return errors.New("the run has ended, and its result says nothing of the new tasks")
	case spec.Stop || spec.IsParent():
		return errors.New("the job has nothing to run")
	}
	return tx.checkJob(spec, old)
}

func (tx *Txn) setGuest(job model.JobKey, guest model.Guest) {
	tx.updateWorkload(Workload(tx, job), func(w *model.Workload) { w.Guest = &guest })
	tx.wake(job, model.TriggerRegister)
}

// forgetGuest leaves a job that ran to garbage collection, so that its logs can
// still be read. An offer that was not taken up leaves nothing.
func (tx *Txn) forgetGuest(job *jobstate.Record, w *model.Workload) error {
	tx.updateWorkload(w, func(w *model.Workload) { w.Guest = nil })
	if job == nil {
		return nil
	}
	tx.editJob(w.Key()).Verdict = job.Result
	if !w.Offered() { // nothing here may revive it
		return nil
	}
	if record := FinishedRun(tx, job); record != nil {
		FinishedJobs.delete(tx, record)
	}
	return Collect{Jobs: []model.JobKey{w.Key()}}.apply(tx)
}

// checkNotGuest refuses a change here to a job that another region manages.
func checkNotGuest(r Reader, job model.JobKey) error {
	if guest := model.Value(Workload(r, job)).Guest; guest != nil {
		return fmt.Errorf("%w: job %q was sent here by region %q; change it there", ErrConflict, job.ID, guest.Manager)
	}
	return nil
}

// owesResult reports whether a job has run for a manager that has yet to learn how it ended.
func owesResult(r Reader, job model.JobKey) bool {
	w := Workload(r, job)
	return w != nil && w.Guest != nil && !w.Offered()
}
