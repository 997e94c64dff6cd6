package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/jobstate"
)

// checkDependencies refuses a job that would, through others, wait for itself.
func checkDependencies(tx *Txn, spec *model.Job) error {
	// A new job that none waits for closes no cycle. Without this, submitting a long chain would take quadratic time.
	if len(spec.After) == 0 || Job(tx, spec.Key()) == nil && len(slices.Collect(jobsByRole.Find(tx, roleAwaits(spec.Key())))) == 0 {
		return nil
	}
	seen := map[string]bool{}
	var visit func(path []string, dependencies []*model.Dependency) error
	visit = func(path []string, dependencies []*model.Dependency) error {
		for _, d := range dependencies {
			if d.JobID == spec.ID {
				return fmt.Errorf("%w: the after blocks form a cycle: %s", ErrInvalid, strings.Join(append(path, d.JobID), " -> "))
			}
			if seen[d.JobID] {
				continue
			}
			seen[d.JobID] = true
			if next := Job(tx, model.JobKey{Namespace: spec.Namespace, ID: d.JobID}); next != nil && !next.Spec().Stop {
				if err := visit(append(path, d.JobID), next.Spec().After); err != nil {
					return err
				}
			}
		}
		return nil
	}
	return visit([]string{spec.ID}, spec.After)
}

// awaitDependencies makes a job wait for those of its dependencies that have no
// result yet. One that does not exist may still be submitted.
func (tx *Txn) awaitDependencies(job *jobstate.Record) {
	spec := job.Spec()
	if job.Awaiting = nil; job.Halted() {
		return
	}
	job.Awaiting = spec.After
	for _, d := range spec.After {
		key := model.JobKey{Namespace: spec.Namespace, ID: d.JobID}
		if result := lastResult(tx, key); result != "" {
			resolveDependency(job, d.JobID, result)
		} else if other := Job(tx, key); other != nil {
			failIfHopeless(job, other.Spec())
		}
	}
}

// failIfHopeless fails a job that waits for a result which other, by its kind, never has.
func failIfHopeless(job *jobstate.Record, other *model.Job) {
	i := slices.IndexFunc(job.Awaiting, func(d *model.Dependency) bool { return d.JobID == other.ID })
	if i < 0 {
		return
	}
	condition, kind := job.Awaiting[i].Condition, ""
	switch {
	case other.IsParent() && condition != model.AfterEnd:
		kind = "only launches other jobs"
	case !other.Type.RunsOnce() && other.Gang == nil && condition == model.AfterSuccess:
		kind = fmt.Sprintf("is a %s job, and runs until it is stopped", other.Type)
	default:
		return
	}
	job.Awaiting, job.Verdict = nil, model.JobFailed
	job.Reason = fmt.Sprintf("it needed the %s of job %q, which %s", condition, other.ID, kind)
}

// failHopelessDependents is [failIfHopeless] for the jobs that waited for a new one to be submitted.
func (tx *Txn) failHopelessDependents(spec *model.Job) {
	if spec.Type.RunsOnce() && !spec.IsParent() {
		return
	}
	for stored := range jobsByRole.Find(tx, roleAwaits(spec.Key())) {
		job := tx.editJob(stored.Key())
		if failIfHopeless(job, spec); len(job.Awaiting) == 0 {
			tx.wake(job.Key(), model.TriggerDependency)
		}
	}
}

// lastResult returns how a job ended, even if it has been collected since.
func lastResult(r Reader, key model.JobKey) (result model.JobResult) {
	if job := Job(r, key); job != nil {
		return job.Result
	}
	for run := range FinishedRuns(r, key) {
		result = run.Result
	}
	return result
}

func (tx *Txn) resolveDependents(key model.JobKey, result model.JobResult) {
	for stored := range jobsByRole.Find(tx, roleAwaits(key)) {
		job := tx.editJob(stored.Key())
		if resolveDependency(job, key.ID, result); len(job.Awaiting) == 0 {
			tx.wake(job.Key(), model.TriggerDependency)
		}
	}
}

func resolveDependency(job *jobstate.Record, id string, result model.JobResult) {
	var remaining []*model.Dependency
	for _, d := range job.Awaiting {
		switch {
		case d.JobID != id:
			remaining = append(remaining, d)
		case d.Condition == model.AfterSuccess && result != model.JobSucceeded,
			d.Condition == model.AfterFailure && result != model.JobFailed:
			job.Awaiting, job.Verdict = nil, model.JobFailed
			job.Reason = fmt.Sprintf("it needed the %s of job %q, which ended as %s", d.Condition, id, result)
			return
		}
	}
	job.Awaiting = slices.Clip(remaining)
}
