package placement

import (
	"maps"
	"math"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Capacity returns how many more members fit on the node, or 0 if it is not
// feasible. It leaves out distinct_hosts and distinct_property, which depend on the job.
func (s *Shape) Capacity(n *Node) int {
	if !s.Feasible(n) {
		return 0
	}
	members, _ := s.room(n, math.MaxInt32)
	return members
}

// lacks names what a node that no rule refuses is short of for one more member.
func (s *Shape) lacks(n *Node) string {
	_, scarce := s.room(n, 1)
	return scarce
}

// room returns how many members fit, up to limit; and if none does, what is short.
func (s *Shape) room(n *Node, limit int) (members int, scarce string) {
	limit = n.tenants.admit(s.sharing, limit)
	if limit == 0 {
		return 0, wholeNode
	}
	free, need := n.Free(), s.needOn(n)
	members = times(limit, free.CPU, need.CPU)
	if members == 0 {
		return 0, "cpu"
	}
	members = times(members, free.MemoryMB, need.MemoryMB)
	if members == 0 {
		return 0, "memory"
	}
	members = times(members, free.DiskMB, need.DiskMB)
	if members == 0 {
		return 0, "disk"
	}
	if s.cores.Size > 0 {
		members = times(members, len(n.freeCores()), s.cores.Size)
		if members == 0 {
			return 0, "cores"
		}
	}
	members, port := s.portRoom(n, members)
	if members == 0 {
		return 0, port.shortage()
	}
	if len(s.devices) > 0 {
		members = s.deviceRoom(n, members)
		if members == 0 {
			return 0, "devices: no devices match request"
		}
	}
	return members, ""
}

// times returns how often need goes into free, up to limit.
func times(limit, free, need int) int {
	switch {
	case need == 0 || free >= limit*need:
		return limit
	case free < need:
		return 0
	default:
		return free / need
	}
}

// needOn adds the CPU that reserved cores are worth on this node.
func (s *Shape) needOn(n *Node) Vector {
	need := s.need
	if s.cores.Size > 0 {
		need.CPU += s.cores.Size * n.coreMHz()
	}
	return need
}

func (n *Node) coreMHz() int {
	return n.NodeResources.CPU.Shares / max(n.NodeResources.CPU.TotalCores, 1)
}

func (n *Node) freeCores() []uint16 {
	return slices.DeleteFunc(slices.Clone(n.NodeResources.CPU.ReservableCores), n.cores.has)
}

// Assign chooses the ports, cores and devices of one member on a node that has
// room for it. It changes nothing: put them in an allocation and [View.Add] that.
// The result's Tasks is the shape's own unless it has cores or devices.
func (v *View) Assign(s *Shape, n *Node) *model.AllocatedResources {
	given := &model.AllocatedResources{Tasks: s.tasks, Shared: model.AllocatedSharedResources{DiskMB: s.need.DiskMB, Ports: v.assignPorts(s, n)}}
	if s.Uniform() {
		return given
	}
	given.Tasks = maps.Clone(s.tasks)
	for name, task := range given.Tasks {
		given.Tasks[name] = new(*task)
	}
	free := n.freeCores()
	for _, part := range s.cores.Parts {
		cores := slices.Clone(free[part.Offset:][:part.Count])
		given.Tasks[part.Task].CPU = model.AllocatedCPU{Shares: part.Count * n.coreMHz(), ReservedCores: cores}
	}
	picks := s.takeDevices(n)
	n.holdDevices(picks, -1)
	for i, pick := range picks {
		group := n.NodeResources.Devices[pick.group]
		for _, part := range s.devices[i].parts {
			held := &model.AllocatedDevices{Vendor: group.Vendor, Type: group.Type, Name: group.Name}
			for _, instance := range pick.instances[part.Offset:][:part.Count] {
				held.DeviceIDs = append(held.DeviceIDs, group.Instances[instance].ID)
			}
			task := given.Tasks[part.Task]
			task.Devices = append(task.Devices, held)
		}
	}
	return given
}

// Uniform reports whether the tasks of every member are given the same.
func (s *Shape) Uniform() bool { return s.cores.Size == 0 && len(s.devices) == 0 }
