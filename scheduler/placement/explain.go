package placement

import (
	"cmp"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Metrics describes a placement that succeeded.
func (v *View) Metrics() *model.AllocMetrics { return &model.AllocMetrics{NodesEvaluated: v.ready} }

// Diagnose says which rule or shortage removed how many nodes for a member. The
// result's maps may be shared. Jobs of one shape that fail in a row share one pass.
func (p *Placer) Diagnose(index int) *model.AllocMetrics {
	s := p.shape
	if s.KeepsApart() {
		return p.DiagnoseOn(p.view.nodes, index)
	}
	changed, ok := p.view.Changes(&s.diagnosedAt)
	if !ok || len(changed) > 0 {
		s.diagnosis = p.DiagnoseOn(p.view.nodes, index)
	}
	return new(*s.diagnosis)
}

// DiagnoseOn is [Placer.Diagnose] over some of the nodes.
func (p *Placer) DiagnoseOn(nodes []*Node, index int) *model.AllocMetrics {
	m := &model.AllocMetrics{}
	count := func(counts *map[string]int, key string) {
		if *counts == nil && key != "" {
			*counts = map[string]int{}
		}
		if key != "" {
			(*counts)[key]++
		}
	}
	for _, n := range nodes {
		if n == nil || !n.schedulable {
			continue
		}
		if p.shape.pool == model.AllNodePools || p.shape.pool == n.NodePool {
			m.NodesInPool++
		}
		verdict := p.shape.verdict(n)
		if verdict.outside {
			continue
		}
		m.NodesEvaluated++
		count(&m.NodesAvailable, n.Datacenter)
		if reason := cmp.Or(verdict.reason, p.UnschedulableReason(n, index)); reason != "" {
			m.NodesFiltered++
			count(&m.ConstraintFiltered, reason)
			count(&m.ClassFiltered, n.NodeClass)
		} else if scarce := p.shape.lacks(n); scarce != "" {
			m.NodesExhausted++
			count(&m.DimensionExhausted, scarce)
			count(&m.ClassExhausted, n.NodeClass)
		}
	}
	return m
}

// InReach reports whether a node takes work, and is in the shape's datacenters and pool.
func (s *Shape) InReach(n *Node) bool { return n.schedulable && !s.verdict(n).outside }

const maxHolders = 5

// Explain adds to the diagnosis how far the closest node falls short, and who holds the room.
func (p *Placer) Explain(index int) model.GroupWhy {
	why := model.GroupWhy{Name: p.group.Name, Nodes: p.Diagnose(index)}
	why.TooLarge = model.Value(p.shape.Misfit()).Largest != nil
	holders, least := map[model.JobKey]*model.Holder{}, 0.0
	for n := range p.view.Nodes() {
		if !p.shape.Feasible(n) || p.UnschedulableReason(n, index) != "" || p.shape.lacks(n) == "" {
			continue
		}
		shortfalls := p.shape.shortfalls(n)
		gap := gapOf(shortfalls)
		if why.ClosestNode == "" || gap < least {
			why.ClosestNode, why.Shortfalls, least = n.Name, shortfalls, gap
		}
		if len(p.shape.beyondCapacity(n)) > 0 {
			continue // it would be too small with nothing on it, so what runs there is not in the way
		}
		for _, a := range n.allocs {
			tallyHolder(holders, a)
		}
	}
	for _, h := range slices.SortedFunc(maps.Values(holders), func(a, b *model.Holder) int {
		return cmp.Or(b.Devices-a.Devices, b.MemoryMB-a.MemoryMB, b.CPU-a.CPU, cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.JobID, b.JobID))
	})[:min(len(holders), maxHolders)] {
		why.Holders = append(why.Holders, *h)
	}
	return why
}

func tallyHolder(holders map[model.JobKey]*model.Holder, a *model.Allocation) {
	h := holders[a.JobKey()]
	if h == nil {
		h = &model.Holder{Namespace: a.Namespace, JobID: a.JobID, Priority: a.Job.Priority}
		holders[a.JobKey()] = h
	}
	held := VectorOf(a)
	h.Allocations++
	h.CPU += held.CPU
	h.MemoryMB += held.MemoryMB
	h.Devices += a.AllocatedResources.DeviceCount()
}

func (s *Shape) shortfalls(n *Node) []model.Shortfall {
	need, free := s.needOn(n), n.Free()
	all := []model.Shortfall{
		{Resource: "cpu", Need: need.CPU, Free: max(free.CPU, 0)},
		{Resource: "memory", Need: need.MemoryMB, Free: max(free.MemoryMB, 0)},
		{Resource: "disk", Need: need.DiskMB, Free: max(free.DiskMB, 0)},
		{Resource: "cores", Need: s.cores.Size, Free: len(n.freeCores())},
		{Resource: wholeNode, Need: 1, Free: n.tenants.admit(s.sharing, 1)},
	}
	if _, port := s.portRoom(n, 1); port != nil {
		all = append(all, model.Shortfall{Resource: "port " + port.Label, Need: 1})
	}
	for i, ask := range s.devices {
		if j := slices.IndexFunc(all, func(s model.Shortfall) bool { return s.Resource == ask.name }); j >= 0 {
			all[j].Need += ask.count
			continue
		}
		devices := model.Shortfall{Resource: ask.name, Need: ask.count}
		for _, group := range s.verdict(n).deviceGroups[i] {
			devices.Free = max(devices.Free, ask.freeIn(n, group))
		}
		all = append(all, devices)
	}
	return slices.DeleteFunc(all, func(s model.Shortfall) bool { return s.Free >= s.Need })
}
