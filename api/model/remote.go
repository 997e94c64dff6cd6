package model

import (
	"slices"
	"time"
)

// DispatchMode says which of a queue's worker regions are offered a workload.
type DispatchMode string

// The modes. Empty means all at once.
const (
	DispatchAllAtOnce DispatchMode = "all_at_once"
	// DispatchIncremental adds StepSize regions every StepInterval, in order.
	DispatchIncremental DispatchMode = "incremental"
	// DispatchExternal leaves the choice to an outside controller: see [Nomination].
	DispatchExternal DispatchMode = "external"
)

// The defaults of [QueueDispatch].
const (
	DefaultStepSize          = 3
	DefaultStepInterval      = 5 * time.Minute
	DefaultWorkerLostTimeout = 15 * time.Minute
)

// QueueDispatch makes a queue send its jobs to other regions, the workers. Its own
// region, the manager, charges their quota and runs none of them.
type QueueDispatch struct {
	Regions      []string      `hcl:"regions"`
	Mode         DispatchMode  `hcl:"mode,optional"`
	StepSize     int           `hcl:"step_size,optional"`
	StepInterval time.Duration `hcl:"step_interval,optional"`
	// WorkerLostTimeout is how long a region that runs a job may be out of reach.
	WorkerLostTimeout time.Duration `hcl:"worker_lost_timeout,optional"`
}

// RegionLoss says what becomes of a job whose worker region stays out of reach.
type RegionLoss string

// The choices. Empty means to dispatch again.
const (
	// RegionLossRedispatch may leave the job running twice until the region returns.
	RegionLossRedispatch RegionLoss = "redispatch"
	RegionLossWait       RegionLoss = "wait"
)

// RemoteRun is the manager's record of one attempt to run a job in a worker region.
// Each reservation of the manager's quota begins one.
type RemoteRun struct {
	// Generation is higher for each later attempt.
	Generation uint64
	// Nominated are the regions that an outside controller has chosen.
	Nominated []string `cbor:",omitempty"`
	// Answers says, by region, why it has not taken the job or its newest version.
	Answers map[string]string `cbor:",omitempty"`
	// Region is the winner, once there is one. It has the job's allocations.
	Region string `cbor:",omitempty"`
	// Message is the latest that the winner has said.
	Message          string    `cbor:",omitempty"`
	UnreachableSince time.Time `cbor:",omitzero" json:",omitzero"`
	// Ended says that the winner has stopped running the job, or was given up on.
	Ended bool `cbor:",omitempty"`
	// Events are the latest of this attempt and those before, oldest first.
	Events []RemoteEvent `cbor:",omitempty"`
}

// RemoteEvent is something that happened to a job in a worker region.
type RemoteEvent struct {
	Time       time.Time
	Generation uint64
	Region     string
	Message    string
}

// Live reports whether the winner may be running the job. The run may be nil.
func (r *RemoteRun) Live() bool { return r != nil && r.Region != "" && !r.Ended }

// Nomination names the regions that a workload is to be offered to, in place of
// those named before.
type Nomination struct {
	// Generation, if set, must be that of the workload's [RemoteRun].
	Generation uint64
	Regions    []string
}

// GuestPhase says what a worker region may do for a manager's job.
type GuestPhase string

// The phases.
const (
	// GuestOffered may reserve what is free, but neither starts nor evicts.
	GuestOffered GuestPhase = "offered"
	GuestChosen  GuestPhase = "chosen"
	// GuestEvicted goes back to its manager, and not into the worker's line.
	GuestEvicted GuestPhase = "evicted"
)

// Guest is the worker's record of a manager's job. It is kept until the manager
// has learned how the job ended.
type Guest struct {
	Manager    string
	Generation uint64
	// Version is the job's JobModifyIndex in the manager's region.
	Version uint64
	Phase   GuestPhase
}

// Dispatching reports whether the workload holds quota for a run in another region.
func (w *Workload) Dispatching() bool { return w.Remote != nil && w.Admission != nil }

// Offered reports whether the workload waits for another region to choose this one.
func (w *Workload) Offered() bool { return w.Guest != nil && w.Guest.Phase == GuestOffered }

// Cleared reports whether a reservation waits for neither victims nor admission checks.
func (w *Workload) Cleared() bool {
	return len(w.Admission.Awaits) == 0 && !slices.ContainsFunc(w.Checks, func(c WorkloadCheck) bool { return c.State != VerdictReady })
}
