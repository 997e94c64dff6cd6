package placement

import (
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Vector is an amount of the resources that every task takes.
type Vector struct{ CPU, MemoryMB, DiskMB int }

func (v Vector) plus(w Vector) Vector {
	return Vector{v.CPU + w.CPU, v.MemoryMB + w.MemoryMB, v.DiskMB + w.DiskMB}
}

func (v Vector) minus(w Vector) Vector {
	return Vector{v.CPU - w.CPU, v.MemoryMB - w.MemoryMB, v.DiskMB - w.DiskMB}
}

func (v Vector) least(w Vector) Vector {
	return Vector{min(v.CPU, w.CPU), min(v.MemoryMB, w.MemoryMB), min(v.DiskMB, w.DiskMB)}
}

// VectorOf returns what an allocation holds.
func VectorOf(a *model.Allocation) Vector {
	held := a.AllocatedResources
	return Vector{CPU: held.CPU(), MemoryMB: held.MemoryMB(), DiskMB: held.Shared.DiskMB}
}

// Node is a stored node with what is in use on it.
type Node struct {
	*model.Node
	// Index is small and dense, and stays while the node does.
	Index int

	capacity, used Vector
	handover       handover
	tenants        tenants
	schedulable    bool
	// freedAt is the version of [Freed] at which the node last had more to offer.
	freedAt uint64
	// class is shared with the nodes that no rule can tell from this one, unless
	// the rule reads what is unique to a node. Such rules go by self.
	class, self *class
	allocs      []*model.Allocation

	addresses []*address
	cores     multiset
	devices   [][]int16      // how many allocations hold each instance of each group
	deviceAt  map[string]int // instance by ID, within its group
}

// Free returns the room that is left, and stays so while held allocations take over. It can be negative.
func (n *Node) Free() Vector { return n.capacity.minus(n.peak()) }

// describe takes a new version of the stored node, and counts its allocations anew.
func (n *Node) describe(stored *model.Node) {
	all, kept := &stored.NodeResources, &stored.ReservedResources
	n.Node = stored
	n.schedulable = stored.Schedulable()
	n.self = &class{}
	n.capacity = Vector{all.CPU.Shares - kept.CPU.Shares, all.Memory.MemoryMB - kept.Memory.MemoryMB, all.Disk.DiskMB - kept.Disk.DiskMB}
	n.addresses = addressesOf(stored)
	n.used, n.cores, n.devices, n.deviceAt = Vector{}, nil, nil, nil
	n.tenants = tenants{}
	for _, group := range all.Devices {
		if n.deviceAt == nil {
			n.deviceAt = map[string]int{}
		}
		for i, device := range group.Instances {
			n.deviceAt[device.ID] = i
		}
		n.devices = append(n.devices, make([]int16, len(group.Instances)))
	}
	for _, a := range n.allocs {
		n.charge(a, +1)
	}
}

// charge adds an allocation's resources to the node's usage, or takes them off.
func (n *Node) charge(a *model.Allocation, sign int) {
	resources := a.AllocatedResources
	n.tenants[sharingOf(a.Job)] += int32(sign)
	if sign > 0 {
		n.used = n.used.plus(VectorOf(a))
	} else {
		n.used = n.used.minus(VectorOf(a))
	}
	for _, task := range resources.Tasks {
		for _, core := range task.CPU.ReservedCores {
			n.cores.change(core, sign)
		}
		for _, held := range task.Devices {
			n.chargeDevices(held, sign)
		}
	}
	for _, port := range resources.Shared.Ports {
		for _, address := range n.addresses {
			if address.ip == port.HostIP {
				address.taken.change(uint16(port.Value), sign)
			}
		}
	}
}

func (n *Node) chargeDevices(held *model.AllocatedDevices, sign int) {
	own := held.GroupAmong(n.NodeResources.Devices)
	for g, group := range n.NodeResources.Devices {
		if group != own {
			continue
		}
		for _, id := range held.DeviceIDs {
			i, known := n.deviceAt[id]
			if known && (i >= len(group.Instances) || group.Instances[i].ID != id) { // two groups use this ID
				i = slices.IndexFunc(group.Instances, func(d *model.Device) bool { return d.ID == id })
			}
			if known && i >= 0 {
				n.devices[g][i] += int16(sign)
			}
		}
	}
}

// multiset is a sorted list of ports or cores. It can hold one twice, because a
// held allocation claims what a stopping allocation still has. For the few that most
// nodes use it is far smaller than a bitmap.
type multiset []uint16

func (m multiset) has(x uint16) bool {
	_, found := slices.BinarySearch(m, x)
	return found
}

func (m *multiset) change(x uint16, sign int) {
	i, found := slices.BinarySearch(*m, x)
	if sign > 0 {
		*m = slices.Insert(*m, i, x)
	} else if found {
		*m = slices.Delete(*m, i, i+1)
	}
}
