package state

import (
	"cmp"
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
)

func init() { register[RegisterJob]("job-register") }

// RegisterJob stores a job, with its defaults set and validated, as a new version
// unless it is unchanged, and evaluates it.
type RegisterJob struct {
	Job        *model.Job
	Submission *model.JobSubmission `cbor:",omitempty"`
	// EnforceIndex must equal the job's JobModifyIndex, or be zero for a new job.
	EnforceIndex   *uint64 `cbor:",omitempty"`
	EvalPriority   int     `cbor:",omitempty"`
	PreserveCounts bool    `cbor:",omitempty"`
	// WhileLive refuses the version if the job has finished, which it would otherwise start again.
	WhileLive bool `cbor:",omitempty"`
	// Rerun starts a finished job again although it is unchanged.
	Rerun *Rerun `cbor:",omitempty"`
}

func (c RegisterJob) apply(tx *Txn) error {
	spec, old := edit(c.Job), Job(tx, c.Job.Key())
	if err := cmp.Or(checkEnforcedIndex(old, c.EnforceIndex), checkNotGuest(tx, spec.Key())); err != nil {
		return err
	}
	if old != nil {
		was := old.Spec()
		spec.ParentID, spec.Dispatched, spec.Payload = was.ParentID, was.Dispatched, was.Payload
		spec.DispatchIdempotencyToken = was.DispatchIdempotencyToken
		for _, g := range was.TaskGroups {
			if now := spec.Group(g.Name); c.PreserveCounts && now != nil && now.Indexes == "" {
				spec = WithCount(spec, g.Name, *g.Count)
			}
		}
	}
	spec = WithRunTimes(tx, spec)
	if c.WhileLive || c.Rerun != nil {
		return c.amend(tx, spec, old)
	}
	if err := tx.checkJob(spec, old); err != nil {
		return err
	}
	// Submitting a job again is how one that was given up on is tried again.
	if old == nil || old.Verdict != "" && old.Verdict != model.JobSucceeded || !jobspec.Equal(old.Spec(), spec) || changesRights(old, spec) {
		tx.addVersion(spec, c.Submission, true)
	}
	tx.evaluateForCaller(spec.Key(), model.TriggerRegister, c.EvalPriority)
	return nil
}

// conflict is an [ErrConflict] in Nomad's words, which its clients recognize by how they start.
type conflict string

func conflictf(format string, args ...any) error { return conflict(fmt.Sprintf(format, args...)) }

func (c conflict) Error() string { return string(c) }
func (conflict) Unwrap() error   { return ErrConflict }

// changesRights reports whether a job that asks for the same as before must still get a new version,
// for what its submitter's rights made of it. Losing the right to evict waits for a real change.
func changesRights(old *jobstate.Record, spec *model.Job) bool {
	gainsReach := old.Spec().SparesOtherNamespaces && !spec.SparesOtherNamespaces
	return old.Spec().RunsAs != spec.RunsAs || gainsReach && old.Status != model.JobDead
}

func checkEnforcedIndex(job *jobstate.Record, index *uint64) error {
	const prefix = "Enforcing job modify index"
	switch {
	case index == nil, job == nil && *index == 0, job != nil && job.Spec().JobModifyIndex == *index:
		return nil
	case job == nil:
		return conflictf("%s %d: job does not exist", prefix, *index)
	case *index == 0:
		return conflictf("%s 0: job already exists", prefix)
	default:
		return conflictf("%s %d: job exists with conflicting job modify index: %d", prefix, *index, job.Spec().JobModifyIndex)
	}
}

// checkJob validates what depends on the state. old is nil for a new job.
func (tx *Txn) checkJob(spec *model.Job, old *jobstate.Record) error {
	if Namespaces.Get(tx, spec.Namespace) == nil {
		return fmt.Errorf("%w: job %q is in namespace %q, which does not exist", ErrInvalid, spec.ID, spec.Namespace)
	}
	if NodePools.Get(tx, spec.NodePool) == nil {
		return fmt.Errorf("%w: job %q is in node pool %q, which does not exist", ErrInvalid, spec.ID, spec.NodePool)
	}
	if old != nil {
		if err := jobspec.ValidateUpdate(old.Spec(), spec); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	if err := cmp.Or(checkQueueing(tx, spec), checkQueueLimits(tx, spec), tx.checkDeferral(spec, old), checkServiceNames(tx, spec)); err != nil {
		return err
	}
	return checkDependencies(tx, spec, old)
}
