package reconcile

import (
	"math"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

// counted reconciles one group of a service or batch job.
func (r *Result) counted(group *model.TaskGroup, allocs []*model.Allocation) {
	table := r.newSlotTable(group)
	canaries := r.sortIntoSlots(table, allocs)

	requestsBefore, updatesBefore := len(r.Requests), len(r.Updates)
	outdated := r.updateHolders(table)
	updated := len(r.Updates) - updatesBefore
	held := table.held()
	if len(outdated) > 0 || updated > 0 || held < *group.Count {
		r.rollout.begin(group, min(model.Value(model.Value(group.Update).Canary), *group.Count), len(outdated) > 0)
	}
	r.requestCanaries(group, canaries)
	if group.Parallelism != nil {
		table.awaitPredecessors()
	}
	r.fill(table, turns(group, allocs))

	started := len(r.Requests) - requestsBefore + updated
	replaced := min(len(outdated), r.rollout.allowance(table, started))
	for _, index := range outdated[:replaced] {
		r.add(PlacementRequest{
			Spec: r.in.Job.Spec(), Group: group, Index: index, Previous: table.slots[index].holder, Outdated: true,
			DeploymentID: r.rollout.joinedBy(group),
		})
	}
	r.changes(group.Name).Ignore += held - replaced - updated
}

// sortIntoSlots gives each allocation to its member's slot, or stops it if the group no
// longer has that member. Canaries run beside the members, so they get slots of their own.
func (r *Result) sortIntoSlots(table *slotTable, allocs []*model.Allocation) (canaries []slot) {
	group := table.group
	canaries = make([]slot, r.rollout.canaries(group))
	standIns := r.chooseStandIns(table, allocs)
	for _, a := range allocs {
		index := a.Index()
		slotIndex, kept := standIns.slotOf(index)
		switch {
		case a.Canary() && a.DeploymentID == r.rollout.id() && index < len(canaries):
			r.assign(&canaries[index], a, group, table.shape)
		case r.in.Job.Stopped[group.Name].Has(index):
			r.retire(a, reasonMemberStopped)
		case a.Canary() && !r.rollout.promoted(a), !kept, !table.wanted.Has(slotIndex):
			r.retire(a, ReasonNotNeeded)
		default:
			r.assign(table.slot(slotIndex), a, group, table.shape)
		}
	}
	return canaries
}

func (r *Result) requestCanaries(group *model.TaskGroup, canaries []slot) {
	if n := r.rollout.canaries(group); n > len(canaries) { // the deployment has just begun
		canaries = make([]slot, n)
	}
	for i := range canaries {
		if canaries[i].vacant() && !r.rollout.paused() {
			request := r.request(&canaries[i], group, i)
			request.Canary = true
			request.DeploymentID = r.rollout.id()
			r.add(request)
		}
	}
}

// updateHolders updates in place the holders that can be, and returns the
// indexes of those that must be replaced.
func (r *Result) updateHolders(table *slotTable) (outdated []int) {
	var behind []int
	for index, s := range table.slots {
		if s.holder != nil && s.holder.Live() && !r.current(s.holder) {
			behind = append(behind, index)
		}
	}
	if len(behind) == 0 {
		return nil
	}
	slices.Sort(behind)
	// The placer checks rules such as distinct_hosts, which the new version may have added.
	placer := r.in.View.Placer(table.shape, r.in.Job.Spec(), table.group, r.upToDate(table.shape))
	for _, index := range behind {
		a := table.slots[index].holder
		node := r.in.View.Node(a.NodeID)
		if r.needsRestart(a) || !table.shape.Suits(node) || placer.ReasonToLeave(node, index) != "" {
			outdated = append(outdated, index)
			continue
		}
		placer.Count(a, +1)
		r.updateInPlace(a)
	}
	return outdated
}

// upToDate returns the members that a shape's rules hold for already: those of the
// current version, and those about to take it in place.
func (r *Result) upToDate(shape *placement.Shape) []*model.Allocation {
	if !shape.KeepsApart() {
		return nil
	}
	return append(slices.DeleteFunc(r.Staying(), func(a *model.Allocation) bool { return !r.current(a) }), r.Updates...)
}

// turns returns how many more members parallelism lets start. One that is
// stopping has not given up its turn yet, unless its replacement has taken it.
func turns(group *model.TaskGroup, allocs []*model.Allocation) int {
	if group.Parallelism == nil {
		return math.MaxInt
	}
	turns := *group.Parallelism
	for _, a := range allocs {
		if !a.Ended() && (a.Live() || a.NextAllocation == "") {
			turns--
		}
	}
	return turns
}
