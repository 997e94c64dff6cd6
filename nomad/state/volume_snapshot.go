package state

import "fmt"

// SnapshotOwner says which namespace a provider's snapshot belongs to. The provider knows only
// its source, which may be deleted, and whose ID may then be given to another namespace's volume.
type SnapshotOwner struct {
	PluginID, SnapshotID string
	// Namespace is empty once it has been deleted, so that a new one of that name inherits nothing.
	Namespace string
}

// SnapshotOwners holds owners by Key(plugin, snapshot).
var SnapshotOwners = newTable("csi-snapshots", func(s *SnapshotOwner) string { return Key(s.PluginID, s.SnapshotID) })

func init() {
	register[OwnSnapshots]("csi-snapshots-own")
	register[ForgetSnapshot]("csi-snapshot-forget")
}

// OwnSnapshots gives a namespace those of the snapshots that have no owner yet.
type OwnSnapshots struct {
	PluginID, Namespace string
	SnapshotIDs         []string
}

func (c OwnSnapshots) apply(tx *Txn) error {
	if Namespaces.Get(tx, c.Namespace) == nil {
		return fmt.Errorf("namespace %q %w", c.Namespace, ErrNotFound)
	}
	for _, id := range c.SnapshotIDs {
		if SnapshotOwners.Get(tx, Key(c.PluginID, id)) == nil {
			SnapshotOwners.put(tx, &SnapshotOwner{PluginID: c.PluginID, SnapshotID: id, Namespace: c.Namespace})
		}
	}
	return nil
}

// ForgetSnapshot follows a snapshot's deletion by its provider.
type ForgetSnapshot struct {
	PluginID, SnapshotID string
}

func (c ForgetSnapshot) apply(tx *Txn) error {
	if owner := SnapshotOwners.Get(tx, Key(c.PluginID, c.SnapshotID)); owner != nil {
		SnapshotOwners.delete(tx, owner)
	}
	return nil
}

// disownSnapshots follows the deletion of a namespace.
func (tx *Txn) disownSnapshots(namespace string) {
	for old := range SnapshotOwners.All(tx) {
		if old.Namespace == namespace {
			SnapshotOwners.replace(tx, old, &SnapshotOwner{PluginID: old.PluginID, SnapshotID: old.SnapshotID})
		}
	}
}
