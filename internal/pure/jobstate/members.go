package jobstate

import (
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
)

// Members is a set of a job's members. Each group has one bit for each index.
type Members map[string][]byte

// Has reports whether a member is in the set.
func (m Members) Has(group string, index int) bool {
	set := m[group]
	return index/8 < len(set) && set[index/8]&(1<<(index%8)) != 0
}

// Add puts a member into a set that is not shared.
func (m Members) Add(group string, index int) {
	set := m[group]
	set = append(set, make([]byte, max(0, index/8+1-len(set)))...)
	set[index/8] |= 1 << (index % 8)
	m[group] = set
}

// Indexes returns those of a group's members that are in the set.
func (m Members) Indexes(group string) (indexes indexset.Set) {
	for index := range 8 * len(m[group]) {
		if m.Has(group, index) {
			indexes.Add(index)
		}
	}
	return indexes
}

// Count returns how many of the members that a group now has are in the set.
func (m Members) Count(group *model.TaskGroup) int {
	if len(m[group.Name]) == 0 {
		return 0
	}
	all := indexset.OfGroup(group)
	return all.Len() - all.Minus(m.Indexes(group.Name)).Len()
}

// Union returns a new set with the members of both.
func (m Members) Union(other Members) Members {
	union := Members{}
	for _, part := range []Members{m, other} {
		for group, set := range part {
			sum := append(union[group], make([]byte, max(0, len(set)-len(union[group])))...)
			for i, eight := range set {
				sum[i] |= eight
			}
			union[group] = sum
		}
	}
	return union
}

// Equal reports whether two sets have the same members.
func (m Members) Equal(other Members) bool { return maps.EqualFunc(m, other, slices.Equal) }

// StillCounted returns those of the members that succeeded in a version whose work
// counts for the job as it now is, or nil if none does.
func (r *Record) StillCounted(succeeded Members, specIndex uint64) (counted Members) {
	for group, set := range succeeded {
		if spec := r.Spec(); spec.Gang == nil && spec.Group(group) != nil && specIndex >= max(r.RunIndex, r.Restarted[group]) {
			if counted == nil {
				counted = Members{}
			}
			counted[group] = set
		}
	}
	return counted
}

// MembersToRun returns the indexes of a group's members, but for those that were stopped
// for good or have succeeded in another region.
func (r *Record) MembersToRun(group *model.TaskGroup) indexset.Set {
	members := indexset.OfGroup(group)
	if len(r.Stopped)+len(r.DoneElsewhere) == 0 {
		return members
	}
	return members.Minus(r.Stopped[group.Name]).Minus(r.DoneElsewhere.Indexes(group.Name))
}
