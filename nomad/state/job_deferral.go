package state

import (
	"fmt"
	"iter"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// This file keeps a job from starting while it is held, before its start time, and while a
// singleton of its name is ahead of it.

func init() { register[BeginJobs]("job-begin") }

// roleTimed is that of the jobs which wait for their start time.
const roleTimed = "timed"

func roleSingleton(spec *model.Job) string {
	return Key(Key("singleton", spec.Namespace), Key(spec.Owner, spec.Name))
}

// TimedJobs returns the jobs that wait for their start time, and are not held.
func TimedJobs(r Reader) iter.Seq[*jobstate.Record] { return jobsByRole.Find(r, roleTimed) }

func (tx *Txn) isEarly(spec *model.Job) bool { return spec.Hold || spec.StartTime().After(tx.now) }

func (tx *Txn) defers(job *jobstate.Record) bool { return tx.isEarly(job.Spec()) && !job.Halted() }

// checkDeferral refuses to defer a job that has members on nodes. old is nil for a new job.
func (tx *Txn) checkDeferral(spec *model.Job, old *jobstate.Record) error {
	if old != nil && old.Live > 0 && !spec.Stop && tx.isEarly(spec) {
		return fmt.Errorf("%w: job %q has started, so it can be neither held nor given a later start", ErrInvalid, spec.ID)
	}
	return nil
}

// awaitNamesakes makes a singleton wait for the end of those of its name and owner that are older, or that run.
func (tx *Txn) awaitNamesakes(job *jobstate.Record) {
	spec := job.Spec()
	if !spec.Singleton || job.Halted() {
		return
	}
	for other := range jobsByRole.Find(tx, roleSingleton(spec)) {
		if id := other.Spec().ID; id != spec.ID && (other.Spec().Number < spec.Number || other.Unended > 0) {
			job.Awaiting = append(slices.Clip(job.Awaiting), &model.Dependency{JobID: id, Condition: model.AfterEnd})
		}
	}
}

// BeginJobs lets jobs start whose start time has come. It passes over any other.
type BeginJobs struct {
	Jobs []model.JobKey
}

func (c BeginJobs) apply(tx *Txn) error {
	for _, key := range c.Jobs {
		if job := Job(tx, key); job != nil && job.Deferred && !tx.defers(job) {
			tx.editJob(key).Deferred = false
			tx.wake(key, model.TriggerDependency)
		}
	}
	return nil
}
