package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

func init() { register[SetNodeHealth]("node-health") }

const maxHealthReason = 1024

// SetNodeHealth records an operator's verdict on one resource of a node.
// [model.HealthOK] withdraws it, and leaves what a plugin says.
type SetNodeHealth struct {
	NodeID string
	Health model.ResourceHealth
}

func (c SetNodeHealth) apply(tx *Txn) error {
	old, err := findNode(tx, c.NodeID)
	if err != nil {
		return err
	}
	health := c.Health
	at, marked := slices.BinarySearchFunc(old.Health, health.Resource, func(h model.ResourceHealth, name string) int {
		return strings.Compare(h.Resource, name)
	})
	switch {
	case !slices.Contains(model.HealthStates, health.State):
		return fmt.Errorf("%w: the state must be one of %q, not %.60q", ErrInvalid, model.HealthStates, health.State)
	case len(health.Reason) > maxHealthReason:
		return fmt.Errorf("%w: the reason is longer than %d bytes", ErrInvalid, maxHealthReason)
	case !marked && !slices.Contains(model.HostResources, health.Resource) &&
		!slices.ContainsFunc(old.NodeResources.Devices, func(g *model.DeviceGroup) bool { return g.Matches(health.Resource) }):
		return fmt.Errorf("%w: node %s has no resource %.128q, only %s", ErrInvalid, old.Name, health.Resource, strings.Join(old.ResourceNames(), ", "))
	case !marked && health.State == model.HealthOK, marked && old.Health[at].State == health.State && old.Health[at].Reason == health.Reason:
		return nil // a monitor may repeat its verdict
	}
	node := edit(old)
	node.Health, health.UpdatedAt = slices.Clone(old.Health), tx.now
	if marked {
		node.Health = slices.Delete(node.Health, at, at+1)
	}
	if health.State != model.HealthOK {
		node.Health = slices.Insert(node.Health, at, health)
	}
	tx.storeNode(old, node, "Health", fmt.Sprintf("Resource %s marked %s", health.Resource, health.State))
	return nil
}

// wakeDisplaced has the scheduler look at the jobs whose hardware has just turned bad.
func (tx *Txn) wakeDisplaced(old, node *model.Node) {
	if old == nil || !node.Unhealthy() {
		return
	}
	for a := range AllocsOfNode(tx, node.ID) {
		if (a.Live() || awaitsBlame(tx, a)) && node.Fault(a) != "" && old.Fault(a) == "" {
			tx.wake(a.JobKey(), model.TriggerNodeUpdate)
		}
	}
}
