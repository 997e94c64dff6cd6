package placement

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// handover is the room that a node's usage counts twice. A held allocation starts
// after those that it waits for have stopped, so the node is charged the larger of the
// two, not the sum.
type handover struct {
	held    int // how many of the node's allocations are held
	overlap Vector
	current bool // whether overlap is up to date
	// aside counts the allocations that are left out of the usage for a moment. The
	// overlap may rest on them, so meanwhile it is not used.
	aside int
}

// note follows an allocation that comes to the node (+1) or leaves it (-1).
func (h *handover) note(a *model.Allocation, sign int) {
	h.current = false
	if a.Hold != nil {
		h.held += sign
	}
}

// peak returns the most that can be in use at once, in whatever order allocations end.
func (n *Node) peak() Vector {
	h := &n.handover
	if h.held == 0 || h.aside > 0 {
		return n.used
	}
	if !h.current {
		h.overlap = overlap(n.allocs)
		h.current = true
	}
	return n.used.minus(h.overlap)
}

// overlap pairs the room of held allocations with that of what they wait for, each amount
// at most once. At any time one side of every pair is idle.
func overlap(allocs []*model.Allocation) (sum Vector) {
	var held []*model.Allocation
	unpaired := map[string]Vector{}
	for _, a := range allocs {
		if a.Hold != nil {
			held = append(held, a)
			for _, id := range a.Hold.Allocs {
				unpaired[id] = Vector{} // none, unless it is on this node
			}
		}
	}
	for _, a := range allocs {
		if _, awaited := unpaired[a.ID]; awaited || a.Hold != nil {
			unpaired[a.ID] = VectorOf(a)
		}
	}
	slices.SortFunc(held, func(a, b *model.Allocation) int { return cmp.Compare(a.ID, b.ID) }) // the same on every leader
	for _, a := range held {
		for _, id := range a.Hold.Allocs {
			pair := unpaired[a.ID].least(unpaired[id])
			unpaired[a.ID] = unpaired[a.ID].minus(pair)
			unpaired[id] = unpaired[id].minus(pair)
			sum = sum.plus(pair)
		}
	}
	return sum
}

// setAside leaves an allocation out of the node's usage, until putBack.
func (n *Node) setAside(a *model.Allocation) {
	n.handover.aside++
	n.charge(a, -1)
}

func (n *Node) putBack(a *model.Allocation) {
	n.handover.aside--
	n.charge(a, +1)
}
