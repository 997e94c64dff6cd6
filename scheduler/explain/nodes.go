package explain

import (
	"fmt"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/topology"
)

// LackOfNodes words why a group of this shape and these levels of topology found no nodes.
// It says nothing if unschedulable is nil, and otherwise looks at every node.
func LackOfNodes(view *placement.View, unschedulable *admission.Unschedulable, shape *placement.Shape, levels []string) string {
	if unschedulable == nil || unschedulable.Idle {
		return ""
	}
	nodes, causes := 0, map[string]int{}
	for n := range view.Nodes() {
		if !shape.InReach(n) {
			continue
		}
		nodes++
		if cause := shape.UnschedulableReason(n); cause != "" {
			causes[cause]++
		} else if level := missingLevel(n.Node, levels); level != "" {
			causes[fmt.Sprintf("no label for topology level %q", level)]++
		}
	}
	switch {
	case nodes == 0:
		return unschedulable.Reason + "; its datacenters and node pool have no ready and eligible node"
	case len(causes) == 0:
		return unschedulable.Reason
	default:
		chief := placement.ChiefReason(causes)
		return fmt.Sprintf("%s; %d of %d nodes are ruled out (%s)", unschedulable.Reason, causes[chief], nodes, chief)
	}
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

// describeMisfit says why no node could ever take a member, and what to do about it.
// It says nothing of a misfit that is nil, or that may pass by itself, as bad health may.
func describeMisfit(m *placement.Misfit) (cause, remedy string) {
	switch {
	case m == nil:
		return "", ""
	case m.Largest != nil:
		var has, needs []string
		for _, short := range m.Largest {
			has = append(has, amount(short.Free, short.Resource))
			needs = append(needs, amount(short.Need, short.Resource))
		}
		return fmt.Sprintf("the largest node has %s, and a member needs %s", strings.Join(has, " and "), strings.Join(needs, " and ")),
			"Ask for less, split the work among more members, or add a larger node"
	case len(m.Drivers) > 0:
		return fmt.Sprintf("no node has a working %q driver", m.Drivers[0]),
			`Use another driver, or enable this one on a node; "nomad node status -verbose NODE" says why it is missing there`
	case len(m.Devices) > 0:
		return fmt.Sprintf("no node has a device that matches %q and its constraints", m.Devices[0]),
			`Compare it with the devices that "nomad node status NODE" lists, and see that their plugin is installed`
	case m.Reason == placement.NeedsConsul.String():
		return "its services are for Consul, which nodes lack",
			`To use the built-in discovery, give them provider = "nomad", ` +
				`or set default_service_provider = "nomad" in the servers' server block; then run the job again`
	default:
		return "", ""
	}
}
