package state

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// Gang returns the status of a job's gang, or nil.
func Gang(r Reader, job model.JobKey) *model.GangStatus { return model.Value(Workload(r, job)).Gang }

// awaitsBlame reports whether a member has ended when it should not have, and its
// gang has yet to decide if hardware was the cause. The gang may not be unhealthy
// yet, while the plan that says so is on its way.
func awaitsBlame(r Reader, a *model.Allocation) bool {
	if a.Member == nil || !a.Ended() || a.Succeeded() && a.Job.Type.RunsOnce() {
		return false
	}
	gang := model.Value(Gang(r, a.JobKey()))
	return a.Member.Run == gang.Run && (gang.Phase == model.GangStarting || gang.Phase == model.GangRunning || gang.Phase == model.GangUnhealthy)
}

// gangTrigger is [triggerOf] for the member of a gang. Of a thousand members
// that start, succeed or stop together, only the last one is news.
func gangTrigger(job *jobstate.Record, old, a *model.Allocation) model.Trigger {
	group := job.Groups[a.TaskGroup]
	switch {
	case a.ClientStatus == old.ClientStatus:
		return ""
	case a.Ended() && old.Live() && (!a.Succeeded() || !a.Job.Type.RunsOnce()):
		return model.TriggerAllocFail
	case a.Ended() && (old.Live() && group.Starting+group.Running == 0 || !old.Live() && job.Unended == job.Live):
		return model.TriggerAllocEnd
	case old.ClientStatus == model.ClientPending && group.Starting == 0:
		return model.TriggerWorkload
	default:
		return ""
	}
}
