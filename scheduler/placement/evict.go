package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/heaps"
)

// PriorityGap is how far below a job's priority its victims' must be.
const PriorityGap = 10

// Reach says whom a job may evict by its priority.
type Reach struct {
	// below is the priority that victims must stay below.
	below int
	// namespace, unless it is empty, is the only one that they may be of.
	namespace string
}

// NoReach evicts nobody.
var NoReach = Reach{below: math.MinInt}

// ReachOf returns whom a job, or one like it with another priority, may evict if preemption is on.
func ReachOf(job *model.Job, priority int, preempt bool) Reach {
	if !preempt {
		return NoReach
	}
	return Reach{below: priority - PriorityGap + 1, namespace: VictimsNamespace(job)}
}

// VictimsNamespace returns the only namespace whose work a job may evict by its priority, or "" for any.
func VictimsNamespace(job *model.Job) string {
	if job.SparesOtherNamespaces {
		return job.Namespace
	}
	return ""
}

func (r Reach) includes(a *model.Allocation) bool {
	return a.Job.Priority < r.below && (r.namespace == "" || a.Namespace == r.namespace)
}

func (p *Placer) reach(preempt bool) Reach { return ReachOf(p.job, p.job.Priority, preempt) }

// MightFit reports whether a member would fit on the node if the allocations that
// are stopping, and those within reach, were gone.
func (v *View) MightFit(s *Shape, n *Node, reach Reach) bool {
	if !s.Feasible(n) {
		return false
	}
	_, ok := v.makeRoom(s, n, reach, model.JobKey{})
	return ok
}

// makeRoom returns the allocations that must end for a member to fit on a node.
// It takes those that stop anyway, then the lowest priorities, and none that the
// member can do without. Its own job's are never evicted, though an earlier
// version may have had a lower priority.
func (v *View) makeRoom(s *Shape, n *Node, reach Reach, own model.JobKey) (awaits []*model.Allocation, ok bool) {
	if s.lacks(n) == "" {
		return nil, true
	}
	if reach == NoReach && v.emptying[n] == 0 {
		return nil, false
	}
	var candidates []*model.Allocation
	for _, a := range n.allocs {
		if v.yields(a, reach) && (a.JobKey() != own || v.Stopping(a)) {
			candidates = append(candidates, a)
		} else if a.CreateIndex == 0 && reach.includes(a) && a.JobKey() != own && !v.Protected(a) {
			v.freeLater = append(v.freeLater, n) // this cycle placed it, so only the next can evict it
		}
	}
	slices.SortFunc(candidates, func(a, b *model.Allocation) int {
		return cmp.Or(cmp.Compare(v.cost(a), v.cost(b)), cmp.Compare(b.CreateIndex, a.CreateIndex), cmp.Compare(a.ID, b.ID))
	})
	taken := 0
	for ; taken < len(candidates) && !ok; taken++ {
		n.setAside(candidates[taken])
		ok = s.lacks(n) == ""
	}
	for _, a := range slices.Backward(candidates[:taken]) {
		n.putBack(a)
		if ok && s.lacks(n) != "" {
			n.setAside(a)
			awaits = append(awaits, a)
		}
	}
	for _, a := range awaits {
		n.putBack(a)
	}
	return awaits, ok
}

// yields reports whether an allocation's room can be had by a job with this reach.
func (v *View) yields(a *model.Allocation, reach Reach) bool {
	return v.Stopping(a) || reach.includes(a) && a.CreateIndex > 0 && !v.Protected(a)
}

// cost is what taking an allocation's room does to others: nothing if it stops anyway.
func (v *View) cost(a *model.Allocation) int {
	if v.Stopping(a) {
		return 0
	}
	return a.Job.Priority
}

// without calls look while the node's usage leaves out some of its allocations.
func (n *Node) without(allocs []*model.Allocation, look func()) {
	for _, a := range allocs {
		n.setAside(a)
	}
	look()
	for _, a := range allocs {
		n.putBack(a)
	}
}

// price is what it would cost others to make room on one node.
type price struct {
	highest, sum int // of the victims' priorities
	siblings     int
	node         *Node
}

type prices = heaps.Keyed[*Node, price]

func comparePrices(a, b price) int {
	return cmp.Or(a.highest-b.highest, a.sum-b.sum, a.siblings-b.siblings, a.node.Index-b.node.Index)
}

// cheapestRoom returns the node on which room is cheapest, and what must end there.
// Nodes are priced once for the group, and again only when they come first.
func (p *Placer) cheapestRoom(r Request) (*Node, []*model.Allocation) {
	if !p.Preempt && len(p.view.emptying) == 0 {
		return nil, nil
	}
	if p.prices == nil || p.shape.PerMember() {
		p.prices = heaps.New[*Node](comparePrices)
		nodes := p.view.nodes
		if !p.Preempt {
			nodes = p.view.emptyingNodes()
		}
		for _, n := range nodes {
			p.reprice(n, r)
		}
	}
	p.reprice(r.Vacated, r)
	for {
		n, was, ok := p.prices.First()
		if !ok {
			return nil, nil
		}
		now, awaits := p.reprice(n, r)
		if now == was {
			return n, awaits
		}
	}
}

// reprice brings a node's price up to date, or withdraws it.
func (p *Placer) reprice(n *Node, r Request) (price, []*model.Allocation) {
	if n != nil && p.shape.Feasible(n) && p.UnschedulableReason(n, r.Index) == "" {
		if awaits, ok := p.view.makeRoom(p.shape, n, p.reach(p.Preempt), p.job.Key()); ok {
			o := price{node: n, siblings: p.siblings[n].group}
			for _, a := range awaits {
				o.highest, o.sum = max(o.highest, p.view.cost(a)), o.sum+p.view.cost(a)
			}
			p.prices.Set(n, o)
			return o, awaits
		}
	}
	p.prices.Delete(n)
	return price{}, nil
}
