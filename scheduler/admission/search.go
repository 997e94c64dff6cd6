package admission

import (
	"slices"
	"sort"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/preempt"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// This file is the search for one workload: first its size, then for each size the
// flavors, and for each assignment of flavors the victims.

const (
	// maxAssignments bounds the combinations of flavors that are tried on nodes for one
	// size. It is twice the flavors that one resource group can have.
	maxAssignments = 128
	// maxArrayStep bounds the members that an array gains in one plan, since every
	// other write waits while a plan is applied.
	maxArrayStep = 4096
)

// search returns the best choice for the workload. Arrays start from the fewest
// members that they can have, and with nodes are then widened as far as they go.
func (n *Nomination) search(nodes askNodes) *choice {
	if n.memo.noFlavor != nil {
		return &choice{Obstacle: NoFlavor}
	}
	w := n.Workload
	counts := leastCounts(w.Groups, w.Admission)
	var best *choice
	if exceedsAdmission(w, counts) {
		best = n.fullOrPartial(counts, nodes)
		if !best.Viable() {
			return best
		}
		counts = best.Counts
	}
	var miss *choice
	for i, g := range w.Groups {
		if best != nil && (n.narrow || nodes == nil) {
			break
		}
		if !g.Array || counts[i] >= g.Count {
			continue
		}
		wider := n.widen(counts, i, best, nodes)
		if wider.Viable() {
			best, counts = wider, wider.Counts
		} else if miss == nil {
			miss = wider
		}
	}
	if best == nil {
		return miss
	}
	return best
}

// leastCounts returns each group's full size, but for arrays the floor, or what they hold if that is more.
func leastCounts(groups []model.WorkloadGroup, held *model.Admission) []int {
	counts := make([]int, len(groups))
	for i, g := range groups {
		switch {
		case !g.Array:
			counts[i] = g.Count
		case held == nil:
			counts[i] = g.MinCount
		case g.MinCount > 1:
			counts[i] = max(g.MinCount, model.Value(held.Group(g.Name)).Count)
		default:
			counts[i] = model.Value(held.Group(g.Name)).Count
		}
	}
	return counts
}

// exceedsAdmission reports whether so many members need anything that the workload does not hold.
func exceedsAdmission(w *model.Workload, counts []int) bool {
	if w.Admission == nil {
		return true
	}
	for i, g := range w.Groups {
		has := model.Value(w.Admission.Group(g.Name))
		if counts[i] > has.Count {
			return true
		}
		for resource, amount := range g.Requests {
			if counts[i] > 0 && amount > has.Requests[resource] {
				return true
			}
		}
	}
	return false
}

func withCount(counts []int, group, count int) []int {
	counts = slices.Clone(counts)
	counts[group] = count
	return counts
}

// fullOrPartial tries the full size, and failing that the largest that min_count allows.
func (n *Nomination) fullOrPartial(counts []int, nodes askNodes) *choice {
	w := n.Workload
	best := n.chooseFlavors(counts, nodes)
	flexible := slices.IndexFunc(w.Groups, func(g model.WorkloadGroup) bool { return g.MinCount > 0 && !g.Array })
	if best.Viable() || flexible < 0 || w.Admission != nil {
		return best
	}
	g := w.Groups[flexible]
	sort.Search(g.Count-g.MinCount, func(fewer int) bool {
		c := n.chooseFlavors(withCount(counts, flexible, g.Count-1-fewer), nodes)
		if c.Viable() || !best.Viable() && c.Obstacle == NoNodes {
			best = c
		}
		return c.Viable()
	})
	return best
}

// widen gives one array as many members as it can have on the terms of its first step:
// it neither borrows nor evicts in this turn unless that step does. So every queue gets
// its own quota before any array borrows it, and free room is used before victims are sought.
// The first step is base, or if that is nil one more member than counts has.
func (n *Nomination) widen(counts []int, group int, base *choice, nodes askNodes) *choice {
	best := base
	if best == nil {
		best = n.chooseFlavors(withCount(counts, group, counts[group]+1), nodes)
	}
	if !best.Viable() || n.narrow || nodes == nil {
		return best
	}
	borrows, evicts := best.Level > 0, len(best.victims) > 0
	try := func(count int) bool {
		sized := withCount(counts, group, count)
		onTerms := func(c *choice) bool {
			return c.Viable() && (borrows || c.Level == 0) && (evicts || len(c.victims) == 0) &&
				(!n.leavesHeadsQuota || n.behind.leavesQuotaFor(c.Usage))
		}
		c := n.chooseFlavors(sized, nil) // quota is quick to ask, and rules out most sizes
		if onTerms(c) {
			c = n.chooseFlavors(sized, nodes)
		}
		if onTerms(c) {
			best = c
		}
		return onTerms(c)
	}
	// Usually one more member fits, or all do. Doubling the step finds either quickly.
	fits := best.Counts[group]
	most := min(n.Workload.Groups[group].Count, fits+maxArrayStep-1)
	for step := 1; fits < most; step *= 2 {
		next := min(fits+step, most)
		if !try(next) {
			low := fits + 1
			sort.Search(next-low, func(i int) bool { return !try(low + i) })
			break
		}
		fits = next
	}
	return best
}

// chooseFlavors looks for flavors, victims and nodes for so many members.
func (n *Nomination) chooseFlavors(counts []int, nodes askNodes) *choice {
	search := quota.Search{Counts: counts, FairSharing: n.engine.set.Config.FairSharing, Oracle: n.preemptor.Grade}
	if nodes != nil {
		return n.tryInOrder(search, nodes)
	}
	// Freed quota has the head of every queue in its tree judged, so the usual answers get a short cut.
	first := &choice{Assignment: n.memo.ask.Assign(&search)}
	switch {
	case first.Outcome == quota.NoFit && !n.memo.ask.HasSeveralGroups():
		first.Obstacle = NoQuota
	case first.Outcome == quota.NoFit || n.refuseIfOverLimit(first):
		return n.tryInOrder(search, nil)
	case first.Outcome == quota.NoVictims && !n.memo.ask.HasSeveralGroups():
		first.Obstacle = NoVictims
	case first.Outcome != quota.Fit:
		return n.tryInOrder(search, nil)
	}
	return first
}

// tryInOrder takes the assignments of flavors in order of preference, and the first that works wins.
func (n *Nomination) tryInOrder(search quota.Search, nodes askNodes) *choice {
	stopsToPreempt := n.Queue.Queue.Fungibility.WhenCanPreempt == model.StopSearch
	var tried, postponed []*choice
	for assignment := range n.memo.ask.Assignments(&search) {
		if len(tried) == maxAssignments {
			break
		}
		c := &choice{Assignment: assignment, Obstacle: NoVictims}
		tried = append(tried, c)
		if c.Outcome != quota.NoFit && n.refuseIfOverLimit(c) {
			continue
		}
		switch c.Outcome {
		case quota.NoFit:
			c.Obstacle = NoQuota
			continue
		case quota.NoVictims:
			continue
		case quota.Fit:
			c.Obstacle = None
			if nodes != nil {
				c.setUnschedulable(nodes(c))
			}
			if c.Viable() {
				return c
			}
		}
		// Like a lack of quota, a lack of nodes is a reason to try the next flavor before evicting.
		postponed = append(postponed, c)
		if c.Outcome != quota.Fit || stopsToPreempt {
			if found := n.firstWithVictims(postponed, nodes); found != nil {
				return found
			}
			postponed = nil
		}
		if c.Unschedulable != nil && !c.Unschedulable.Crowded {
			search.Excluded = append(search.Excluded, n.choicesOf(c, c.Unschedulable.Group))
		}
	}
	if found := n.firstWithVictims(postponed, nodes); found != nil {
		return found
	}
	for _, c := range slices.Backward(tried) {
		if c.Unschedulable != nil {
			return c
		}
	}
	return tried[0]
}

// setUnschedulable records the first reason for which a choice finds no nodes.
func (c *choice) setUnschedulable(unschedulable *Unschedulable) {
	if unschedulable != nil && c.Unschedulable == nil {
		c.Obstacle, c.Unschedulable = NoNodes, unschedulable
	}
}

// choicesOf returns the flavors that a choice gives one group.
func (n *Nomination) choicesOf(c *choice, group string) []quota.Choice {
	return slices.DeleteFunc(slices.Clone(c.Choices), func(other quota.Choice) bool {
		return n.Workload.Groups[other.Group].Name != group
	})
}

// firstWithVictims returns the first of the choices that evictions would make viable, or nil.
func (n *Nomination) firstWithVictims(choices []*choice, nodes askNodes) *choice {
	for _, c := range choices {
		contested := c.Contested
		var fitsNodes preempt.FitsNodes
		if nodes != nil {
			contested = c.Usage // any workload of these flavors may be the one that is in the way
			fitsNodes = func(victims []preempt.Victim) bool {
				with := &choice{Assignment: c.Assignment, victims: victims}
				unschedulable := nodes(with)
				c.setUnschedulable(unschedulable)
				if unschedulable == nil {
					c.Members = with.Members // the last victims that fit are the ones chosen
				}
				return unschedulable == nil
			}
		}
		c.victims = n.preemptor.Victims(c.Usage, contested, fitsNodes)
		if len(c.victims) > 0 {
			c.Obstacle, c.Unschedulable = None, nil
			return c
		}
	}
	return nil
}
