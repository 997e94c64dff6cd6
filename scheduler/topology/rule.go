package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

// rule is a request with its levels resolved against a tree.
type rule struct {
	// depth is the required or preferred level. It is 0 if there is neither,
	// and then the smallest gaps are used first.
	depth    int
	required bool
	layers   []layer // widest first
}

// layer keeps each run of size ranks in one domain of a depth.
type layer struct{ depth, size int }

// resolve checks a request against the tree's levels. A nil request is unconstrained.
func (t *Tree) resolve(request *model.TopologyRequest, count int) (rule, error) {
	if request == nil {
		return rule{}, nil
	}
	for _, level := range request.Levels() {
		if !slices.Contains(t.levels, level) {
			return rule{}, fmt.Errorf("the topology has no level %q, only %s", level, strings.Join(t.levels, ", "))
		}
	}
	r := rule{
		depth:    slices.Index(t.levels, cmp.Or(request.Required, request.Preferred)) + 1,
		required: request.Required != "",
	}
	widest, whole := r.depth, count
	for _, s := range request.Slices {
		l := layer{slices.Index(t.levels, s.Level) + 1, s.Size}
		if l.depth < widest {
			return rule{}, fmt.Errorf("slice level %q is too wide for the level before it: the topology's levels are %s",
				s.Level, strings.Join(t.levels, ", "))
		}
		if l.size < 1 || whole%l.size != 0 {
			return rule{}, fmt.Errorf("%d members do not divide into slices of %d", whole, l.size)
		}
		r.layers, widest, whole = append(r.layers, l), l.depth+1, l.size
	}
	return r, nil
}

// slice returns the outermost layer. Without one, each member is a slice on a host.
func (r rule) slice(t *Tree) layer {
	if len(r.layers) == 0 {
		return layer{t.last(), 1}
	}
	return r.layers[0]
}

// unit returns how many members at a time are dealt to the domains of a depth.
func (r rule) unit(depth int) int {
	for _, l := range r.layers {
		if depth <= l.depth {
			return l.size
		}
	}
	return 1
}

// Shortage is the error of a request that the free room cannot meet.
type Shortage struct {
	// Level is the level of which no one domain is enough. It is empty if the
	// whole tree is not.
	Level string
	// Need and Fit count members; Fit counts only those in whole slices.
	Need, Fit int
	SliceSize int
	// Leader says that the members need room for their leader beside them.
	Leader bool
}

func (s *Shortage) Error() string {
	text := fmt.Sprintf("%d of %d members fit", s.Fit, s.Need)
	if s.Level != "" {
		text += " in one " + s.Level
	}
	if s.SliceSize > 1 {
		text += fmt.Sprintf(", in slices of %d", s.SliceSize)
	}
	if s.Leader {
		text += ", beside their leader"
	}
	return text
}
