package endpoint

import (
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/nomad/csi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// snapshotNamespaces returns where a caller needs a capability to use it on a snapshot. That is the
// namespace that the snapshot is recorded for, or else that in which its source is registered. A
// snapshot with neither may hold anybody's data, so it takes them all.
func snapshotNamespaces(tx state.ReadTx, pluginID string, snapshot *model.CSISnapshot) (names []string) {
	owner := state.SnapshotOwners.Get(tx, state.Key(pluginID, snapshot.ID))
	if owner != nil && owner.Namespace != "" {
		return []string{owner.Namespace}
	}
	if source := state.VolumeWithExternalID(tx, pluginID, snapshot.ExternalSourceVolumeID); owner == nil && source != nil {
		return []string{source.Namespace}
	}
	for namespace := range state.Namespaces.All(tx) {
		names = append(names, namespace.Name)
	}
	return names
}

// mayListSnapshot is for the routes that name the plugin with ?plugin_id.
func (s *Server) mayListSnapshot(r *request, snapshot *model.CSISnapshot) bool {
	names := snapshotNamespaces(s.Store.Read(), r.Param("plugin_id"), snapshot)
	return !slices.ContainsFunc(names, func(name string) bool { return !r.Permits(name) })
}

// permitSnapshot refuses a caller who may not fill a volume from a snapshot, or delete it.
func (s *Server) permitSnapshot(r *request, controller *csi.Controller, pluginID, id string, secrets map[string]string) error {
	if r.ACL.Management {
		return nil
	}
	snapshot := &model.CSISnapshot{ID: id}
	if controller.SupportsListSnapshots && state.SnapshotOwners.Get(s.Store.Read(), state.Key(pluginID, id)) == nil {
		found, err := controller.Snapshots(r.Context(), id, 0, "", secrets)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(found.Snapshots, func(one *model.CSISnapshot) bool { return one.ID == id }); i >= 0 {
			snapshot = found.Snapshots[i]
		}
	}
	names := snapshotNamespaces(s.Store.Read(), pluginID, snapshot)
	for _, name := range names {
		err := r.Require(name, acl.CSIWriteVolume)
		if err != nil && len(names) > 1 {
			return fmt.Errorf("%w, since snapshot %.200q belongs to no known namespace, and so may be of any", err, id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ownSnapshot records whose a new snapshot is.
func (s *Server) ownSnapshot(r *request, v *model.CSIVolume, snapshot *model.CSISnapshot) error {
	if _, err := s.commit(r, state.OwnSnapshots{PluginID: v.PluginID, Namespace: v.Namespace, SnapshotIDs: []string{snapshot.ID}}); err != nil {
		return err
	}
	// Providers know no namespaces, and answer a name that they have seen with the snapshot that has it.
	if owner := state.SnapshotOwners.Get(s.Store.Read(), state.Key(v.PluginID, snapshot.ID)); owner != nil && owner.Namespace != v.Namespace {
		return fmt.Errorf("%w: plugin %q already has a snapshot with the name %q, in another namespace; give this one another name", state.ErrConflict, v.PluginID, snapshot.Name)
	}
	return nil
}

// keepSnapshots has the snapshots that the provider took by itself, such as nightly ones, stay
// with the namespace of a volume that is about to be deleted.
func (s *Server) keepSnapshots(r *request, controller *csi.Controller, v *model.CSIVolume) error {
	// A provider that cannot list them must not keep the volume from being deleted. They are then
	// of no namespace, which gives nobody more than before.
	ids, _ := controller.SnapshotsOf(r.Context(), v)
	if len(ids) == 0 {
		return nil
	}
	_, err := s.commit(r, state.OwnSnapshots{PluginID: v.PluginID, Namespace: v.Namespace, SnapshotIDs: ids})
	return err
}
