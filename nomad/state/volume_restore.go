package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

// A restore forgets the claims that were made after its snapshot, and their tasks write on. So each
// node with a plugin is then unaccounted for, and may have any volume of that plugin, until:
//
//   - it has said what it runs, and has stopped the allocations that nobody wants; or
//   - an operator purges it; or
//   - for one volume, a controller has detached that from the node, or an operator says so.
//
// This is a table of its own because a node's row forgets too much: its strays when it goes down,
// and a plugin whose task is itself a stray.

// UnaccountedNode is a node that may use a plugin's volumes without a claim.
type UnaccountedNode struct {
	NodeID, PluginID string
	// ExternalNodeID is the provider's name for the node, if the plugin has given one.
	ExternalNodeID string `cbor:",omitempty"`
	// Cleared holds the external IDs of the volumes that the node is known to be cut off from.
	Cleared []string `cbor:",omitempty"`
	// Used holds the keys of the volumes that its forgotten allocations have had, which may still be attached.
	Used []string `cbor:",omitempty"`
}

var (
	unaccounted         = newTable("csi-unaccounted", func(u *UnaccountedNode) string { return Key(u.NodeID, u.PluginID) })
	unaccountedByPlugin = unaccounted.index("plugin", func(u *UnaccountedNode) string { return u.PluginID })
)

func init() { register[FenceVolume]("csi-volume-fence") }

// IsUnaccounted reports whether a node may use volumes without a claim. Garbage collection must
// keep such a node, so that an operator can name it.
func IsUnaccounted(r Reader, nodeID string) bool { return len(unaccountedOf(r, nodeID)) > 0 }

func unaccountedOf(r Reader, nodeID string) []*UnaccountedNode {
	return slices.Collect(unaccounted.Prefix(r, Key(nodeID, "")))
}

// doubtNode has a node be unaccounted for with each of its plugins.
func (tx *Txn) doubtNode(node *model.Node) {
	for _, pluginID := range slices.Sorted(maps.Keys(node.CSINodePlugins)) {
		row := model.Value(unaccounted.Get(tx, Key(node.ID, pluginID)))
		row.NodeID, row.PluginID = node.ID, pluginID
		if info := model.Value(node.CSINodePlugins[pluginID]).NodeInfo; info != nil {
			row.ExternalNodeID = info.ID
		}
		unaccounted.put(tx, &row)
	}
}

// doubtAllNodes follows a restore. Known are the nodes with plugins that the replaced state had.
func (tx *Txn) doubtAllNodes(known []*model.Node) error {
	for old := range unaccounted.All(tx) { // the snapshot was saved after an earlier restore
		row := edit(old)
		row.Cleared = nil
		unaccounted.replace(tx, old, row)
	}
	for node := range NodesWithPlugins(tx) {
		tx.doubtNode(node)
	}
	for _, node := range known {
		if Nodes.Get(tx, node.ID) != nil {
			tx.doubtNode(node)
			continue
		}
		// It joined after the snapshot. With a row it is given up if it stays silent, like any other.
		if err := (RegisterNode{Node: node, HasAllocs: true}).apply(tx); err != nil {
			return err
		}
	}
	return nil
}

// accountFor takes in the inventory of a node that is unaccounted for.
func (tx *Txn) accountFor(nodeID string, allocs []*inventory.Alloc, strays []model.Stray) {
	if !IsUnaccounted(tx, nodeID) {
		return
	}
	stillStopping := false
	for _, has := range allocs {
		isStray := slices.Contains(strays, model.Stray{AllocID: has.Status.ID, Job: has.Job})
		if !isStray && !has.Ended() {
			tx.holdMounted(has)
			continue
		}
		stillStopping = stillStopping || isStray && len(has.Volumes) > 0
		for _, id := range has.Volumes {
			tx.noteUsed(nodeID, Volumes.Get(tx, Key(has.Job.Namespace, id)))
		}
	}
	if stillStopping {
		return
	}
	for _, row := range unaccountedOf(tx, nodeID) {
		tx.detachUsed(row)
		unaccounted.delete(tx, row)
	}
}

// holdMounted holds again the claims that the snapshot has as only reserved. The node will not ask for them twice.
func (tx *Txn) holdMounted(has *inventory.Alloc) {
	a := Allocs.Get(tx, has.Status.ID)
	for _, request := range a.Group().CSIVolumes() {
		if claim := ClaimOf(tx, a, request); claim != nil && claim.State == model.ClaimReserved && slices.Contains(has.Mounts, request.Name) {
			tx.setClaimState(claim, model.ClaimHeld)
			tx.attach(claim, request.MountOptions)
		}
	}
}

// noteUsed takes a volume that may be nil.
func (tx *Txn) noteUsed(nodeID string, volume *model.CSIVolume) {
	if volume == nil || !volume.RequiresAttach {
		return
	}
	if old := unaccounted.Get(tx, Key(nodeID, volume.PluginID)); old != nil && !slices.Contains(old.Used, Volumes.key(volume)) {
		row := edit(old)
		row.Used = append(slices.Clip(old.Used), Volumes.key(volume))
		unaccounted.replace(tx, old, row)
	}
}

// detachUsed undoes the attachments that the restore has forgotten. The provider would refuse another node because of them.
func (tx *Txn) detachUsed(row *UnaccountedNode) {
	for _, key := range row.Used {
		if volume := Volumes.Get(tx, key); volume != nil && row.canBeCutOff(tx, volume) {
			tx.detachUnrecorded(volume, row.NodeID, row.ExternalNodeID)
		}
	}
}

// canBeCutOff reports whether a controller can be asked to detach a volume from the node, and has not been.
func (u *UnaccountedNode) canBeCutOff(r Reader, volume *model.CSIVolume) bool {
	for attachment := range AttachmentsOfVolume(r, volume.Namespace, volume.ID) {
		// A machine that has lost its state is another node to us, and the same to the provider.
		if attachment.NodeID == u.NodeID || attachment.ExternalNodeID == u.ExternalNodeID {
			return false
		}
	}
	return volume.RequiresAttach && u.ExternalNodeID != ""
}

// clearNode records that a node, if it is unaccounted for, is cut off from a volume.
func (tx *Txn) clearNode(nodeID string, volume *model.CSIVolume) {
	if old := unaccounted.Get(tx, Key(nodeID, volume.PluginID)); old != nil && !slices.Contains(old.Cleared, volume.ExternalID) {
		row := edit(old)
		row.Cleared = append(slices.Clip(old.Cleared), volume.ExternalID)
		unaccounted.replace(tx, old, row)
	}
}

// possibleUsers returns the nodes that may use a claim's volume without a claim, in a way that excludes this one.
func possibleUsers(r Reader, claim *model.CSIClaim, volume *model.CSIVolume) (nodes []*UnaccountedNode) {
	excludes := func(c *model.CSICapability) bool {
		return claim.Excludes(model.CSIUse{CSICapability: *c, Writes: !c.ReaderOnly()})
	}
	if !slices.ContainsFunc(volume.RequestedCapabilities, excludes) {
		return nil
	}
	for row := range unaccountedByPlugin.Find(r, volume.PluginID) {
		if !slices.Contains(row.Cleared, volume.ExternalID) {
			nodes = append(nodes, row)
		}
	}
	return nodes
}

// forgottenUser says which node a claim waits for after a restore. It is empty if there is none.
func forgottenUser(r Reader, claim *model.CSIClaim, volume *model.CSIVolume) string {
	users := possibleUsers(r, claim, volume)
	if len(users) == 0 {
		return ""
	}
	switch node := model.Value(Nodes.Get(r, users[0].NodeID)); {
	case !node.InTouch():
		return fmt.Sprintf("a snapshot was restored, and node %s, which is %s, may still use it; if that node is off, run: nomad volume detach %s %.8s",
			node.Name, node.Status, volume.ID, node.ID)
	case predatesRestore(r, &node):
		return fmt.Sprintf("node %s has not said what it runs since a snapshot was restored", node.Name)
	default:
		return fmt.Sprintf("node %s is still stopping allocations that a restored snapshot lacks", node.Name)
	}
}

// FenceVolume has a controller detach a claim's volume from the nodes that are down and unaccounted
// for. That is done only once a claim waits, since it takes a call for each volume and node.
type FenceVolume struct {
	// Claim is the claim's key.
	Claim string
}

// NeedsFence reports whether [FenceVolume] would do anything for a claim.
func NeedsFence(r Reader, claim *model.CSIClaim) bool { return len(nodesToFence(r, claim)) > 0 }

func nodesToFence(r Reader, claim *model.CSIClaim) []*UnaccountedNode {
	if claim == nil {
		return nil
	}
	volume := Volumes.Get(r, Key(claim.Namespace, claim.VolumeID))
	return slices.DeleteFunc(possibleUsers(r, claim, volume), func(row *UnaccountedNode) bool {
		return model.Value(Nodes.Get(r, row.NodeID)).Status != model.NodeDown || !row.canBeCutOff(r, volume)
	})
}

func (c FenceVolume) apply(tx *Txn) error {
	claim := Claims.Get(tx, c.Claim)
	for _, row := range nodesToFence(tx, claim) {
		tx.detachUnrecorded(Volumes.Get(tx, Key(claim.Namespace, claim.VolumeID)), row.NodeID, row.ExternalNodeID)
	}
	return nil
}
