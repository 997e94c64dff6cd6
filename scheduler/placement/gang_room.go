package placement

import (
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// This file counts a node's room as it would be, for the placement of a gang by topology.

// Clearable returns the nodes on which [View.Cleared] may make a difference, in order of index.
func (v *View) Clearable(reach Reach) []*Node {
	if reach == NoReach {
		return v.emptyingNodes()
	}
	return slices.Collect(v.Nodes())
}

// Cleared calls look while a node's usage leaves out the allocations that are
// stopping, and those within reach. It returns the highest priority among the latter.
func (v *View) Cleared(n *Node, reach Reach, look func()) (highest int) {
	var gone []*model.Allocation
	for _, a := range n.allocs {
		if v.yields(a, reach) {
			gone = append(gone, a)
			highest = max(highest, v.cost(a))
		}
	}
	n.without(gone, look)
	return highest
}

// Beside returns how many members fit on a node together with one of another
// shape, and whether that one does.
func (v *View) Beside(s, other *Shape, n *Node) (members int, fits bool) {
	if !other.Feasible(n) || other.lacks(n) != "" {
		return 0, false
	}
	if !s.Feasible(n) || s.distinctHosts == jobScope || s.sharing == sharesWithNone {
		return 0, true
	}
	guest := &model.Allocation{AllocatedResources: v.Assign(other, n)}
	n.charge(guest, +1)
	defer n.charge(guest, -1)
	return s.Capacity(n), true
}
