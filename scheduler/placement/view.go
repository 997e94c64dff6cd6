// Package placement chooses nodes. Its [View] follows the stored nodes and
// allocations, and holds them in a form made for deciding.
//
// A decision changes the view tentatively and is rolled back when its cycle
// ends; the change feed then brings whatever was committed. Between cycles the
// view is therefore a function of the state alone.
//
// A [Shape] is what one member asks of a node. The filters of filter.go say which
// nodes it may use, and fit.go whether they have room. A [Placer] gives members the
// best of those one by one, and [View.Place] places a whole gang or none of it.
//
// Invariants:
//   - A node's usage is the sum of its allocations that have not ended, whether
//     they run, are stopping or are held.
//   - A new allocation fits on its node once those that it waits for have ended,
//     whichever of the others still run.
package placement

import (
	"cmp"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// View is the cluster as placement sees it. It is for one goroutine.
type View struct {
	// Protected says which allocations a higher priority alone cannot evict.
	Protected func(*model.Allocation) bool
	// Siblings returns the allocations that are evicted whenever this one is.
	Siblings func(*model.Allocation) []*model.Allocation

	config  *model.SchedulerConfig
	rng     *rand.Rand
	nodes   []*Node // by index; nil where a node was purged
	vacant  []int
	byID    map[string]*Node
	classes map[classKey]*class
	ready   int // nodes that take new work
	layout  uint64

	journal     []int32       // nodes whose free room changed, oldest first
	journalBase int           // how many entries were dropped before those
	emptying    map[*Node]int // how many stopping allocations each has, if any

	freed Freed
	// freeLater are nodes that will have more to offer once this cycle's plan is stored.
	freeLater []*Node
	// supply moves when the nodes, or the system jobs on them, change.
	supply Version
	// tables moves when the settings change, or anything else that filters read beside a node.
	tables Version
	kept   map[string]int // see [View.SetKept]
	// reservations are those of nodes, by name. now is the time by which they are judged.
	reservations []*model.NodeReservation
	now          time.Time

	volumes     map[volumeKey]*volume
	controllers map[string]int // how many healthy ones each CSI plugin has

	trees    map[string]*tree // by their levels
	shapes   shapeCache
	rankings []*ranking // the most recently used last

	stopped map[*model.Allocation]bool // tentatively
	undo    []step
}

// NewView returns an empty view. rng picks dynamic ports.
func NewView(rng *rand.Rand) *View {
	return &View{
		Protected: func(*model.Allocation) bool { return false },
		Siblings:  func(*model.Allocation) []*model.Allocation { return nil },
		config:    model.DefaultSchedulerConfig(), rng: rng,
		byID: map[string]*Node{}, classes: map[classKey]*class{}, emptying: map[*Node]int{},
		stopped: map[*model.Allocation]bool{}, trees: map[string]*tree{},
		volumes: map[volumeKey]*volume{}, controllers: map[string]int{},
	}
}

// Config returns the scheduling settings.
func (v *View) Config() *model.SchedulerConfig { return v.config }

// SetConfig follows a change of the scheduling settings.
func (v *View) SetConfig(config *model.SchedulerConfig) {
	v.config = config
	v.forgetShapes(func(*Shape) bool { return true })
}

// Node returns the node with this ID, or nil.
func (v *View) Node(id string) *Node { return v.byID[id] }

// At returns the node with this index, or nil if it was purged.
func (v *View) At(index int) *Node { return v.nodes[index] }

// Len returns how many nodes there are.
func (v *View) Len() int { return len(v.byID) }

// Size returns one more than the highest index of a node.
func (v *View) Size() int { return len(v.nodes) }

// Nodes returns every node, in order of index.
func (v *View) Nodes() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, n := range v.nodes {
			if n != nil && !yield(n) {
				return
			}
		}
	}
}

// Layout changes whenever a node is added, removed or described anew.
func (v *View) Layout() uint64 { return v.layout }

// SetNode follows a change of a stored node. Either argument may be nil.
func (v *View) SetNode(before, after *model.Node) {
	v.layout++
	v.supply++
	v.countControllers(before, after)
	var n *Node
	if before != nil {
		n = v.byID[before.ID]
		v.leaveClass(n)
		if before.Schedulable() {
			v.ready--
		}
	} else {
		n = &Node{Index: len(v.nodes)}
		if last := len(v.vacant) - 1; last >= 0 {
			n.Index = v.vacant[last]
			v.vacant = v.vacant[:last]
		} else {
			v.nodes = append(v.nodes, nil)
		}
		v.nodes[n.Index], v.byID[after.ID] = n, n
	}
	v.touch(n)
	if after == nil {
		n.schedulable = false
		v.nodes[n.Index] = nil
		v.vacant = append(v.vacant, n.Index)
		delete(v.byID, before.ID)
		delete(v.emptying, n)
		return
	}
	n.describe(after)
	v.joinClass(n)
	if n.schedulable {
		v.ready++
		v.free(n)
	}
}

// SetAlloc follows a change of a stored allocation. Either argument may be nil.
func (v *View) SetAlloc(before, after *model.Allocation) {
	held, holds := before != nil && !before.Ended(), after != nil && !after.Ended()
	if held != holds && cmp.Or(after, before).Job.Type == model.JobSystem {
		v.supply++
	}
	switch {
	case held && holds:
		if n := v.byID[after.NodeID]; n != nil {
			n.allocs[slices.Index(n.allocs, before)] = after
			n.tenants[sharingOf(before.Job)]--
			n.tenants[sharingOf(after.Job)]++
			v.noteUser(after, +1)
			if before.Hold != after.Hold {
				n.handover.note(before, -1)
				n.handover.note(after, +1)
				v.touch(n)
			}
			if after.Stopping() && !before.Stopping() {
				v.countStopping(n, +1)
				v.freeVolumes(after)
			}
			if after.Stopping() && !before.Stopping() || after.Job.Priority < before.Job.Priority {
				v.free(n)
			}
		}
	case held:
		if n := v.byID[before.NodeID]; n != nil {
			v.remove(n, before)
			v.free(n)
			v.freeVolumes(before)
		}
	case holds:
		if n := v.byID[after.NodeID]; n != nil {
			v.add(n, after)
		}
	}
}

func (v *View) add(n *Node, a *model.Allocation) {
	n.allocs = append(n.allocs, a)
	v.charge(n, a, +1)
}

func (v *View) remove(n *Node, a *model.Allocation) {
	i, last := lastIndex(n.allocs, a), len(n.allocs)-1
	n.allocs[i], n.allocs[last] = n.allocs[last], nil
	n.allocs = n.allocs[:last]
	v.charge(n, a, -1)
}

// lastIndex looks from the end, where tentative allocations are.
func lastIndex(allocs []*model.Allocation, a *model.Allocation) int {
	i := len(allocs) - 1
	for allocs[i] != a {
		i--
	}
	return i
}

func (v *View) charge(n *Node, a *model.Allocation, sign int) {
	n.charge(a, sign)
	n.handover.note(a, sign)
	v.noteUser(a, sign)
	if v.Stopping(a) {
		v.countStopping(n, sign)
	}
	v.touch(n)
}

func (v *View) countStopping(n *Node, delta int) {
	v.emptying[n] += delta
	if v.emptying[n] == 0 {
		delete(v.emptying, n)
	}
}

// emptyingNodes returns the nodes that have stopping allocations, in order of index.
func (v *View) emptyingNodes() []*Node {
	return slices.SortedFunc(maps.Keys(v.emptying), func(a, b *Node) int { return a.Index - b.Index })
}

func (v *View) touch(n *Node) {
	// Replaying more entries than there are nodes is slower than starting over.
	if keep := max(len(v.nodes), 1024); len(v.journal) >= 4*keep {
		drop := len(v.journal) - 2*keep
		v.journal = slices.Delete(v.journal, 0, drop)
		v.journalBase += drop
	}
	v.journal = append(v.journal, int32(n.Index))
}

// Cursor is a point in the view's history. The zero value is before all of it.
type Cursor int

// Changes returns the indexes of the nodes whose free room or description may
// have changed since the cursor, with repeats, and advances it. If that is too
// long ago, ok is false and every node must be looked at.
func (v *View) Changes(since *Cursor) (indexes []int32, ok bool) {
	from := int(*since) - 1 - v.journalBase
	*since = Cursor(v.journalBase + len(v.journal) + 1)
	if from < 0 {
		return nil, false
	}
	return v.journal[from:], true
}
