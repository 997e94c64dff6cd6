package model

import (
	"strconv"
	"strings"
	"time"
)

// DesiredStatus is what the scheduler wants of an allocation.
type DesiredStatus string

// The desired statuses.
const (
	DesiredRun   DesiredStatus = "run"
	DesiredStop  DesiredStatus = "stop"
	DesiredEvict DesiredStatus = "evict"
)

// ClientStatus is what is known of an allocation on its node.
type ClientStatus string

// The client statuses. Only servers set lost and unknown.
const (
	ClientPending  ClientStatus = "pending"
	ClientRunning  ClientStatus = "running"
	ClientComplete ClientStatus = "complete"
	ClientFailed   ClientStatus = "failed"
	ClientLost     ClientStatus = "lost"
	ClientUnknown  ClientStatus = "unknown"
)

// Ended reports whether the status is final.
func (s ClientStatus) Ended() bool {
	return s == ClientComplete || s == ClientFailed || s == ClientLost
}

// Allocation is one member of a task group on one node.
type Allocation struct {
	ID        string
	Namespace string
	EvalID    string
	Name      string
	NodeID    string
	NodeName  string
	JobID     string
	TaskGroup string
	// Job is the spec that the allocation runs, shared with its siblings. It is
	// stored once, under SpecIndex, and stays while any allocation names it.
	Job       *Job `cbor:"-"`
	SpecIndex uint64

	AllocatedResources *AllocatedResources `cbor:",omitempty"`
	Metrics            *AllocMetrics       `cbor:",omitempty"`
	// Hold is set while the allocation is only a reservation: its room is kept,
	// but its node has not been told of it.
	Hold *Hold `json:",omitempty"`
	// Member is set if the job is a gang.
	Member *GangMember `json:",omitempty"`

	DesiredStatus      DesiredStatus
	DesiredDescription string            `cbor:",omitempty"`
	DesiredTransition  DesiredTransition `cbor:",omitzero"`

	ClientStatus      ClientStatus
	ClientDescription string                `cbor:",omitempty"`
	TaskStates        map[string]*TaskState `cbor:",omitempty"`
	NetworkStatus     *AllocNetworkStatus   `cbor:",omitempty"`
	// Interrupted marks an allocation that was stopped before its work was done.
	// Its client status may be complete, but it did not succeed.
	Interrupted bool `cbor:",omitempty"`
	// TimedOut marks one that was stopped by max_run_duration. It is not replaced.
	TimedOut bool `cbor:",omitempty"`
	// Requeued marks one that was stopped because its workload lost its admission, and
	// GangFailed one that was stopped because another member had failed.
	Requeued   bool `json:",omitempty"`
	GangFailed bool `json:",omitempty"`
	// SilentSince is when the servers lost touch with its node, in Unix nanoseconds.
	SilentSince int64 `json:",omitempty"`
	// Predecessors counts the allocations that its member had before, by way of PreviousAllocation.
	Predecessors int `json:",omitempty"`
	// StartTime and EndTime are when it was first reported running, and ended.
	StartTime int64 `json:",omitempty"`
	EndTime   int64 `json:",omitempty"`
	// Run is when its node says that it ran. [Allocation.RunSpan] fills in the rest.
	Run      Span         `cbor:",omitzero" json:",omitzero"`
	Account  *Account     `json:",omitempty"`
	Activity *GPUActivity `json:",omitempty"`
	// Steps are in order of their numbers.
	Steps []*Step `json:",omitempty"`

	DeploymentID     string                 `cbor:",omitempty"`
	DeploymentStatus *AllocDeploymentStatus `cbor:",omitempty"`

	PreviousAllocation    string             `cbor:",omitempty"`
	NextAllocation        string             `cbor:",omitempty"`
	FollowupEvalID        string             `cbor:",omitempty"`
	RescheduleTracker     *RescheduleTracker `cbor:",omitempty"`
	PreemptedAllocations  []string           `cbor:",omitempty"`
	PreemptedByAllocation string             `cbor:",omitempty"`

	CreateIndex uint64
	ModifyIndex uint64
	// AllocModifyIndex moves only with changes that the node must hear of.
	AllocModifyIndex uint64
	CreateTime       int64
	ModifyTime       int64
}

// Hold says what a reserved allocation waits for.
type Hold struct {
	// Allocs are stopping. They are its predecessor, or use room that it needs.
	Allocs []string
}

// AllocName returns the name of the member of a group that has this index.
func AllocName(jobID, group string, index int) string {
	return jobID + "." + group + "[" + strconv.Itoa(index) + "]"
}

// Index returns the member's number within its group.
func (a *Allocation) Index() int {
	digits := strings.TrimSuffix(a.Name[strings.LastIndexByte(a.Name, '[')+1:], "]")
	index, _ := strconv.Atoi(digits) // names come from AllocName
	return index
}

// JobKey returns the key of the allocation's job.
func (a *Allocation) JobKey() JobKey { return JobKey{a.Namespace, a.JobID} }

// SpecKey names the allocation's spec among those of all jobs. SpecIndex alone does
// not, because one Raft entry can write versions of several.
func (a *Allocation) SpecKey() string {
	return strconv.FormatUint(a.SpecIndex, 10) + "/" + a.Namespace + "/" + a.JobID
}

// Group returns the spec of the allocation's task group.
func (a *Allocation) Group() *TaskGroup { return a.Job.Group(a.TaskGroup) }

// Ended reports whether the allocation is over, and so holds no resources.
func (a *Allocation) Ended() bool { return a.ClientStatus.Ended() }

// Live reports whether the allocation has neither ended nor been told to stop.
func (a *Allocation) Live() bool { return a.DesiredStatus == DesiredRun && !a.Ended() }

// Stopping reports whether the allocation has been told to stop and has yet to.
func (a *Allocation) Stopping() bool { return a.DesiredStatus != DesiredRun && !a.Ended() }

// Displaced reports whether the allocation was told to stop so as to make room, or to move, and will run again.
func (a *Allocation) Displaced() bool {
	return a.DesiredStatus == DesiredEvict || a.Requeued || a.DesiredStatus == DesiredStop && a.DesiredTransition.Migrate
}

// Succeeded reports whether the allocation ran its work to a good end.
func (a *Allocation) Succeeded() bool { return a.ClientStatus == ClientComplete && !a.Interrupted }

// Canary reports whether the allocation is a canary that awaits promotion.
func (a *Allocation) Canary() bool { return a.DeploymentStatus != nil && a.DeploymentStatus.Canary }

// Health reports whether the allocation was judged healthy, and whether it was judged at all.
func (a *Allocation) Health() (healthy, known bool) {
	if a.DeploymentStatus == nil || a.DeploymentStatus.Healthy == nil {
		return false, false
	}
	return *a.DeploymentStatus.Healthy, true
}

// DesiredTransition is a request to the scheduler about one allocation.
type DesiredTransition struct {
	// Migrate asks for it to be stopped and replaced: a drain, or "alloc stop".
	Migrate bool `cbor:",omitempty"`
	// ForceReschedule replaces a failed allocation whatever its policy says.
	ForceReschedule bool `cbor:",omitempty"`
	NoShutdownDelay bool `cbor:",omitempty"`
	// Kill ends a stopping allocation at once, whatever is left of its delays and timeouts.
	Kill bool `json:",omitempty"`

	Reschedule Blank[any] `model:"server" cbor:"-"`
}

// AllocDeploymentStatus is an allocation's health for a deployment or a drain.
type AllocDeploymentStatus struct {
	Healthy     *bool
	Timestamp   time.Time
	Canary      bool
	ModifyIndex uint64
}

// AllocNetworkStatus describes an allocation's own network namespace.
type AllocNetworkStatus struct {
	InterfaceName string
	Address       string
	DNS           *DNSConfig
}

// RescheduleTracker lists the recent failures that led to an allocation.
type RescheduleTracker struct {
	Events []*RescheduleEvent
}

// RescheduleEvent is one replacement of a failed allocation.
type RescheduleEvent struct {
	RescheduleTime int64
	PrevAllocID    string
	PrevNodeID     string
	Delay          time.Duration
}

// AllocMetrics explains a placement, or why there was none.
type AllocMetrics struct {
	NodesEvaluated     int
	NodesFiltered      int            `cbor:",omitempty"`
	NodesInPool        int            `cbor:",omitempty"`
	NodesAvailable     map[string]int `cbor:",omitempty"` // by datacenter
	ClassFiltered      map[string]int `cbor:",omitempty"`
	ConstraintFiltered map[string]int `cbor:",omitempty"`
	NodesExhausted     int            `cbor:",omitempty"`
	ClassExhausted     map[string]int `cbor:",omitempty"`
	DimensionExhausted map[string]int `cbor:",omitempty"`
	CoalescedFailures  int            `cbor:",omitempty"`

	AllocationTime                                            Blank[int] `model:"server" cbor:"-"`
	QuotaExhausted, ResourcesExhausted, ScoreMetaData, Scores Blank[any] `model:"server" cbor:"-"`
}
