package placement

import (
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Misfit is why no node could take one member of a shape even if nothing ran on it.
// Nodes that are down or ineligible count, since they may come back.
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
	var largest []model.Shortfall
	reasons := map[string]int{}
	for n := range s.view.Nodes() {
		verdict := s.verdict(n)
		if verdict.outside {
			continue
		}
		inReach = append(inReach, n)
		if verdict.reason != "" && verdict.reason != KeptForAnother && !IsReserved(verdict.reason) {
			reasons[verdict.reason]++
			continue
		}
		short := s.beyondCapacity(n)
		if len(short) == 0 {
			return nil
		}
		if largest == nil || gapOf(short) < gapOf(largest) {
			largest = short
		}
	}
	if len(inReach) == 0 {
		return nil
	}
	if largest != nil {
		return &Misfit{Largest: largest}
	}
	m := &Misfit{Reason: ChiefReason(reasons)}
	for _, driver := range s.drivers {
		if !slices.ContainsFunc(inReach, func(n *Node) bool { return driverWorks(n.Drivers[driver]) }) {
			m.Drivers = append(m.Drivers, driver)
		}
	}
	for _, ask := range s.devices {
		if !slices.ContainsFunc(inReach, func(n *Node) bool { return slices.ContainsFunc(n.NodeResources.Devices, ask.matches) }) {
			m.Devices = append(m.Devices, ask.name)
		}
	}
	return m
}

// CouldTake reports whether a node could take one member if nothing ran on it. If so, there is no [Misfit].
func (s *Shape) CouldTake(n *Node) bool {
	verdict := s.verdict(n)
	return !verdict.outside && (verdict.reason == "" || verdict.reason == KeptForAnother) && len(s.beyondCapacity(n)) == 0
}

// LargeEnough counts the nodes that could take one member if nothing ran on them.
func (s *Shape) LargeEnough() (nodes int) {
	for n := range s.view.Nodes() {
		if s.CouldTake(n) {
			nodes++
		}
	}
	return nodes
}

// ChiefReason returns the reason that the most nodes got. There must be one.
func ChiefReason(nodes map[string]int) string {
	return slices.MaxFunc(slices.Sorted(maps.Keys(nodes)), func(a, b string) int { return nodes[a] - nodes[b] })
}

// beyondCapacity returns what one member needs more of than a feasible node has in all.
func (s *Shape) beyondCapacity(n *Node) []model.Shortfall {
	need := s.needOn(n)
	all := []model.Shortfall{
		{Resource: model.ResourceCPU, Need: need.CPU, Free: n.capacity.CPU},
		{Resource: model.ResourceMemory, Need: need.MemoryMB, Free: n.capacity.MemoryMB},
		{Resource: model.ResourceDisk, Need: need.DiskMB, Free: n.capacity.DiskMB},
		{Resource: model.ResourceCores, Need: s.cores.Size, Free: len(n.NodeResources.CPU.ReservableCores)},
	}
	for i, ask := range s.devices {
		devices := model.Shortfall{Resource: ask.name, Need: ask.count}
		for _, group := range s.verdict(n).deviceGroups[i] {
			devices.Free = max(devices.Free, len(n.NodeResources.Devices[group].Instances))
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
