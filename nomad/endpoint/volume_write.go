package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/csiproto"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/csi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const (
	// maxPerRequest bounds the volumes or snapshots of one request, each of which is a call to a provider.
	maxPerRequest = 64
	// detachPatience is how long a request waits for a controller to detach a volume.
	detachPatience = 30 * time.Second
)

// volumesRequest takes volumes as they were read, too. What the servers derived of them asks for nothing.
type volumesRequest struct {
	Volumes []*model.CSIVolumeStatus
	Envelope
}

// pluginFailure gives the error of a call to a plugin its status.
func pluginFailure(err error) error {
	_, fromCall := errors.AsType[*csiproto.Error](err)
	switch {
	case csiproto.Final(err), csiproto.NotFound(err):
		return httpapi.BadRequest("the plugin refused: %w", err)
	case fromCall, errors.Is(err, csi.ErrNoController):
		return httpapi.Errorf(http.StatusBadGateway, "%w", err)
	}
	return err
}

// receiveVolumes settles the namespace of each volume, checks that the caller may be there, and validates it.
func receiveVolumes(r *request, in *volumesRequest) error {
	if len(in.Volumes) == 0 || len(in.Volumes) > maxPerRequest {
		return cmp.Or(r.Permit(r.Namespace), httpapi.BadRequest(`send {"Volumes": [...]} with 1 to %d volumes`, maxPerRequest))
	}
	for _, sent := range in.Volumes {
		if sent == nil {
			return httpapi.BadRequest("a volume is null")
		}
		v := &sent.CSIVolume
		// The URL's namespace is often only the caller's default, so the volume's own outranks it.
		v.Namespace = cmp.Or(v.Namespace, r.Param("namespace"), in.Namespace, model.DefaultNamespace)
		if err := cmp.Or(r.Permit(v.Namespace), r.Require("", acl.ReadPlugin)); err != nil {
			return err
		}
		jobspec.ClearServerFields(v)
		v.Name = cmp.Or(v.Name, v.ID)
		if err := jobspec.ValidateVolume(v); err != nil {
			return httpapi.BadRequest("the volume is invalid: %w", err)
		}
		if err := permitMountOptions(r, v.Namespace, v.MountOptions); err != nil {
			return err
		}
	}
	if id := r.PathValue("volume"); len(in.Volumes) == 1 && id != in.Volumes[0].ID {
		return httpapi.BadRequest("the URL names volume %q, and the body %q", id, in.Volumes[0].ID)
	}
	return nil
}

func (s *Server) registerVolumes(r *request, in *volumesRequest) (*model.CSIVolumes, error) {
	return s.putVolumes(r, in, s.adoptVolume)
}

func (s *Server) createVolumes(r *request, in *volumesRequest) (*model.CSIVolumes, error) {
	return s.putVolumes(r, in, s.createVolume)
}

// A provision settles with the provider a volume that is not yet registered. The controller is
// nil for a plugin that has none.
type provision func(r *request, v *model.CSIVolume, controller *csi.Controller) error

func (s *Server) putVolumes(r *request, in *volumesRequest, provide provision) (*model.CSIVolumes, error) {
	if err := receiveVolumes(r, in); err != nil {
		return nil, err
	}
	reply := &model.CSIVolumes{}
	for _, sent := range in.Volumes {
		stored, err := s.putVolume(r, &sent.CSIVolume, provide)
		if err != nil {
			return nil, pluginFailure(err)
		}
		reply.Volumes = append(reply.Volumes, stored)
	}
	return reply, nil
}

// putVolume stores a new volume or a change to one, and returns it without its secrets.
func (s *Server) putVolume(r *request, v *model.CSIVolume, provide provision) (*model.CSIVolume, error) {
	tx := s.Store.Read()
	controller, err := s.controllerIfAny(tx, v.PluginID)
	if err := cmp.Or(state.PutVolume{Volume: v}.Check(tx), err); err != nil {
		return nil, err
	}
	if old := state.Volumes.Get(tx, state.Volumes.KeyOf(v)); old != nil {
		err = updateVolume(r.Context(), tx, old, v, controller)
	} else {
		err = provide(r, v, controller)
	}
	if err != nil {
		return nil, err
	}
	v.RequiresAttach = controller != nil && controller.SupportsAttachDetach
	command, err := s.Keys.SealVolume(r.Context(), v)
	if err != nil {
		return nil, err
	}
	if _, err := s.commit(r, command); err != nil {
		return nil, err
	}
	if v.RequiresNodeExpansion {
		if err := s.CSI.ExpandOnNodes(r.Context(), v); err != nil {
			return nil, fmt.Errorf("the volume has grown, but not yet its file system; repeat the request: %w", err)
		}
	}
	return cmp.Or(state.Volumes.Get(s.Store.Read(), state.Volumes.KeyOf(v)), command.Volume), nil
}

// controllerIfAny returns a plugin's controller, or nil if the plugin is known to work without one.
func (s *Server) controllerIfAny(tx state.ReadTx, pluginID string) (*csi.Controller, error) {
	switch plugin := describePlugin(tx, pluginID); {
	case plugin.Provider == "":
		return nil, httpapi.BadRequest("no plugin %q is running; run a job with that csi_plugin first", pluginID)
	case !plugin.ControllerRequired:
		return nil, nil
	}
	return s.CSI.Controller(tx, pluginID)
}

// adoptVolume is the [provision] of a volume that the provider has already.
func (*Server) adoptVolume(r *request, v *model.CSIVolume, controller *csi.Controller) error {
	v.ExternalID = cmp.Or(v.ExternalID, v.ID)
	if required := model.Value(v.RequestedTopologies).Required; len(required) > 0 {
		v.Topologies = required
	}
	if controller == nil {
		return nil
	}
	return controller.Validate(r.Context(), v)
}

// createVolume is the [provision] of a volume that the provider is to make.
func (s *Server) createVolume(r *request, v *model.CSIVolume, controller *csi.Controller) error {
	switch {
	case controller == nil:
		return httpapi.BadRequest("plugin %q has no controller, so it cannot create volumes; register an existing one", v.PluginID)
	case v.ExternalID != "":
		return httpapi.BadRequest("the provider chooses the external_id of a new volume; remove it, or register the volume instead")
	case len(v.Context) > 0:
		return httpapi.BadRequest("the provider chooses the context of a new volume; remove it, or use parameters")
	}
	if err := s.permitSource(r, v, controller); err != nil {
		return err
	}
	if err := controller.Create(r.Context(), v); err != nil {
		return err
	}
	// Providers know no namespaces, and answer a name that they have seen with the volume that has it.
	if twin := state.VolumeWithExternalID(s.Store.Read(), v.PluginID, v.ExternalID); twin != nil && state.Volumes.KeyOf(twin) != state.Volumes.KeyOf(v) {
		return fmt.Errorf("%w: plugin %q already has a volume with the name %q, under another ID or in another namespace; give this one another name", state.ErrConflict, v.PluginID, v.Name)
	}
	return nil
}

// permitSource refuses to fill a volume from one that is registered where the caller could not mount it.
func (s *Server) permitSource(r *request, v *model.CSIVolume, controller *csi.Controller) error {
	if v.SnapshotID != "" {
		return s.permitSnapshot(r, controller, v.PluginID, v.SnapshotID, v.Secrets)
	}
	if source := state.VolumeWithExternalID(s.Store.Read(), v.PluginID, v.CloneID); source != nil {
		return r.Require(source.Namespace, acl.CSIWriteVolume)
	}
	return nil
}

// updateVolume gives v what only the provider can say of the volume, and grows it if v asks for more.
func updateVolume(ctx context.Context, tx state.ReadTx, old, v *model.CSIVolume, controller *csi.Controller) error {
	switch {
	case v.SnapshotID != "" && v.SnapshotID != old.SnapshotID, v.CloneID != "" && v.CloneID != old.CloneID:
		return httpapi.BadRequest("volume %q exists, so it cannot be filled from another snapshot or volume", v.ID)
	case !maps.Equal(v.Parameters, old.Parameters):
		return httpapi.BadRequest("the parameters of volume %q cannot be changed", v.ID)
	case !jobspec.Equal(v.RequestedTopologies, old.RequestedTopologies):
		return httpapi.BadRequest("the topology_request of volume %q cannot be changed", v.ID)
	case v.RequestedCapacityMax != 0 && v.RequestedCapacityMax < old.Capacity:
		return httpapi.BadRequest("volume %q has %s, and cannot shrink", v.ID, humanize.IBytes(uint64(old.Capacity)))
	}
	v.ExternalID, v.SnapshotID, v.CloneID, v.Topologies = old.ExternalID, old.SnapshotID, old.CloneID, old.Topologies
	v.Capacity, v.RequiresNodeExpansion = old.Capacity, old.RequiresNodeExpansion
	if len(v.Context) == 0 {
		v.Context = old.Context
	}
	grows := v.RequestedCapacityMin > max(old.Capacity, old.RequestedCapacityMin)
	if controller == nil {
		if grows {
			return httpapi.BadRequest("plugin %q has no controller, so it cannot grow volumes", v.PluginID)
		}
		return nil
	}
	if err := controller.Validate(ctx, v); err != nil || !grows {
		return err
	}
	return controller.Expand(ctx, v, state.CheckUnused(tx, v.Namespace, v.ID) != nil)
}

// awaitDetached waits for a while until a volume is being detached from no node, or not from the one that is named.
// It returns an attachment that is left.
func (s *Server) awaitDetached(ctx context.Context, v *model.CSIVolume, nodeID string) *model.CSIAttachment {
	ctx, cancel := context.WithTimeout(ctx, detachPatience)
	defer cancel()
	for {
		var left *model.CSIAttachment
		tx := s.Store.Watch()
		for a := range state.AttachmentsOfVolume(tx, v.Namespace, v.ID) {
			if a.State == model.Detaching && cmp.Or(nodeID, a.NodeID) == a.NodeID {
				left = a
			}
		}
		if left == nil || left.Refused || tx.Wait(ctx) != nil {
			return left
		}
	}
}

func (s *Server) deregisterVolume(r *request) (nothing, error) {
	v, err := findVolume(r, s.Store.Read())
	if err != nil {
		return nil, err
	}
	if !r.Flag("force") {
		s.awaitDetached(r.Context(), v, "") // the command names what is left
	}
	return s.write(r, state.DeregisterVolume{Namespace: v.Namespace, ID: v.ID, Force: r.Flag("force")})
}

func (s *Server) deleteVolume(r *request) (nothing, error) {
	tx := s.Store.Read()
	stored, err := findVolume(r, tx)
	if err := cmp.Or(r.Require("", acl.ReadPlugin), err); err != nil {
		return nil, err
	}
	v, err := s.volumeWithSecrets(r, tx, stored, nil)
	if err != nil {
		return nil, err
	}
	controller, err := s.CSI.Controller(tx, v.PluginID)
	if err != nil {
		return nil, pluginFailure(err)
	}
	s.awaitDetached(r.Context(), v, "") // the command names what is left
	if err := s.keepSnapshots(r, controller, v); err != nil {
		return nil, err
	}
	if _, err := s.commit(r, state.MarkVolumeDeleting{Namespace: v.Namespace, ID: v.ID, Deleting: true}); err != nil {
		return nil, err
	}
	switch err := controller.Delete(r.Context(), v); {
	case csiproto.Unanswered(err):
		return nil, pluginFailure(fmt.Errorf("the volume may have been deleted, so nothing can claim it; delete or register it again: %w", err))
	case err != nil:
		_, undoErr := s.commit(r, state.MarkVolumeDeleting{Namespace: v.Namespace, ID: v.ID})
		return nil, cmp.Or(undoErr, pluginFailure(err))
	}
	return s.write(r, state.DeregisterVolume{Namespace: v.Namespace, ID: v.ID})
}

func (s *Server) detachVolume(r *request) (nothing, error) {
	v, err := findVolume(r, s.Store.Read())
	if err != nil {
		return nil, err
	}
	nodeID := r.Param("node")
	if nodeID == "" {
		return nil, httpapi.BadRequest("name the node with ?node")
	}
	if _, err := s.commit(r, state.DetachVolume{Namespace: v.Namespace, ID: v.ID, NodeID: nodeID}); err != nil {
		return nil, err
	}
	switch left := s.awaitDetached(r.Context(), v, nodeID); {
	case left == nil:
		return nil, nil
	case left.Refused:
		return nil, httpapi.Errorf(http.StatusBadGateway, "the controller refuses to detach the volume; repeat this to overrule it: %s", left.Error)
	default:
		return nil, httpapi.Errorf(http.StatusGatewayTimeout, "the volume will be detached once its controller answers: %s", cmp.Or(left.Error, "the call is under way"))
	}
}
