package reconcile

import (
	"cmp"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// standIns says which of a service's members outlast a scale-down. Scaled from 4 to 2
// while members 0 and 1 have failed, it keeps 2 and 3, which stand in for those. When a
// stand-in is replaced in its turn, the replacement has the lower index again.
//
// The map gives the slot of each stand-in's index, and noSlot for the index that it displaces.
type standIns map[int]int

const noSlot = -1

// slotOf returns the slot for the allocations of an index, unless a stand-in has taken it.
func (s standIns) slotOf(index int) (slot int, kept bool) {
	if slot, moved := s[index]; moved {
		return slot, slot != noSlot
	}
	return index, true
}

// fitness ranks what a member is worth keeping.
type fitness uint8

const (
	absent fitness = iota
	awaitsReplacement
	disconnected
	notServing // starting, unhealthy or asked to move
	serving
)

func (r *Result) chooseStandIns(table *slotTable, allocs []*model.Allocation) standIns {
	group, count := table.group, *table.group.Count
	// For these the index is more than a name: it is a share of the work, a volume or a rank.
	if r.in.Job.Spec().Type != model.JobService || table.shape.PerMember() || group.Topology != nil {
		return nil
	}
	if !slices.ContainsFunc(allocs, func(a *model.Allocation) bool { return a.Index() >= count && r.fitnessOf(a, count) > absent }) {
		return nil
	}
	fit := map[int]fitness{}
	for _, a := range allocs {
		fit[a.Index()] = max(fit[a.Index()], r.fitnessOf(a, count))
	}
	// The best beyond the count challenge the worst within it. On a tie the lower index stays.
	bestFirst := func(a, b int) int { return cmp.Or(cmp.Compare(fit[b], fit[a]), a-b) }
	beyond := slices.DeleteFunc(slices.Collect(maps.Keys(fit)), func(index int) bool { return index < count })
	slices.SortFunc(beyond, bestFirst)
	within := slices.SortedFunc(table.wanted.From(0), bestFirst)
	slices.Reverse(within)

	chosen := standIns{}
	for i := range min(len(beyond), len(within)) {
		if fit[beyond[i]] <= fit[within[i]] {
			break
		}
		chosen[beyond[i]] = within[i]
		chosen[within[i]] = noSlot
	}
	return chosen
}

func (r *Result) fitnessOf(a *model.Allocation, count int) fitness {
	healthy, judged := a.Health()
	switch {
	case a.Canary() && !r.rollout.promoted(a):
		return absent
	case !a.Live():
		// Beyond the count, only one that was a stand-in already has a slot to hand on.
		due := a.NextAllocation == "" && a.DesiredDescription != ReasonNotNeeded
		if due && (a.Index() < count || isStandIn(a)) {
			return awaitsReplacement
		}
		return absent
	case a.ClientStatus == model.ClientUnknown:
		return disconnected
	case a.ClientStatus != model.ClientRunning, judged && !healthy, a.DesiredTransition.Migrate:
		return notServing
	default:
		return serving
	}
}

// isStandIn reports whether an allocation was kept by a version whose count is below its index.
func isStandIn(a *model.Allocation) bool {
	return a.Job.Type == model.JobService && a.Index() >= *a.Group().Count
}

// ReplacesSilentStandIn reports whether the request is for the slot of a stand-in whose node is disconnected.
// Unlike other disconnected members that one must then stop, since it has no slot to come back to.
func (r PlacementRequest) ReplacesSilentStandIn() bool {
	return r.Previous != nil && r.Previous.ClientStatus == model.ClientUnknown && r.Previous.Index() != r.Index
}
