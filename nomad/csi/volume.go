package csi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/csiproto"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (c *Controller) lacks(what string) error {
	return fmt.Errorf("%w: plugin %q cannot %s", state.ErrInvalid, c.pluginID, what)
}

func capabilities(v *model.CSIVolume) (all []*csi.VolumeCapability) {
	for _, capability := range v.RequestedCapabilities {
		all = append(all, csiproto.Capability(*capability, v.MountOptions))
	}
	return all
}

func topologies(places []*model.CSITopology) (all []*csi.Topology) {
	for _, place := range places {
		all = append(all, &csi.Topology{Segments: place.Segments})
	}
	return all
}

// Create has the provider make a volume, and fills in what it says of it. Providers go by
// the volume's name, so repeating the call makes no second one.
func (c *Controller) Create(ctx context.Context, v *model.CSIVolume) error {
	request := &csi.CreateVolumeRequest{
		Name: v.Name, CapacityRange: csiproto.CapacityRange(v.RequestedCapacityMin, v.RequestedCapacityMax),
		VolumeCapabilities: capabilities(v), Parameters: v.Parameters, Secrets: v.Secrets,
	}
	places := model.Value(v.RequestedTopologies)
	if len(places.Required)+len(places.Preferred) > 0 {
		request.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: topologies(places.Required), Preferred: topologies(places.Preferred)}
	}
	switch {
	case !c.SupportsCreateDelete:
		return c.lacks("create volumes; make it with the provider's own tools, and register it")
	case request.AccessibilityRequirements != nil && !c.RequiresTopologies:
		return c.lacks("choose where a volume is; remove topology_request")
	case v.SnapshotID != "" && !c.SupportsCreateDeleteSnapshot:
		return c.lacks("make a volume from a snapshot")
	case v.CloneID != "" && !c.SupportsClone:
		return c.lacks("clone volumes")
	case v.SnapshotID != "":
		source := &csi.VolumeContentSource_SnapshotSource{SnapshotId: v.SnapshotID}
		request.VolumeContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{Snapshot: source}}
	case v.CloneID != "":
		source := &csi.VolumeContentSource_VolumeSource{VolumeId: v.CloneID}
		request.VolumeContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{Volume: source}}
	}
	reply, err := c.about("").CreateVolume(ctx, request)
	if err != nil {
		return csiproto.Failure("CreateVolume", err, v)
	}
	made := reply.GetVolume()
	if made.GetVolumeId() == "" {
		return errors.New("CreateVolume gave no volume ID")
	}
	v.ExternalID, v.Capacity, v.Context, v.Topologies = made.VolumeId, made.CapacityBytes, made.VolumeContext, nil
	for _, place := range made.AccessibleTopology {
		v.Topologies = append(v.Topologies, &model.CSITopology{Segments: place.GetSegments()})
	}
	return nil
}

// Validate asks the provider whether a volume exists, and can be used in the ways that it lists.
func (c *Controller) Validate(ctx context.Context, v *model.CSIVolume) error {
	reply, err := c.about(v.ExternalID).ValidateVolumeCapabilities(ctx, &csi.ValidateVolumeCapabilitiesRequest{
		VolumeId: v.ExternalID, VolumeContext: v.Context, VolumeCapabilities: capabilities(v), Parameters: v.Parameters, Secrets: v.Secrets,
	})
	switch err := csiproto.Failure("ValidateVolumeCapabilities", err, v); {
	case csiproto.Code(err) == codes.Unimplemented: // the call is required, but many plugins lack it
		return nil
	case err != nil:
		return err
	case reply.Confirmed == nil && reply.Message != "": // with no message, the plugin has no opinion
		return csiproto.Failure("ValidateVolumeCapabilities", status.Error(codes.InvalidArgument, reply.Message), v)
	}
	return nil
}

// Expand has the provider grow a volume to its RequestedCapacityMin, and fills in what it says.
func (c *Controller) Expand(ctx context.Context, v *model.CSIVolume, inUse bool) error {
	switch {
	case !c.SupportsExpand:
		return c.lacks("grow volumes")
	case c.ExpandsOnlyOffline && inUse:
		return c.lacks("grow a volume that is in use")
	}
	reply, err := c.about(v.ExternalID).ControllerExpandVolume(ctx, &csi.ControllerExpandVolumeRequest{
		VolumeId: v.ExternalID, CapacityRange: csiproto.CapacityRange(v.RequestedCapacityMin, v.RequestedCapacityMax), Secrets: v.Secrets,
	})
	if err != nil {
		return csiproto.Failure("ControllerExpandVolume", err, v)
	}
	v.Capacity = cmp.Or(reply.CapacityBytes, v.RequestedCapacityMin)
	v.RequiresNodeExpansion = v.RequiresNodeExpansion || reply.NodeExpansionRequired
	return nil
}

// ExpandOnNodes grows a volume's file system wherever it is written to. Nodes that mount it later do so themselves.
func (p *Plugins) ExpandOnNodes(ctx context.Context, v *model.CSIVolume) (err error) {
	names := map[string]string{}
	for claim := range state.ClaimsOfVolume(p.Store.Read(), v.Namespace, v.ID) {
		if claim.State == model.ClaimHeld && claim.Writes {
			names[claim.NodeID] = claim.NodeName
		}
	}
	for _, nodeID := range slices.Sorted(maps.Keys(names)) {
		_, failure := p.call(ctx, nodeID, nodeproto.ExpandPath, v)
		err = errors.Join(err, csiproto.Failure("on node "+names[nodeID], failure, v))
	}
	return err
}

// Delete has the provider destroy a volume.
func (c *Controller) Delete(ctx context.Context, v *model.CSIVolume) error {
	if !c.SupportsCreateDelete {
		return c.lacks("delete volumes; deregister it instead")
	}
	_, err := c.about(v.ExternalID).DeleteVolume(ctx, &csi.DeleteVolumeRequest{VolumeId: v.ExternalID, Secrets: v.Secrets})
	return csiproto.Failure("DeleteVolume", err, v)
}

// Volumes returns one page of the provider's volumes.
func (c *Controller) Volumes(ctx context.Context, size int32, token string) (*model.CSIExternalVolumes, error) {
	page := &model.CSIExternalVolumes{Volumes: []*model.CSIExternalVolume{}}
	if !c.SupportsListVolumes {
		return nil, c.lacks("list volumes")
	}
	reply, err := c.about("").ListVolumes(ctx, &csi.ListVolumesRequest{MaxEntries: size, StartingToken: token})
	page.NextToken = reply.GetNextToken()
	for _, entry := range reply.GetEntries() {
		v := entry.GetVolume()
		page.Volumes = append(page.Volumes, &model.CSIExternalVolume{
			ExternalID: v.GetVolumeId(), CapacityBytes: v.GetCapacityBytes(), VolumeContext: v.GetVolumeContext(),
			SnapshotID: v.GetContentSource().GetSnapshot().GetSnapshotId(), CloneID: v.GetContentSource().GetVolume().GetVolumeId(),
			PublishedExternalNodeIDs: entry.GetStatus().GetPublishedNodeIds(),
		})
	}
	return page, csiproto.Failure("ListVolumes", err, nil)
}
