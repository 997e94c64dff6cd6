// Package reconcile says what should run: it compares a job with its allocations
// and returns the difference. It never picks nodes.
//
// Each member of a job has a slot: an index of a group, or a node of a system job.
// [Job] sorts the allocations into their slots and stops those that have none. It then
// updates in place the holders that can be, and makes a [PlacementRequest] for each vacant
// slot and each outdated holder, as far as parallelism and the deployment allow.
//
// Take a service of 3 in which member 1 has failed. Slots 0 and 2 are held. Slot 1 is held
// by the failed allocation until its reschedule delay ends, which the result gives as
// WakeAt. From then on it is vacant, and the result has one request, for index 1.
//
// Invariants:
//   - A member of a batch job that has succeeded in this run is never requested again.
//   - Applying the result and reconciling again requests nothing more, until a
//     report arrives or WakeAt has come.
//   - With a [Tracker], the work is in proportion to the members that run, not to the job's count.
package reconcile

import (
	"cmp"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

// Input is a job and its surroundings.
type Input struct {
	// Job is nil once the job has been purged.
	Job *jobstate.Record
	// Allocs is all of the job's allocations, or with Progress those that [Tracker.Open] returned.
	Allocs   []*model.Allocation
	Progress *Progress
	// Limit, unless it is zero, bounds the requests for the vacant slots of each batch group.
	// [Result.ListMore] gives the rest.
	Limit      int
	Deployment *model.Deployment // the latest, if any
	View       *placement.View
	// Shape returns the shape of a group in one version of the job.
	Shape func(*model.Job, *model.TaskGroup) *placement.Shape
	// Ended reports whether an allocation of any job has ended, or is gone.
	Ended func(allocID string) bool
	NewID func() string
	Now   time.Time
}

// PlacementRequest is a member that needs a node.
type PlacementRequest struct {
	// Spec is the version to run, and Group is one of its groups.
	Spec  *model.Job
	Group *model.TaskGroup
	Index int
	// Node is set for a job that runs on every node.
	Node *placement.Node
	// Previous is the allocation that it replaces. If that is Outdated, it runs
	// on until the replacement has a node.
	Previous     *model.Allocation
	Outdated     bool
	Canary       bool
	Reschedule   *model.RescheduleTracker
	DeploymentID string
}

// Stop is an allocation that should stop.
type Stop struct {
	Alloc  *model.Allocation
	Reason string
	Kind   plan.StopKind
}

// Result is the difference between what runs and what should.
type Result struct {
	Stops    []Stop
	Updates  []*model.Allocation // in place
	Releases []*model.Allocation
	// Requests has those of one group together.
	Requests []PlacementRequest
	// Queued counts the members that wait for something other than a node.
	Queued map[string]int
	// NoFeasibleNode lists the groups of a per-node job that no node suits.
	NoFeasibleNode []*model.TaskGroup
	// Delayed are failed allocations that wait out a backoff, the first until RetryAt.
	Delayed []*model.Allocation
	RetryAt time.Time
	WakeAt  time.Time
	// LacksCanaryQuota says that canaries were withheld, whose quota is asked for once the deployment is stored.
	LacksCanaryQuota bool
	// RevertTo is the version that a deployment which has just failed goes back to.
	RevertTo *uint64
	// Changes counts the above for people.
	Changes map[string]*model.DesiredUpdates

	in       Input
	rollout  *rollout
	restarts map[versionOfGroup]bool
	unlisted map[string]*unlisted // by group
}

type versionOfGroup struct {
	specIndex uint64
	group     string
}

// Why allocations are stopped, in Nomad's words where it has them.
const (
	reasonMigrating     = "alloc is being migrated"
	reasonTainted       = "alloc not needed as node is tainted"
	reasonReconnected   = "alloc not needed due to disconnected client reconnect"
	reasonLost          = "alloc is lost since its node stayed disconnected"
	reasonRequeued      = "it reached max_run_duration, and goes back in line"
	reasonTimedOut      = "it ran longer than max_run_duration"
	reasonMemberStopped = "the member was stopped for good"
	// ReasonNotNeeded is for an allocation that the job has no slot for.
	ReasonNotNeeded = "alloc not needed due to job update"
	// ReasonUpdated is for an outdated allocation whose replacement has a node.
	ReasonUpdated = "alloc is being updated due to job update"
	// ReasonRescheduled is for a failed allocation whose replacement has a node.
	ReasonRescheduled = "alloc was rescheduled because it failed"
)

// Job reconciles one job.
func Job(in Input) *Result {
	r := &Result{in: in, Changes: map[string]*model.DesiredUpdates{}}
	runs := in.Job != nil && !in.Job.Halted()
	byGroup := map[string][]*model.Allocation{}
	if runs {
		for _, group := range in.Job.Spec().TaskGroups {
			byGroup[group.Name] = nil
		}
	}
	for _, a := range in.Allocs {
		siblings, wanted := byGroup[a.TaskGroup]
		switch {
		case wanted && in.Job.Owns(a):
			byGroup[a.TaskGroup] = append(siblings, a)
		case a.Live():
			r.stop(a, ReasonNotNeeded)
		}
	}
	if !runs {
		return r
	}
	spec := in.Job.Spec()
	r.rollout = r.reviewDeployment(byGroup)
	for _, group := range spec.TaskGroups {
		r.changes(group.Name)
		switch allocs := byGroup[group.Name]; {
		case in.Job.Waits():
			r.queue(group, allMembers(in.Job, group).wantedCount)
		case spec.Type.PerNode():
			r.perNode(group, allocs)
		default:
			r.counted(group, allocs)
		}
	}
	r.releaseHolds()
	return r
}

func (r *Result) changes(group string) *model.DesiredUpdates {
	if r.Changes[group] == nil {
		r.Changes[group] = &model.DesiredUpdates{}
	}
	return r.Changes[group]
}

func (r *Result) stop(a *model.Allocation, reason string) {
	r.Stops = append(r.Stops, Stop{Alloc: a, Reason: reason})
	if reason == reasonMigrating {
		r.changes(a.TaskGroup).Migrate++
	} else if !a.Ended() {
		r.changes(a.TaskGroup).Stop++
	}
}

func (r *Result) queue(group *model.TaskGroup, members int) {
	if members == 0 {
		return
	}
	if r.Queued == nil {
		r.Queued = map[string]int{}
	}
	r.Queued[group.Name] += members
}

// due reports whether a moment has come. If not, the job will be woken then.
func (r *Result) due(at time.Time) bool {
	r.wakeAt(at)
	return !at.After(r.in.Now)
}

// wakeAt has the job looked at again at this moment, unless it has passed.
func (r *Result) wakeAt(at time.Time) {
	if at.After(r.in.Now) {
		r.WakeAt = earliest(r.WakeAt, at)
	}
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

// current reports whether an allocation runs the job's current version.
func (r *Result) current(a *model.Allocation) bool {
	return a.SpecIndex == r.in.Job.Spec().JobModifyIndex
}

// needsRestart reports whether an allocation of an earlier version cannot take the current one in place.
func (r *Result) needsRestart(a *model.Allocation) bool {
	key := versionOfGroup{a.SpecIndex, a.TaskGroup}
	restart, known := r.restarts[key]
	if !known {
		if r.restarts == nil {
			r.restarts = map[versionOfGroup]bool{}
		}
		restart = jobspec.NeedsRestart(a.Job, r.in.Job.Spec(), a.TaskGroup)
		r.restarts[key] = restart
	}
	return restart
}

func (r *Result) updateInPlace(a *model.Allocation) {
	r.Updates = append(r.Updates, a)
	r.changes(a.TaskGroup).InPlaceUpdate++
}

// releaseHolds lets held allocations go to their nodes once what they waited for has ended.
func (r *Result) releaseHolds() {
	var leaving map[*model.Allocation]bool
	for _, a := range r.in.Allocs {
		if a.Hold == nil || !a.Live() || slices.ContainsFunc(a.Hold.Allocs, func(id string) bool { return !r.in.Ended(id) }) {
			continue
		}
		if leaving == nil {
			leaving = r.leaving()
		}
		if !leaving[a] {
			r.Releases = append(r.Releases, a)
		}
	}
}

func (r *Result) leaving() map[*model.Allocation]bool {
	leaving := make(map[*model.Allocation]bool, len(r.Stops))
	for _, stop := range r.Stops {
		leaving[stop.Alloc] = true
	}
	return leaving
}

// Staying returns the job's allocations that are live and not among the stops.
func (r *Result) Staying() []*model.Allocation {
	leaving := r.leaving()
	return slices.DeleteFunc(slices.Clone(r.in.Allocs), func(a *model.Allocation) bool {
		return !a.Live() || leaving[a] || a.ClientStatus == model.ClientUnknown
	})
}

// newer returns the later of two allocations. The first may be nil.
func newer(a, b *model.Allocation) *model.Allocation {
	if a == nil || cmp.Or(cmp.Compare(b.CreateIndex, a.CreateIndex), cmp.Compare(b.ID, a.ID)) > 0 {
		return b
	}
	return a
}
