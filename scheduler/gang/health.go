package gang

import (
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// BadHardware says why a node cannot keep an allocation: it is down, or
// something that the allocation uses is marked for eviction, or one of the
// allocation's own devices is unhealthy. It is empty if the node can.
func BadHardware(node *model.Node, alloc *model.Allocation) string {
	if node == nil || node.Status == model.NodeDown || node.Status == model.NodeDisconnected {
		return fmt.Sprintf("node %s is down", alloc.NodeName)
	}
	if health := node.HealthFor(alloc); health.State == model.HealthEvict {
		return explain(fmt.Sprintf("%s of node %s is marked evict", health.Resource, node.Name), health.Reason)
	}
	for _, group := range node.NodeResources.Devices {
		for _, device := range group.Instances {
			if !device.Healthy && slices.Contains(alloc.DevicesOf(group), device.ID) {
				return explain(fmt.Sprintf("device %s of node %s is unhealthy", device.ID, node.Name), device.HealthDescription)
			}
		}
	}
	return ""
}

func explain(fact, reason string) string {
	if reason == "" {
		return fact
	}
	return fact + " (" + reason + ")"
}
