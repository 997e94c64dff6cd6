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

// HostResources are the resources that every task uses.
var HostResources = []string{"cpu", "memory", "disk"}

// HostHealth returns the worst verdict on what every task of the node uses.
func (n *Node) HostHealth() ResourceHealth {
	return n.worstHealth(ResourceHealth{State: HealthOK}, func(name string) bool {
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

// HealthFor returns the worst verdict on anything that an allocation uses of the node.
func (n *Node) HealthFor(alloc *Allocation) ResourceHealth {
	worst := n.HostHealth()
	for _, group := range n.NodeResources.Devices {
		if health := n.DeviceHealth(group); !worst.State.AtLeast(health.State) && len(alloc.DevicesOf(group)) > 0 {
			worst = health
		}
	}
	return worst
}

// DevicesOf returns the IDs of the devices of one group that the allocation holds, in no order.
func (a *Allocation) DevicesOf(g *DeviceGroup) []string {
	var ids []string
	for _, task := range a.AllocatedResources.Tasks {
		for _, held := range task.Devices {
			if held.Vendor == g.Vendor && held.Type == g.Type && held.Name == g.Name {
				ids = append(ids, held.DeviceIDs...)
			}
		}
	}
	return ids
}
