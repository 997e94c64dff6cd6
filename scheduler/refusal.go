package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/seating"
	"github.com/caravan-scheduler/nomad/scheduler/topology"
)

// refusal tells admission of a request that found too few nodes.
func (d *decision) refusal(r *seating.Request, failure *seating.Failure) *admission.Refusal {
	refusal := &admission.Refusal{Group: failure.Group, Crowded: failure.Crowded, Until: d.needs.WakeAt}
	for _, g := range r.Groups {
		shape := d.shape(r.Job, g.Spec)
		if refusal.Shapes = append(refusal.Shapes, shape); g.Spec.Name == failure.Group {
			view, levels := d.s.view, g.Levels // the refusal outlives the cycle
			refusal.Shape = shape
			refusal.Reason = sync.OnceValue(func() string { return failure.String() + ruledOut(view, shape, levels) })
		}
	}
	return refusal
}

// ruledOut returns a clause on the rule that keeps a shape off the most nodes, if any does.
func ruledOut(view *placement.View, shape *placement.Shape, levels []string) string {
	nodes, causes := 0, map[string]int{}
	for n := range view.Nodes() {
		if !shape.InReach(n) {
			continue
		}
		nodes++
		if cause := shape.Refusal(n); cause != "" {
			causes[cause]++
		} else if level := missingLevel(n.Node, levels); level != "" {
			causes[fmt.Sprintf("no label for topology level %q", level)]++
		}
	}
	if nodes == 0 {
		return "; its datacenters and node pool have no ready and eligible node"
	} else if len(causes) == 0 {
		return ""
	}
	chief := slices.MaxFunc(slices.Sorted(maps.Keys(causes)), func(a, b string) int { return causes[a] - causes[b] })
	return fmt.Sprintf("; %d of %d nodes are ruled out (%s)", causes[chief], nodes, chief)
}

func missingLevel(node *model.Node, levels []string) string {
	if levels == nil {
		return ""
	}
	for _, level := range topology.Above(levels) {
		if _, ok := node.Label(level); !ok {
			return level
		}
	}
	return ""
}
