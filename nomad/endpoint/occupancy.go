package endpoint

import (
	"math"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func listOccupancy(r *request, tx state.ReadTx) ([]*model.NodeOccupancy, error) {
	r.Index = max(state.Nodes.Index(tx), state.Allocs.Index(tx))
	queues := slices.DeleteFunc(slices.Collect(state.Queues.All(tx)), func(q *model.Queue) bool { return !r.ACL.Allows(q.Name, acl.ReadQueue) })
	nodes := []*model.NodeOccupancy{}
	for node := range state.Nodes.All(tx) {
		o := occupancyOf(tx, node)
		for _, q := range queues {
			if reaches(tx, q, node) {
				o.Queues = append(o.Queues, q.Name)
			}
		}
		nodes = append(nodes, o)
	}
	slices.SortFunc(nodes, func(a, b *model.NodeOccupancy) int { return strings.Compare(a.Name, b.Name) })
	return nodes, nil
}

func occupancyOf(tx state.ReadTx, node *model.Node) *model.NodeOccupancy {
	has, kept := node.NodeResources, node.ReservedResources
	o := &model.NodeOccupancy{
		ID: node.ID, Name: node.Name, Status: node.Status, Description: node.StatusDescription, Meta: node.Meta,
		Closed: node.Drain || node.SchedulingEligibility != model.Eligible, TotalMHz: has.CPU.Shares, CoreMHz: has.CPU.CoreMHz(),
		Offered: model.Amounts{CPU: has.CPU.Shares - kept.CPU.Shares, MemoryMB: has.Memory.MemoryMB - kept.Memory.MemoryMB, Devices: map[string]int{}},
	}
	for _, group := range has.Devices {
		o.Offered.Devices[group.ID()] += len(group.Instances)
	}
	for a := range state.AllocsOfNode(tx, node.ID) {
		if a.Ended() || a.Hold != nil {
			continue
		}
		addHeld(&o.Used, a.AllocatedResources)
		o.Exclusive = o.Exclusive || a.Job.Exclusive
		if a.Job.Type == model.JobSystem {
			addHeld(&o.System, a.AllocatedResources)
		}
	}
	return o
}

func addHeld(sum *model.Amounts, held *model.AllocatedResources) {
	sum.CPU += held.CPU()
	sum.MemoryMB += held.MemoryMB()
	for name, count := range held.Devices() {
		if sum.Devices == nil {
			sum.Devices = map[string]int{}
		}
		sum.Devices[name] += count
	}
}

// reaches reports whether a node has the labels of one of a queue's flavors.
func reaches(tx state.ReadTx, q *model.Queue, node *model.Node) bool {
	return len(q.Quotas) == 0 || slices.ContainsFunc(q.Quotas, func(quota *model.FlavorQuota) bool {
		flavor := state.Flavors.Get(tx, quota.Flavor)
		for key, wanted := range model.Value(flavor).NodeLabels {
			if value, _ := node.Label(key); value != wanted {
				return false
			}
		}
		return flavor != nil
	})
}

// coresToShares replaces the cores that tasks ask for by their worth in MHz. It goes by the
// slowest node, so that a task which asks for as many cores as a node has fits that node. The job
// is yet to be validated, and what makes no sense is left for that.
func coresToShares(tx state.ReadTx, job *model.Job) {
	slowest := 0
	for node := range state.Nodes.All(tx) {
		if mhz := node.NodeResources.CPU.CoreMHz(); mhz > 0 && (slowest == 0 || mhz < slowest) {
			slowest = mhz
		}
	}
	for _, group := range model.Value(job).TaskGroups {
		for _, task := range model.Value(group).Tasks {
			asked := model.Value(task).Resources
			if cores := model.Value(asked).Cores; slowest > 0 && cores > 0 && cores <= math.MaxUint16 && model.Value(asked.CPU) == 0 {
				asked.CPU, asked.Cores = new(cores*slowest), 0
			}
		}
	}
}
