package admission

import (
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// ObserveNode takes note of a node as it now is. Nil means that it is gone, and
// so no longer counts as lost.
func (e *Engine) ObserveNode(id string, node *model.Node) {
	_, wasDegraded := e.degraded[id]
	isDegraded := node != nil && (!node.Schedulable() || node.Unhealthy())
	if isDegraded {
		e.degraded[id] = node
	} else {
		delete(e.degraded, id)
	}
	if (wasDegraded || isDegraded) && slices.ContainsFunc(e.set.Queues, func(q *model.Queue) bool { return q.Slack }) {
		e.slackStale = true
	}
}

// takeUpSlack takes the capacity that is out of service off what slack queues lend.
func (e *Engine) takeUpSlack() {
	if !e.slackStale {
		return
	}
	e.slackStale = false
	for _, spec := range e.set.Queues {
		if !spec.Slack {
			continue
		}
		q := e.ledger.Queue(spec.Name)
		for _, quota := range spec.Quotas {
			for _, r := range quota.Resources {
				limit := r.LendingLimit
				if lost := e.lost(e.ledger.Flavor(quota.Flavor), r.Name); lost > 0 && (limit == nil || r.Nominal-lost < *limit) {
					limit = new(max(0, r.Nominal-lost))
				}
				q.LimitLending(quota.Flavor, r.Name, limit)
			}
		}
		e.cohortOf(q).freed.move()
		e.Lending.move()
	}
}

// lost adds up what the nodes of a flavor have of a resource and cannot offer.
func (e *Engine) lost(flavor *model.Flavor, resource string) (sum int64) {
	for _, node := range e.degraded {
		if flavor != nil && hasLabels(node, flavor.NodeLabels) {
			sum += int64(lostOn(node, resource))
		}
	}
	return sum
}

func hasLabels(node *model.Node, labels map[string]string) bool {
	for key, want := range labels {
		if value, ok := node.Label(key); !ok || value != want {
			return false
		}
	}
	return true
}

func lostOn(node *model.Node, resource string) (lost int) {
	// Every task needs CPU, memory and disk, so a node without one has nothing to offer.
	whole := !node.Schedulable() || node.HostHealth().State.AtLeast(model.HealthAvoid)
	has, kept := &node.NodeResources, &node.ReservedResources
	if amount, ok := map[string]int{
		model.ResourceCPU: has.CPU.Shares - kept.CPU.Shares, model.ResourceCores: len(has.CPU.ReservableCores),
		model.ResourceMemory: has.Memory.MemoryMB - kept.Memory.MemoryMB, model.ResourceDisk: has.Disk.DiskMB - kept.Disk.DiskMB,
	}[resource]; ok && whole {
		return amount
	}
	for _, group := range has.Devices {
		if !group.Matches(resource) {
			continue
		}
		all := whole || node.DeviceHealth(group).State.AtLeast(model.HealthAvoid)
		for _, device := range group.Instances {
			if all || !device.Schedulable() {
				lost++
			}
		}
	}
	return lost
}
