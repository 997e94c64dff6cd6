package state

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

// Workloads holds workloads by Key(namespace, job ID). Commands write what is
// asked of a workload and wake its job; plans write what becomes of it.
var Workloads = newTable("workloads", func(w *model.Workload) string { return jobKey(w.Key()) })

// workloadsByRole costs nothing for a workload that only waits, and has no class.
var workloadsByRole = Workloads.multiIndex("role", func(w *model.Workload, yield func(string)) {
	if w.Admission != nil && w.Admission.Queue != "" {
		yield(roleHolds(w.Admission.Queue))
	}
	if w.PriorityClass != "" && w.Phase != model.WorkloadFinished {
		yield(roleOfClass(w.PriorityClass))
	}
	if w.CountedIn != "" && w.Admission == nil && w.Phase != model.WorkloadFinished {
		yield(roleWaits(w.CountedIn, w.Owner))
	}
	if w.Dispatching() {
		yield(roleDispatching)
	}
	if w.Guest != nil {
		yield(roleGuest)
	}
	for _, check := range w.Checks {
		if w.Phase == model.WorkloadReserved && check.State == model.VerdictPending {
			yield(roleAsks(check.Name))
		}
	}
})

func roleHolds(queue string) string   { return Key("holds", queue) }
func roleOfClass(class string) string { return Key("class", class) }
func roleAsks(check string) string    { return Key("asks", check) }

func init() {
	register[SuspendWorkload]("workload-suspend")
	register[AnswerCheck]("check-answer")
	Workloads.restored = func(tx *Txn, w *model.Workload) { tx.workloads.share(w) }
}

// Workload returns a job's workload, or nil.
func Workload(r Reader, job model.JobKey) *model.Workload { return Workloads.Get(r, jobKey(job)) }

// Holders returns the workloads that hold quota of a queue, or of any if it is empty.
func Holders(r Reader, queue string) iter.Seq[*model.Workload] {
	if queue != "" {
		return workloadsByRole.Find(r, roleHolds(queue))
	}
	return func(yield func(*model.Workload) bool) {
		for q := range Queues.All(r) {
			for w := range Holders(r, q.Name) {
				if !yield(w) {
					return
				}
			}
		}
	}
}

func hasHolders(r Reader, queue string) bool {
	for range Holders(r, queue) {
		return true
	}
	return false
}

// AwaitingCheck returns the workloads that wait for an admission check's answer.
func AwaitingCheck(r Reader, check string) iter.Seq[*model.Workload] {
	return workloadsByRole.Find(r, roleAsks(check))
}

// LocalQueueOf returns the name of the local queue that a job is under, or nothing.
func LocalQueueOf(r Reader, spec *model.Job) string {
	if spec.Queue != "" || spec.Type.PerNode() {
		return spec.Queue
	}
	if QueueConfig(r).Manages(spec.Namespace) ||
		LocalQueue(r, model.LocalQueueKey{Namespace: spec.Namespace, Name: model.DefaultLocalQueue}) != nil {
		return model.DefaultLocalQueue
	}
	return ""
}

// checkQueueing validates what a job says of queues against the state.
func checkQueueing(tx *Txn, spec *model.Job) error {
	if spec.PriorityClass != "" && PriorityClasses.Get(tx, spec.PriorityClass) == nil {
		return fmt.Errorf("%w: priority_class %q of job %q does not exist", ErrInvalid, spec.PriorityClass, spec.ID)
	}
	if spec.Type.PerNode() && !spec.Stop && QueueConfig(tx).Manages(spec.Namespace) {
		return fmt.Errorf("%w: all jobs of namespace %q are under quota, and a %s job cannot be queued", ErrInvalid, spec.Namespace, spec.Type)
	}
	if spec.OnRegionLost != "" && LocalQueueOf(tx, spec) == "" {
		return fmt.Errorf("%w: job %q sets on_region_lost, which needs a queue", ErrInvalid, spec.ID)
	}
	if spec.Gang != nil || LocalQueueOf(tx, spec) != "" {
		return nil
	}
	// Without a queue these would be accepted and then ignored.
	field := ""
	switch {
	case spec.PriorityClass != "":
		field = "priority_class"
	case spec.MaxExecutionTime != 0:
		field = "max_execution_time"
	case slices.ContainsFunc(spec.TaskGroups, func(g *model.TaskGroup) bool { return g.MinCount != nil }):
		field = "min_count"
	case slices.ContainsFunc(spec.TaskGroups, func(g *model.TaskGroup) bool { return g.Topology != nil }):
		field = "topology"
	default:
		return nil
	}
	return fmt.Errorf("%w: job %q sets %s, which needs a queue or a gang block", ErrInvalid, spec.ID, field)
}

// submitWorkload brings a job's workload in line with its new version.
func (tx *Txn) submitWorkload(job *jobstate.Record) {
	spec := job.Spec()
	queue, old := LocalQueueOf(tx, spec), Workload(tx, spec.Key())
	if spec.Stop || spec.IsParent() {
		if old != nil && old.Phase != model.WorkloadFinished {
			tx.updateWorkload(old, func(w *model.Workload) { w.Groups = nil })
		}
		return
	}
	job.Whole = queue != "" || spec.Gang != nil || old != nil
	if !job.Whole {
		return
	}
	w := model.Value(old)
	if old == nil {
		w = model.Workload{Namespace: spec.Namespace, JobID: spec.ID, Phase: model.WorkloadFinished, CreateIndex: tx.Index()}
	}
	if rerun := job.RunIndex == tx.Index(); rerun || old == nil {
		w.QueuedAt, w.Suspend, w.Checks, w.PreemptedBy = tx.now, "", nil, nil
		w.Evictions, w.Requeues, w.RequeueAt, w.RunTime = 0, 0, time.Time{}, 0
		w.Gang = jobstate.GangAgain(w.Gang, tx.now)
	}
	if model.Value(w.Gang).Phase == model.GangStopped && job.Verdict == "" {
		w.Gang = jobstate.GangAgain(w.Gang, tx.now) // it had been scaled to nothing
	}
	if w.Phase == model.WorkloadFinished {
		w.QueuedAt = tx.now
		jobstate.Become(&w, model.WorkloadQueued, model.ReasonSubmitted, "", tx.now)
	}
	w.Groups, w.Waiting = nil, "" // out of line until the scheduler has seen this version
	w.Owner, w.CountedIn = spec.Owner, countsAgainst(tx, spec)
	w.LocalQueue, w.PriorityClass, w.Priority, w.ModifyIndex = queue, spec.PriorityClass, spec.Priority, tx.Index()
	if class := PriorityClasses.Get(tx, spec.PriorityClass); class != nil {
		w.Priority = class.Value
	}
	Workloads.replace(tx, old, &w)
}

// finishWorkload returns the quota of a job whose last member has ended, without
// a round trip through the scheduler.
func (tx *Txn) finishWorkload(job *jobstate.Record) {
	if !job.Whole || job.Unended > 0 {
		return
	}
	if w := Workload(tx, job.Key()); w != nil && w.Phase != model.WorkloadFinished && !w.Remote.Live() {
		tx.updateWorkload(w, func(w *model.Workload) { jobstate.Finish(w, "The job has "+string(job.Result), tx.now) })
	}
}

// dropWorkload forgets a deleted job's workload. One that still holds quota is
// left for the scheduler, which drops it once the members have stopped.
func (tx *Txn) dropWorkload(job model.JobKey) {
	if w := Workload(tx, job); w != nil && w.Admission == nil {
		Workloads.delete(tx, w)
	}
}

func (tx *Txn) updateWorkload(old *model.Workload, change func(*model.Workload)) {
	w := edit(old)
	change(w)
	w.ModifyIndex = tx.Index()
	Workloads.replace(tx, old, w)
	if old.Admission == nil || w.Admission != nil && w.Admission.Queue == old.Admission.Queue {
		return
	}
	if q := Queues.Get(tx, old.Admission.Queue); q != nil && q.Deleting && !hasHolders(tx, q.Name) {
		Queues.delete(tx, q)
	}
}

// checkWorkloads returns what has changed among the things that a job plan's admission rests on.
func checkWorkloads(tx *Txn, jobPlan *plan.JobPlan, seen uint64) error {
	for _, w := range jobPlan.Workloads {
		stored := Workload(tx, w.Key())
		if stored == nil || stored.ModifyIndex > seen {
			return fmt.Errorf("the workload of %s has changed", w.Key())
		}
		if w.Admission != nil && QueueSetIndex(tx) > max(seen, 1) {
			return errors.New("the queues have changed")
		}
	}
	return nil
}

// storeWorkloads applies what a job plan does to its own workload and to its victims.
func (tx *Txn) storeWorkloads(jobPlan *plan.JobPlan) {
	for _, next := range jobPlan.Workloads {
		old := Workload(tx, next.Key())
		if old == nil {
			continue // dropped by an earlier job plan
		}
		tx.updateWorkload(old, func(w *model.Workload) {
			*w = *next
			tx.workloads.share(w)
		})
		job := Job(tx, next.Key())
		switch {
		case job == nil:
			tx.dropWorkload(next.Key())
		case next.Admission == nil && next.LocalQueue == "" && job.Spec().Gang == nil:
			tx.dropWorkload(next.Key())
			tx.editJob(next.Key()).Whole = false
			tx.wake(next.Key(), model.TriggerWorkload)
		case next.Key() != jobPlan.Job:
			tx.wake(next.Key(), model.TriggerPreemption)
		}
	}
}

func findWorkload(r Reader, job model.JobKey) (*model.Workload, error) {
	if _, err := findJob(r, job); err != nil {
		return nil, err
	}
	w := Workload(r, job)
	if w == nil {
		return nil, fmt.Errorf("%w: job %q has no workload: it is not in a queue, and no gang", ErrInvalid, job.ID)
	}
	if w.Phase == model.WorkloadFinished {
		return nil, fmt.Errorf("%w: job %q has finished", ErrInvalid, job.ID)
	}
	return w, nil
}

// SuspendWorkload evicts a job's workload and keeps it out of line, or with
// Resume lets it back in its old place. Either clears its backoff.
type SuspendWorkload struct {
	Job    model.JobKey
	Resume bool `cbor:",omitempty"`
}

func (c SuspendWorkload) apply(tx *Txn) error {
	w, err := findWorkload(tx, c.Job)
	if err != nil {
		return err
	}
	tx.updateWorkload(w, func(w *model.Workload) {
		w.Requeues, w.RequeueAt = 0, time.Time{}
		w.Suspend = cmp.Or(w.Suspend, model.ReasonSuspended)
		if c.Resume {
			w.Suspend = ""
		}
	})
	tx.evaluateForCaller(c.Job, model.TriggerWorkload, 0)
	return nil
}

// AnswerCheck records a controller's verdict on a workload that holds quota.
type AnswerCheck struct {
	Job model.JobKey
	// Answer gives Name, State, Message and RequeueAfter.
	Answer model.WorkloadCheck
	// Evictions, if set, must equal the workload's, so that an answer meant for
	// one reservation cannot admit the next.
	Evictions *int `cbor:",omitempty"`
}

func (c AnswerCheck) apply(tx *Txn) error {
	w, err := findWorkload(tx, c.Job)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(w.Checks, func(check model.WorkloadCheck) bool { return check.Name == c.Answer.Name })
	switch {
	case !slices.Contains([]model.Verdict{model.VerdictPending, model.VerdictReady, model.VerdictRetry, model.VerdictRejected}, c.Answer.State):
		return fmt.Errorf("%w: State is %q; it must be pending, ready, retry or rejected", ErrInvalid, c.Answer.State)
	case c.Answer.RequeueAfter < 0 || c.Answer.RequeueAfter > 0 && c.Answer.State != model.VerdictRetry:
		return fmt.Errorf("%w: RequeueAfter is for a retry only, and cannot be negative", ErrInvalid)
	case w.Admission == nil || w.Phase == model.WorkloadEvicting || c.Evictions != nil && *c.Evictions != w.Evictions:
		return fmt.Errorf("%w: job %q no longer has the reservation that was checked", ErrConflict, c.Job.ID)
	case at < 0:
		return fmt.Errorf("admission check %q of job %q %w", c.Answer.Name, c.Job.ID, ErrNotFound)
	}
	tx.updateWorkload(w, func(w *model.Workload) {
		c.Answer.Retries, c.Answer.ChangedAt = w.Checks[at].Retries, tx.now
		w.Checks = slices.Clone(w.Checks)
		w.Checks[at] = c.Answer
	})
	tx.wake(c.Job, model.TriggerWorkload)
	return nil
}

// awaitsNewVersion reports whether a job holds an admission that does not cover its current version.
func awaitsNewVersion(r Reader, job *jobstate.Record) bool {
	held := model.Value(Workload(r, job.Key())).Admission
	return held != nil && held.SpecIndex != job.Spec().JobModifyIndex
}
