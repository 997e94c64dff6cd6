package placement

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// The ports that nodes give out unless they say otherwise.
const defaultMinPort, defaultMaxPort = 20000, 32000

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
	free, need := n.Free(), s.needOn(n)
	if limit = times(limit, free.CPU, need.CPU); limit == 0 {
		return 0, "cpu"
	}
	if limit = times(limit, free.MemoryMB, need.MemoryMB); limit == 0 {
		return 0, "memory"
	}
	if limit = times(limit, free.DiskMB, need.DiskMB); limit == 0 {
		return 0, "disk"
	}
	if len(s.cores) > 0 {
		if limit = times(limit, len(n.freeCores()), s.coreCount()); limit == 0 {
			return 0, "cores"
		}
	}
	for _, port := range s.ports {
		address := n.address(port.HostNetwork)
		if port.Value == 0 {
			if limit = times(limit, n.freePorts(address, limit*len(s.ports)), s.dynamicRangePorts(n, address)); limit == 0 {
				return 0, "network: dynamic ports exhausted"
			}
		} else if limit = 1; address.taken.has(uint16(port.Value)) {
			return 0, fmt.Sprintf("network: reserved port collision %s=%d", port.Label, port.Value)
		}
	}
	if len(s.devices) > 0 {
		if limit = s.deviceRoom(n, limit); limit == 0 {
			return 0, "devices: no devices match request"
		}
	}
	return limit, ""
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
	if len(s.cores) > 0 {
		need.CPU += s.coreCount() * n.coreMHz()
	}
	return need
}

func (s *Shape) coreCount() (sum int) {
	for _, ask := range s.cores {
		sum += ask.count
	}
	return sum
}

func (n *Node) coreMHz() int {
	return n.NodeResources.CPU.Shares / max(n.NodeResources.CPU.TotalCores, 1)
}

func (n *Node) freeCores() []uint16 {
	return slices.DeleteFunc(slices.Clone(n.NodeResources.CPU.ReservableCores), n.cores.has)
}

func (n *Node) portRange() (low, high int) {
	return cmp.Or(n.NodeResources.MinDynamicPort, defaultMinPort), cmp.Or(n.NodeResources.MaxDynamicPort, defaultMaxPort)
}

// freePorts counts the free dynamic ports of an address, exactly if they are fewer than enough.
func (n *Node) freePorts(a *address, enough int) int {
	low, high := n.portRange()
	free := high - low + 1
	if free-len(a.taken) >= enough {
		return enough
	}
	for i, port := range a.taken {
		if int(port) >= low && int(port) <= high && (i == 0 || port != a.taken[i-1]) {
			free--
		}
	}
	return free
}

// dynamicRangePorts counts the ports that a member takes from an address's dynamic range.
func (s *Shape) dynamicRangePorts(n *Node, a *address) (count int) {
	if len(s.ports) == 1 {
		return 1
	}
	low, high := n.portRange()
	for _, port := range s.ports {
		if (port.Value == 0 || port.Value >= low && port.Value <= high) && n.address(port.HostNetwork) == a {
			count++
		}
	}
	return count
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
	for _, ask := range s.cores {
		given.Tasks[ask.task].CPU = model.AllocatedCPU{Shares: ask.count * n.coreMHz(), ReservedCores: slices.Clone(free[:ask.count])}
		free = free[ask.count:]
	}
	picks := s.takeDevices(n)
	n.holdDevices(picks, -1)
	for i, pick := range picks {
		group, task := n.NodeResources.Devices[pick.group], given.Tasks[s.devices[i].task]
		held := &model.AllocatedDevices{Vendor: group.Vendor, Type: group.Type, Name: group.Name}
		for _, instance := range pick.instances {
			held.DeviceIDs = append(held.DeviceIDs, group.Instances[instance].ID)
		}
		task.Devices = append(task.Devices, held)
	}
	return given
}

// Uniform reports whether the tasks of every member are given the same.
func (s *Shape) Uniform() bool { return len(s.cores) == 0 && len(s.devices) == 0 }

func (v *View) assignPorts(s *Shape, n *Node) []model.PortMapping {
	if len(s.ports) == 0 {
		return nil
	}
	ports := make([]model.PortMapping, len(s.ports))
	for i, ask := range s.ports {
		ports[i] = model.PortMapping{Label: ask.Label, Value: ask.Value, To: ask.To, HostIP: n.address(ask.HostNetwork).ip, Task: ask.task}
	}
	low, high := n.portRange()
	for i, ask := range s.ports {
		if ask.Value == 0 {
			// A random start keeps a port that was just given up, and that stale clients may still call, from being reused.
			address, port := n.address(ask.HostNetwork), low+v.rng.IntN(high-low+1)
			mine := func(p model.PortMapping) bool { return p.Value == port && p.HostIP == address.ip }
			for address.taken.has(uint16(port)) || slices.ContainsFunc(ports, mine) {
				if port++; port > high {
					port = low
				}
			}
			ports[i].Value = port
		}
		if ask.To < 0 {
			ports[i].To = ports[i].Value
		}
	}
	return ports
}
