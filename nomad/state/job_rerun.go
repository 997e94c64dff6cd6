package state

import (
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// Rerun says which members of a finished job run again.
type Rerun struct {
	// OnlyFailed leaves out those that succeeded in the job's last run.
	OnlyFailed bool `cbor:",omitempty"`
}

// amend stores a version that the server made from the job's own, to extend it or to run it again.
// old is nil if the job has been collected.
func (c RegisterJob) amend(tx *Txn, spec *model.Job, old *jobstate.Record) error {
	switch {
	case c.WhileLive && (old == nil || old.Over() || old.Spec().Stop || old.Verdict != ""):
		return fmt.Errorf("%w: job %q has ended", ErrConflict, spec.ID)
	case c.Rerun != nil && old != nil && old.Result == "":
		return fmt.Errorf("%w: job %q has not finished; wait for its end, or stop it first", ErrConflict, spec.ID)
	}
	var done jobstate.Members
	var err error
	if model.Value(c.Rerun).OnlyFailed {
		if done, err = succeededLast(tx, spec); err != nil {
			return err
		}
	}
	checked := old
	if spec.Dispatched {
		checked = nil // users cannot update such a job, but this changes nothing that it was dispatched with
	}
	if err := tx.checkJob(spec, checked); err != nil {
		return err
	}
	job := tx.addVersion(spec, c.Submission, c.Rerun != nil)
	if c.Rerun != nil {
		job.DoneElsewhere = done
	}
	tx.evaluateForCaller(spec.Key(), model.TriggerRegister, 0)
	return nil
}

// succeededLast returns the members that succeeded in a job's last run, in which others did not.
func succeededLast(r Reader, spec *model.Job) (jobstate.Members, error) {
	var last *model.FinishedJob
	for run := range FinishedRuns(r, spec.Key()) {
		last = run
	}
	switch {
	case last == nil:
		return nil, fmt.Errorf("%w: nothing is remembered of how job %q ended; run all of it again", ErrInvalid, spec.ID)
	case last.Result == model.JobSucceeded:
		return nil, fmt.Errorf("%w: job %q succeeded, so it has no failed members", ErrInvalid, spec.ID)
	case spec.Gang != nil: // it fails as one
		return nil, nil
	}
	done := jobstate.Members{}
	for _, group := range last.Groups {
		if group.Succeeded == 0 {
			continue
		}
		indexes, err := indexset.Parse(group.SucceededIndexes)
		if err != nil {
			return nil, fmt.Errorf("%w: it is not known which members of job %q succeeded; run all of it again", ErrInvalid, spec.ID)
		}
		for index := range indexes.From(0) {
			done.Add(group.Name, index)
		}
	}
	if len(done) == 0 {
		return nil, nil
	}
	return done, nil
}

// listSucceeded adds to the record of a job that did not succeed what a rerun of its failed members needs.
func (tx *Txn) listSucceeded(f *model.FinishedJob, job *jobstate.Record, allocs []*model.Allocation) {
	if spec := job.Spec(); tx.format1 || f.Result == model.JobSucceeded || spec.Type != model.JobBatch || spec.Gang != nil {
		return
	}
	done := job.DoneElsewhere.Union(nil)
	for _, a := range allocs {
		if a.Succeeded() {
			done.Add(a.TaskGroup, a.Index())
		}
	}
	for i := range f.Groups {
		// A list that is too long to be read back is not worth its memory.
		if list := done.Indexes(f.Groups[i].Name).String(); len(list) <= indexset.MaxText {
			f.Groups[i].SucceededIndexes = list
		}
	}
}
