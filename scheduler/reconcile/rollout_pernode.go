package reconcile

import (
	"math"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

// A system job has no count, and nodes come and go while it rolls out. So its deployment's total
// is worked out anew each time: the members that are healthy, and those that it still waits for.
// It does not wait for a node that has no room, is draining or cannot be reached.

// nodeSurvey is how far the deployment has got with one group of a system job.
type nodeSurvey struct {
	// unproven counts its members that are not healthy yet, and canaries those that await promotion.
	unproven, canaries int
	// fallback is the newest earlier version that still runs and is kept, or nil.
	fallback *model.Job
}

// has reports whether an allocation, which may be nil, is part of the deployment.
func (o *rollout) has(a *model.Allocation) bool {
	return a != nil && o.d != nil && a.DeploymentID == o.d.ID
}

// surveyNodes begins the deployment of a group that has work to do, and brings it up to date with the
// nodes. updated counts the members that have just been updated in place.
func (o *rollout) surveyNodes(group *model.TaskGroup, slots []slot, outdated []*placement.Node, vacant, updated int) nodeSurvey {
	survey, members := nodeSurvey{unproven: updated}, 0
	for i := range slots {
		a := slots[i].holder
		if a != nil {
			members++
		} else if previous := slots[i].previous; previous != nil && failed(previous) {
			a = previous // it is tried again
		}
		if !o.has(a) {
			continue
		}
		if healthy, _ := a.Health(); !healthy || !a.Live() {
			survey.unproven++
		}
		if a.Canary() {
			survey.canaries++
		}
	}
	// Going back from a canary leaves nothing to try out, since the other nodes never changed.
	replaces := false
	for _, node := range outdated {
		a := slots[node.Index].holder
		if a.Canary() {
			continue
		}
		replaces = true
		if o.r.in.Job.Lists(a.Job) && (survey.fallback == nil || a.SpecIndex > survey.fallback.JobModifyIndex) {
			survey.fallback = a.Job
		}
	}

	if len(outdated)+vacant+updated > 0 && group.Update != nil {
		canaries := 0
		if replaces {
			canaries = (members*min(*group.Update.Canary, 100) + 99) / 100 // a percentage, rounded up
		}
		o.begin(group, canaries, len(outdated) > 0)
	}
	if o.joinedBy(group) == "" {
		return survey
	}
	state := o.d.TaskGroups[group.Name]
	state.DesiredTotal = state.HealthyAllocs + survey.unproven + len(outdated)
	if state.AwaitsPromotion() {
		state.DesiredCanaries = min(state.DesiredCanaries, survey.canaries+len(outdated))
	}
	if state.DesiredTotal == 0 && vacant > 0 {
		state.DesiredTotal, o.awaitsFirst[group.Name] = 1, true
	}
	o.d.TaskGroups[group.Name] = state
	jobstate.DescribeDeployment(o.d)
	return survey
}

// nodeAllowance returns how many outdated members may be replaced now. A node runs only one
// member, so a canary replaces one too.
func (o *rollout) nodeAllowance(group *model.TaskGroup, survey nodeSurvey) int {
	switch {
	case o.paused(), o.is(model.DeploymentFailed):
		return 0
	case o.joinedBy(group) == "":
		return math.MaxInt
	}
	allowance := *group.Update.MaxParallel - survey.unproven
	if wanted := o.canaries(group); wanted > 0 {
		allowance = min(allowance, wanted-survey.canaries)
	}
	return max(allowance, 0)
}

// countNewNode adds a member that has found room on a vacant node to the total.
func (o *rollout) countNewNode(request PlacementRequest) {
	group, previous := request.Group.Name, request.Previous
	switch {
	case request.Outdated, o.has(previous) && failed(previous): // counted by surveyNodes
	case o.awaitsFirst[group]:
		o.awaitsFirst[group] = false
	default:
		state := o.d.TaskGroups[group]
		state.DesiredTotal++
		o.d.TaskGroups[group] = state
	}
}
