package reconcile

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// member names one of a job's members.
type member struct {
	group string
	index int
}

func memberOf(a *model.Allocation) member { return member{a.TaskGroup, a.Index()} }

// members is the indexes of a group that should run here, and those of them that are
// not known to have finished. The counts spare adding up a sparse set.
type members struct {
	wanted, unfinished           indexset.Set
	wantedCount, unfinishedCount int
}

// allMembers returns a group's members as if none had finished.
func allMembers(job *jobstate.Record, group *model.TaskGroup) members {
	wanted := job.MembersToRun(group)
	count := wanted.Len()
	return members{wanted: wanted, unfinished: wanted, wantedCount: count, unfinishedCount: count}
}

// Remaining counts, by group, the members of a service or batch job that run or have
// yet to: all but those that succeeded, were stopped for good, or failed and will not
// be replaced. allocs is all of the job's allocations.
func Remaining(job *jobstate.Record, allocs []*model.Allocation) map[string]int {
	return (*Progress)(nil).Remaining(job, allocs)
}

// Remaining is the function of that name, for the allocations that [Tracker.Open] returned with p.
func (p *Progress) Remaining(job *jobstate.Record, allocs []*model.Allocation) map[string]int {
	spec := job.Spec()
	remaining := make(map[string]int, len(spec.TaskGroups))
	if spec.Gang != nil { // it runs whole until it has its verdict
		for _, group := range spec.TaskGroups {
			remaining[group.Name] = *group.Count
		}
		return remaining
	}
	unfinished := make(map[string]indexset.Set, len(spec.TaskGroups))
	for _, group := range spec.TaskGroups {
		m := p.membersOf(job, group)
		remaining[group.Name] = m.unfinishedCount
		unfinished[group.Name] = m.unfinished
	}
	counted := map[member]bool{}
	for _, a := range allocs {
		if a.Live() || !isFinal(job, a) {
			continue
		}
		m := memberOf(a)
		if !counted[m] && remaining[m.group] > 0 && (unfinished[m.group].Has(m.index) || isStandIn(a)) {
			counted[m] = true
			remaining[m.group]--
		}
	}
	return remaining
}

// isFinal reports whether an allocation is the last of its member in the job's present run.
func isFinal(job *jobstate.Record, a *model.Allocation) bool {
	spec := job.Spec()
	switch {
	case !job.InRun(a):
		return false
	case a.TimedOut, a.Succeeded() && spec.Type.RunsOnce():
		return true
	case !failed(a), a.NextAllocation != "", a.DesiredTransition.Migrate, a.DesiredTransition.ForceReschedule:
		return false
	case !spec.Type.RunsOnce() && a.SpecIndex != spec.JobModifyIndex:
		return false // a new version of a service starts over
	}
	return !retryOf(a, spec.Group(a.TaskGroup).ReschedulePolicy).allowed
}
