package placement

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/topology"
)

// LevelsFor returns the levels by which a group that has no flavor is placed:
// those of the first of the topologies that has all that it names, or else just
// the ones that it names. A group with no topology block has none.
func LevelsFor(request *model.TopologyRequest, topologies []*model.Topology) []string {
	if request == nil {
		return nil
	}
	named := topology.Above(request.Levels())
	for _, t := range topologies {
		if !slices.ContainsFunc(named, func(level string) bool { return !slices.Contains(t.Levels, level) }) && len(named) > 0 {
			return t.Levels
		}
	}
	return append(named, model.HostLevel)
}

// fillByTopology fills a group's slots, and its leader's.
func (a *attempt) fillByTopology(g *group) *GangFailure {
	leader := g.leader
	if leader != nil && leader.vacancies() > 0 && g.vacancies() == len(g.Slots) {
		s := a.search(g, g)
		s.leader = leader
		if failure := s.run(); failure != nil {
			return failure
		}
		if failure := a.fillAt(leader, []int{s.leaderNode}); failure != nil {
			return failure
		}
		return a.fillAt(g, s.nodes)
	}
	for _, pair := range [][2]*group{{g, leader}, {leader, g}} {
		if pair[0] == nil || pair[0].vacancies() == 0 {
			continue
		}
		s := a.search(pair[0], g)
		s.siblings = nodesOf(pair[1])
		if failure := s.run(); failure != nil {
			return failure
		}
		if failure := a.fillAt(pair[0], s.nodes); failure != nil {
			return failure
		}
	}
	return nil
}

// nodesOf returns the node index of each slot of a group, which may be nil.
func nodesOf(g *group) []int {
	if g == nil {
		return nil
	}
	nodes := slices.Repeat([]int{topology.Nowhere}, len(g.Slots))
	for i, slot := range g.Slots {
		if slot.Taken && slot.Node != nil {
			nodes[i] = slot.Node.Index
		}
	}
	return nodes
}

// search looks for a group's nodes. It tries out suppositions by changing the
// sums of single nodes, which it counts again when it is done.
type search struct {
	*attempt
	group   *group
	request *model.TopologyRequest
	sums    *sums
	placer  *Placer
	// leader needs a node too, and siblings have theirs.
	leader   *group
	siblings []int

	supposed map[*Node]counting
	// The outcome of the last try.
	nodes      []int
	leaderNode int
	err        error
}

// counting says how a node is counted.
type counting uint8

const (
	asItIs  counting = iota
	shunned          // as having no room, since the job would rather avoid it
	drained          // without the allocations that are stopping
	cleared          // without those, or any that the job can evict
)

// search prepares to place g by the topology of asker: itself, or its workers.
func (a *attempt) search(g, asker *group) *search {
	return &search{
		attempt: a, group: g, request: asker.Spec.Topology, sums: a.view.tree(asker.Levels).room(a.view, g.shape),
		placer: a.placer(g, false), supposed: map[*Node]counting{},
	}
}

func (s *search) run() *GangFailure {
	defer func() {
		for n := range s.supposed {
			s.sums.Set(n.Index, s.sums.capacity(n))
		}
		s.placer.Close()
	}()
	if s.group.shape.OnePerNode() {
		for _, alloc := range s.staying {
			if n := s.view.Node(alloc.NodeID); n != nil {
				s.suppose(asItIs, n)
			}
		}
	}
	if s.Waiting {
		s.suppose(drained, s.view.Clearable(NoReach)...)
	}
	found := s.tryLikedFirst()
	if !found && s.Waiting && s.Preempt {
		found = s.tryEvicting()
	}
	if found {
		return nil
	}
	return &GangFailure{Group: s.group.Spec.Name, Reason: s.err.Error()}
}

// tryLikedFirst tries without the nodes that are to be avoided if possible, and then with them.
func (s *search) tryLikedFirst() bool {
	was := map[*Node]counting{}
	for index := range s.sums.disliked { // in any order: sums come out the same
		n := s.view.At(index)
		was[n] = s.supposed[n]
		s.suppose(shunned, n)
	}
	if s.try() {
		return true
	}
	for n, how := range was {
		s.suppose(how, n)
	}
	return len(was) > 0 && s.try()
}

// tryEvicting counts on the room of all allocations that can be evicted, and
// then gives back as much of it as the group can do without, dearest first.
func (s *search) tryEvicting() bool {
	var nodes []*Node
	costs := map[*Node]int{}
	for _, n := range s.view.Clearable(s.reach()) {
		if s.group.shape.Feasible(n) || s.leader != nil && s.leader.shape.Feasible(n) {
			nodes = append(nodes, n)
			costs[n] = s.view.Cleared(n, s.reach(), func() {})
		}
	}
	s.suppose(cleared, nodes...)
	if !s.try() {
		return false
	}
	slices.SortStableFunc(nodes, func(a, b *Node) int { return cmp.Compare(costs[b], costs[a]) })
	s.spare(nodes)
	return s.try()
}

// spare stops counting on as many of the cleared nodes as it can. It tries whole
// runs before their halves, since most nodes of a large cluster are not needed.
func (s *search) spare(nodes []*Node) {
	s.suppose(drained, nodes...)
	if s.try() {
		return
	}
	s.suppose(cleared, nodes...)
	if len(nodes) > 1 {
		s.spare(nodes[:len(nodes)/2])
		s.spare(nodes[len(nodes)/2:])
	}
}

func (s *search) reach() Reach { return ReachOf(s.Job, s.Job.Priority, true) }

func (s *search) suppose(how counting, nodes ...*Node) {
	for _, n := range nodes {
		s.supposed[n] = how
		members := 0
		if s.placer.UnschedulableReason(n, 0) == "" {
			s.look(n, func() { members = s.sums.capacity(n) })
		}
		s.sums.Set(n.Index, members)
	}
}

// look calls count with a node as it is supposed to be, unless it is shunned.
func (s *search) look(n *Node, count func()) {
	switch s.supposed[n] {
	case asItIs:
		count()
	case drained:
		s.view.Cleared(n, NoReach, count)
	case cleared:
		s.view.Cleared(n, s.reach(), count)
	}
}

func (s *search) try() bool {
	if s.leader == nil {
		s.nodes, s.err = s.sums.Replace(s.request, nodesOf(s.group), s.siblings)
		return s.err == nil
	}
	leaders := s.attempt.placer(s.leader, false)
	defer leaders.Close()
	s.leaderNode, s.nodes, s.err = s.sums.PlaceWithLeader(s.request, len(s.group.Slots), func(index int) (workers int, fits bool) {
		if n := s.view.At(index); leaders.UnschedulableReason(n, 0) == "" {
			s.look(n, func() { workers, fits = s.view.Beside(s.group.shape, s.leader.shape, n) })
		}
		return workers, fits
	})
	return s.err == nil
}
