package endpoint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) volumeRoutes() {
	const write = acl.CSIWriteVolume | acl.PerObject
	ofProvider := httpapi.Params("plugin_id", "per_page", "next_token")
	query(s, "GET /v1/volumes", acl.CSIListVolume|acl.CSIReadVolume, listVolumes, httpapi.Params("type", "plugin_id", "node_id"))
	query(s, "GET /v1/volume/csi/{volume}", acl.CSIReadVolume, readVolume)
	httpapi.HandleJSON(s.Mux, "PUT /v1/volume/csi/{volume}", write, s.registerVolumes)
	httpapi.HandleJSON(s.Mux, "PUT /v1/volume/csi/{volume}/create", write, s.createVolumes)
	httpapi.Handle(s.Mux, "DELETE /v1/volume/csi/{volume}", acl.CSIWriteVolume, s.deregisterVolume, httpapi.Params("force"))
	httpapi.Handle(s.Mux, "DELETE /v1/volume/csi/{volume}/delete", acl.CSIWriteVolume, s.deleteVolume)
	httpapi.Handle(s.Mux, "DELETE /v1/volume/csi/{volume}/detach", acl.CSIWriteVolume, s.detachVolume, httpapi.Params("node"))
	httpapi.Handle(s.Mux, "GET /v1/volumes/external", acl.CSIListVolume|acl.CSIReadVolume, s.listExternalVolumes, ofProvider)
	httpapi.Handle(s.Mux, "GET /v1/volumes/snapshot", acl.CSIListVolume|acl.CSIReadVolume, s.listSnapshots, ofProvider)
	httpapi.HandleJSON(s.Mux, "PUT /v1/volumes/snapshot", acl.CSIWriteVolume, s.createSnapshots)
	httpapi.Handle(s.Mux, "DELETE /v1/volumes/snapshot", acl.CSIWriteVolume, s.deleteSnapshot, httpapi.Params("plugin_id", "snapshot_id"))
}

// permitCSI refuses a group whose CSI volumes or plugins the caller may not have. A plugin is
// given the secrets and the data of every volume with its ID, in any namespace.
func permitCSI(r *request, job *model.Job, group *model.TaskGroup) error {
	if slices.ContainsFunc(group.Tasks, func(t *model.Task) bool { return t.CSIPluginConfig != nil }) {
		if err := r.Require(job.Namespace, acl.CSIRegisterPlugin); err != nil {
			return err
		}
	}
	for _, volume := range group.CSIVolumes() {
		if err := cmp.Or(r.Require(job.Namespace, acl.CSIMountVolume), permitMountOptions(r, job.Namespace, volume.MountOptions)); err != nil {
			return err
		}
		// The task's mounts would reach the plugin's, and through those the volume's other users.
		if jobspec.SharesMounts(group, volume.Name) {
			if err := r.Require(job.Namespace, acl.CSIRegisterPlugin); err != nil {
				return fmt.Errorf("%w, since volume %q is mounted as bidirectional", err, volume.Name)
			}
		}
	}
	return nil
}

// permitMountOptions keeps the options that reach a node for those who could run a plugin there anyway.
func permitMountOptions(r *request, namespace string, options *model.CSIMountOptions) error {
	option := jobspec.ReachesNode(options)
	if option == "" {
		return nil
	}
	if err := r.Require(namespace, acl.CSIRegisterPlugin); err != nil {
		return fmt.Errorf("%w, since %s could reach a node's own files", err, option)
	}
	return nil
}

// findVolume returns the volume that the URL names.
func findVolume(r *request, tx state.ReadTx) (*model.CSIVolume, error) {
	if r.AllNamespaces() {
		return nil, httpapi.BadRequest("a volume is in one namespace; name it in place of %q", model.AllNamespaces)
	}
	return find(r, tx, state.Volumes, "volume", state.Key(r.Namespace, r.PathValue("volume")))
}

// usageIndex is when anything last changed that [usageOf] reads.
func usageIndex(tx state.ReadTx) uint64 {
	return max(state.Volumes.Index(tx), state.Claims.Index(tx), state.Attachments.Index(tx), state.Nodes.Index(tx))
}

func usageOf(tx state.ReadTx, v *model.CSIVolume, plugin *model.CSIPlugin) model.CSIVolumeUsage {
	usage := model.CSIVolumeUsage{
		Schedulable: !v.Deleting && plugin.NodesHealthy > 0 && (!v.RequiresAttach || plugin.ControllersHealthy > 0),
		Provider:    plugin.Provider, ProviderVersion: plugin.Version, ControllerRequired: plugin.ControllerRequired,
		ControllersHealthy: plugin.ControllersHealthy, ControllersExpected: plugin.ControllersExpected,
		NodesHealthy: plugin.NodesHealthy, NodesExpected: plugin.NodesExpected,
	}
	for claim := range state.ClaimsOfVolume(tx, v.Namespace, v.ID) {
		if claim.State == model.ClaimReserved {
			continue
		}
		usage.AccessMode, usage.AttachmentMode = claim.AccessMode, claim.AttachmentMode
		if claim.Writes {
			usage.CurrentWriters++
		} else {
			usage.CurrentReaders++
		}
	}
	return usage
}

func listVolumes(r *request, tx state.ReadTx) (*page, error) {
	if err := checkStorageType(r); err != nil {
		return nil, err
	}
	r.Index = usageIndex(tx)
	pluginID, nodeID := r.Param("plugin_id"), r.Param("node_id")
	plugins := map[string]*model.CSIPlugin{}
	var stubs []*model.CSIVolumeListStub
	for v := range state.Volumes.Prefix(tx, keyPrefix(r)) {
		if !strings.HasPrefix(v.PluginID, pluginID) || nodeID != "" && !claimedOn(tx, v, nodeID) {
			continue
		}
		if plugins[v.PluginID] == nil {
			plugins[v.PluginID] = describePlugin(tx, v.PluginID)
		}
		stubs = append(stubs, &model.CSIVolumeListStub{
			ID: v.ID, Namespace: v.Namespace, Name: v.Name, ExternalID: v.ExternalID, PluginID: v.PluginID, Topologies: v.Topologies,
			CreateIndex: v.CreateIndex, ModifyIndex: v.ModifyIndex, CSIVolumeUsage: usageOf(tx, v, plugins[v.PluginID]),
		})
	}
	return httpapi.List(r, httpapi.Listing[*model.CSIVolumeListStub]{
		Key: func(v *model.CSIVolumeListStub) httpapi.Key { return httpapi.Key{Namespace: v.Namespace, ID: v.ID} },
	}, slices.Values(stubs))
}

func claimedOn(tx state.ReadTx, v *model.CSIVolume, nodePrefix string) bool {
	for claim := range state.ClaimsOfVolume(tx, v.Namespace, v.ID) {
		if strings.HasPrefix(claim.NodeID, nodePrefix) {
			return true
		}
	}
	return false
}

func readVolume(r *request, tx state.ReadTx) (*model.CSIVolumeStatus, error) {
	v, err := findVolume(r, tx)
	if err != nil {
		return nil, err
	}
	r.Index = usageIndex(tx)
	status := &model.CSIVolumeStatus{
		CSIVolume: *v, CSIVolumeUsage: usageOf(tx, v, describePlugin(tx, v.PluginID)),
		ReadAllocs: map[string]*model.Allocation{}, WriteAllocs: map[string]*model.Allocation{},
		Claims:      slices.Collect(state.ClaimsOfVolume(tx, v.Namespace, v.ID)),
		Attachments: slices.Collect(state.AttachmentsOfVolume(tx, v.Namespace, v.ID)),
	}
	var ids []string
	for _, claim := range status.Claims {
		ids = append(ids, claim.AllocID)
		switch {
		case claim.State == model.ClaimReserved:
		case claim.Writes:
			status.WriteAllocs[claim.AllocID] = nil
		default:
			status.ReadAllocs[claim.AllocID] = nil
		}
	}
	status.Allocations = readableAllocs(r, tx, ids)
	return status, nil
}
