package state

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

// answerEvals completes the evaluations that a job plan took.
func (tx *Txn) answerEvals(jobPlan *plan.JobPlan, job *jobstate.Record) {
	deploymentID := ""
	if d := LatestDeployment(tx, job); d != nil && d.JobModifyIndex == jobPlan.SpecIndex && (d.Active() || jobPlan.Deployment != nil) {
		deploymentID = d.ID
	}
	for _, id := range jobPlan.Evals {
		e := Evals.Get(tx, id)
		if e == nil || e.Status != model.EvalPending {
			continue
		}
		if job.PendingEvals > 0 && e.CreateIndex >= job.CreateIndex {
			job.PendingEvals--
		}
		tx.updateEval(e, func(e *model.Evaluation) {
			e.Status, e.BlockedEval, e.DeploymentID = model.EvalComplete, job.BlockedEval, deploymentID
			e.FailedTGAllocs, e.QueuedAllocations = jobPlan.Unplaced, jobPlan.Queued
			if job.Whole {
				e.StatusDescription = model.Value(Workload(tx, jobPlan.Job)).Waiting
			}
		})
	}
}

// updateBlockedEval keeps one blocked evaluation for as long as the job lacks nodes.
func (tx *Txn) updateBlockedEval(jobPlan *plan.JobPlan, job *jobstate.Record) {
	switch {
	case len(jobPlan.Unplaced) == 0:
		tx.closeEval(job.BlockedEval, model.EvalComplete)
		job.BlockedEval = ""
	case job.BlockedEval == "":
		e := tx.newEval(jobPlan.Job, model.TriggerQueued)
		e.Status, e.StatusDescription, e.FailedTGAllocs = model.EvalBlocked, "created to place remaining allocations", jobPlan.Unplaced
		if len(jobPlan.Evals) > 0 {
			e.PreviousEval = jobPlan.Evals[len(jobPlan.Evals)-1]
		}
		Evals.replace(tx, nil, e)
		job.BlockedEval = e.ID
	default:
		tx.updateEval(Evals.Get(tx, job.BlockedEval), func(e *model.Evaluation) {
			e.FailedTGAllocs, e.Priority = jobPlan.Unplaced, job.Spec().Priority
		})
	}
}

// updateDelayedEval keeps one delayed evaluation, for the first backoff to end.
// It shows users what is coming; the scheduler goes by the job's WakeAt.
func (tx *Txn) updateDelayedEval(jobPlan *plan.JobPlan, job *jobstate.Record) {
	if job.DelayedEval != "" {
		if e := Evals.Get(tx, job.DelayedEval); !e.WaitUntil.Equal(jobPlan.RetryAt) {
			status := model.EvalComplete
			if e.WaitUntil.After(tx.now) {
				status = model.EvalCanceled
			}
			tx.closeEval(e.ID, status)
			job.DelayedEval = ""
		}
	}
	if job.DelayedEval == "" && !jobPlan.RetryAt.IsZero() {
		e := tx.newEval(jobPlan.Job, model.TriggerAllocFail)
		e.WaitUntil, e.StatusDescription = jobPlan.RetryAt, "created for delayed rescheduling"
		Evals.replace(tx, nil, e)
		job.DelayedEval = e.ID
	}
	for _, id := range jobPlan.Delayed {
		if a := Allocs.Get(tx, id); a != nil && a.FollowupEvalID == "" {
			tx.updateAlloc(a, quietly, func(a *model.Allocation) { a.FollowupEvalID = job.DelayedEval })
		}
	}
}
