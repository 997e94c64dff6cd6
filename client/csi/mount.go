package csi

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/csiproto"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// mountPatience is how long a node plugin may keep failing before the allocation does, and so
// gets its chance on another node. Waiting for the servers, or for another holder, has no limit.
const mountPatience = 5 * time.Minute

var errNotPropagated = errors.New("the plugin has mounted the volume where the node cannot see it; its stage_publish_base_dir must be inside no other mount of its task")

// Mount has one of an allocation's volumes mounted, unless it is. It tells why it waits.
func (m *Manager) Mount(ctx context.Context, allocID string, request *model.VolumeRequest, tell func(string)) error {
	if _, mounted := m.Path(allocID, request.Name); mounted {
		return nil
	}
	var told string
	wait := func(reason string) {
		if reason != told {
			tell(fmt.Sprintf("Waiting for volume %q: %s", request.Name, reason))
		}
		told = reason
	}
	var deadline time.Time
	for retry := new(pace.Backoff); ; {
		// Each attempt asks anew, so that corrected secrets count.
		grant, err := m.awaitGrant(ctx, allocID, request.Name, wait)
		if err != nil {
			return err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(mountPatience)
		}
		err = m.publish(ctx, allocID, request, grant)
		if err == nil || ctx.Err() != nil || csiproto.Final(err) || errors.Is(err, errNotPropagated) || time.Now().After(deadline) {
			return err
		}
		wait(err.Error())
		if !retry.Wait(ctx) {
			return ctx.Err()
		}
	}
}

// awaitGrant returns once the servers allow the mount.
func (m *Manager) awaitGrant(ctx context.Context, allocID, request string, wait func(string)) (*nodeproto.VolumeGrant, error) {
	query := &nodeproto.VolumeQuery{AllocID: allocID, Request: request}
	for retry := new(pace.Backoff); ; {
		limited, cancel := context.WithTimeout(ctx, nodeproto.MaxWait+time.Minute)
		grant, err := nodeproto.ClaimVolume.Call(limited, m.Servers, query)
		cancel()
		switch {
		case nodeproto.Refused(err):
			refusal, _ := errors.AsType[*nodeproto.StatusError](err)
			return nil, errors.New(refusal.Message)
		case err != nil:
			m.Logger.Debug("claiming a volume", "alloc", allocID, "error", err)
			if !retry.Wait(ctx) {
				return nil, ctx.Err()
			}
		case grant.Volume != nil:
			return grant, nil
		default:
			query.Waiting = grant.Waiting
			wait(grant.Waiting)
		}
	}
}

// publish makes one attempt at staging and mounting a volume.
func (m *Manager) publish(ctx context.Context, allocID string, request *model.VolumeRequest, grant *nodeproto.VolumeGrant) error {
	volume := *grant.Volume
	volume.MountOptions = request.MountOptions.Over(volume.MountOptions)
	r := mount{AllocID: allocID, Request: request.Name, PluginID: volume.PluginID, ExternalID: volume.ExternalID}
	unlock, err := m.lock(ctx, r.volume())
	if err != nil {
		return err
	}
	defer unlock()
	p, err := m.ready(model.CSINode, r.PluginID)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// The plugin must first learn that these are gone, or it would take the volume for staged.
	for _, sibling := range m.siblings(r) {
		if sibling.Abandoned {
			if err := m.unpublish(ctx, p, sibling); err != nil {
				return err
			}
		}
	}
	host := m.pluginDir(r.PluginID)
	if err := errors.Join(m.save(r), openFolder(host, filepath.Dir(r.target("")))); err != nil {
		return err
	}

	node, use := csi.NewNodeClient(p.conn), request.Use()
	capability := csiproto.Capability(use.CSICapability, volume.MountOptions)
	// A plugin may refuse to stage a volume again with another allocation's mount options.
	if p.info.NodeInfo.RequiresNodeStageVolume && !slices.ContainsFunc(m.siblings(r), m.mounted) {
		if err := openFolder(host, r.staging("")); err != nil {
			return err
		}
		_, err := node.NodeStageVolume(ctx, &csi.NodeStageVolumeRequest{
			VolumeId: r.ExternalID, PublishContext: grant.PublishContext, StagingTargetPath: p.staging(r),
			VolumeCapability: capability, Secrets: volume.Secrets, VolumeContext: volume.Context,
		})
		if err != nil {
			return csiproto.Failure("NodeStageVolume", err, &volume)
		}
	}
	_, err = node.NodePublishVolume(ctx, &csi.NodePublishVolumeRequest{
		VolumeId: r.ExternalID, PublishContext: grant.PublishContext, StagingTargetPath: p.staging(r), TargetPath: p.target(r),
		VolumeCapability: capability, Readonly: !use.Writes, Secrets: volume.Secrets, VolumeContext: volume.Context,
	})
	if err != nil {
		return csiproto.Failure("NodePublishVolume", err, &volume)
	}
	r.Published = true
	if !m.mounted(r) {
		return errNotPropagated // or else the task would write to the node's own disk
	}
	if volume.RequiresNodeExpansion && use.Writes {
		if err := p.expand(ctx, r, &volume); err != nil {
			return err
		}
	}
	return m.save(r)
}

// staging is the path that the plugin is given, which is empty if it does not stage.
func (p *instance) staging(r mount) string {
	if !p.info.NodeInfo.RequiresNodeStageVolume {
		return ""
	}
	return r.staging(p.Config.StagePublishBaseDir)
}

func (p *instance) target(r mount) string { return r.target(p.Config.StagePublishBaseDir) }

// expand grows the file system of a mounted volume to the volume's size.
func (p *instance) expand(ctx context.Context, r mount, volume *model.CSIVolume) error {
	if !p.info.NodeInfo.SupportsExpand {
		return nil
	}
	_, err := csi.NewNodeClient(p.conn).NodeExpandVolume(ctx, &csi.NodeExpandVolumeRequest{
		VolumeId: r.ExternalID, VolumePath: p.target(r), StagingTargetPath: p.staging(r),
		CapacityRange: csiproto.CapacityRange(volume.Capacity, 0), Secrets: volume.Secrets,
	})
	return csiproto.Failure("NodeExpandVolume", err, volume)
}

// expand grows a volume's file system if the volume is mounted on this node.
func (m *Manager) expand(ctx context.Context, volume *model.CSIVolume) error {
	none := mount{PluginID: volume.PluginID, ExternalID: volume.ExternalID}
	unlock, err := m.lock(ctx, none.volume())
	if err != nil {
		return err
	}
	defer unlock()
	all := m.siblings(none)
	at := slices.IndexFunc(all, m.mounted)
	if at < 0 {
		return nil
	}
	p, err := m.ready(model.CSINode, volume.PluginID)
	if err != nil {
		return err
	}
	return p.expand(ctx, all[at], volume)
}
