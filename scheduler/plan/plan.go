// Package plan declares what a scheduling cycle decides. A plan is one Raft
// entry, so these types are part of the storage format.
package plan

import (
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Plan is the outcome of one cycle.
type Plan struct {
	// Previous is the index of the plan before, so a stale leader's plan fails whole.
	Previous uint64
	// Seen is the index of the state that the plan was made from. A job plan fails
	// if something that it depends on has changed since.
	Seen uint64
	// Parts has the plan of each job.
	Parts []*JobPlan
	Usage []*PastUsage `cbor:",omitempty"`
}

// PastUsage is the decayed, weighted usage of a local queue at one time.
type PastUsage struct {
	Queue    model.LocalQueueKey
	Consumed float64
	At       time.Time
}

// JobPlan is what a plan does for one job. It applies whole or not at all.
type JobPlan struct {
	Job model.JobKey
	// SpecIndex is the job's JobModifyIndex, or zero if it has been purged.
	SpecIndex uint64
	// Needs lists the earlier job plans that this one builds on: they stop allocations that it
	// waits for, give up quota that it takes, or write the same workload. It fails with them.
	Needs []int `cbor:",omitempty"`

	// Stops includes the allocations of other jobs that are evicted for this one.
	Stops []Stop `cbor:",omitempty"`
	// Updates are allocations that take the current spec in place.
	Updates []string `cbor:",omitempty"`
	// Releases are held allocations that may now go to their nodes.
	Releases   []string     `cbor:",omitempty"`
	Placements []*Placement `cbor:",omitempty"`

	// Workloads replace the stored ones: the job's own, and those of its victims.
	Workloads []*model.Workload `cbor:",omitempty"`

	// Deployment replaces the stored one of the same ID, or is new.
	Deployment *model.Deployment `cbor:",omitempty"`
	// RevertTo is the version that a failed deployment goes back to.
	RevertTo *uint64 `cbor:",omitempty"`
	// Verdict ends the job, for Reason.
	Verdict model.JobResult `cbor:",omitempty"`
	Reason  string          `cbor:",omitempty"`

	// Evals are the pending evaluations that the job plan answers.
	Evals []string `cbor:",omitempty"`
	// Queued counts, by group, the members that still wait. Unplaced says why
	// those that need a node now found none; the job is then blocked.
	Queued   map[string]int                 `cbor:",omitempty"`
	Unplaced map[string]*model.AllocMetrics `cbor:",omitempty"`
	// Delayed are failed allocations that wait out a backoff, the first until RetryAt.
	Delayed []string  `cbor:",omitempty"`
	RetryAt time.Time `cbor:",omitzero"`
	// WakeAt is when the job must be looked at again, even if nothing happens.
	WakeAt time.Time `cbor:",omitzero"`
}

// Size returns how many allocations the job plan touches.
func (p *JobPlan) Size() int {
	n := len(p.Stops) + len(p.Updates) + len(p.Releases)
	for _, placement := range p.Placements {
		n += len(placement.Members)
	}
	return n
}

// StopKind says what becomes of an allocation that is stopped.
type StopKind uint8

// The kinds of stop.
const (
	// Stopped is an orderly stop. An allocation on a silent node is lost by it.
	Stopped StopKind = iota
	// Evicted makes room for another job. The victim's job is evaluated again.
	Evicted
	// TimedOut ends an allocation for good, for having run too long.
	TimedOut
	// Killed cuts short what is left of the stop of an allocation that is stopping.
	Killed
)

// Stop tells one allocation to stop.
type Stop struct {
	ID     string
	Reason string
	Kind   StopKind `cbor:",omitempty"`
	// For is the allocation that takes an evicted one's room.
	For string `cbor:",omitempty"`
}

// Placement creates allocations for one group. What its members have in common
// is stated once, and stays shared in memory.
type Placement struct {
	Group string
	// SpecIndex names an older version to run than the current one, as when a
	// member is replaced while canaries await promotion.
	SpecIndex    uint64 `cbor:",omitempty"`
	DeploymentID string `cbor:",omitempty"`
	// Run is the run of a gang that the members belong to, from 1.
	Run     int `cbor:",omitempty"`
	Tasks   map[string]*model.AllocatedTaskResources
	DiskMB  int
	Metrics *model.AllocMetrics
	Members []Member
}

// Member is one new allocation. Plans are mostly members, so their keys are numbers.
type Member struct {
	ID     string              `cbor:"1,keyasint"`
	Index  int                 `cbor:"2,keyasint,omitempty"`
	NodeID string              `cbor:"3,keyasint"`
	Ports  []model.PortMapping `cbor:"4,keyasint,omitempty"`
	// Tasks replaces the placement's when the member has cores or devices.
	Tasks      map[string]*model.AllocatedTaskResources `cbor:"5,keyasint,omitempty"`
	Canary     bool                                     `cbor:"6,keyasint,omitempty"`
	Previous   string                                   `cbor:"7,keyasint,omitempty"`
	Reschedule *model.RescheduleTracker                 `cbor:"8,keyasint,omitempty"`
	Hold       *model.Hold                              `cbor:"9,keyasint,omitempty"`
	Preempted  []string                                 `cbor:"10,keyasint,omitempty"`
}

// Rejection says why a job plan was not applied.
type Rejection struct {
	// Part is its place in the plan's Parts.
	Part   int
	Reason string
}
