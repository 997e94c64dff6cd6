package state

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Nodes holds nodes by ID. Heartbeats are not stored.
var Nodes = newTable("nodes", func(n *model.Node) string { return n.ID })

func init() {
	register[RegisterNode]("node-register")
	register[SetNodeStatus]("node-status")
	register[SetNodeEligibility]("node-eligibility")
	register[SetNodeDrain]("node-drain")
	register[PurgeNodes]("node-purge")
}

const maxNodeEvents = 10

// ErrWrongSecret means that a node's ID is already taken by a node with another secret.
var ErrWrongSecret = errors.New("the node's secret does not match the one it first registered with")

func findNode(r Reader, id string) (*model.Node, error) {
	if node := Nodes.Get(r, id); node != nil {
		return node, nil
	}
	return nil, fmt.Errorf("node %q %w", id, ErrNotFound)
}

// storeNode is the one place where nodes are written. event may be empty.
func (tx *Txn) storeNode(old, node *model.Node, subsystem, event string) {
	node.ModifyIndex = tx.Index()
	if event != "" {
		tx.addNodeEvent(node, subsystem, event)
	}
	if old == nil || old.Status != node.Status {
		node.StatusUpdatedAt = tx.now.Unix()
	}
	Nodes.replace(tx, old, node)
	if old != nil && (!slices.Equal(old.Taints, node.Taints) || !slices.Equal(old.AddedTaints, node.AddedTaints)) {
		for a := range AllocsOfNode(tx, node.ID) {
			if a.Live() || awaitsBlame(tx, a) {
				tx.wake(a.JobKey(), model.TriggerNodeUpdate)
			}
		}
	}
	tx.wakeDisplaced(old, node)
	for job := range jobsByRole.Find(tx, rolePerNode) {
		tx.wake(job.Key(), model.TriggerNodeUpdate)
	}
}

// RegisterNode stores what a node says of itself. One with a session becomes ready by
// its inventory, unless it is new and has no allocations to tell of.
type RegisterNode struct {
	Node      *model.Node
	HasAllocs bool `cbor:",omitempty"`
	// Replaces, unless nil, is the session that the node must have now. Of two copies of
	// one node that start together, only one then takes over.
	Replaces *string `cbor:",omitempty"`
}

func (c RegisterNode) apply(tx *Txn) error {
	node, old := edit(c.Node), Nodes.Get(tx, c.Node.ID)
	node.NodePool = cmp.Or(node.NodePool, model.DefaultNodePool)
	if node.NodePool == model.AllNodePools {
		return fmt.Errorf("%w: a node cannot join the built-in pool %q", ErrInvalid, model.AllNodePools)
	}
	was, event := old, ""
	switch {
	case old == nil:
		was, event = &model.Node{SchedulingEligibility: model.Eligible, CreateIndex: tx.Index()}, "Node registered"
	case subtle.ConstantTimeCompare([]byte(old.SecretID), []byte(node.SecretID)) != 1:
		return ErrWrongSecret
	case c.Replaces != nil && *c.Replaces != old.Session && node.Session != old.Session:
		return fmt.Errorf("%w: another agent has just registered as node %s", ErrConflict, old.ID)
	case old.Status != model.NodeReady:
		event = "Node re-registered"
	}
	node.Status, node.StatusDescription, node.StatusUpdatedAt = model.NodeReady, "", was.StatusUpdatedAt
	node.InventoryIndex, node.Strays = was.InventoryIndex, was.Strays
	switch {
	case node.Session == "":
	case old != nil:
		node.Status, node.Unheard, event = old.Status, old.Unheard, ""
	case c.HasAllocs:
		node.Status = model.NodeInitializing
	default:
		node.InventoryIndex = Cluster(tx).RestoreIndex
	}
	node.SchedulingEligibility, node.AddedTaints = was.SchedulingEligibility, was.AddedTaints
	node.Drain, node.DrainStrategy, node.LastDrain = was.Drain, was.DrainStrategy, was.LastDrain
	node.Health, node.Events, node.CreateIndex = was.Health, was.Events, was.CreateIndex
	if NodePools.Get(tx, node.NodePool) == nil {
		NodePools.put(tx, &model.NodePool{Name: node.NodePool, CreateIndex: tx.Index(), ModifyIndex: tx.Index()})
	}
	if predatesRestore(tx, node) {
		tx.doubtNode(node)
	}
	tx.noteDeviceHealth(old, node)
	tx.storeNode(old, node, "Cluster", event)
	return nil
}

// SetNodeStatus records that nodes fell silent, or are back. Silent nodes lose
// their allocations, except those that max_client_disconnect lets outlast the
// silence; a node that has such is disconnected, not down.
type SetNodeStatus struct {
	NodeIDs []string
	Status  model.NodeStatus // ready or down
}

func (c SetNodeStatus) apply(tx *Txn) error {
	for _, id := range c.NodeIDs {
		old := Nodes.Get(tx, id)
		if old == nil || old.InTouch() == (c.Status == model.NodeReady) {
			continue
		}
		node, event := edit(old), "Node reregistered by heartbeat"
		node.Status, node.Unheard = c.Status, false
		if c.Status != model.NodeReady {
			node.Status, event = tx.abandonAllocs(id, true), "Node heartbeat missed"
			tx.setStrays(node, nil) // nothing waits for a node that cannot be reached
		}
		tx.storeNode(old, node, "Cluster", event)
	}
	return nil
}

// abandonAllocs gives up the allocations of a node, and returns its new status.
func (tx *Txn) abandonAllocs(nodeID string, mayReturn bool) model.NodeStatus {
	status := model.NodeDown
	for a := range AllocsOfNode(tx, nodeID) {
		if awaitsBlame(tx, a) {
			tx.wake(a.JobKey(), model.TriggerNodeUpdate)
		}
		if a.Ended() {
			continue
		}
		tx.updateAlloc(a, tellNode, func(a *model.Allocation) {
			a.SilentSince = cmp.Or(a.SilentSince, tx.now.UnixNano())
			if mayReturn && a.Live() && a.Hold == nil && (a.Group().MaxClientDisconnect != nil || a.Group().NeverReplaces()) {
				a.ClientStatus, a.ClientDescription, status = model.ClientUnknown, "Its node is disconnected", model.NodeDisconnected
			} else {
				markLost(a)
			}
		})
		tx.wake(a.JobKey(), model.TriggerNodeUpdate)
	}
	return status
}

const reasonNodeDown = "alloc is lost since its node is down"

func markLost(a *model.Allocation) {
	if a.DesiredStatus == model.DesiredRun {
		a.DesiredStatus, a.DesiredDescription = model.DesiredStop, reasonNodeDown
	}
	a.ClientStatus, a.ClientDescription, a.Hold = model.ClientLost, "Its node is down", nil
}

// settleDisconnected makes a node down once nothing on it waits for its return.
func (tx *Txn) settleDisconnected(nodeID string) {
	old := Nodes.Get(tx, nodeID)
	if old == nil || old.Status != model.NodeDisconnected {
		return
	}
	for a := range AllocsOfNode(tx, nodeID) {
		if !a.Ended() {
			return
		}
	}
	node := edit(old)
	node.Status = model.NodeDown
	tx.storeNode(old, node, "Cluster", "Node stayed disconnected")
}

// SetNodeEligibility says whether a node takes new work.
type SetNodeEligibility struct {
	NodeID      string
	Eligibility model.Eligibility
}

func (c SetNodeEligibility) apply(tx *Txn) error {
	old, err := findNode(tx, c.NodeID)
	switch {
	case err != nil || old.SchedulingEligibility == c.Eligibility:
		return err
	case c.Eligibility != model.Eligible && c.Eligibility != model.Ineligible:
		return fmt.Errorf("%w: eligibility is %q or %q, not %q", ErrInvalid, model.Eligible, model.Ineligible, c.Eligibility)
	case old.Drain:
		return fmt.Errorf("%w: node %s is draining; cancel the drain first", ErrInvalid, old.Name)
	}
	node := edit(old)
	node.SchedulingEligibility = c.Eligibility
	tx.storeNode(old, node, "Cluster", fmt.Sprintf("Node marked as %s for scheduling", c.Eligibility))
	return nil
}

// SetNodeDrain starts or changes a drain, or without Spec ends it.
type SetNodeDrain struct {
	NodeID string
	Spec   *model.DrainSpec `cbor:",omitempty"`
	// Complete says that the drain ran its course, and was not canceled.
	Complete     bool              `cbor:",omitempty"`
	MarkEligible bool              `cbor:",omitempty"`
	AccessorID   string            `cbor:",omitempty"`
	Meta         map[string]string `cbor:",omitempty"`
}

func (c SetNodeDrain) apply(tx *Txn) error {
	old, err := findNode(tx, c.NodeID)
	if err != nil {
		return err
	}
	node, last, event := edit(old), model.DrainMetadata{StartedAt: tx.now}, ""
	if old.Drain {
		last = *old.LastDrain
	}
	last.UpdatedAt, last.AccessorID = tx.now, cmp.Or(c.AccessorID, last.AccessorID)
	if c.Meta != nil {
		last.Meta = c.Meta
	}
	node.Drain, node.DrainStrategy = c.Spec != nil, nil
	switch {
	case c.Spec != nil:
		node.DrainStrategy = &model.DrainStrategy{DrainSpec: *c.Spec, StartedAt: last.StartedAt}
		if old.Drain {
			node.DrainStrategy.WasIneligible = old.DrainStrategy.WasIneligible
		} else if !tx.format1 {
			node.DrainStrategy.WasIneligible = old.SchedulingEligibility == model.Ineligible
		}
		if c.Spec.Deadline != 0 {
			node.DrainStrategy.ForceDeadline = tx.now.Add(max(c.Spec.Deadline, 0))
		}
		node.SchedulingEligibility, last.Status, event = model.Ineligible, model.DrainDraining, "Node drain strategy set"
	case old.Drain && c.Complete:
		last.Status, event = model.DrainComplete, "Node drain complete"
	case old.Drain:
		last.Status, event = model.DrainCanceled, "Node drain disabled"
	}
	if event != "" {
		node.LastDrain = &last
	}
	if c.MarkEligible && !node.Drain {
		node.SchedulingEligibility = model.Eligible
	}
	tx.storeNode(old, node, "Drain", event)
	return nil
}

// PurgeNodes forgets nodes. What ran on them is lost.
type PurgeNodes struct {
	NodeIDs []string
	// OnlyDown passes over nodes that have come back or may use volumes, as garbage collection must.
	OnlyDown bool `cbor:",omitempty"`
}

func (c PurgeNodes) apply(tx *Txn) error {
	for _, id := range c.NodeIDs {
		if node := Nodes.Get(tx, id); node != nil && (!c.OnlyDown || node.Status == model.NodeDown && !IsUnaccounted(tx, id)) {
			for _, row := range unaccountedOf(tx, id) {
				unaccounted.delete(tx, row)
			}
			tx.abandonAllocs(id, false)
			tx.setStrays(edit(node), nil)
			Nodes.delete(tx, node)
		}
	}
	return nil
}
