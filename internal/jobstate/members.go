package jobstate

import (
	"maps"
	"math/bits"
	"slices"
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

// Count returns how many of a group's first n members are in the set.
func (m Members) Count(group string, n int) (count int) {
	for i, eight := range m[group] {
		if left := n - 8*i; left > 0 {
			count += bits.OnesCount8(eight << max(0, 8-left))
		}
	}
	return count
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
