package placement

import (
	"math"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Placer places members of one group of one job. It adds to the shape what only
// the job knows: where its other members are. Close it before making another.
type Placer struct {
	view  *View
	shape *Shape
	job   *model.Job
	group *model.TaskGroup

	targets  []string
	siblings map[*Node]siblings
	counts   []map[string]int // members by value, for each of targets
	ranked   *ranking
	// outdated says, by spec index, whether an update will replace the group's members of that version.
	outdated map[uint64]bool
	// Preempt allows evicting allocations of lower priority.
	Preempt bool
	prices  *prices
}

// siblings counts a job's live members on a node. peers are those of the group that
// run the version being placed, or can take it in place.
type siblings struct{ peers, group, job int }

// Request describes one member to place.
type Request struct {
	ID    string
	Index int
	// On confines the member to one node, even one that is ineligible.
	On *Node
	// Prefer is tried first, and Avoid last.
	Prefer *Node
	Avoid  []*Node
	// Vacated is the node on which the member's predecessor has just been stopped.
	Vacated *Node
}

// Placed is a member that was tentatively added to the view.
type Placed struct {
	Alloc *model.Allocation
	// Awaits must end before the member may start. Evicted are those of them that
	// were stopped for it.
	Awaits, Evicted []*model.Allocation
}

// Placer returns a placer for a group, given the job's allocations that are to stay.
func (v *View) Placer(s *Shape, job *model.Job, group *model.TaskGroup, staying []*model.Allocation) *Placer {
	p := &Placer{view: v, shape: s, job: job, group: group, targets: s.attributes(), siblings: map[*Node]siblings{}}
	for range p.targets {
		p.counts = append(p.counts, map[string]int{})
	}
	keepsApart := s.KeepsApart() // or else the members of other groups do not matter
	for _, a := range staying {
		if keepsApart || a.TaskGroup == group.Name {
			p.Count(a, +1)
		}
	}
	return p
}

// Count tells the placer that one of the job's members comes (+1) or goes (-1).
func (p *Placer) Count(a *model.Allocation, delta int) {
	n := p.view.byID[a.NodeID]
	if n == nil {
		return
	}
	ours := a.TaskGroup == p.group.Name
	peer := ours && !p.isOutdated(a)
	f := p.siblings[n]
	f.job += delta
	if ours {
		f.group += delta
	}
	if peer {
		f.peers += delta
	}
	p.siblings[n] = f
	for i, at := range n.attributes(p.targets) {
		counted := peer // for a spread
		if rule := i - len(p.shape.spreads); rule >= 0 {
			counted = ours || p.shape.distinct[rule].scope == jobScope
		}
		if counted && at.set {
			p.counts[i][at.value] += delta
		}
	}
	if p.ranked != nil {
		p.penalize(n, 0)
	}
}

// Close gives the shape's ranking back to other jobs.
func (p *Placer) Close() {
	if p.ranked == nil {
		return
	}
	penalized := p.ranked.penalties
	p.ranked.penalties = nil
	for index := range penalized { // in any order: a heap's first is the same
		p.view.rescore(p.ranked, index)
	}
}

// avoidPenalty sends a member that failed to any other node, unless that is disliked.
const avoidPenalty = 6

// penalize lowers a node's score for the siblings on it. The first costs
// more than packing can make up, so that replicas avoid each other.
func (p *Placer) penalize(n *Node, extra float64) {
	penalty := extra
	if f := p.siblings[n]; p.sharesHost(n) {
		penalty = math.Inf(1)
	} else if f.group > 0 {
		penalty += 1 + float64(f.peers)/float64(max(*p.group.Count, f.peers, 1))
	}
	p.ranked.penalties[n.Index] = penalty
	p.view.rescore(p.ranked, n.Index)
}

func (p *Placer) sharesHost(n *Node) bool {
	f := p.siblings[n]
	return p.shape.distinctHosts == jobScope && f.job > 0 || p.shape.distinctHosts == groupScope && f.group > 0
}

// UnschedulableReason names the rule by which this job's members or the users of its volumes, and
// not its shape, keep a new member off the node. It is empty if there is none.
func (p *Placer) UnschedulableReason(n *Node, index int) string {
	if reason := p.ReasonToLeave(n, index); reason != "" || !p.shape.claimsVolumes() {
		return reason
	}
	return p.shape.claimReason(n, index)
}

// ReasonToLeave is [Placer.UnschedulableReason] for a member that is on the node, and has its volumes.
func (p *Placer) ReasonToLeave(n *Node, index int) string {
	if !p.shape.KeepsApart() {
		return ""
	}
	for _, filter := range memberFilters {
		if reason := filter(p, n, index); reason != "" {
			return reason
		}
	}
	return ""
}

// crowded names a distinct_property that leaves no room at these values.
func (p *Placer) crowded(values []attribute) string {
	for i, property := range p.shape.distinct {
		i += len(p.shape.spreads)
		if !values[i].set || p.counts[i][values[i].value] >= property.limit {
			return model.OpDistinctProperty + ": " + property.target
		}
	}
	return ""
}

// Place finds room for one member and adds it to the view. It takes free room if
// there is any, and otherwise that of allocations which stop or can be made to.
func (p *Placer) Place(r Request) (Placed, bool) {
	if p.shape.VolumeReason(r.Index) != "" {
		return Placed{}, false // no node would do, so none is looked at
	}
	if r.On != nil {
		return p.placeOn(r.On, r, p.Preempt)
	}
	if r.Prefer != nil && r.Prefer.schedulable {
		if placed, ok := p.placeOn(r.Prefer, r, false); ok {
			return placed, true
		}
	}
	if n := p.best(r); n != nil {
		return p.claim(n, r, nil), true
	}
	if n, awaits := p.cheapestRoom(r); n != nil {
		return p.claim(n, r, awaits), true
	}
	return Placed{}, false
}

func (p *Placer) placeOn(n *Node, r Request, preempt bool) (Placed, bool) {
	if p.shape.UnschedulableReason(n) != "" || p.UnschedulableReason(n, r.Index) != "" {
		return Placed{}, false
	}
	awaits, ok := p.view.makeRoom(p.shape, n, p.reach(preempt), p.job.Key())
	if !ok {
		return Placed{}, false
	}
	return p.claim(n, r, awaits), true
}

// best returns the node with the highest score among those with free room.
func (p *Placer) best(r Request) *Node {
	ranked := p.view.rank(p.shape)
	if p.ranked != ranked {
		p.ranked, ranked.penalties = ranked, map[int]float64{}
		for n := range p.siblings {
			p.penalize(n, 0)
		}
	}
	for _, n := range r.Avoid {
		p.penalize(n, avoidPenalty)
	}
	// The ranking knows nothing of a member's volumes, so a bucket's first node may yet be refused.
	mayRuleOut := p.shape.PerMember() || p.shape.claimsVolumes()
	best, bestScore := -1, math.Inf(-1)
	for _, b := range ranked.buckets {
		if len(b.nodes) == 0 || p.crowded(b.values) != "" {
			continue
		}
		candidates, boost := b.nodes[:1], p.spreadScore(b.values)
		firstRuledOut := mayRuleOut && p.UnschedulableReason(p.view.nodes[b.nodes[0]], r.Index) != ""
		if firstRuledOut {
			candidates = b.nodes
		}
		for _, i := range candidates {
			score := ranked.byNode[i].score + boost
			if (score > bestScore || score == bestScore && int(i) < best) && (!firstRuledOut || p.UnschedulableReason(p.view.nodes[i], r.Index) == "") {
				best, bestScore = int(i), score
			}
		}
	}
	for _, n := range r.Avoid {
		p.penalize(n, 0)
	}
	if best < 0 {
		return nil
	}
	return p.view.nodes[best]
}

// claim adds the member to a node on which it fits once awaits have ended.
func (p *Placer) claim(n *Node, r Request, awaits []*model.Allocation) Placed {
	placed := Placed{Awaits: awaits, Alloc: &model.Allocation{
		ID: r.ID, Namespace: p.job.Namespace, JobID: p.job.ID, Job: p.job, TaskGroup: p.group.Name, NodeID: n.ID,
		DesiredStatus: model.DesiredRun, ClientStatus: model.ClientPending,
	}}
	n.without(awaits, func() { placed.Alloc.AllocatedResources = p.view.Assign(p.shape, n) })
	placed.Evicted = slices.DeleteFunc(slices.Clone(awaits), p.view.Stopping)
	for _, victim := range placed.Evicted {
		p.view.Stop(victim)
	}
	for _, victim := range placed.Evicted {
		for _, sibling := range p.view.Siblings(victim) {
			if !p.view.Stopping(sibling) {
				p.view.Stop(sibling)
				placed.Awaits = append(placed.Awaits, sibling)
				placed.Evicted = append(placed.Evicted, sibling)
				p.prices = nil // its room is now the cheapest
			}
		}
	}
	if p.shape.claimsVolumes() {
		placed.Alloc.Name = model.AllocName(p.job.ID, p.group.Name, r.Index) // its index names its volumes
		placed.Awaits = p.shape.withVolumeUsers(placed.Awaits, r.Index)
	}
	if len(placed.Awaits) > 0 {
		placed.Alloc.Hold = &model.Hold{}
		for _, a := range placed.Awaits {
			placed.Alloc.Hold.Allocs = append(placed.Alloc.Hold.Allocs, a.ID)
		}
	}
	p.view.Add(placed.Alloc)
	p.Count(placed.Alloc, +1)
	return placed
}
