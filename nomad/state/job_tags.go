package state

import (
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// A tagged version is kept for ever, so a job's tags are bounded.
const maxVersionTags = 100

func init() {
	register[TagVersion]("job-tag")
	register[UntagVersion]("job-untag")
}

// TagVersion names a version of a job, in place of any name that it had.
type TagVersion struct {
	Job model.JobKey
	// Version is nil for the current one.
	Version           *uint64 `cbor:",omitempty"`
	Name, Description string
}

func (c TagVersion) apply(tx *Txn) error {
	job, err := findJob(tx, c.Job)
	if err != nil {
		return err
	}
	i := 0
	if c.Version != nil {
		i = slices.IndexFunc(job.Versions, func(v jobstate.Version) bool { return v.Spec.Version == *c.Version })
	}
	switch other := job.Tagged(c.Name); {
	case i < 0:
		return fmt.Errorf("version %d of job %q %w", *c.Version, c.Job.ID, ErrNotFound)
	case other >= 0 && other != i:
		return fmt.Errorf("%w: version %d already has the tag %q; unset it first", ErrConflict, job.Versions[other].Spec.Version, c.Name)
	case job.Versions[i].Tag == nil && job.TagCount() >= maxVersionTags:
		return fmt.Errorf("%w: the job has %d tags, which is the limit; unset one first", ErrInvalid, maxVersionTags)
	}
	tx.setTag(c.Job, i, &model.JobVersionTag{Name: c.Name, Description: c.Description, TaggedTime: tx.now.UnixNano()})
	return nil
}

// UntagVersion removes a tag. Its version may then go when the next one is stored.
type UntagVersion struct {
	Job  model.JobKey
	Name string
}

func (c UntagVersion) apply(tx *Txn) error {
	job, err := findJob(tx, c.Job)
	if err != nil {
		return err
	}
	i := job.Tagged(c.Name)
	if i < 0 {
		return fmt.Errorf("tag %q of job %q %w", c.Name, c.Job.ID, ErrNotFound)
	}
	tx.setTag(c.Job, i, nil)
	return nil
}

func (tx *Txn) setTag(key model.JobKey, position int, tag *model.JobVersionTag) {
	job := tx.editJob(key)
	job.Versions = slices.Clone(job.Versions)
	job.Versions[position].Tag = tag
}
