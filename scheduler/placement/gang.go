package placement

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// This file places all the members of a job at once, with or without a topology.
// A job waits for allocations to stop only if free room is not enough, and evicts
// only if theirs is not enough either. A member that has its slot is never moved.

// GangRequest is a job's members, of which some or all need a node.
type GangRequest struct {
	Job    *model.Job
	Groups []GangGroup
	// Staying are the job's allocations that keep their nodes.
	Staying []*model.Allocation
	// NewID names each new allocation.
	NewID func() string
	// Preempt allows evicting allocations of lower priority.
	Preempt bool
	// Waiting says that the job waits for victims anyway, so their room is as good as free.
	Waiting bool
}

// GangGroup is the slots of one task group.
type GangGroup struct {
	Spec  *model.TaskGroup
	Extra Extra
	// Levels are those of the group's topology, or nil if it has none.
	Levels []string
	// Slots are in order of index.
	Slots []Slot
}

// Slot is the place of one member.
type Slot struct {
	Index int
	// Taken says that the member is on Node, and stays. For a vacant slot, Node
	// is nil or the one to go back to if it has room.
	Taken bool
	Node  *Node
}

// Member is a vacant slot that was filled.
type Member struct {
	Index int
	Placed
}

// GangFailure says which group found no room.
type GangFailure struct {
	Group string
	// Reason is a clause such as "6 of 8 members fit in one rack".
	Reason string
	// Crowded says that each group that went first had room, so the groups are in each other's way.
	Crowded bool
}

func (f *GangFailure) String() string { return fmt.Sprintf("in group %q, %s", f.Group, f.Reason) }

// Place fills every vacant slot, and adds the members to the view tentatively. It returns
// them by group, in order of index. If it fails, the view is left as it was.
func (v *View) Place(r *GangRequest) ([][]Member, *GangFailure) {
	members, failure := v.inSomeOrder(r)
	topological := slices.ContainsFunc(r.Groups, func(g GangGroup) bool { return g.Levels != nil })
	if failure != nil && topological && !r.Waiting && (r.Preempt || len(v.Clearable(NoReach)) > 0) {
		// If it has to wait at all, it may as well be as close together as it can.
		waiting := *r
		waiting.Waiting = true
		return v.inSomeOrder(&waiting)
	}
	return members, failure
}

// maxOrders bounds the tries at one request, each of which may place every member.
const maxOrders = 4

// inSomeOrder places the groups as declared, which is how users say whose
// closeness matters most. But an earlier group can spoil the only nodes that suit a
// later one, so a group that fails gets to go first. The failure is the declared order's.
func (v *View) inSomeOrder(r *GangRequest) (_ [][]Member, first *GangFailure) {
	order := make([]int, len(r.Groups))
	for i := range order {
		order[i] = i
	}
	for range min(len(order), maxOrders) {
		members, failure := v.attempt(r, order)
		if failure == nil {
			return members, nil
		}
		first = cmp.Or(first, failure)
		at := slices.IndexFunc(order, func(i int) bool { return r.Groups[i].Spec.Name == failure.Group })
		if at == 0 {
			return nil, first
		}
		order = slices.Concat(order[at:at+1], order[:at], order[at+1:])
	}
	if first != nil {
		first.Crowded = true
	}
	return nil, first
}

// attempt is one try at a request, with its groups in one order.
type attempt struct {
	view *View
	*GangRequest
	groups  []*group
	staying []*model.Allocation
}

// group is a [GangGroup] whose slots are being filled.
type group struct {
	GangGroup
	shape   *Shape
	members []Member
	// leader is the group that this one's topology block names as its leader, and workers
	// the group that names this one. The two are placed together.
	leader, workers *group
}

func (v *View) attempt(r *GangRequest, order []int) ([][]Member, *GangFailure) {
	mark := v.Mark()
	a := &attempt{view: v, GangRequest: r, staying: slices.Clip(r.Staying)}
	named := map[string]*group{}
	for _, g := range r.Groups {
		g.Slots = slices.Clone(g.Slots)
		named[g.Spec.Name] = &group{GangGroup: g, shape: v.Shape(r.Job, g.Spec, g.Extra)}
		a.groups = append(a.groups, named[g.Spec.Name])
	}
	for _, g := range a.groups {
		if leader := named[model.Value(g.Spec.Topology).Leader]; leader != nil && len(leader.Slots) == 1 {
			g.leader, leader.workers = leader, g
		}
		a.goBack(g)
	}
	for _, i := range order {
		if failure := a.fill(a.groups[i]); failure != nil {
			v.Rollback(mark)
			return nil, failure
		}
	}
	members := make([][]Member, len(a.groups))
	for i, g := range a.groups {
		slices.SortFunc(g.members, func(a, b Member) int { return a.Index - b.Index })
		members[i] = g.members
	}
	return members, nil
}

// goBack fills the slots that have a node to go back to, where it still has room.
func (a *attempt) goBack(g *group) {
	returns := func(s Slot) bool { return !s.Taken && s.Node != nil }
	if !slices.ContainsFunc(g.Slots, returns) {
		return
	}
	placer := a.placer(g, false)
	defer placer.Close()
	for i, slot := range g.Slots {
		if !returns(slot) {
			continue
		}
		filled := false
		if g.shape.Feasible(slot.Node) {
			filled = a.fillSlot(placer, g, i, slot.Node)
		}
		if !filled {
			g.Slots[i].Node = nil
		}
	}
}

func (a *attempt) fill(g *group) *GangFailure {
	if reason := g.volumeReason(); reason != "" {
		return &GangFailure{Group: g.Spec.Name, Reason: reason}
	}
	switch {
	case g.workers != nil: // they place their leader
		return nil
	case g.Levels != nil && (g.Spec.Topology != nil || !g.shape.Steered()):
		return a.fillByTopology(g)
	default:
		return a.fillAt(g, nil)
	}
}

// fillAt fills the vacant slots on the nodes with these indexes, one for each
// slot. If nodes is nil, the placer chooses.
func (a *attempt) fillAt(g *group, nodes []int) *GangFailure {
	placer := a.placer(g, a.Preempt)
	defer placer.Close()
	for i, slot := range g.Slots {
		if slot.Taken {
			continue
		}
		var on *Node
		if nodes != nil {
			on = a.view.At(nodes[i])
		}
		filled := a.fillSlot(placer, g, i, on)
		if !filled {
			return &GangFailure{Group: g.Spec.Name, Reason: fmt.Sprintf("%d of %d members fit", len(g.Slots)-g.vacancies(), len(g.Slots))}
		}
	}
	return nil
}

func (a *attempt) placer(g *group, preempt bool) *Placer {
	placer := a.view.Placer(g.shape, a.Job, g.Spec, a.staying)
	placer.Preempt = preempt
	return placer
}

func (a *attempt) fillSlot(placer *Placer, g *group, i int, on *Node) bool {
	request := Request{Index: g.Slots[i].Index, On: on, ID: a.NewID()}
	placed, ok := placer.Place(request)
	if ok {
		g.Slots[i].Taken, g.Slots[i].Node = true, a.view.Node(placed.Alloc.NodeID)
		g.members = append(g.members, Member{request.Index, placed})
		a.staying = append(a.staying, placed.Alloc)
	}
	return ok
}

// volumeReason says why one of the vacant slots cannot have its volumes on any node.
func (g *group) volumeReason() string {
	if !g.shape.claimsVolumes() {
		return ""
	}
	for _, slot := range g.Slots {
		if reason := g.shape.VolumeReason(slot.Index); reason != "" && !slot.Taken {
			return reason
		}
	}
	return ""
}

func (g *group) vacancies() (n int) {
	for _, slot := range g.Slots {
		if !slot.Taken {
			n++
		}
	}
	return n
}
