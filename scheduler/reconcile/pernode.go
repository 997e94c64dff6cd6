package reconcile

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

// systemRetryDelay is how long a failed member of a system job stays failed. It
// has no other node to go to, so it has no reschedule policy.
const systemRetryDelay = 30 * time.Second

// perNode reconciles one group of a system or sysbatch job.
func (r *Result) perNode(group *model.TaskGroup, allocs []*model.Allocation) {
	view, shape := r.in.View, r.in.Shape(r.in.Job.Spec(), group)
	slots := make([]slot, view.Size())
	for _, a := range allocs {
		switch node := view.Node(a.NodeID); {
		case node == nil: // purged, so the allocation has ended
		case *group.Count == 0 || !shape.Suits(node):
			r.retire(a, ReasonNotNeeded)
		default:
			r.assign(&slots[node.Index], a, group, shape)
		}
	}
	if *group.Count == 0 {
		return
	}
	var vacant, outdated []*placement.Node
	held, updated := 0, 0
	for node := range view.Nodes() {
		s := &slots[node.Index]
		if !s.vacant() {
			held++
		}
		switch a := s.holder; {
		case a == nil:
			if s.vacant() && shape.Feasible(node) {
				vacant = append(vacant, node)
			}
		case !a.Live() || r.current(a):
			r.changes(group.Name).Ignore++
		case !r.needsRestart(a):
			r.updateInPlace(a)
			updated++
		case takesUpdates(node):
			outdated = append(outdated, node)
		}
	}
	if held+len(vacant) == 0 {
		r.NoFeasibleNode = append(r.NoFeasibleNode, group)
	}

	// What an earlier deployment left in doubt is replaced first.
	slices.SortStableFunc(outdated, func(a, b *placement.Node) int {
		return cmp.Compare(soundness(slots[a.Index].holder), soundness(slots[b.Index].holder))
	})
	survey := r.rollout.surveyNodes(group, slots, outdated, len(vacant), updated)
	for _, node := range vacant {
		r.add(r.requestOnVacantNode(group, &slots[node.Index], node, survey))
	}

	replaced := 0
	if len(outdated) > 0 {
		replaced = min(len(outdated), r.staggered(group, allocs), r.rollout.nodeAllowance(group, survey))
	}
	for _, node := range outdated[:replaced] {
		s := &slots[node.Index]
		request := r.request(s, group, 0)
		request.Node, request.Previous, request.Outdated = node, s.holder, true
		request.DeploymentID, request.Canary = r.rollout.joinedBy(group), r.rollout.canaries(group) > 0
		r.add(request)
		r.wakeAt(r.in.Now.Add(stagger(group)))
	}
	r.changes(group.Name).Ignore += len(outdated) - replaced
}

// soundness is 0 for a canary or a member that was found unhealthy, and else 1.
func soundness(a *model.Allocation) int {
	if healthy, judged := a.Health(); a.Canary() || judged && !healthy {
		return 0
	}
	return 1
}

// requestOnVacantNode never leaves a node without the job. While the new version may not spread,
// the node gets the one that it had or that others still run, if there is such a version.
func (r *Result) requestOnVacantNode(group *model.TaskGroup, s *slot, node *placement.Node, survey nodeSurvey) PlacementRequest {
	request := r.request(s, group, 0)
	request.Node = node
	earlier := survey.fallback
	switch previous := s.previous; {
	case !r.rollout.holdsBack(group):
		earlier = nil
	case previous != nil && r.current(previous):
		earlier, request.Canary = nil, r.rollout.has(previous) && previous.Canary() && r.rollout.canaries(group) > 0
	case previous != nil && r.needsRestart(previous) && previous.SpecIndex >= r.in.Job.RunIndex:
		earlier = previous.Job
	}
	if earlier != nil && r.in.Shape(earlier, earlier.Group(group.Name)).Feasible(node) {
		request.Spec, request.Group = earlier, earlier.Group(group.Name)
		return request
	}
	request.DeploymentID = r.rollout.joinedBy(group)
	return request
}

// takesUpdates is true of an ineligible node too: what is there stays up to date.
func takesUpdates(node *placement.Node) bool { return node.Status == model.NodeReady && !node.Drain }

// staggered returns how many members may be replaced now: max_parallel in any one stagger.
func (r *Result) staggered(group *model.TaskGroup, allocs []*model.Allocation) int {
	if stagger(group) == 0 {
		return math.MaxInt
	}
	allowance := *group.Update.MaxParallel
	for _, a := range allocs {
		if r.current(a) && a.PreviousAllocation != "" && !r.due(time.Unix(0, a.CreateTime).Add(stagger(group))) {
			allowance--
		}
	}
	return max(allowance, 0)
}

func stagger(group *model.TaskGroup) time.Duration {
	if group.Update == nil || *group.Update.MaxParallel == 0 {
		return 0
	}
	return model.Value(group.Update.Stagger)
}
