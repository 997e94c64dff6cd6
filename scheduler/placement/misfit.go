package placement

import (
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Misfit is why no node could take one member of a shape even if nothing ran on it.
// Nodes that are down, ineligible, unhealthy or reserved count, since they may come back.
type Misfit struct {
	// Reason is that of the filter that rules out the most nodes, if filters rule out all.
	Reason string
	// Drivers and Devices are those that the shape needs and no node has.
	Drivers, Devices []string
	// Largest says what the node that comes closest is short of. Free is all that it has.
	Largest []model.Shortfall
}

// Misfit returns nil if the shape's datacenters and pool have a node that could take a
// member, or have no nodes at all.
func (s *Shape) Misfit() *Misfit {
	if s.misfitAt != s.view.layout+1 {
		s.misfit = s.findMisfit()
		s.misfitAt = s.view.layout + 1
	}
	return s.misfit
}

func (s *Shape) findMisfit() *Misfit {
	var inReach []*Node
	for n := range s.view.Nodes() {
		if s.CouldTake(n) {
			return nil
		}
		if !s.verdict(n).outside {
			inReach = append(inReach, n)
		}
	}
	if len(inReach) == 0 {
		return nil
	}
	m := &Misfit{}
	for _, driver := range s.drivers {
		if !slices.ContainsFunc(inReach, func(n *Node) bool { return driverWorks(n.Drivers[driver]) }) {
			m.Drivers = append(m.Drivers, driver)
		}
	}
	if len(m.Drivers) > 0 {
		return m
	}
	reasons := map[string]int{}
	for _, n := range inReach {
		if reason := s.verdict(n).lasting; reason != "" {
			reasons[reason]++
			continue
		}
		short := s.beyondCapacity(n)
		if len(short) == 0 {
			return nil // this node's driver is unhealthy, but the same works elsewhere
		}
		if m.Largest == nil || gapOf(short) < gapOf(m.Largest) {
			m.Largest = short
		}
	}
	if m.Largest != nil {
		return m
	}
	m.Reason = ChiefReason(reasons)
	for _, ask := range s.devices {
		if !slices.ContainsFunc(inReach, func(n *Node) bool { return slices.ContainsFunc(n.NodeResources.Devices, ask.matches) }) {
			m.Devices = append(m.Devices, ask.name)
		}
	}
	return m
}

// CouldTake reports whether a node is proof that there is no [Misfit].
func (s *Shape) CouldTake(n *Node) bool {
	return s.isLargeEnough(n) && s.verdict(n).reason != MissingDrivers
}

// LargeEnough counts the nodes that could take one member if they were empty and in good health.
func (s *Shape) LargeEnough() (nodes int) {
	for n := range s.view.Nodes() {
		if s.isLargeEnough(n) {
			nodes++
		}
	}
	return nodes
}

func (s *Shape) isLargeEnough(n *Node) bool {
	return s.verdict(n).lasting == "" && len(s.beyondCapacity(n)) == 0
}

// ChiefReason returns the reason that the most nodes got. There must be one.
func ChiefReason(nodes map[string]int) string {
	return slices.MaxFunc(slices.Sorted(maps.Keys(nodes)), func(a, b string) int { return nodes[a] - nodes[b] })
}

// beyondCapacity returns what one member needs more of than a node has in all.
func (s *Shape) beyondCapacity(n *Node) []model.Shortfall {
	need := s.needOn(n)
	all := []model.Shortfall{
		{Resource: model.ResourceCPU, Need: need.CPU, Free: n.capacity.CPU},
		{Resource: model.ResourceMemory, Need: need.MemoryMB, Free: n.capacity.MemoryMB},
		{Resource: model.ResourceDisk, Need: need.DiskMB, Free: n.capacity.DiskMB},
		{Resource: model.ResourceCores, Need: s.cores.Size, Free: len(n.NodeResources.CPU.ReservableCores)},
	}
	for _, ask := range s.devices {
		devices := model.Shortfall{Resource: ask.name, Need: ask.count}
		for _, group := range n.NodeResources.Devices {
			if ask.matches(group) {
				devices.Free = max(devices.Free, len(group.Instances))
			}
		}
		all = append(all, devices)
	}
	return slices.DeleteFunc(all, func(s model.Shortfall) bool { return s.Need == 0 || s.Free >= s.Need })
}

// gapOf measures how far a node falls short. Each resource adds the fraction that is missing.
func gapOf(shortfalls []model.Shortfall) (gap float64) {
	for _, s := range shortfalls {
		gap += float64(s.Need-s.Free) / float64(s.Need)
	}
	return gap
}
