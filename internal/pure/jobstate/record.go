// Package jobstate holds the stored record of a job: its recent versions, and
// the bookkeeping that the state machine keeps and the scheduler reads.
package jobstate

import (
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
)

// Version is one spec of a job. The spec is shared with allocations and never
// changes, so what does change stands beside it.
type Version struct {
	Spec       *model.Job
	Stable     bool                 `cbor:",omitempty"`
	Submission *model.JobSubmission `cbor:",omitempty"`
	Tag        *model.JobVersionTag `cbor:",omitempty"`
}

// Record is everything that is stored about a job but its allocations,
// evaluations and deployments.
type Record struct {
	// Versions is never empty, and has the newest first.
	Versions []Version

	Status model.JobStatus
	// Result is set once the job is dead and its last allocation has ended.
	Result model.JobResult `cbor:",omitempty"`
	// Verdict ends the job whatever its allocations say.
	Verdict model.JobResult `cbor:",omitempty"`
	// Reason explains Verdict or Result.
	Reason string `cbor:",omitempty"`
	// StatusTime is when Status last changed, in Unix nanoseconds.
	StatusTime int64
	// Awaiting lists the dependencies that are not met yet.
	Awaiting []*model.Dependency `cbor:",omitempty"`
	// Deferred says that the job is held, or that its start time has not come.
	Deferred bool `cbor:",omitempty"`

	// Underway says that the job has started and has not been evicted since. It is kept only for a job with notify blocks.
	Underway bool `cbor:",omitempty"`

	// Whole says that the job is admitted whole, and so has a workload.
	Whole bool `cbor:",omitempty"`
	// RemoteStatus is the job's status while another region runs it.
	RemoteStatus model.JobStatus `cbor:",omitempty"`
	// DoneElsewhere has the members that succeeded in another region in this run, or in the run
	// whose failed members this one repeats. Like those that succeeded here, they do not run again.
	DoneElsewhere Members `cbor:",omitempty"`
	// Stopped has, by group, the members that were stopped for good in this run.
	// StoppedIndex is when it last changed.
	Stopped      map[string]indexset.Set `cbor:",omitempty"`
	StoppedIndex uint64                  `cbor:",omitempty"`

	// RunIndex is when the job was last asked to run from the start, which also
	// fixes its place in line. Restarted has a later index for each group whose
	// tasks have changed since. Work done before those no longer counts.
	RunIndex  uint64
	Restarted map[string]uint64 `cbor:",omitempty"`

	Groups   map[string]model.TaskGroupSummary
	Children model.JobChildrenSummary `cbor:",omitzero"`
	// Live and Unended count allocations that are [model.Allocation.Live], and
	// that are not [model.Allocation.Ended].
	Live, Unended int
	// EndIndex is when one of them last ended.
	EndIndex uint64 `cbor:",omitempty"`
	// CollectedRuns is when those of a batch job ran that were collected before it finished.
	CollectedRuns []model.Span `cbor:",omitempty"`
	// Strays has the IDs of allocations that were given up, and that a reachable node
	// is still stopping. InventoryIndex is when a node's inventory last changed what is
	// known of the job's allocations.
	Strays         []string `cbor:",omitempty"`
	InventoryIndex uint64   `cbor:",omitempty"`

	// PendingEvals counts the evaluations that are ready for the scheduler.
	PendingEvals int    `cbor:",omitempty"`
	BlockedEval  string `cbor:",omitempty"`
	DelayedEval  string `cbor:",omitempty"`
	// WakeIndex and WakeTrigger describe the latest event that the scheduler
	// must see. Events that find an evaluation pending make no other.
	WakeIndex   uint64        `cbor:",omitempty"`
	WakeTrigger model.Trigger `cbor:",omitempty"`
	// WakeAt is the job's next deadline.
	WakeAt time.Time `cbor:",omitzero"`

	DeploymentID  string                          `cbor:",omitempty"` // the latest
	ScalingEvents map[string][]model.ScalingEvent `cbor:",omitempty"` // by group, newest first
	LastLaunch    time.Time                       `cbor:",omitzero"`  // of a periodic job

	CreateIndex uint64
	ModifyIndex uint64
}

// Spec returns the current version as allocations see it, without a status.
func (r *Record) Spec() *model.Job { return r.Versions[0].Spec }

// Key returns the job's namespace and ID.
func (r *Record) Key() model.JobKey { return r.Spec().Key() }

// Job returns the current version as the API shows it.
func (r *Record) Job() *model.Job { return r.Show(r.Versions[0]) }

// Show returns a version as the API shows it.
func (r *Record) Show(v Version) *model.Job {
	job := *v.Spec
	job.Stable, job.Status, job.Result, job.StatusDescription = v.Stable, r.Status, r.Result, r.Reason
	job.VersionTag, job.ModifyIndex = v.Tag, r.ModifyIndex
	return &job
}

// Version returns the version of that number, if it is still kept.
func (r *Record) Version(number uint64) (Version, bool) {
	for _, v := range r.Versions {
		if v.Spec.Version == number {
			return v, true
		}
	}
	return Version{}, false
}

// Tagged returns the position in Versions of the one with this tag, or -1.
func (r *Record) Tagged(name string) int {
	return slices.IndexFunc(r.Versions, func(v Version) bool { return v.Tag != nil && v.Tag.Name == name })
}

// TagCount returns how many versions have a tag. A job with any is not collected.
func (r *Record) TagCount() (n int) {
	for _, v := range r.Versions {
		if v.Tag != nil {
			n++
		}
	}
	return n
}

// Lists reports whether a spec is among the versions that are kept.
func (r *Record) Lists(spec *model.Job) bool {
	v, kept := r.Version(spec.Version)
	return kept && v.Spec.JobModifyIndex == spec.JobModifyIndex
}

// LastStable returns the newest stable version before the current one, or nil.
func (r *Record) LastStable() *model.Job {
	for _, v := range r.Versions[1:] {
		if v.Stable {
			return v.Spec
		}
	}
	return nil
}

// Summary returns the job's counts as the API shows them.
func (r *Record) Summary() *model.JobSummary {
	key := r.Key()
	summary := &model.JobSummary{
		JobID: key.ID, Namespace: key.Namespace, Summary: r.Groups, Children: r.Children,
		CreateIndex: r.CreateIndex, ModifyIndex: r.ModifyIndex,
	}
	if len(r.Stopped) > 0 {
		summary.StoppedMembers = map[string]string{}
		for group, indexes := range r.Stopped {
			summary.StoppedMembers[group] = indexes.String()
		}
	}
	return summary
}

// Queued returns how many members wait for a node or for their turn.
func (r *Record) Queued() (n int) {
	for _, g := range r.Groups {
		n += g.Queued
	}
	return n
}

// Waits reports whether the job is kept from starting by something other than a lack of room.
func (r *Record) Waits() bool { return r.Deferred || len(r.Awaiting) > 0 }

// Halted reports whether nothing of the job should run.
func (r *Record) Halted() bool { return r.Spec().Stop || r.Verdict != "" || r.Spec().IsParent() }

// Over reports whether the job is done with, and may be forgotten. A service that
// is scaled to nothing, or whose members have all failed, is dead but still wanted.
func (r *Record) Over() bool {
	return r.Status == model.JobDead && (r.Halted() || r.Spec().Type.RunsOnce())
}

// Owns reports whether the allocation is this job's, and not that of a purged
// job with the same ID.
func (r *Record) Owns(a *model.Allocation) bool { return a.SpecIndex >= r.CreateIndex }

// InRun reports whether the allocation's outcome counts for the job's present run.
func (r *Record) InRun(a *model.Allocation) bool {
	return a.SpecIndex >= max(r.RunIndex, r.Restarted[a.TaskGroup]) && r.Spec().Group(a.TaskGroup) != nil
}

// Serves reports whether the allocation is a service's member since the service was
// last started. An update that is held back leaves those of earlier versions in charge.
func (r *Record) Serves(a *model.Allocation) bool {
	return a.Job.Type == model.JobService && a.Member == nil && a.SpecIndex >= r.RunIndex && r.Spec().Group(a.TaskGroup) != nil
}

// Needs reports whether this ended allocation still stands for its member: without
// it the member would run again or too soon, or the job's result would be wrong.
func (r *Record) Needs(a *model.Allocation) bool {
	if r.Halted() {
		return false
	}
	// Until a new version has proved itself, a member comes back as its predecessor was.
	if !r.Versions[0].Stable && r.Serves(a) && a.NextAllocation == "" {
		displaced := a.ClientStatus == model.ClientLost || a.DesiredStatus == model.DesiredEvict || a.DesiredTransition.Migrate
		// One with an index beyond its own version's count stands in for a member that was scaled away.
		counted := a.Index() < *r.Spec().Group(a.TaskGroup).Count || a.Index() >= *a.Group().Count
		if a.DesiredStatus == model.DesiredRun || displaced && counted {
			return true
		}
	}
	if !r.InRun(a) {
		return false
	}
	// A sysbatch member cannot move, so one that lost its node leaves the job undone.
	undone := a.Job.Type == model.JobSysBatch && (a.ClientStatus == model.ClientLost || a.DesiredTransition.Migrate)
	// One that timed out is the last of its member, even if it had a stand-in while its node was disconnected.
	return a.Succeeded() && a.Job.Type.RunsOnce() || a.TimedOut || a.NextAllocation == "" && (a.DesiredStatus == model.DesiredRun || undone)
}
