package model

import (
	"slices"
	"time"
)

// HealthState says how far one resource of a node can be trusted.
type HealthState string

// The health states, from best to worst.
const (
	HealthOK HealthState = "healthy"
	// HealthPreferAvoid sends new work that asks for the resource elsewhere, if it can go.
	HealthPreferAvoid HealthState = "prefer-avoid"
	// HealthAvoid takes no new work that asks for the resource.
	HealthAvoid HealthState = "avoid"
	// HealthEvict also moves the work that uses it.
	HealthEvict HealthState = "evict"
)

// HealthStates lists the states from best to worst.
var HealthStates = []HealthState{HealthOK, HealthPreferAvoid, HealthAvoid, HealthEvict}

// AtLeast reports whether the state is as bad as the other, or worse.
func (s HealthState) AtLeast(other HealthState) bool {
	return slices.Index(HealthStates, s) >= slices.Index(HealthStates, other)
}

// ResourceHealth is a verdict on one resource of a node.
type ResourceHealth struct {
	// Resource is "cpu", "memory", "disk", or a device's name as jobs write it.
	Resource  string
	State     HealthState
	Reason    string
	UpdatedAt time.Time `json:",omitzero"`
}

// Refusal says why the verdict keeps work off its node.
func (h ResourceHealth) Refusal() string {
	if h.Reason == "" {
		return "unhealthy " + h.Resource
	}
	return "unhealthy " + h.Resource + " (" + h.Reason + ")"
}

// HostResources are the resources that every task uses.
var HostResources = []string{"cpu", "memory", "disk"}

// HostHealth returns the worst verdict on what every task of the node uses,
// whether an operator gave it or the node's agent.
func (n *Node) HostHealth() ResourceHealth {
	reported := ResourceHealth{State: HealthOK}
	for _, h := range n.ReportedHealth {
		if !reported.State.AtLeast(h.State) {
			reported = h
		}
	}
	return n.worstHealth(reported, func(name string) bool {
		return slices.Contains(HostResources, name)
	})
}

// DeviceHealth returns the worst verdict on a group of the node's devices,
// whether an operator gave it or the group's plugin.
func (n *Node) DeviceHealth(g *DeviceGroup) ResourceHealth {
	reported := ResourceHealth{Resource: g.ID(), State: HealthOK}
	if g.Health != "" {
		reported.State, reported.Reason = g.Health, g.HealthDescription
	}
	return n.worstHealth(reported, g.Matches)
}

func (n *Node) worstHealth(worst ResourceHealth, concerns func(resource string) bool) ResourceHealth {
	for _, h := range n.Health {
		if concerns(h.Resource) && !worst.State.AtLeast(h.State) {
			worst = h
		}
	}
	return worst
}

// ResourceNames lists the resources of the node that can be given a verdict.
func (n *Node) ResourceNames() []string {
	names := slices.Clone(HostResources)
	for _, group := range n.NodeResources.Devices {
		names = append(names, group.ID())
	}
	return names
}

// Unhealthy reports whether anything of the node is less than healthy.
func (n *Node) Unhealthy() bool {
	return len(n.Health)+len(n.ReportedHealth) > 0 || slices.ContainsFunc(n.NodeResources.Devices, func(g *DeviceGroup) bool {
		return g.Health.AtLeast(HealthPreferAvoid) || slices.ContainsFunc(g.Instances, func(d *Device) bool { return !d.Schedulable() })
	})
}

// Fault says why an allocation must leave the node: something that it uses is
// marked for eviction, or one of its own devices is unhealthy. It is empty if neither is so.
func (n *Node) Fault(alloc *Allocation) string {
	explain := func(what, state, reason string) string {
		if reason != "" {
			state += " (" + reason + ")"
		}
		return what + " of node " + n.Name + " is " + state
	}
	if health := n.HostHealth(); health.State == HealthEvict {
		return explain(health.Resource, "marked evict", health.Reason)
	}
	for _, group := range n.NodeResources.Devices {
		held := alloc.DevicesOf(n, group)
		if health := n.DeviceHealth(group); health.State == HealthEvict && len(held) > 0 {
			return explain(health.Resource, "marked evict", health.Reason)
		}
		for _, device := range group.Instances {
			if !device.Healthy && slices.Contains(held, device.ID) {
				return explain("device "+device.ID, "unhealthy", device.HealthDescription)
			}
		}
	}
	return ""
}

// DevicesOf returns the IDs of the devices of one group that the allocation holds, in no order.
func (a *Allocation) DevicesOf(n *Node, g *DeviceGroup) []string {
	var ids []string
	for _, task := range a.AllocatedResources.Tasks {
		for _, held := range task.Devices {
			if held.GroupAmong(n.NodeResources.Devices) == g {
				ids = append(ids, held.DeviceIDs...)
			}
		}
	}
	return ids
}
