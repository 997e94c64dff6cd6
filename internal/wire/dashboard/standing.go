package dashboard

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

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
	// StandingUnhealthy is a node that is [model.Node.Unhealthy].
	StandingUnhealthy Standing = "unhealthy"
)

// JobStanding sums up a job that has these counts and this workload, which may be nil.
func JobStanding(j *model.Job, groups map[string]model.TaskGroupSummary, w *model.Workload) Standing {
	var active, missing int
	for _, g := range groups {
		active, missing = active+g.Starting+g.Running+g.Unknown, missing+g.Queued+g.Unknown
	}
	if w == nil {
		w = &noWorkload
	}
	switch {
	case j.Status == model.JobDead:
		return cmp.Or(Standing(j.Result), StandingStopping)
	case j.IsParent() && !j.IsParameterized() && j.Periodic.Enabled != nil && !*j.Periodic.Enabled:
		return StandingDisabled
	case j.IsParent():
		return StandingLauncher
	case w.Phase == model.WorkloadSuspended:
		return StandingSuspended
	case w.Gang != nil && slices.Contains([]model.GangPhase{model.GangUnhealthy, model.GangResetting, model.GangHeld}, w.Gang.Phase):
		return StandingDegraded
	case w.Phase == model.WorkloadEvicting:
		return StandingStopping
	case j.Status == model.JobPending, w.Phase == model.WorkloadQueued, w.Phase == model.WorkloadReserved, active == 0 && missing > 0:
		return StandingWaiting
	case missing > 0 && !j.Type.RunsOnce():
		return StandingDegraded
	}
	return Standing(model.JobRunning)
}

var noWorkload model.Workload

// AllocStanding sums up an allocation. One that was interrupted is not shown as complete.
func AllocStanding(a *model.Allocation) Standing {
	switch {
	case a.Stopping():
		return StandingStopping
	case a.Hold != nil && !a.Ended():
		return StandingReserved
	case a.ClientStatus == model.ClientComplete && a.Interrupted:
		return StandingStopped
	}
	return Standing(a.ClientStatus)
}

// NodeStanding sums up a node by the worst that is true of it.
func NodeStanding(n *model.Node) Standing {
	switch {
	case n.Status != model.NodeReady:
		return Standing(n.Status)
	case n.Drain:
		return StandingDraining
	case n.Unhealthy():
		return StandingUnhealthy
	case n.SchedulingEligibility == model.Ineligible:
		return Standing(model.Ineligible)
	}
	return Standing(model.NodeReady)
}
