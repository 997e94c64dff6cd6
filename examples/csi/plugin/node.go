//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func (*plugin) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	reply := new(csi.NodeGetCapabilitiesResponse)
	for _, call := range []csi.NodeServiceCapability_RPC_Type{csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME, csi.NodeServiceCapability_RPC_EXPAND_VOLUME} {
		reply.Capabilities = append(reply.Capabilities, &csi.NodeServiceCapability{
			Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: call}},
		})
	}
	return reply, nil
}

func (p *plugin) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	if p.node == "" {
		return nil, status.Error(codes.FailedPrecondition, "a node plugin needs the flag -node")
	}
	return transact(p, func(c *catalog) (*csi.NodeGetInfoResponse, error) {
		c.Nodes[p.node] = p.zone
		place := &csi.Topology{Segments: map[string]string{zoneKey: p.zone}}
		return &csi.NodeGetInfoResponse{NodeId: p.node, MaxVolumesPerNode: p.maxVolumes, AccessibleTopology: place}, nil
	})
}

func (p *plugin) NodeStageVolume(_ context.Context, r *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	if err := cmp.Or(require(r.VolumeId != "", r.StagingTargetPath != ""), checkCapabilities(r.VolumeCapability)); err != nil {
		return nil, err
	}
	return transact(p, func(c *catalog) (*csi.NodeStageVolumeResponse, error) {
		v, err := c.unlock(r.VolumeId, r.Secrets)
		if err != nil {
			return nil, err
		}
		if !p.attaches && v.Nodes[p.node] == nil {
			v.Nodes[p.node] = &use{Targets: map[string]bool{}}
		}
		u := v.Nodes[p.node]
		switch {
		case u == nil || p.attaches && r.PublishContext[attachedTo] != p.node:
			return nil, p.violation("NodeStageVolume of %s on %s, which it is not attached to", v.ID, p.node)
		case cmp.Or(u.Staging, r.StagingTargetPath) != r.StagingTargetPath:
			return nil, p.violation("NodeStageVolume of %s on %s at a second path", v.ID, p.node)
		}
		u.Staging = r.StagingTargetPath
		return &csi.NodeStageVolumeResponse{}, bind(p.folderOf(v), u.Staging, 0)
	})
}

func (p *plugin) NodePublishVolume(_ context.Context, r *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	if err := cmp.Or(require(r.VolumeId != "", r.TargetPath != ""), checkCapabilities(r.VolumeCapability)); err != nil {
		return nil, err
	}
	return transact(p, func(c *catalog) (*csi.NodePublishVolumeResponse, error) {
		v, err := c.unlock(r.VolumeId, r.Secrets)
		if err != nil {
			return nil, err
		}
		u := v.Nodes[p.node]
		if u == nil || u.Staging == "" || u.Staging != r.StagingTargetPath {
			return nil, p.violation("NodePublishVolume of %s on %s, where it is not staged", v.ID, p.node)
		}
		if err := p.checkAlone(v, r); err != nil {
			return nil, err
		}
		u.Targets[r.TargetPath] = r.Readonly
		if r.VolumeCapability.GetBlock() != nil {
			return &csi.NodePublishVolumeResponse{}, p.publishDisk(v, r.TargetPath, r.Readonly)
		}
		if err := os.Mkdir(r.TargetPath, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		attributes, _ := mountAttributes(r.VolumeCapability) // checkCapabilities has seen them
		if r.Readonly {
			attributes |= mountFlags["ro"]
		}
		return &csi.NodePublishVolumeResponse{}, bind(u.Staging, r.TargetPath, attributes)
	})
}

// checkAlone refuses a mount beside others that its access mode does not allow.
func (p *plugin) checkAlone(v *volume, r *csi.NodePublishVolumeRequest) error {
	oneWriter := r.VolumeCapability.GetAccessMode().GetMode() == csi.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER
	for node, u := range v.Nodes {
		for target, readOnly := range u.Targets {
			same := node == p.node && target == r.TargetPath
			// Without a controller that attaches, nothing tells the plugin that another node was lost.
			if same || node != p.node && !p.attaches {
				continue
			}
			if !multiNode(r.VolumeCapability) || oneWriter && !readOnly && !r.Readonly {
				return p.violation("NodePublishVolume of %s on %s while it is published at %s on %s", v.ID, p.node, target, node)
			}
		}
	}
	return nil
}

func (p *plugin) NodeUnpublishVolume(_ context.Context, r *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	if err := require(r.VolumeId != "", r.TargetPath != ""); err != nil {
		return nil, err
	}
	return transact(p, func(c *catalog) (*csi.NodeUnpublishVolumeResponse, error) {
		if v := c.Volumes[r.VolumeId]; v != nil && v.Nodes[p.node] != nil {
			delete(v.Nodes[p.node].Targets, r.TargetPath)
		}
		// The mount may be there without a record, if the node was cut off or the plugin was killed.
		if err := unbind(r.TargetPath); err != nil {
			return nil, err
		}
		if err := controlLoop(p.loopLabel(r.TargetPath), unix.LOOP_CLR_FD); err != nil {
			return nil, err
		}
		if err := os.Remove(r.TargetPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		return &csi.NodeUnpublishVolumeResponse{}, nil
	})
}

func (p *plugin) NodeUnstageVolume(_ context.Context, r *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	if err := require(r.VolumeId != "", r.StagingTargetPath != ""); err != nil {
		return nil, err
	}
	return transact(p, func(c *catalog) (*csi.NodeUnstageVolumeResponse, error) {
		if v := c.Volumes[r.VolumeId]; v != nil && v.Nodes[p.node] != nil {
			if len(v.Nodes[p.node].Targets) > 0 {
				return nil, p.violation("NodeUnstageVolume of %s on %s, where it is still published", v.ID, p.node)
			}
			v.Nodes[p.node].Staging = ""
			if !p.attaches {
				delete(v.Nodes, p.node)
			}
		}
		return &csi.NodeUnstageVolumeResponse{}, unbind(r.StagingTargetPath)
	})
}

func (p *plugin) NodeExpandVolume(_ context.Context, r *csi.NodeExpandVolumeRequest) (*csi.NodeExpandVolumeResponse, error) {
	if err := require(r.VolumeId != "", r.VolumePath != ""); err != nil {
		return nil, err
	}
	return transact(p, func(c *catalog) (*csi.NodeExpandVolumeResponse, error) {
		v, err := c.volume(r.VolumeId)
		if err != nil {
			return nil, err
		}
		if u := v.Nodes[p.node]; u == nil || u.Staging == "" {
			return nil, p.violation("NodeExpandVolume of %s on %s, where it is not staged", v.ID, p.node)
		}
		v.NodeBytes = v.Bytes
		if findLoop(p.loopLabel(r.VolumePath)) != "" {
			err = p.growDisk(v)
		}
		return &csi.NodeExpandVolumeResponse{CapacityBytes: v.NodeBytes}, err
	})
}
