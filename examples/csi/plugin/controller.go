//go:build linux

package main

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const defaultBytes = 1 << 30

func (p *plugin) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	calls := []csi.ControllerServiceCapability_RPC_Type{
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME, csi.ControllerServiceCapability_RPC_LIST_VOLUMES,
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT, csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS,
		csi.ControllerServiceCapability_RPC_CLONE_VOLUME, csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
	}
	if p.attaches {
		calls = append(calls, csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME)
	}
	reply := new(csi.ControllerGetCapabilitiesResponse)
	for _, call := range calls {
		reply.Capabilities = append(reply.Capabilities, &csi.ControllerServiceCapability{
			Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: call}},
		})
	}
	return reply, nil
}

// checkCapabilities refuses a capability without a type of access, and mount flags that the plugin does not know.
func checkCapabilities(capabilities ...*csi.VolumeCapability) error {
	for _, capability := range capabilities {
		if capability.GetAccessType() == nil {
			return status.Error(codes.InvalidArgument, "a capability must be for a file system or a block device")
		}
		if _, err := mountAttributes(capability); err != nil {
			return err
		}
	}
	return nil
}

func (v *volume) describe() *csi.Volume {
	described := &csi.Volume{VolumeId: v.ID, CapacityBytes: v.Bytes}
	if v.Zone != "" {
		described.AccessibleTopology = []*csi.Topology{{Segments: map[string]string{zoneKey: v.Zone}}}
	}
	return described
}

func (p *plugin) CreateVolume(_ context.Context, r *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	if err := cmp.Or(require(r.Name != "", len(r.VolumeCapabilities) > 0), checkCapabilities(r.VolumeCapabilities...)); err != nil {
		return nil, err
	}
	least, most := r.CapacityRange.GetRequiredBytes(), r.CapacityRange.GetLimitBytes()
	if r.CapacityRange != nil && least == 0 && most == 0 {
		return nil, p.violation("CreateVolume of %q has a capacity range without a bound", r.Name)
	}
	return transact(p, func(c *catalog) (*csi.CreateVolumeResponse, error) {
		id := "vol-" + hash(r.Name)
		v := c.Volumes[id]
		if v != nil && (v.Bytes < least || most != 0 && v.Bytes > most) {
			return nil, status.Errorf(codes.AlreadyExists, "volume %q has %d bytes", r.Name, v.Bytes)
		}
		if v == nil {
			v = &volume{ID: id, Bytes: cmp.Or(least, most, defaultBytes), SecretsHash: hashSecrets(r.Secrets), Nodes: map[string]*use{}}
			if places := slices.Concat(r.AccessibilityRequirements.GetPreferred(), r.AccessibilityRequirements.GetRequisite()); len(places) > 0 {
				v.Zone = places[0].Segments[zoneKey]
			}
			source, err := p.sourceFolder(c, r.VolumeContentSource)
			if err != nil {
				return nil, err
			}
			if err := fill(p.folderOf(v), source); err != nil {
				return nil, err
			}
			c.Volumes[id] = v
		}
		described := v.describe()
		described.ContentSource = r.VolumeContentSource
		return &csi.CreateVolumeResponse{Volume: described}, nil
	})
}

// sourceFolder returns the folder that a new volume is copied from, if there is one.
func (p *plugin) sourceFolder(c *catalog, source *csi.VolumeContentSource) (string, error) {
	if id := source.GetSnapshot().GetSnapshotId(); id != "" {
		if c.Snapshots[id] == nil {
			return "", status.Errorf(codes.NotFound, "there is no snapshot %q", id)
		}
		return filepath.Join(p.root, id), nil
	}
	if id := source.GetVolume().GetVolumeId(); id != "" {
		original, err := c.volume(id)
		if err != nil {
			return "", err
		}
		return p.folderOf(original), nil
	}
	return "", nil
}

func (p *plugin) DeleteVolume(_ context.Context, r *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	if err := require(r.VolumeId != ""); err != nil {
		return nil, err
	}
	return transact(p, func(c *catalog) (*csi.DeleteVolumeResponse, error) {
		v, err := c.unlock(r.VolumeId, r.Secrets)
		switch {
		case status.Code(err) == codes.NotFound:
			return &csi.DeleteVolumeResponse{}, nil
		case err != nil:
			return nil, err
		case len(v.Nodes) > 0:
			return nil, p.violation("DeleteVolume of %s, which %v still use", v.ID, slices.Sorted(maps.Keys(v.Nodes)))
		}
		delete(c.Volumes, v.ID)
		c.obsolete = append(c.obsolete, p.folderOf(v))
		return &csi.DeleteVolumeResponse{}, nil
	})
}

func (p *plugin) ValidateVolumeCapabilities(_ context.Context, r *csi.ValidateVolumeCapabilitiesRequest) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	if err := require(r.VolumeId != "", len(r.VolumeCapabilities) > 0); err != nil {
		return nil, err
	}
	return transact(p, func(c *catalog) (*csi.ValidateVolumeCapabilitiesResponse, error) {
		if _, err := c.unlock(r.VolumeId, r.Secrets); err != nil {
			return nil, err
		}
		if err := checkCapabilities(r.VolumeCapabilities...); err != nil {
			return &csi.ValidateVolumeCapabilitiesResponse{Message: status.Convert(err).Message()}, nil
		}
		confirmed := &csi.ValidateVolumeCapabilitiesResponse_Confirmed{VolumeCapabilities: r.VolumeCapabilities}
		return &csi.ValidateVolumeCapabilitiesResponse{Confirmed: confirmed}, nil
	})
}

func (p *plugin) ListVolumes(_ context.Context, r *csi.ListVolumesRequest) (*csi.ListVolumesResponse, error) {
	return transact(p, func(c *catalog) (*csi.ListVolumesResponse, error) {
		volumes, next, err := page(c.Volumes, r.MaxEntries, r.StartingToken)
		reply := &csi.ListVolumesResponse{NextToken: next}
		for _, v := range volumes {
			reply.Entries = append(reply.Entries, &csi.ListVolumesResponse_Entry{Volume: v.describe()})
		}
		return reply, err
	})
}

func (p *plugin) ControllerExpandVolume(_ context.Context, r *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	if err := require(r.VolumeId != "", r.CapacityRange != nil); err != nil {
		return nil, err
	}
	return transact(p, func(c *catalog) (*csi.ControllerExpandVolumeResponse, error) {
		v, err := c.unlock(r.VolumeId, r.Secrets)
		if err != nil {
			return nil, err
		}
		v.Bytes = max(v.Bytes, r.CapacityRange.RequiredBytes)
		return &csi.ControllerExpandVolumeResponse{CapacityBytes: v.Bytes, NodeExpansionRequired: true}, nil
	})
}
