// Package indexset holds sets of member indexes, such as "1,3,10-20:2".
package indexset

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

const (
	// MaxIndex is the highest index. A job that moves between regions takes along a
	// bit for every index up to its highest, which is then 500 kB.
	MaxIndex = 4_000_000
	// MaxLen is the most indexes that a text may name: as many as a job may have members.
	MaxLen = 1_000_000
	// MaxText bounds a text in bytes, which leaves room for 100,000 single indexes.
	MaxText = 1 << 20
)

// Range is the indexes from First to Last, both included. It is stored.
type Range struct {
	_           struct{} `cbor:",toarray"`
	First, Last int
}

// Set is a list of ranges in ascending order, with a gap between any two. A sweep
// that finishes roughly in order therefore takes a few ranges, whatever its size.
type Set []Range

// Below returns the indexes from 0 to n-1.
func Below(n int) Set {
	if n <= 0 {
		return nil
	}
	return Set{{First: 0, Last: n - 1}}
}

// OfGroup returns the indexes of a valid group's members.
func OfGroup(group *model.TaskGroup) Set {
	if group.Indexes == "" {
		return Below(*group.Count)
	}
	set, _ := Parse(group.Indexes) // it was checked when the job was submitted
	return set
}

// Parse reads a list of indexes and ranges, separated by commas. A range may have a
// step: "10-16:3" is 10, 13 and 16. Order and repeats do not matter.
func Parse(text string) (Set, error) {
	if len(text) > MaxText {
		return nil, fmt.Errorf("the list is longer than %d bytes; use ranges such as 10-20", MaxText)
	}
	var ranges []Range
	named := 0
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		r, step, err := parseItem(item)
		if err != nil {
			return nil, fmt.Errorf("%.40q: %w", item, err)
		}
		named += 1 + (r.Last-r.First)/step
		if named > MaxLen {
			return nil, fmt.Errorf("the list names more than %d indexes", MaxLen)
		}
		if step == 1 {
			ranges = append(ranges, r)
			continue
		}
		for index := r.First; index <= r.Last; index += step {
			ranges = append(ranges, Range{First: index, Last: index})
		}
	}
	return merge(ranges), nil
}

func parseItem(item string) (r Range, step int, err error) {
	bounds, stepText, hasStep := strings.Cut(item, ":")
	firstText, lastText, isRange := strings.Cut(bounds, "-")
	if !isRange {
		lastText = firstText
	}
	if !hasStep {
		stepText = "1"
	}
	first, firstErr := parseNumber(firstText)
	last, lastErr := parseNumber(lastText)
	step, stepErr := parseNumber(stepText)
	if err := cmp.Or(firstErr, lastErr, stepErr); err != nil {
		return r, 0, err
	}
	switch {
	case hasStep && !isRange:
		return r, 0, errors.New("only a range can have a step, as in 10-20:2")
	case last < first:
		return r, 0, errors.New("the range ends before it starts")
	case step == 0:
		return r, 0, errors.New("the step must be at least 1")
	}
	return Range{First: first, Last: last}, step, nil
}

func parseNumber(text string) (int, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return 0, errors.New("write an index such as 7, a range such as 10-20, or one with a step such as 10-20:2")
	case n > MaxIndex: // which it also is if it overflowed
		return 0, fmt.Errorf("the highest index is %d", MaxIndex)
	}
	return int(n), nil
}

// merge turns any ranges into a set, in their own memory.
func merge(ranges []Range) Set {
	slices.SortFunc(ranges, func(a, b Range) int { return a.First - b.First })
	set := Set(ranges[:0])
	for _, r := range ranges {
		if last := len(set) - 1; last >= 0 && r.First <= set[last].Last+1 {
			set[last].Last = max(set[last].Last, r.Last)
		} else {
			set = append(set, r)
		}
	}
	return set
}

// String returns the set as [Parse] reads it.
func (s Set) String() string {
	items := make([]string, len(s))
	for i, r := range s {
		items[i] = strconv.Itoa(r.First)
		if r.Last > r.First {
			items[i] += "-" + strconv.Itoa(r.Last)
		}
	}
	return strings.Join(items, ",")
}

// Len returns how many indexes the set has.
func (s Set) Len() int {
	n := 0
	for _, r := range s {
		n += r.Last - r.First + 1
	}
	return n
}

// search returns the position of the first range that does not end below the index.
func (s Set) search(index int) int {
	return sort.Search(len(s), func(i int) bool { return s[i].Last >= index })
}

// Has reports whether the index is in the set.
func (s Set) Has(index int) bool {
	at := s.search(index)
	return at < len(s) && s[at].First <= index
}

// Position returns how many indexes come before this one, or -1 if it is not in the set.
func (s Set) Position(index int) int {
	if !s.Has(index) {
		return -1
	}
	at := s.search(index)
	return s[:at].Len() + index - s[at].First
}

// From returns the indexes from start up, in order.
func (s Set) From(start int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, r := range s[s.search(start):] {
			for index := max(r.First, start); index <= r.Last; index++ {
				if !yield(index) {
					return
				}
			}
		}
	}
}

// Union returns a new set with the indexes of both.
func (s Set) Union(other Set) Set { return merge(slices.Concat(s, other)) }

// Minus returns a new set with the indexes that the other lacks.
func (s Set) Minus(other Set) Set {
	var rest Set
	for _, r := range s {
		for _, cut := range other[other.search(r.First):] {
			if cut.First > r.Last {
				break
			}
			if cut.First > r.First {
				rest = append(rest, Range{First: r.First, Last: cut.First - 1})
			}
			r.First = cut.Last + 1
		}
		if r.First <= r.Last {
			rest = append(rest, r)
		}
	}
	return rest
}

// Add puts an index into a set that is not shared.
func (s *Set) Add(index int) {
	if s.Has(index) {
		return
	}
	set, at := *s, s.search(index)
	joinsLower := at > 0 && set[at-1].Last == index-1
	joinsHigher := at < len(set) && set[at].First == index+1
	switch {
	case joinsLower && joinsHigher:
		set[at-1].Last = set[at].Last
		*s = slices.Delete(set, at, at+1)
	case joinsLower:
		set[at-1].Last = index
	case joinsHigher:
		set[at].First = index
	default:
		*s = slices.Insert(set, at, Range{First: index, Last: index})
	}
}

// Remove takes an index out of a set that is not shared.
func (s *Set) Remove(index int) {
	if !s.Has(index) {
		return
	}
	set, at := *s, s.search(index)
	switch r := set[at]; {
	case r.First == r.Last:
		// Low indexes go first, so moving the ranges before this one moves the fewest.
		copy(set[1:], set[:at])
		*s = set[1:]
	case index == r.First:
		set[at].First++
	case index == r.Last:
		set[at].Last--
	default:
		set[at].Last = index - 1
		*s = slices.Insert(set, at+1, Range{First: index + 1, Last: r.Last})
	}
}
