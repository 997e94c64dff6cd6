// Package topology chooses nodes that are close together. It knows nothing of
// resources: the caller says how many members each node has room for.
//
// Invariants:
//   - A placement is whole. It names a node for every member, or is an error.
//   - No node is given more members than it has room for.
//   - A required level holds all members in one domain, and a slice's level
//     holds each run of that many ranks in one domain, after a replacement too.
//   - A first placement lists its nodes in the tree's order, so that
//     neighbouring ranks share a host, then a rack.
package topology

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Nowhere stands for the node of a member that has none.
const Nowhere = -1

// Tree groups nodes into nested domains. It never changes: build another when
// a node joins, leaves or is relabelled.
//
// Depth 0 is the whole tree and the last depth is single nodes. At each depth
// domains are numbered in the order of their paths, which makes a domain's
// children a range and lets its number break ties by name.
type Tree struct {
	levels []string // the name of each depth from 1
	parent [][]int  // by depth and domain
	first  [][]int  // the children of domain d are first[depth][d] to first[depth][d+1]
	nodes  []int    // the node of each leaf
	leaves []int    // the leaf of each node, or Nowhere
}

// Leaf is a node and its place in a tree.
type Leaf struct {
	// Node is the caller's dense index of the node.
	Node int
	// Path has one value for each level, and then the node's name.
	Path []string
}

// NewTree arranges nodes under levels, widest first. The last level is always
// the host, and is added if it is not named.
func NewTree(levels []string, leaves []Leaf) *Tree {
	levels = append(slices.Clone(Above(levels)), model.HostLevel)
	slices.SortFunc(leaves, func(a, b Leaf) int {
		return cmp.Or(slices.Compare(a.Path, b.Path), cmp.Compare(a.Node, b.Node))
	})
	last := len(levels)
	t := &Tree{levels: levels, parent: make([][]int, last+1), first: make([][]int, last)}
	t.parent[0], t.first[0] = []int{Nowhere}, []int{0}
	for i, leaf := range leaves {
		shared := 0
		for i > 0 && shared < last-1 && leaf.Path[shared] == leaves[i-1].Path[shared] {
			shared++
		}
		for depth := shared + 1; depth <= last; depth++ {
			t.parent[depth] = append(t.parent[depth], len(t.parent[depth-1])-1)
			if depth < last {
				t.first[depth] = append(t.first[depth], len(t.parent[depth+1]))
			}
		}
		for len(t.leaves) <= leaf.Node {
			t.leaves = append(t.leaves, Nowhere)
		}
		t.nodes, t.leaves[leaf.Node] = append(t.nodes, leaf.Node), i
	}
	for depth := range last {
		t.first[depth] = append(t.first[depth], len(t.parent[depth+1]))
	}
	return t
}

// Above returns the levels that are wider than the host.
func Above(levels []string) []string {
	if n := len(levels); n > 0 && levels[n-1] == model.HostLevel {
		return levels[:n-1]
	}
	return levels
}

// Nodes returns the tree's nodes in its order. The slice is shared.
func (t *Tree) Nodes() []int { return t.nodes }

// Has reports whether the node is in the tree.
func (t *Tree) Has(node int) bool {
	return node >= 0 && node < len(t.leaves) && t.leaves[node] != Nowhere
}

// last returns the depth of the leaves.
func (t *Tree) last() int { return len(t.levels) }

// domainOf returns the domain of a depth that a node is in.
func (t *Tree) domainOf(node, depth int) int {
	domain := t.leaves[node]
	for d := t.last(); d > depth; d-- {
		domain = t.parent[d][domain]
	}
	return domain
}

// children lists the children of some domains of one depth.
func (t *Tree) children(depth int, domains ...int) []int {
	var children []int
	for _, d := range domains {
		for c := t.first[depth][d]; c < t.first[depth][d+1]; c++ {
			children = append(children, c)
		}
	}
	return children
}

// table returns a zero for each domain of each depth.
func (t *Tree) table() [][]int {
	table := make([][]int, len(t.parent))
	for depth := range table {
		table[depth] = make([]int, len(t.parent[depth]))
	}
	return table
}

// maxRoom keeps sums from overflowing when a member asks for next to nothing.
const maxRoom = 1 << 30

// Room counts how many members of one shape each domain of a tree can take.
// The sums follow each change, so keeping them costs one step for each level.
type Room struct {
	tree    *Tree
	members [][]int // by depth and domain
}

// NewRoom returns the counts of a tree whose nodes are all full.
func NewRoom(t *Tree) *Room { return &Room{tree: t, members: t.table()} }

// Set records how many more members a node can take. A node outside the tree takes none.
func (r *Room) Set(node, members int) {
	if r.tree.Has(node) {
		r.add(node, min(members, maxRoom)-r.members[r.tree.last()][r.tree.leaves[node]])
	}
}

func (r *Room) add(node, members int) {
	domain := r.tree.leaves[node]
	for depth := r.tree.last(); depth >= 0 && members != 0; depth-- {
		r.members[depth][domain] += members
		domain = r.tree.parent[depth][domain]
	}
}
