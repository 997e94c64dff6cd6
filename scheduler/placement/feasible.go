package placement

import (
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// verdict is what a shape's rules say of a class of nodes, whatever is on them.
type verdict struct {
	// reason names the rule that keeps new members off the node, if one does.
	reason string
	// lasting is the first reason that no wait will end, if there is one.
	lasting string
	// outside is set if the node is not in the job's datacenters and pool, and
	// unsuitable if it is that or breaks one of the job's own constraints.
	outside, unsuitable bool
	// expels is set by a NoExecute taint that the job does not tolerate.
	expels     bool
	preference float64
	// deviceGroups lists, for each of the shape's device asks, the groups that
	// could serve it, best first.
	deviceGroups [][]int
}

// What a node gains or loses in score, beside the 0 to 1 of how well it is packed.
const (
	affinityWeight = 2 // a full affinity outweighs packing and a sibling
	dislikePenalty = 8 // a taint or poor health makes a node the last resort
)

func (s *Shape) verdict(n *Node) *verdict {
	key := n.class
	if s.byNode {
		key = n.self
	}
	v := s.verdicts[key]
	if v == nil {
		if len(s.verdicts) > 1<<16 { // mostly of classes that are gone
			clear(s.verdicts)
		}
		v = s.judge(n)
		s.verdicts[key] = v
	}
	return v
}

// Feasible reports whether a member could be placed on the node, given room.
func (s *Shape) Feasible(n *Node) bool { return n.schedulable && s.verdict(n).reason == "" }

// UnschedulableReason names the rule that keeps members off the node, or is empty.
func (s *Shape) UnschedulableReason(n *Node) string { return s.verdict(n).reason }

// Suits reports whether a member that is on the node may stay through an update.
// Unlike [Shape.Feasible] it overlooks what may pass, such as a drain or a sick driver.
func (s *Shape) Suits(n *Node) bool { return !s.verdict(n).unsuitable }

// Expels reports whether a taint drives the members that are on the node off it.
func (s *Shape) Expels(n *Node) bool {
	return len(n.Taints)+len(n.AddedTaints) > 0 && s.verdict(n).expels
}

// Dislikes reports whether a taint or poor health makes a feasible node the last resort.
func (s *Shape) Dislikes(n *Node) bool {
	if n.HostHealth().State == model.HealthPreferAvoid {
		return true
	}
	for _, groups := range s.verdict(n).deviceGroups {
		if n.DeviceHealth(n.NodeResources.Devices[groups[0]]).State == model.HealthPreferAvoid {
			return true
		}
	}
	return slices.ContainsFunc(slices.Concat(n.Taints, n.AddedTaints), func(t model.Taint) bool { return !t.ToleratedBy(s.tolerations) })
}

// judge puts a node through the filters, and scores it.
func (s *Shape) judge(n *Node) *verdict {
	v := &verdict{outside: s.outsideFilter(n) != "", preference: affinityWeight*preference(s.affinities, n) + s.reservedBonus(n)}
	for _, f := range filters {
		if !f.appliesTo(s) {
			continue
		}
		reason := f.run(s, n)
		if reason == "" {
			continue
		}
		if v.reason == "" {
			v.reason, v.unsuitable = reason, f.binding
		}
		if f.temporary == nil || !f.temporary(s, n) {
			v.lasting = reason
			break
		}
	}
	for _, taint := range slices.Concat(n.Taints, n.AddedTaints) {
		switch {
		case taint.ToleratedBy(s.tolerations):
		case taint.Effect == model.PreferNoSchedule:
			v.preference -= dislikePenalty
		case taint.Effect == model.NoExecute:
			v.expels = true
		}
	}
	if n.HostHealth().State == model.HealthPreferAvoid {
		v.preference -= dislikePenalty
	}
	for _, ask := range s.devices {
		groups, score, _ := ask.groupsOn(n)
		v.deviceGroups = append(v.deviceGroups, groups)
		v.preference += score / float64(len(s.devices))
	}
	return v
}
