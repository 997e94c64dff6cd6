// Package seating finds nodes for all the members of a job at once, on the
// placement view, with or without a topology.
//
// Invariants:
//   - Either every vacant seat is filled, or the view is left as it was.
//   - A job waits for allocations to stop only if free room is not enough, and
//     evicts only if theirs is not enough either.
//   - A member that has its seat is never moved.
package seating

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

// Planner seats jobs. It keeps the trees and sums of topologies up to date with its view.
type Planner struct {
	view  *placement.View
	trees map[string]*tree // by their levels
}

// New returns a planner for a view.
func New(view *placement.View) *Planner { return &Planner{view: view, trees: map[string]*tree{}} }

// Request is a job's members, of which some or all need a node.
type Request struct {
	Job    *model.Job
	Groups []Group
	// Staying are the job's allocations that keep their nodes.
	Staying []*model.Allocation
	// NewID names each new allocation.
	NewID func() string
	// Preempt allows evicting allocations of lower priority.
	Preempt bool
	// Waiting says that the job waits for victims anyway, so their room is as good as free.
	Waiting bool
}

// Group is the seats of one task group.
type Group struct {
	Spec  *model.TaskGroup
	Extra placement.Extra
	// Levels are those of the group's topology, or nil if it has none.
	Levels []string
	// Seats are in order of index.
	Seats []Seat
}

// Seat is the place of one member.
type Seat struct {
	Index int
	// Taken says that the member is on Node, and stays. For a vacant seat, Node
	// is nil or the one to go back to if it has room.
	Taken bool
	Node  *placement.Node
}

// Member is a vacant seat that was filled.
type Member struct {
	Index int
	placement.Placed
}

// Failure says which group found no room.
type Failure struct {
	Group string
	// Reason is a clause such as "6 of 8 members fit in one rack".
	Reason string
	// Crowded says that each group that went first had room, so the groups are in each other's way.
	Crowded bool
}

func (f *Failure) String() string { return fmt.Sprintf("in group %q, %s", f.Group, f.Reason) }

// Place fills every vacant seat, and adds the members to the view tentatively.
// It returns them by group, in order of index.
func (p *Planner) Place(r *Request) ([][]Member, *Failure) {
	members, failure := p.inSomeOrder(r)
	topological := slices.ContainsFunc(r.Groups, func(g Group) bool { return g.Levels != nil })
	if failure != nil && topological && !r.Waiting && (r.Preempt || len(p.view.Clearable(nothing)) > 0) {
		// If it has to wait at all, it may as well be as close together as it can.
		waiting := *r
		waiting.Waiting = true
		return p.inSomeOrder(&waiting)
	}
	return members, failure
}

// maxOrders bounds the tries at one request, each of which may place every member.
const maxOrders = 4

// inSomeOrder places the groups as declared, which is how users say whose
// closeness matters most. But an earlier group can spoil the only nodes that suit a
// later one, so a group that fails gets to go first. The failure is the declared order's.
func (p *Planner) inSomeOrder(r *Request) (_ [][]Member, first *Failure) {
	order := make([]int, len(r.Groups))
	for i := range order {
		order[i] = i
	}
	for range min(len(order), maxOrders) {
		members, failure := p.attempt(r, order)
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
	*Planner
	*Request
	groups  []*group
	staying []*model.Allocation
}

// group is a [Group] whose seats are being filled.
type group struct {
	Group
	shape   *placement.Shape
	members []Member
	// leader is placed with this group, and has this one as its workers.
	leader, workers *group
}

func (p *Planner) attempt(r *Request, order []int) ([][]Member, *Failure) {
	mark := p.view.Mark()
	a := &attempt{Planner: p, Request: r, staying: slices.Clip(r.Staying)}
	named := map[string]*group{}
	for _, g := range r.Groups {
		g.Seats = slices.Clone(g.Seats)
		named[g.Spec.Name] = &group{Group: g, shape: p.view.Shape(r.Job, g.Spec, g.Extra)}
		a.groups = append(a.groups, named[g.Spec.Name])
	}
	for _, g := range a.groups {
		if leader := named[model.Value(g.Spec.Topology).Leader]; leader != nil && len(leader.Seats) == 1 {
			g.leader, leader.workers = leader, g
		}
		a.goBack(g)
	}
	for _, i := range order {
		if failure := a.fill(a.groups[i]); failure != nil {
			p.view.Rollback(mark)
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

// goBack fills the seats that have a node to go back to, where it still has room.
func (a *attempt) goBack(g *group) {
	returns := func(s Seat) bool { return !s.Taken && s.Node != nil }
	if !slices.ContainsFunc(g.Seats, returns) {
		return
	}
	placer := a.placer(g, false)
	defer placer.Close()
	for i, seat := range g.Seats {
		if returns(seat) && (!g.shape.Feasible(seat.Node) || !a.seat(placer, g, i, seat.Node)) {
			g.Seats[i].Node = nil
		}
	}
}

func (a *attempt) fill(g *group) *Failure {
	switch {
	case g.workers != nil: // they place their leader
		return nil
	case g.Levels != nil && (g.Spec.Topology != nil || !g.shape.Steered()):
		return a.fillByTopology(g)
	default:
		return a.fillAt(g, nil)
	}
}

// fillAt fills the vacant seats on the nodes with these indexes, one for each
// seat, or without any wherever the placer thinks best.
func (a *attempt) fillAt(g *group, nodes []int) *Failure {
	placer := a.placer(g, a.Preempt)
	defer placer.Close()
	for i, seat := range g.Seats {
		var on *placement.Node
		if nodes != nil && !seat.Taken {
			on = a.view.At(nodes[i])
		}
		if !seat.Taken && !a.seat(placer, g, i, on) {
			return &Failure{Group: g.Spec.Name, Reason: fmt.Sprintf("%d of %d members fit", len(g.Seats)-g.vacancies(), len(g.Seats))}
		}
	}
	return nil
}

func (a *attempt) placer(g *group, preempt bool) *placement.Placer {
	placer := a.view.Placer(g.shape, a.Job, g.Spec, a.staying)
	placer.Preempt = preempt
	return placer
}

func (a *attempt) seat(placer *placement.Placer, g *group, i int, on *placement.Node) bool {
	request := placement.Request{Index: g.Seats[i].Index, On: on, ID: a.NewID()}
	placed, ok := placer.Place(request)
	if ok {
		g.Seats[i].Taken, g.Seats[i].Node = true, a.view.Node(placed.Alloc.NodeID)
		g.members, a.staying = append(g.members, Member{request.Index, placed}), append(a.staying, placed.Alloc)
	}
	return ok
}

func (g *group) vacancies() (n int) {
	for _, seat := range g.Seats {
		if !seat.Taken {
			n++
		}
	}
	return n
}
