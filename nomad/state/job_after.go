package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// checkDependencies refuses a job that would, through others, wait for itself. old is nil for a new job.
func checkDependencies(tx *Txn, spec *model.Job, old *jobstate.Record) error {
	if !closesCycle(tx, spec.Key(), addedDependencies(tx, spec, old)) {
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

// addedDependencies returns the IDs of the dependencies that could close a cycle. Those
// that the job had already were checked then, so resubmitting a chain checks nothing.
func addedDependencies(tx *Txn, spec *model.Job, old *jobstate.Record) (ids []string) {
	// Format 1 let a new job close a cycle unless another was still waiting for it. So
	// in its entries, the dependencies that a job had may be part of one.
	if tx.format1 && old == nil && !isAwaited(tx, spec.Key()) {
		return nil
	}
	had := map[string]bool{}
	if old != nil && !old.Spec().Stop && !tx.format1 {
		for _, d := range old.Spec().After {
			had[d.JobID] = true
		}
	}
	for _, d := range spec.After {
		if !had[d.JobID] {
			ids = append(ids, d.JobID)
		}
	}
	return ids
}

func sameDependencies(a, b *model.Job) bool {
	return slices.EqualFunc(a.After, b.After, func(x, y *model.Dependency) bool { return *x == *y })
}

// canStillWait reports whether a job holds neither nodes nor quota, so that new dependencies can keep it waiting.
func (tx *Txn) canStillWait(job *jobstate.Record) bool {
	if tx.format1 {
		return false // its entries read dependencies only at the start of a run
	}
	holdsQuota := model.Value(Workload(tx, job.Key())).Admission != nil
	return job.Deferred || job.Status == model.JobPending && job.Unended == 0 && !holdsQuota
}

func isAwaited(r Reader, job model.JobKey) bool {
	for range jobsByRole.Find(r, roleAwaits(job)) {
		return true
	}
	return false
}

// closesCycle reports whether any of the dependencies comes, through others, after the job.
// It searches up from them and down from the job by turns, and stops when either side
// runs out. A stopped chain that is submitted again, from either end, has one side empty.
func closesCycle(tx *Txn, job model.JobKey, dependencies []string) bool {
	if len(dependencies) == 0 {
		return false
	}
	up, down := dependencies, []string{job.ID}
	above, below := map[string]bool{}, map[string]bool{job.ID: true}
	for _, id := range dependencies {
		above[id] = true
	}
	for len(up) > 0 && len(down) > 0 {
		if below[up[0]] || above[down[0]] {
			return true
		}
		if higher := Job(tx, model.JobKey{Namespace: job.Namespace, ID: up[0]}); higher != nil && !higher.Spec().Stop {
			for _, d := range higher.Spec().After {
				if !above[d.JobID] {
					above[d.JobID] = true
					up = append(up, d.JobID)
				}
			}
		}
		for lower := range jobsByRole.Find(tx, roleAfter(model.JobKey{Namespace: job.Namespace, ID: down[0]})) {
			if id := lower.Spec().ID; !below[id] {
				below[id] = true
				down = append(down, id)
			}
		}
		up, down = up[1:], down[1:]
	}
	return false
}

// awaitDependencies makes a job wait for those of its dependencies that have no
// result yet. One that does not exist may still be submitted.
func (tx *Txn) awaitDependencies(job *jobstate.Record) {
	spec := job.Spec()
	job.Awaiting = nil
	if job.Halted() {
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
	tx.awaitNamesakes(job)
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
		failIfHopeless(job, spec)
		if len(job.Awaiting) == 0 {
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
		resolveDependency(job, key.ID, result)
		if len(job.Awaiting) == 0 {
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
