package state

import (
	"cmp"
	"iter"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Evals holds evaluations by ID.
var Evals = newTable("evals", func(e *model.Evaluation) string { return e.ID })

var evalsByJob = Evals.index("job", func(e *model.Evaluation) string { return Key(e.Namespace, e.JobID) })

// EvalsOfJob returns a job's evaluations.
func EvalsOfJob(r Reader, job model.JobKey) iter.Seq[*model.Evaluation] {
	return evalsByJob.Find(r, jobKey(job))
}

// newEval returns a pending evaluation at the job's priority, for the caller to store.
func (tx *Txn) newEval(key model.JobKey, trigger model.Trigger) *model.Evaluation {
	e := &model.Evaluation{
		ID: tx.newID(), Namespace: key.Namespace, JobID: key.ID, TriggeredBy: trigger, Status: model.EvalPending,
		Type: model.JobService, Priority: model.DefaultPriority,
		CreateIndex: tx.Index(), ModifyIndex: tx.Index(), CreateTime: tx.now.UnixNano(), ModifyTime: tx.now.UnixNano(),
	}
	if job := Job(tx, key); job != nil {
		e.Type, e.Priority, e.JobModifyIndex = job.Spec().Type, job.Spec().Priority, job.Spec().JobModifyIndex
	}
	return e
}

func (tx *Txn) submitEval(e *model.Evaluation) {
	Evals.replace(tx, nil, e)
	if job := tx.editJob(e.JobKey()); job != nil {
		job.PendingEvals++
	}
}

// evaluateForCaller makes an evaluation that the command's caller can follow. A
// priority of zero means the job's.
func (tx *Txn) evaluateForCaller(key model.JobKey, trigger model.Trigger, priority int) {
	if job := Job(tx, key); job != nil && job.Spec().IsParent() {
		return
	}
	e := tx.newEval(key, trigger)
	e.Priority = cmp.Or(priority, e.Priority)
	tx.submitEval(e)
	tx.result.EvalID = e.ID
}

// wake makes sure that the scheduler looks at a job after this command. Events
// share a pending evaluation, so that a node that flaps makes no storm of them.
func (tx *Txn) wake(key model.JobKey, trigger model.Trigger) {
	job := tx.editJob(key)
	if job == nil {
		return
	}
	job.WakeIndex, job.WakeTrigger = tx.Index(), trigger
	if job.PendingEvals == 0 {
		tx.submitEval(tx.newEval(key, trigger))
	}
}

func (tx *Txn) updateEval(old *model.Evaluation, change func(*model.Evaluation)) {
	e := edit(old)
	change(e)
	e.ModifyIndex, e.ModifyTime = tx.Index(), tx.now.UnixNano()
	Evals.replace(tx, old, e)
}

// closeEval ends a blocked or delayed evaluation, if there is one.
func (tx *Txn) closeEval(id string, status model.EvalStatus) {
	if id == "" {
		return
	}
	if e := Evals.Get(tx, id); e != nil {
		tx.updateEval(e, func(e *model.Evaluation) { e.Status = status })
	}
}
