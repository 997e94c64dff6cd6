package csi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/csiproto"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// A claim must end with its allocation, even if the plugin's job was stopped first. So after this
// long the agent unmounts a volume itself: sooner if no task runs the plugin than if one fails.
const absentPatience, failingPatience = 15 * time.Second, 2 * time.Minute

// Unmount returns when none of an allocation's volumes is mounted, or with an error when ctx ends.
// It waits for no plugin once hurry has ended. It tells why it waits.
func (m *Manager) Unmount(ctx, hurry context.Context, allocID string, tell func(string)) error {
	own := func(r mount) bool { return r.AllocID == allocID }
	abandoned := false
	for _, r := range m.records(own) {
		byAgent, err := m.unmount(ctx, hurry, r, tell)
		if err != nil {
			return err
		}
		abandoned = abandoned || byAgent
	}
	// The controller must be told that the node plugin had no part in it.
	for retry := new(pace.Backoff); abandoned; {
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		_, err := nodeproto.AbandonMounts.Call(limited, m.Servers, &nodeproto.VolumeQuery{AllocID: allocID})
		cancel()
		if err == nil || nodeproto.Refused(err) {
			break
		}
		if !retry.Wait(ctx) {
			return ctx.Err()
		}
	}
	return nil
}

// unmount reports whether the agent had to do it.
func (m *Manager) unmount(ctx, hurry context.Context, r mount, tell func(string)) (byAgent bool, _ error) {
	began := time.Now()
	for retry := new(pace.Backoff); !r.Abandoned; {
		err := m.release(ctx, r)
		if err == nil || ctx.Err() != nil {
			return false, err
		}
		patience := failingPatience
		if errors.Is(err, errNoPlugin) {
			patience = absentPatience
		}
		if hurry.Err() != nil || time.Since(began) > patience {
			cause := err
			if err = m.abandon(ctx, r); err == nil {
				tell(fmt.Sprintf("Unmounted volume %q without its plugin: %v", r.Request, cause))
				break
			}
			m.Logger.Warn("unmounting a volume", "alloc", r.AllocID, "volume", r.Request, "error", err)
		}
		if !retry.Failing() {
			tell(fmt.Sprintf("Waiting to unmount volume %q: %v", r.Request, err))
		}
		if !retry.Wait(ctx) {
			return false, ctx.Err()
		}
	}
	return true, nil
}

// release makes one attempt at having the plugin undo a mount, unless it has.
func (m *Manager) release(ctx context.Context, r mount) error {
	unlock, err := m.lock(ctx, r.volume())
	if err != nil {
		return err
	}
	defer unlock()
	if len(m.records(func(other mount) bool { return other.AllocID == r.AllocID && other.Request == r.Request })) == 0 {
		return nil
	}
	p, err := m.ready(model.CSINode, r.PluginID)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return m.unpublish(ctx, p, r)
}

// unpublish has a plugin undo a mount, and unstage the volume if it was the last. It needs the volume's turn.
func (m *Manager) unpublish(ctx context.Context, p instance, r mount) error {
	node := csi.NewNodeClient(p.conn)
	_, err := node.NodeUnpublishVolume(ctx, &csi.NodeUnpublishVolumeRequest{VolumeId: r.ExternalID, TargetPath: p.target(r)})
	if err := csiproto.Failure("NodeUnpublishVolume", err, nil); err != nil && !gone(r, err) {
		return err
	}
	last := len(m.siblings(r)) == 0
	if last && p.info.NodeInfo.RequiresNodeStageVolume {
		_, err := node.NodeUnstageVolume(ctx, &csi.NodeUnstageVolumeRequest{VolumeId: r.ExternalID, StagingTargetPath: p.staging(r)})
		if err := csiproto.Failure("NodeUnstageVolume", err, nil); err != nil && !gone(r, err) {
			return err
		}
	}
	if err := m.clear(r, last); err != nil {
		return err
	}
	return m.forget(r)
}

// gone reports whether the plugin does not know a volume that is known not to be mounted.
func gone(r mount, err error) bool {
	return (r.Abandoned || !r.Published) && csiproto.NotFound(err)
}

// clear unmounts what is left of a mount, and with staging of the whole volume, and removes the empty folders.
func (m *Manager) clear(r mount, staging bool) error {
	host := m.pluginDir(r.PluginID)
	if err := clearMountPoint(host, r.target("")); err != nil || !staging {
		return err
	}
	return clearMountPoint(host, r.staging(""))
}

// abandon unmounts a volume without its plugin. The record stays until the plugin has been told.
func (m *Manager) abandon(ctx context.Context, r mount) error {
	unlock, err := m.lock(ctx, r.volume())
	if err != nil {
		return err
	}
	defer unlock()
	shared := slices.ContainsFunc(m.siblings(r), func(sibling mount) bool { return !sibling.Abandoned })
	if err := m.clear(r, !shared); err != nil {
		return err
	}
	r.Abandoned = true
	return errors.Join(m.save(r), m.unshare(m.pluginDir(r.PluginID)))
}

// AbandonAllBut unmounts the volumes of allocations that the client does not know, as when its
// state was lost. Their tasks must have been stopped.
func (m *Manager) AbandonAllBut(ctx context.Context, known map[string]bool) (err error) {
	for _, r := range m.records(func(r mount) bool { return !known[r.AllocID] && !r.Abandoned }) {
		err = errors.Join(err, m.abandon(ctx, r))
	}
	return errors.Join(err, m.discardAllBut(known))
}

// Run tells plugins that have come back of the mounts that were undone without them, until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	for {
		select {
		case <-m.healthy:
		case <-ctx.Done():
			return
		}
		for _, r := range m.records(func(r mount) bool { return r.Abandoned }) {
			if err := m.release(ctx, r); err != nil {
				m.Logger.Debug("telling a plugin of an unmounted volume", "plugin", r.PluginID, "error", err)
			}
		}
	}
}
