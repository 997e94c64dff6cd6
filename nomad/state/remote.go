package state

import (
	"fmt"
	"iter"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

func init() {
	register[RecordRemoteRuns]("remote-record")
	register[NominateRegions]("remote-nominate")
}

const roleDispatching = "dispatching"

// Dispatching returns the workloads that hold quota for a run in another region.
func Dispatching(r Reader) iter.Seq[*model.Workload] { return workloadsByRole.Find(r, roleDispatching) }

// DispatchPolicy returns how the queue whose quota a workload holds dispatches. It is zero if that does not.
func DispatchPolicy(r Reader, w *model.Workload) model.QueueDispatch {
	return model.Value(model.Value(Queues.Get(r, w.Admission.Queue)).Dispatch)
}

// RecordRemoteRuns stores what a manager has decided about its jobs in other
// regions, or learned of them. It passes over workloads that have changed since.
type RecordRemoteRuns struct {
	Changes []RemoteChange
}

// RemoteChange is the news of one job. What is left zero stays as it is.
type RemoteChange struct {
	Job model.JobKey
	// Seen is the ModifyIndex of the workload that the change was decided on.
	Seen   uint64
	Run    *model.RemoteRun                  `cbor:",omitempty"`
	Status model.JobStatus                   `cbor:",omitempty"`
	Groups map[string]model.TaskGroupSummary `cbor:",omitempty"`
	// Done has members that succeeded in the version whose JobModifyIndex is DoneIn.
	Done   jobstate.Members `cbor:",omitempty"`
	DoneIn uint64           `cbor:",omitempty"`
	// Outcome ends the job. Only its Result, Reason, StartedAt and Groups are read.
	Outcome *model.FinishedJob `cbor:",omitempty"`
}

func (c RecordRemoteRuns) apply(tx *Txn) error {
	for _, change := range c.Changes {
		w := Workload(tx, change.Job)
		if w == nil || w.ModifyIndex != change.Seen || !w.Dispatching() {
			continue
		}
		ended := change.Run != nil && change.Run.Ended
		if change.Run != nil {
			tx.updateWorkload(w, func(w *model.Workload) {
				w.Remote = change.Run
				if ended && w.Phase == model.WorkloadEvicting {
					w.Admission = edit(w.Admission)
					w.Admission.ReleaseAt = tx.now
				}
			})
		}
		job := tx.editJob(change.Job)
		if job == nil {
			continue
		}
		change.mirror(job)
		if ended {
			tx.endRemoteRun(job, change.Outcome)
		} else if change.Run.Live() && !w.Remote.Live() || change.Done != nil && change.goesOn() {
			tx.wake(change.Job, model.TriggerWorkload) // to be admitted, or to return quota
		}
	}
	return nil
}

func (c RemoteChange) mirror(job *jobstate.Record) {
	if c.Status != "" {
		job.RemoteStatus = c.Status
	}
	for name := range job.Groups {
		if counts, reported := c.Groups[name]; reported {
			job.Groups[name] = counts
		}
	}
	if done := job.StillCounted(c.Done, c.DoneIn); done != nil {
		job.DoneElsewhere = job.DoneElsewhere.Union(done)
	}
}

// goesOn reports whether the worker has members that are yet to end.
func (c RemoteChange) goesOn() bool {
	for _, n := range c.Groups {
		if n.Queued+n.Starting+n.Running+n.Unknown > 0 {
			return true
		}
	}
	return false
}

// DoneMembers returns the members of a batch job that have succeeded in its present
// run, in any region. A gang has none, since it only ever runs whole.
func DoneMembers(r Reader, job *jobstate.Record) jobstate.Members {
	if spec := job.Spec(); spec.Type != model.JobBatch || spec.Gang != nil {
		return nil
	}
	here := jobstate.Members{}
	for a := range AllocsOfJob(r, job.Key()) {
		if a.Succeeded() && job.InRun(a) {
			here.Add(a.TaskGroup, a.Index())
		}
	}
	return here.Union(job.DoneElsewhere)
}

// endRemoteRun gives a job the outcome of its run, or without one has it dispatched again.
func (tx *Txn) endRemoteRun(job *jobstate.Record, outcome *model.FinishedJob) {
	job.RemoteStatus = ""
	for name, n := range job.Groups {
		job.Groups[name] = model.TaskGroupSummary{Complete: n.Complete, Failed: n.Failed, Lost: n.Lost + n.Starting + n.Running + n.Unknown}
	}
	if outcome == nil || job.PendingEvals > 0 { // a plan in flight would write the old counts
		tx.wake(job.Key(), model.TriggerWorkload)
	}
	if outcome == nil {
		return
	}
	job.Verdict, job.Reason = outcome.Result, outcome.Reason
	tx.settleJob(job)
	if record := FinishedRun(tx, job); record != nil && outcome.Groups != nil {
		record = edit(record)
		record.StartedAt, record.RunTime, record.Groups = outcome.StartedAt, outcome.RunTime, outcome.Groups
		FinishedJobs.put(tx, record)
	}
}

// checkRunsHere refuses an option that acts on allocations, if another region has the job's.
func checkRunsHere(r Reader, job model.JobKey, option string) error {
	if run := model.Value(Workload(r, job)).Remote; run.Live() {
		return fmt.Errorf("%w: job %q runs in region %q, and %s does not reach it from here", ErrInvalid, job.ID, run.Region, option)
	}
	return nil
}

// FinishedRun returns the record of how a job's present run ended, or nil.
func FinishedRun(r Reader, job *jobstate.Record) (latest *model.FinishedJob) {
	for run := range FinishedRuns(r, job.Key()) {
		if run.CreateIndex >= job.RunIndex {
			latest = run
		}
	}
	return latest
}

// NominateRegions records an outside controller's choice of regions for a workload.
type NominateRegions struct {
	Job        model.JobKey
	Nomination model.Nomination
}

func (c NominateRegions) apply(tx *Txn) error {
	w, err := findWorkload(tx, c.Job)
	if err != nil {
		return err
	}
	if !w.Dispatching() || w.Remote.Generation != c.Nomination.Generation {
		return fmt.Errorf("%w: job %q no longer has the reservation that regions were nominated for", ErrConflict, c.Job.ID)
	}
	if w.Remote.Region != "" {
		return fmt.Errorf("%w: job %q has already gone to region %q", ErrConflict, c.Job.ID, w.Remote.Region)
	}
	policy := DispatchPolicy(tx, w)
	if policy.Mode != model.DispatchExternal {
		return fmt.Errorf(`%w: queue %q takes nominations only with mode = "external"`, ErrInvalid, w.Admission.Queue)
	}
	for i, region := range c.Nomination.Regions {
		if !slices.Contains(policy.Regions, region) || slices.Index(c.Nomination.Regions, region) < i {
			return fmt.Errorf("%w: region %.100q is named twice, or is not among those of queue %q", ErrInvalid, region, w.Admission.Queue)
		}
	}
	tx.updateWorkload(w, func(w *model.Workload) {
		w.Remote = edit(w.Remote)
		w.Remote.Nominated = c.Nomination.Regions
	})
	return nil
}
