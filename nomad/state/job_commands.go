package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

func init() {
	register[StopJob]("job-stop")
	register[RevertJob]("job-revert")
	register[ScaleJob]("job-scale")
	register[SetJobStability]("job-stability")
	register[EvaluateJob]("job-evaluate")
}

const maxScalingEvents = 20 // for each group

func findJob(r Reader, key model.JobKey) (*jobstate.Record, error) {
	if job := Job(r, key); job != nil {
		return job, nil
	}
	return nil, fmt.Errorf("job %q %w", key.ID, ErrNotFound)
}

// WithCount returns a job in which one group has another count.
func WithCount(spec *model.Job, group string, count int) *model.Job {
	spec = edit(spec)
	spec.TaskGroups = slices.Clone(spec.TaskGroups)
	for i, g := range spec.TaskGroups {
		if g.Name == group {
			spec.TaskGroups[i] = edit(g)
			spec.TaskGroups[i].Count = &count
		}
	}
	return spec
}

// StopJob stops a job, and with Purge forgets it. A job that does not exist is no error.
type StopJob struct {
	Job             model.JobKey
	Purge           bool `cbor:",omitempty"`
	NoShutdownDelay bool `cbor:",omitempty"`
	EvalPriority    int  `cbor:",omitempty"`
}

func (c StopJob) apply(tx *Txn) error {
	if err := checkRunsHere(tx, c.Job, "no_shutdown_delay"); err != nil && c.NoShutdownDelay {
		return err
	}
	if job := Job(tx, c.Job); job != nil && !job.Spec().Stop {
		spec := edit(job.Spec())
		spec.Stop = true
		tx.addVersion(tx.amended(spec), job.Versions[0].Submission, false)
	}
	if c.NoShutdownDelay {
		for a := range AllocsOfJob(tx, c.Job) {
			if !a.Ended() {
				tx.updateAlloc(a, tellNode, func(a *model.Allocation) { a.DesiredTransition.NoShutdownDelay = true })
			}
		}
	}
	tx.evaluateForCaller(c.Job, model.TriggerDeregister, c.EvalPriority)
	if job := tx.editJob(c.Job); job != nil && c.Purge {
		if job.Result == "" {
			tx.finishJob(job)
		}
		tx.closeEval(job.BlockedEval, model.EvalCanceled)
		tx.closeEval(job.DelayedEval, model.EvalCanceled)
		tx.deleteJob(c.Job)
	}
	return nil
}

// RevertJob makes an earlier version the current one again.
type RevertJob struct {
	Job                 model.JobKey
	Version             uint64
	EnforcePriorVersion *uint64 `cbor:",omitempty"`
	Submitter           string  `cbor:",omitempty"`
}

func (c RevertJob) apply(tx *Txn) error {
	job, err := findJob(tx, c.Job)
	if err != nil {
		return err
	}
	current := job.Spec().Version
	target, ok := job.Version(c.Version)
	switch {
	case c.EnforcePriorVersion != nil && *c.EnforcePriorVersion != current:
		return conflictf("Current job has version %d; enforcing version %d", current, *c.EnforcePriorVersion)
	case c.Version == current:
		return fmt.Errorf("%w: version %d is the current one", ErrInvalid, current)
	case !ok:
		return fmt.Errorf("version %d of job %q %w", c.Version, c.Job.ID, ErrNotFound)
	}
	spec := edit(WithRunTimes(tx, target.Spec))
	if c.Submitter != "" {
		spec.Submitter, spec.Sponsor = c.Submitter, ""
	}
	if err := cmp.Or(tx.checkJob(spec, job), checkNotGuest(tx, c.Job)); err != nil {
		return err
	}
	tx.addVersion(spec, target.Submission, true)
	tx.evaluateForCaller(c.Job, model.TriggerRegister, 0)
	return nil
}

// ScaleJob records a scaling event and, if it has a count, sets the group's.
type ScaleJob struct {
	Job   model.JobKey
	Group string
	// Event gives Count, Message, Error and Meta.
	Event model.ScalingEvent
	// EnforceIndex is the JobModifyIndex of the version that the count was checked against.
	EnforceIndex *uint64 `cbor:",omitempty"`
	// Submission is the text of the version that a new count makes.
	Submission *model.JobSubmission `cbor:",omitempty"`
}

func (c ScaleJob) apply(tx *Txn) error {
	job, err := findJob(tx, c.Job)
	if err != nil {
		return err
	}
	group := job.Spec().Group(c.Group)
	if group == nil {
		return fmt.Errorf("%w: job %q has no group %q", ErrInvalid, c.Job.ID, c.Group)
	}
	if err := cmp.Or(checkEnforcedIndex(job, c.EnforceIndex), checkNotGuest(tx, c.Job)); err != nil {
		return err
	}
	event := c.Event
	event.PreviousCount, event.Time, event.CreateIndex = *group.Count, tx.now.UnixNano(), tx.Index()
	if event.Count != nil {
		if *event.Count != *group.Count {
			tx.addVersion(tx.amended(WithCount(job.Spec(), c.Group, *event.Count)), c.Submission, false)
		}
		tx.evaluateForCaller(c.Job, model.TriggerScaling, 0)
		event.EvalID = new(tx.result.EvalID)
	}
	job = tx.editJob(c.Job)
	earlier := job.ScalingEvents[c.Group]
	job.ScalingEvents = maps.Collect(maps.All(job.ScalingEvents))
	job.ScalingEvents[c.Group] = append([]model.ScalingEvent{event}, earlier[:min(len(earlier), maxScalingEvents-1)]...)
	return nil
}

// SetJobStability says whether a version is one to revert to.
type SetJobStability struct {
	Job     model.JobKey
	Version uint64
	Stable  bool
}

func (c SetJobStability) apply(tx *Txn) error {
	job, err := findJob(tx, c.Job)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(job.Versions, func(v jobstate.Version) bool { return v.Spec.Version == c.Version })
	if i < 0 {
		return fmt.Errorf("version %d of job %q %w", c.Version, c.Job.ID, ErrNotFound)
	}
	job = tx.editJob(c.Job)
	job.Versions = slices.Clone(job.Versions)
	job.Versions[i].Stable = c.Stable
	return nil
}

// EvaluateJob has the scheduler look at a job again.
type EvaluateJob struct {
	Job model.JobKey
	// ForceReschedule replaces failed allocations whatever their policy says.
	ForceReschedule bool `cbor:",omitempty"`
}

func (c EvaluateJob) apply(tx *Txn) error {
	job, err := findJob(tx, c.Job)
	if err != nil {
		return err
	}
	if job.Spec().IsParent() {
		return fmt.Errorf("%w: job %q only launches other jobs, so there is nothing to evaluate", ErrInvalid, c.Job.ID)
	}
	if err := checkRunsHere(tx, c.Job, "a forced reschedule"); err != nil && c.ForceReschedule {
		return err
	}
	for a := range AllocsOfJob(tx, c.Job) {
		if c.ForceReschedule && a.ClientStatus == model.ClientFailed && job.Needs(a) {
			tx.updateAlloc(a, quietly, func(a *model.Allocation) { a.DesiredTransition.ForceReschedule = true })
		}
	}
	tx.evaluateForCaller(c.Job, model.TriggerRegister, 0)
	return nil
}
