package model

import (
	"cmp"
	"slices"
	"time"
)

// MaxSurveyRows is the most rows that one survey returns.
const MaxSurveyRows = 10_000

// Survey is a sorted window on a table that may be too large to fetch, with
// counts of the whole.
type Survey[Row any] struct {
	// Standings counts the rows that meet every condition but the one on their standing.
	Standings map[Standing]int
	// Total counts those that meet them all. Rows is a part of those.
	Total int
	Rows  []Row
}

// Standing sums up in one word how a job, an allocation or a node is doing. A
// job's result, an allocation's client status and a node's status are standings too.
type Standing string

// The standings that no status has a word for.
const (
	// StandingWaiting is a job that has work to do and runs none of it.
	StandingWaiting Standing = "waiting"
	// StandingDegraded is a service that lacks members, or a gang that is recovering or held.
	StandingDegraded  Standing = "degraded"
	StandingSuspended Standing = "suspended"
	// StandingLauncher is a periodic or parameterized job.
	StandingLauncher Standing = "launcher"
	// StandingDisabled is a periodic job whose schedule is turned off.
	StandingDisabled Standing = "disabled"
	StandingReserved Standing = "reserved"
	StandingStopping Standing = "stopping"
	StandingStopped  Standing = "stopped"
	StandingDraining Standing = "draining"
	// StandingUnhealthy is a node that is [Node.Ailing].
	StandingUnhealthy Standing = "unhealthy"
)

// Standing sums up a job that has these counts and this workload, which may be nil.
func (j *Job) Standing(groups map[string]TaskGroupSummary, w *Workload) Standing {
	var active, missing int
	for _, g := range groups {
		active, missing = active+g.Starting+g.Running+g.Unknown, missing+g.Queued+g.Unknown
	}
	if w == nil {
		w = &noWorkload
	}
	switch {
	case j.Status == JobDead:
		return cmp.Or(Standing(j.Result), StandingStopping)
	case j.IsParent() && !j.IsParameterized() && j.Periodic.Enabled != nil && !*j.Periodic.Enabled:
		return StandingDisabled
	case j.IsParent():
		return StandingLauncher
	case w.Phase == WorkloadSuspended:
		return StandingSuspended
	case w.Gang != nil && slices.Contains([]GangPhase{GangUnhealthy, GangResetting, GangHeld}, w.Gang.Phase):
		return StandingDegraded
	case w.Phase == WorkloadEvicting:
		return StandingStopping
	case j.Status == JobPending, w.Phase == WorkloadQueued, w.Phase == WorkloadReserved, active == 0 && missing > 0:
		return StandingWaiting
	case missing > 0 && !j.Type.RunsOnce():
		return StandingDegraded
	}
	return Standing(JobRunning)
}

var noWorkload Workload

// Standing sums up an allocation. One that was interrupted is not shown as complete.
func (a *Allocation) Standing() Standing {
	switch {
	case a.Stopping():
		return StandingStopping
	case a.Hold != nil && !a.Ended():
		return StandingReserved
	case a.ClientStatus == ClientComplete && a.Interrupted:
		return StandingStopped
	}
	return Standing(a.ClientStatus)
}

// Standing sums up a node by the worst that is true of it.
func (n *Node) Standing() Standing {
	switch {
	case n.Status != NodeReady:
		return Standing(n.Status)
	case n.Drain:
		return StandingDraining
	case n.Ailing():
		return StandingUnhealthy
	case n.SchedulingEligibility == Ineligible:
		return Standing(Ineligible)
	}
	return Standing(NodeReady)
}

// JobRow is a job in a [Survey].
type JobRow struct {
	*JobListStub
	Standing Standing
	Gang     bool
	// Waiting is its workload's reason for waiting, if it has one.
	Waiting string `json:",omitempty"`
	// WaitingSince is when it got in line, if it or any of its members waits. Edits do not change it.
	WaitingSince time.Time `json:",omitzero"`
	// NextLaunch is when a periodic job is next due.
	NextLaunch time.Time `json:",omitzero"`
}

// AllocRow is an allocation in a [Survey].
type AllocRow struct {
	ID, Namespace, JobID, TaskGroup string
	Index                           int
	JobVersion                      uint64
	NodeID, NodeName                string
	Standing                        Standing
	Canary                          bool `json:",omitempty"`
	Restarts                        uint64
	CreateTime                      int64
}

// NodeRow is a node in a [Survey].
type NodeRow struct {
	ID, Name                                 string
	Datacenter, NodePool, NodeClass, Version string `json:",omitempty"`
	Standing                                 Standing
	// Labels holds the value of each label that was asked for.
	Labels []string `json:",omitempty"`
	// Ailments is set for a node that is [StandingUnhealthy].
	Ailments []Ailment `json:",omitempty"`
	// DeviceUses is by [DeviceGroup.DeviceName]. It is set in a survey of one node.
	DeviceUses map[string]Use `json:",omitempty"`
	NodeLoad
}

// NodeSurvey is a survey of nodes, with the load of all those found that are not down.
type NodeSurvey struct {
	Survey[*NodeRow]
	NodeLoad
	DeviceHolders DeviceHolders
}

// EvictionRow is a preemption in a [Survey]. Job is empty if the caller may not list it.
type EvictionRow struct {
	Job JobKey
	// Phase is the one that the job's workload is in now.
	Phase WorkloadPhase `json:",omitempty"`
	Preemption
}
