package state

import (
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// addNodeEvent appends an event to a node that is being edited.
func (tx *Txn) addNodeEvent(node *model.Node, subsystem, message string) {
	kept := node.Events[max(0, len(node.Events)-maxNodeEvents+1):]
	node.Events = append(slices.Clip(kept), &model.NodeEvent{Message: message, Subsystem: subsystem, Timestamp: tx.now, CreateIndex: tx.Index()})
}

// noteDeviceHealth adds events for the devices that a node reports to have broken or recovered. Those
// that change for one reason share an event, since a node keeps few and may have many devices.
func (tx *Txn) noteDeviceHealth(old, node *model.Node) {
	if old == nil || tx.format1 || !old.Unhealthy() && !node.Unhealthy() {
		return
	}
	before, now := old.DeviceHealthProblems(), node.DeviceHealthProblems()
	var fresh []model.HealthProblem
	for _, problem := range now {
		if !slices.Contains(before, problem) {
			fresh = append(fresh, problem)
		}
	}
	for _, message := range model.DescribeHealthProblems(fresh) {
		tx.addNodeEvent(node, "Device", message)
	}

	present := map[string]bool{}
	for _, group := range node.NodeResources.Devices {
		present[group.ID()] = true
		for _, device := range group.Instances {
			present[group.DeviceName(device)] = true
		}
	}
	recovered := map[string]bool{}
	for _, problem := range before {
		if present[problem.Resource] { // one that has vanished has not recovered
			recovered[problem.Resource] = true
		}
	}
	for _, problem := range now {
		delete(recovered, problem.Resource)
	}
	if len(recovered) > 0 {
		tx.addNodeEvent(node, "Device", model.NameResources(slices.Sorted(maps.Keys(recovered)))+" healthy again")
	}
}
