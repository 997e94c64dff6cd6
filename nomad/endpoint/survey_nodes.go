package endpoint

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// maxSurveyLabels is more than a topology has levels.
const maxSurveyLabels = 32

// surveyedNode is a node with its row, and the allocations on it that have not ended.
type surveyedNode struct {
	dashboard.NodeRow
	node   *model.Node
	allocs []*model.Allocation
	// deviceHolders has the allocation that holds each device in Devices.Used.
	deviceHolders []*model.Allocation
}

func surveyNodes(r *request, tx state.ReadTx) (*dashboard.NodeSurvey, error) {
	type node = *surveyedNode
	labels := r.URL.Query()["label"]
	if len(labels) > maxSurveyLabels {
		return nil, httpapi.BadRequest("a survey takes at most %d labels", maxSurveyLabels)
	}
	rows := loadedNodes(tx, r.Param("node"), labels)
	r.Index = max(state.Nodes.Index(tx), state.Allocs.Index(tx), state.NodeReservations.Index(tx))
	reply := &dashboard.NodeSurvey{}
	devicesByQueue := map[string]int{}
	survey, err := httpapi.Survey(r, httpapi.Surveying[node, *dashboard.NodeRow]{
		Standing: func(n node) dashboard.Standing { return n.Standing },
		Text:     func(n node) string { return words(n.ID, n.Name, n.Datacenter, n.NodePool, n.NodeClass, n.Version) },
		Orders: map[string]func(a, b node) int{
			"name":        func(a, b node) int { return cmp.Or(compareNumbered(a.Name, b.Name), strings.Compare(a.ID, b.ID)) },
			"standing":    httpapi.By(func(n node) dashboard.Standing { return n.Standing }),
			"datacenter":  httpapi.By(func(n node) string { return n.Datacenter }),
			"pool":        httpapi.By(func(n node) string { return n.NodePool }),
			"version":     httpapi.By(func(n node) string { return n.Version }),
			"allocations": httpapi.By(func(n node) int { return n.Allocations }),
			"cpu":         httpapi.By(func(n node) float64 { return n.CPU.Fraction() }),
			"memory":      httpapi.By(func(n node) float64 { return n.MemoryMB.Fraction() }),
			"devices":     httpapi.By(func(n node) float64 { return n.Devices.Fraction() }),
			"labels":      func(a, b node) int { return slices.CompareFunc(a.Labels, b.Labels, compareNumbered) },
		},
		View: func(n node) *dashboard.NodeRow {
			if n.Standing == dashboard.StandingUnhealthy {
				n.HealthProblems = n.node.HealthProblems()
			}
			return &n.NodeRow
		},
		Found: func(n node) {
			if n.node.Status == model.NodeDown {
				return
			}
			reply.Allocations += n.Allocations
			reply.CPU.Add(n.CPU)
			reply.MemoryMB.Add(n.MemoryMB)
			reply.Devices.Add(n.Devices)
			for _, a := range n.deviceHolders {
				devicesByQueue[state.AccountOf(tx, a).Queue]++
			}
		},
	}, slices.Values(rows))
	if err != nil {
		return nil, err
	}
	reply.Survey, reply.DeviceHolders = *survey, visibleHolders(r, devicesByQueue)
	return reply, nil
}

// visibleHolders names only the queues that the caller may read.
func visibleHolders(r *request, devicesByQueue map[string]int) dashboard.DeviceHolders {
	holders := dashboard.DeviceHolders{Queues: map[string]int{}}
	for queue, devices := range devicesByQueue {
		switch {
		case queue == "":
			holders.NoQueue += devices
		case r.ACL.Allows(queue, acl.ReadQueue):
			holders.Queues[queue] = devices
		default:
			holders.HiddenQueues += devices
		}
	}
	return holders
}

// loadedNodes returns every node with its load. Given an ID, it returns that one, with the use of each device.
func loadedNodes(tx state.ReadTx, id string, labels []string) (rows []*surveyedNode) {
	nodes, allocs := state.Nodes.All(tx), state.Allocs.All(tx)
	if id != "" {
		nodes, allocs = state.Nodes.Prefix(tx, id), state.AllocsOfNode(tx, id)
	}
	byID := map[string]*surveyedNode{}
	for n := range nodes {
		if meets(id, n.ID) {
			byID[n.ID] = &surveyedNode{NodeRow: nodeRow(n, labels), node: n}
			rows = append(rows, byID[n.ID])
		}
	}
	for a := range allocs {
		if row := byID[a.NodeID]; row != nil && !a.Ended() {
			row.allocs = append(row.allocs, a)
		}
	}
	now := time.Now()
	reservations := slices.Collect(where(state.NodeReservations.All(tx), func(r *model.NodeReservation) bool { return r.Active(now) }))
	for _, row := range rows {
		idle := dashboard.UseFree
		if !row.node.Schedulable() {
			idle = dashboard.UseClosed
		} else if slices.ContainsFunc(reservations, func(r *model.NodeReservation) bool { return r.Has(row.ID) }) {
			idle = dashboard.UseReserved
		}
		if idle == dashboard.UseFree && slices.ContainsFunc(row.allocs, func(a *model.Allocation) bool { return a.Job.Exclusive }) {
			idle = dashboard.UseReserved
		}
		if id != "" {
			row.DeviceUses = map[string]dashboard.Use{}
		}
		row.divideHost(idle)
		row.divideDevices(idle)
	}
	return rows
}

func nodeRow(n *model.Node, labels []string) dashboard.NodeRow {
	row := dashboard.NodeRow{
		ID: n.ID, Name: n.Name, Datacenter: n.Datacenter, NodePool: n.NodePool, NodeClass: n.NodeClass,
		Version: cmp.Or(n.Attributes["caravan.version"], n.Attributes["nomad.version"]), Standing: dashboard.NodeStanding(n),
	}
	for _, label := range labels {
		value, _ := n.Label(label)
		row.Labels = append(row.Labels, value)
	}
	return row
}

// divideHost counts the allocations, and divides CPU and memory. idle is the use of what no allocation has.
func (n *surveyedNode) divideHost(idle dashboard.Use) {
	if n.node.HostHealth().State.AtLeast(model.HealthAvoid) {
		idle = dashboard.UseBroken
	}
	for _, a := range n.allocs {
		if a.Hold == nil {
			n.Allocations++
		}
	}
	has, kept := n.node.NodeResources, n.node.ReservedResources
	n.CPU = n.divide(has.CPU.Shares-kept.CPU.Shares, (*model.AllocatedResources).CPU, idle)
	n.MemoryMB = n.divide(has.Memory.MemoryMB-kept.Memory.MemoryMB, (*model.AllocatedResources).MemoryMB, idle)
}

func (n *surveyedNode) divide(total int, amountOf func(*model.AllocatedResources) int, idle dashboard.Use) (fill dashboard.Fill) {
	var held, stopping, reserved int
	for _, a := range n.allocs {
		switch amount := amountOf(a.AllocatedResources); {
		case a.Hold != nil && a.Live():
			reserved += amount
		case a.Hold != nil:
		case a.Stopping():
			held += amount
			stopping += amount
		default:
			held += amount
		}
	}
	// A reserved allocation starts in the room of those that are stopping, so only the rest is kept for it.
	left := max(total-held, 0)
	reserved = min(max(reserved-stopping, 0), left)
	fill.Put(dashboard.UseHeld, held)
	fill.Put(dashboard.UseReserved, reserved)
	fill.Put(idle, left-reserved)
	fill.Total = total // a node that has shrunk may hold more than it offers
	return fill
}

// divideDevices gives each device one use. idle is that of a healthy one that no allocation has.
func (n *surveyedNode) divideDevices(idle dashboard.Use) {
	for _, group := range n.node.NodeResources.Devices {
		claims := n.claimsOn(group)
		groupBroken := n.node.DeviceHealth(group).State.AtLeast(model.HealthAvoid)
		hostBroken := n.node.HostHealth().State.AtLeast(model.HealthAvoid)
		for _, device := range group.Instances {
			use, claim, broken := idle, claims[device.ID], groupBroken || !device.Schedulable()
			switch {
			case claim != nil && claim.Hold == nil:
				use = dashboard.UseHeld
				n.deviceHolders = append(n.deviceHolders, claim)
			case broken:
				use = dashboard.UseBroken
			case claim != nil:
				use = dashboard.UseReserved
			case hostBroken:
				use = dashboard.UseClosed
			}
			n.Devices.Put(use, 1)
			if use == dashboard.UseHeld && broken {
				n.Devices.UsedBroken++
			}
			if n.DeviceUses != nil {
				n.DeviceUses[group.DeviceName(device)] = use
			}
		}
	}
}

// claimsOn returns, by device ID, the allocation that holds each device of a group, or else has reserved it.
func (n *surveyedNode) claimsOn(group *model.DeviceGroup) map[string]*model.Allocation {
	claims := map[string]*model.Allocation{}
	for _, a := range n.allocs {
		for _, id := range a.DevicesOf(n.node, group) {
			if a.Hold == nil || a.Live() && claims[id] == nil {
				claims[id] = a
			}
		}
	}
	return claims
}

// compareNumbered puts "rack-2" before "rack-10".
func compareNumbered(a, b string) int {
	stem := func(name string) string {
		end := len(name)
		for end > 0 && '0' <= name[end-1] && name[end-1] <= '9' { // a sort of thousands feels TrimRightFunc
			end--
		}
		return name[:end]
	}
	return cmp.Or(strings.Compare(stem(a), stem(b)), len(a)-len(b), strings.Compare(a, b))
}
