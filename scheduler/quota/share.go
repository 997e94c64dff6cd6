package quota

import (
	"cmp"
	"math"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Share is how much a node borrows of its dominant resource, relative to its
// weight. It is never rounded: shares that differ must not compare as equal, or
// two queues would evict each other for ever.
type Share struct {
	value      float64
	weightless bool // a borrower of weight 0, whose value is its plain ratio
	resource   string
}

// Compare orders shares. A borrower of weight 0 is above every other node.
func (s Share) Compare(other Share) int {
	switch {
	case s.weightless == other.weightless:
		return cmp.Compare(s.value, other.value)
	case s.weightless:
		return 1
	}
	return -1
}

// Borrows reports whether the node borrows anything.
func (s Share) Borrows() bool { return s.resource != "" }

// Share returns the node's present share.
func (n *Node) Share() (share Share) {
	var borrowed int64
	for i, c := range n.cells {
		borrowed += max(0, c.Used()-c.subtree)
		if i+1 < len(n.cells) && n.cells[i+1].Resource == c.Resource {
			continue
		}
		if borrowed > 0 && c.lendable > 0 {
			if ratio := float64(borrowed) * 1000 / c.lendable; ratio > share.value {
				share.value, share.resource = ratio, c.Resource
			}
		}
		borrowed = 0
	}
	if n.weight > 0 {
		share.value /= n.weight
	} else {
		share.weightless = share.Borrows()
	}
	return share
}

// price tells the cells below a cohort how much of their resource, in all
// flavors, their parent could lend.
func (n *Node) price() {
	if len(n.Children) == 0 {
		return
	}
	lendable := map[string]float64{}
	for _, c := range n.Root.cells {
		nearest := n
		for nearest.byPair[c.Pair] == nil {
			nearest = nearest.Parent
		}
		lendable[c.Resource] += float64(nearest.byPair[c.Pair].Ceiling())
	}
	for _, child := range n.Children {
		for _, c := range child.cells {
			c.lendable = lendable[c.Resource]
		}
		child.price()
	}
}

// Status returns the node's share and the use of each of its resources, as users see them.
func (n *Node) Status() (model.Share, []model.ResourceStatus) {
	share := n.Share()
	status := model.Share{Weight: n.weight, Resource: share.resource, Weighted: math.MaxInt64}
	if !share.weightless && share.value < unlimited {
		status.Weighted = int64(math.Ceil(share.value))
	}
	resources := make([]model.ResourceStatus, len(n.cells))
	for i, c := range n.cells {
		resources[i] = model.ResourceStatus{
			Flavor: c.Flavor, Resource: c.Resource,
			Nominal: c.subtree, BorrowingLimit: c.borrowingLimit, LendingLimit: c.lendingLimit,
			Used: c.Used(), Releasing: c.used[Occupied] - c.Used(),
			Borrowed: max(0, c.Used()-c.subtree), Available: c.Available(Occupied),
		}
	}
	return status, resources
}
