package state

import (
	"fmt"
	"iter"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Attachments holds what controllers have attached, or are to attach or detach, by volume and node.
// A row is written before the call that it asks for, and goes only when the volume is detached,
// so a new leader finds every call that the last one may have begun.
var Attachments = newTable("csi-attachments", func(a *model.CSIAttachment) string { return onNode(a.Namespace, a.VolumeID, a.NodeID) })

var attachmentsDue = Attachments.multiIndex("due", func(a *model.CSIAttachment, yield func(string)) {
	if a.Due() {
		yield("due")
	}
})

func init() {
	register[RecordAttachment]("csi-attachment-result")
	register[AbandonMounts]("csi-mounts-abandon")
	register[DetachVolume]("csi-volume-detach")
}

// AttachmentsOfVolume returns a volume's attachments.
func AttachmentsOfVolume(r Reader, namespace, id string) iter.Seq[*model.CSIAttachment] {
	return Attachments.Prefix(r, onNode(namespace, id, ""))
}

// AttachmentsDue returns the attachments that wait for a call to a controller.
func AttachmentsDue(r Reader) iter.Seq[*model.CSIAttachment] { return attachmentsDue.Find(r, "due") }

// AttachmentOf returns the attachment of a claim's volume to its node, or nil.
func AttachmentOf(r Reader, claim *model.CSIClaim) *model.CSIAttachment {
	return Attachments.Get(r, onNode(claim.Namespace, claim.VolumeID, claim.NodeID))
}

// attachmentObstacle names an attachment that must be undone before a claim can be held.
func attachmentObstacle(r Reader, claim *model.CSIClaim) string {
	inTheWay := AttachmentOf(r, claim)
	if inTheWay == nil || inTheWay.State != model.Detaching {
		inTheWay = nil
		// Attachments have one mode, so the first stands for them all.
		first := firstOf(AttachmentsOfVolume(r, claim.Namespace, claim.VolumeID))
		if first != nil && (first.CSICapability != claim.CSICapability || claim.SingleNode()) {
			inTheWay = first
		}
	}
	switch {
	case inTheWay == nil:
		return ""
	case inTheWay.Error != "":
		return fmt.Sprintf("it could not yet be detached from node %.8s: %s", inTheWay.NodeID, inTheWay.Error)
	default:
		return fmt.Sprintf("it is being detached from node %.8s", inTheWay.NodeID)
	}
}

// pluginOn returns how a volume's plugin describes a node, or nil if it has not.
func pluginOn(r Reader, nodeID string, volume *model.CSIVolume) *model.CSINodeInfo {
	node := Nodes.Get(r, nodeID)
	if node == nil {
		return nil
	}
	return model.Value(node.CSINodePlugins[volume.PluginID]).NodeInfo
}

// attach has a claim's volume attached to its node, if it must be and is not.
func (tx *Txn) attach(claim *model.CSIClaim, options *model.CSIMountOptions) {
	volume := Volumes.Get(tx, Key(claim.Namespace, claim.VolumeID))
	plugin := pluginOn(tx, claim.NodeID, volume)
	if !volume.RequiresAttach || plugin == nil || AttachmentOf(tx, claim) != nil {
		return
	}
	Attachments.put(tx, &model.CSIAttachment{
		Namespace: claim.Namespace, VolumeID: claim.VolumeID, NodeID: claim.NodeID,
		ExternalNodeID: plugin.ID,
		CSICapability:  claim.CSICapability, MountOptions: options,
		State: model.Attaching, StateIndex: tx.Index(),
	})
}

// detachIfUnused has a claim's volume detached from its node, unless an allocation there holds it.
func (tx *Txn) detachIfUnused(claim *model.CSIClaim) {
	old := AttachmentOf(tx, claim)
	if old == nil || old.State == model.Detaching {
		return
	}
	for other := range claimsOnNode(tx, claim.Namespace, claim.VolumeID, claim.NodeID) {
		if other.State == model.ClaimHeld {
			return
		}
	}
	attachment := edit(old)
	attachment.State, attachment.StateIndex = model.Detaching, tx.Index()
	attachment.Error, attachment.Refused = "", false
	Attachments.replace(tx, old, attachment)
}

// forceDetachment notes that the node plugin will not be known to have unmounted a claim's volume.
func (tx *Txn) forceDetachment(claim *model.CSIClaim) {
	if old := AttachmentOf(tx, claim); old != nil && !old.Forced {
		attachment := edit(old)
		attachment.Forced = true
		Attachments.replace(tx, old, attachment)
	}
}

func (tx *Txn) dropLostClaims(namespace, volumeID, nodeID string) {
	for claim := range claimsOnNode(tx, namespace, volumeID, nodeID) {
		if claim.State == model.ClaimLost {
			Claims.delete(tx, claim)
		}
	}
}

// RecordAttachment stores how a call to a controller went. The result of a call that the
// attachment no longer asks for is dropped.
type RecordAttachment struct {
	// Key and StateIndex are those of the attachment when the call was made.
	Key            string
	StateIndex     uint64
	PublishContext map[string]string `cbor:",omitempty" model:"secret"`
	// Error is empty after a success. Refused says that the plugin itself gave it, and Final that
	// repeating the call is useless.
	Error   string `cbor:",omitempty"`
	Refused bool   `cbor:",omitempty"`
	Final   bool   `cbor:",omitempty"`
}

func (c RecordAttachment) apply(tx *Txn) error {
	old := Attachments.Get(tx, c.Key)
	if old == nil || old.StateIndex != c.StateIndex {
		return nil
	}
	if old.State == model.Detaching && c.Error == "" {
		Attachments.delete(tx, old)
		tx.dropLostClaims(old.Namespace, old.VolumeID, old.NodeID)
		tx.clearNode(old.NodeID, Volumes.Get(tx, Key(old.Namespace, old.VolumeID)))
		return nil
	}
	attachment := edit(old)
	attachment.Error, attachment.Refused = c.Error, c.Refused
	switch {
	case c.Error == "":
		attachment.State, attachment.StateIndex = model.Attached, tx.Index()
		attachment.PublishContext, attachment.Used = c.PublishContext, true
	case c.Final && old.State == model.Attaching:
		attachment.State, attachment.StateIndex = model.AttachFailed, tx.Index()
	}
	Attachments.replace(tx, old, attachment)
	return nil
}

// AbandonMounts records that a node unmounted an allocation's volumes without their plugin.
type AbandonMounts struct {
	AllocID string
}

func (c AbandonMounts) apply(tx *Txn) error {
	a := Allocs.Get(tx, c.AllocID)
	if a == nil {
		return nil
	}
	for _, request := range a.Group().CSIVolumes() {
		if claim := ClaimOf(tx, a, request); claim != nil {
			tx.forceDetachment(claim)
		}
	}
	return nil
}

// DetachVolume is an operator's word that a node does not use a volume. Its lost claims end, and so
// does an attachment that the controller has refused to undo. If the servers know of no attachment,
// as after a restore, the controller is asked to detach the volume all the same.
type DetachVolume struct {
	Namespace, ID, NodeID string
}

func (c DetachVolume) apply(tx *Txn) error {
	volume, err := findVolume(tx, c.Namespace, c.ID)
	if err != nil {
		return err
	}
	node, attachment := Nodes.Get(tx, c.NodeID), Attachments.Get(tx, onNode(c.Namespace, c.ID, c.NodeID))
	if node == nil && attachment == nil && firstOf(claimsOnNode(tx, c.Namespace, c.ID, c.NodeID)) == nil {
		return fmt.Errorf("node %q %w", c.NodeID, ErrNotFound)
	}
	for claim := range claimsOnNode(tx, c.Namespace, c.ID, c.NodeID) {
		if claim.State == model.ClaimHeld {
			return fmt.Errorf("%w: allocation %.8s uses volume %q on that node and has not ended; stop it first", ErrConflict, claim.AllocID, c.ID)
		}
	}
	tx.dropLostClaims(c.Namespace, c.ID, c.NodeID)
	tx.clearNode(c.NodeID, volume)
	plugin := pluginOn(tx, c.NodeID, volume)
	switch {
	case attachment != nil && attachment.Refused:
		Attachments.delete(tx, attachment)
	case attachment == nil && volume.RequiresAttach && plugin != nil:
		tx.detachUnrecorded(volume, c.NodeID, plugin.ID)
	}
	return nil
}

// detachUnrecorded has a volume detached from a node that it is not known to be attached to.
func (tx *Txn) detachUnrecorded(volume *model.CSIVolume, nodeID, externalNodeID string) {
	Attachments.put(tx, &model.CSIAttachment{
		Namespace: volume.Namespace, VolumeID: volume.ID, NodeID: nodeID, ExternalNodeID: externalNodeID,
		CSICapability: model.Value(firstOf(AttachmentsOfVolume(tx, volume.Namespace, volume.ID))).CSICapability,
		State:         model.Detaching, StateIndex: tx.Index(), Forced: true, Used: true,
	})
}
