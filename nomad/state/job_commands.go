package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
)

func init() {
	register[RegisterJob]("job-register")
	register[StopJob]("job-stop")
	register[RevertJob]("job-revert")
	register[ScaleJob]("job-scale")
	register[SetJobStability]("job-stability")
	register[LaunchJob]("job-launch")
	register[EvaluateJob]("job-evaluate")
}

const (
	maxJobVersions   = 6
	maxScalingEvents = 20 // for each group
)

func findJob(r Reader, key model.JobKey) (*jobstate.Record, error) {
	if job := Job(r, key); job != nil {
		return job, nil
	}
	return nil, fmt.Errorf("job %q %w", key.ID, ErrNotFound)
}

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

// addVersion makes spec, which it takes over, the job's current version. With
// rerun, a job that was over starts afresh.
func (tx *Txn) addVersion(spec *model.Job, submission *model.JobSubmission, rerun bool) *jobstate.Record {
	spec.Version, spec.SubmitTime, spec.JobModifyIndex = 0, tx.now.UnixNano(), tx.Index()
	tx.attribute(spec)
	tx.groups.share(spec)
	job := tx.editJob(spec.Key())
	tx.number(spec, job)
	if job == nil {
		job = &jobstate.Record{CreateIndex: tx.Index(), Groups: map[string]model.TaskGroupSummary{}}
		tx.stageJob(spec.Key(), job)
		tx.failHopelessDependents(spec)
	} else {
		spec.Version = job.Spec().Version + 1
		tx.cancelDeployment(job, spec)
		rerun = rerun && (job.Status == model.JobDead || job.Halted())
		job.Restarted = restartedGroups(job, spec, tx.Index())
		if !spec.Stop {
			job.Result = ""
			if job.Verdict == "" {
				job.Reason = ""
			}
		}
	}
	spec.CreateIndex, spec.ModifyIndex = job.CreateIndex, tx.Index()
	job.Versions = keptVersions(jobstate.Version{Spec: spec, Submission: submission}, job.Versions)
	if rerun && !spec.Stop {
		job.RunIndex, job.LastLaunch = tx.Index(), tx.now
		job.Restarted, job.Stopped = nil, nil
		job.Verdict, job.Reason = "", ""
	}
	job.DoneElsewhere = job.StillCounted(job.DoneElsewhere, tx.Index()-1) // they ran before this version
	if rerun || len(job.Awaiting) > 0 {
		tx.awaitDependencies(job)
	}
	job.Deferred = tx.defers(job)
	for _, g := range spec.TaskGroups {
		if _, counted := job.Groups[g.Name]; !counted {
			job.Groups[g.Name] = model.TaskGroupSummary{}
		}
	}
	maps.DeleteFunc(job.Groups, func(name string, counts model.TaskGroupSummary) bool {
		return spec.Group(name) == nil && counts.Starting+counts.Running+counts.Unknown == 0
	})
	tx.submitWorkload(job)
	return job
}

func restartedGroups(job *jobstate.Record, spec *model.Job, index uint64) map[string]uint64 {
	restarted := map[string]uint64{}
	for _, g := range spec.TaskGroups {
		if job.Spec().Group(g.Name) == nil || jobspec.NeedsRestart(job.Spec(), spec, g.Name) {
			restarted[g.Name] = index
		} else if since := job.Restarted[g.Name]; since > 0 {
			restarted[g.Name] = since
		}
	}
	if len(restarted) == 0 {
		return nil
	}
	return restarted
}

// keptVersions keeps the versions that have a tag, and the newest of the others. The latest
// stable one is among those however old it is, since it is the one to revert to.
func keptVersions(newest jobstate.Version, older []jobstate.Version) []jobstate.Version {
	versions := append([]jobstate.Version{newest}, older...)
	stable := slices.IndexFunc(versions, func(v jobstate.Version) bool { return v.Stable })
	surplus := -maxJobVersions
	for _, v := range versions {
		if v.Tag == nil {
			surplus++
		}
	}
	for i := len(versions) - 1; surplus > 0; i-- {
		if versions[i].Tag == nil && i != stable {
			versions = slices.Delete(versions, i, i+1)
			surplus--
		}
	}
	return versions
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

// LaunchJob makes a child of a periodic or parameterized job. The result's Value
// is the child's ID. If a child with this ID or idempotency token exists, that
// one is returned and nothing is launched.
type LaunchJob struct {
	Parent model.JobKey
	// ParentIndex is the JobModifyIndex of the version that the launch was checked against.
	ParentIndex uint64
	// ChildID is empty for a periodic launch that is skipped.
	ChildID string
	// Due is the time of a scheduled launch. It becomes the parent's LastLaunch.
	Due time.Time `cbor:",omitzero"`

	// The rest describes a dispatch.
	Dispatch         bool              `cbor:",omitempty"`
	Meta             map[string]string `cbor:",omitempty"`
	Payload          []byte            `cbor:",omitempty"`
	IdempotencyToken string            `cbor:",omitempty"`
	Submitter        string            `cbor:",omitempty"`
	Priority         int               `cbor:",omitempty"`
}

func (c LaunchJob) apply(tx *Txn) error {
	parent, err := findJob(tx, c.Parent)
	if err != nil {
		return err
	}
	if parent.Spec().JobModifyIndex != c.ParentIndex {
		return fmt.Errorf("%w: job %q has just changed; try again", ErrConflict, c.Parent.ID)
	}
	if c.Due.After(parent.LastLaunch) {
		tx.editJob(c.Parent).LastLaunch = c.Due
	}
	for child := range jobsByRole.Find(tx, roleDispatchedAs(c.Parent, c.IdempotencyToken)) {
		tx.result.Value = child.Spec().ID
		return nil
	}
	tx.result.Value = c.ChildID
	if c.ChildID == "" || Job(tx, model.JobKey{Namespace: c.Parent.Namespace, ID: c.ChildID}) != nil {
		return nil
	}

	child := edit(WithRunTimes(tx, parent.Spec()))
	child.ID, child.Name, child.ParentID = c.ChildID, c.ChildID, c.Parent.ID
	child.DispatchIdempotencyToken = c.IdempotencyToken
	if c.Submitter != "" {
		child.Submitter, child.Sponsor = c.Submitter, ""
	}
	trigger := model.TriggerRegister
	if c.Dispatch {
		child.Dispatched, child.Payload = true, c.Payload
		child.Priority = cmp.Or(c.Priority, child.Priority)
		child.Meta = maps.Collect(maps.All(child.Meta))
		maps.Copy(child.Meta, c.Meta)
	} else {
		child.Periodic, trigger = nil, model.TriggerPeriodic
	}
	// A schedule's launch has nobody to be refused to, and a dispatch has written nothing yet.
	if err := checkQueueLimits(tx, child); err != nil && c.Dispatch {
		return err
	}
	tx.addVersion(child, nil, true)
	tx.evaluateForCaller(child.Key(), trigger, 0)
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
