package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/strictjson"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// offerLease is how long a worker keeps room for a manager that has gone silent.
const offerLease = time.Minute

// Worker is a server's side of taking jobs from other regions.
type Worker struct {
	Store  *state.Store
	Commit func(context.Context, state.Command) (state.Result, error)
	// Vet refuses a job that its submitter could not have registered here.
	Vet func(*model.Job) error
	// Bidders returns the offers that would be admitted by preemption.
	Bidders func(context.Context) ([]model.JobKey, error)

	// heard has the time of each manager's last request.
	heard sync.Map
}

// Exchange carries out a request's orders and reports. It is for a verified leader.
func (w *Worker) Exchange(ctx context.Context, in *Request) (*Reply, error) {
	w.heard.Store(in.Manager, time.Now())
	reply := &Reply{Refusals: map[int]string{}}
	if err := w.obey(ctx, in, reply.Refusals); err != nil {
		return nil, err
	}
	tx, waiting := w.Store.Read(), false
	reply.Index = tx.Index()
	for guest := range state.Guests(tx) {
		if guest.Guest.Manager != in.Manager {
			continue
		}
		reply.Total++
		waiting = waiting || guest.Offered() && guest.Phase == model.WorkloadQueued
		if job := state.Job(tx, guest.Key()); job == nil || max(job.ModifyIndex, guest.ModifyIndex) > in.Since {
			reply.Reports = append(reply.Reports, report(tx, job, guest))
		}
	}
	var err error
	if waiting {
		reply.Bidders, err = w.Bidders(ctx)
	}
	return reply, err
}

func (w *Worker) obey(ctx context.Context, in *Request, refusals map[int]string) error {
	command, places := state.ObeyManager{Manager: in.Manager}, []int{}
	for i, order := range in.Orders {
		if order.Kind == state.OrderOffer {
			if err := w.receive(&order, in.Manager); err != nil {
				refusals[i] = err.Error()
				continue
			}
		}
		command.Orders, places = append(command.Orders, order.Order), append(places, i)
	}
	if len(places) == 0 {
		return nil
	}
	result, err := w.Commit(ctx, command)
	for _, rejection := range result.Rejected {
		refusals[places[rejection.Part]] = rejection.Reason
	}
	return err
}

// receive reads an offer's spec, and vets it.
func (w *Worker) receive(order *Order, manager string) error {
	order.Spec = new(model.Job)
	if err := strictjson.Unmarshal(order.SpecJSON, order.Spec); err != nil {
		return fmt.Errorf("it cannot read the job: %w", err)
	}
	order.Spec.Namespace, order.Spec.ID, order.Spec.Origin = order.Job.Namespace, order.Job.ID, manager
	return w.Vet(order.Spec)
}

// report describes a guest, whose job is nil if it has been purged here.
func report(tx state.ReadTx, job *jobstate.Record, w *model.Workload) Report {
	r := Report{Job: w.Key(), Generation: w.Guest.Generation, Version: w.Guest.Version, Stage: stageOf(job, w), Message: w.Message}
	events := model.Value(w.Gang).Events
	switch {
	case r.Stage == Waiting || r.Stage == Evicted && w.Guest.Phase == model.GuestChosen:
		r.Message = cmp.Or(w.Waiting, w.Message)
	case r.Stage == Running && w.Phase == model.WorkloadAdmitted && len(events) > 0:
		r.Message = fmt.Sprintf("Its gang is %s: %s", w.Gang.Phase, events[len(events)-1].Message)
	case r.Stage == Running && w.Phase == model.WorkloadReserved && w.Cleared():
		r.Message = "" // it is about to be admitted
	}
	if job == nil || w.Offered() {
		return r
	}
	r.Status, r.Groups, r.Done = job.Status, job.Groups, state.DoneMembers(tx, job)
	if r.Stage == Over && job.Result != model.JobStopped {
		r.Outcome = cmp.Or(state.FinishedRun(tx, job), &model.FinishedJob{Result: job.Result, Reason: job.Reason})
	}
	return r
}

func stageOf(job *jobstate.Record, w *model.Workload) Stage {
	switch {
	case state.IsOver(job, w):
		return Over
	case job == nil || job.Spec().Stop:
		return Stopping
	case w.Offered() && job.PendingEvals > 0:
		return Unseen
	case w.Offered() && w.Phase == model.WorkloadReserved && w.Cleared():
		return Ready
	case w.Offered():
		return Waiting
	case job.Verdict != "" || job.Result != "":
		return Running // it is ending by itself
	case w.Guest.Phase == model.GuestEvicted, w.Admission == nil && job.PendingEvals == 0:
		return Evicted
	}
	return Running
}

// Run withdraws the offers of managers that have gone silent, for one term as leader.
func (w *Worker) Run(ctx context.Context) {
	for elected := time.Now(); pace.Sleep(ctx, offerLease/4); {
		for _, command := range Lapsed(w.Store.Read(), func(manager string) bool {
			heard, ok := w.heard.Load(manager)
			return time.Since(elected) > offerLease && (!ok || time.Since(heard.(time.Time)) > offerLease)
		}) {
			_, _ = w.Commit(ctx, command) // the next round tries again
		}
	}
}

// Lapsed returns the commands that withdraw the offers of silent managers. Their
// jobs that were chosen run on.
func Lapsed(tx state.ReadTx, silent func(manager string) bool) (due []state.Command) {
	for w := range state.Guests(tx) {
		if job := state.Job(tx, w.Key()); w.Offered() && job != nil && !job.Spec().Stop && silent(w.Guest.Manager) {
			stop := state.Order{Kind: state.OrderStop, Job: w.Key(), Generation: w.Guest.Generation}
			due = append(due, state.ObeyManager{Manager: w.Guest.Manager, Orders: []state.Order{stop}})
		}
	}
	return due
}
