package csi

import (
	"context"
	"errors"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/csiproto"
)

// fingerprint returns the instance's description after one probe. A plugin is asked what it
// is only when it turns healthy, since it may have been replaced while it was not.
func (p *instance) fingerprint(ctx context.Context, info model.CSIInfo) *model.CSIInfo {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := p.checkReady(ctx)
	if err == nil && !info.Healthy {
		fresh := info
		if err = p.describe(ctx, &fresh); err == nil {
			info = fresh
		}
	}
	info.Healthy, info.HealthDescription = err == nil, "Healthy"
	if err != nil {
		info.HealthDescription = err.Error()
	}
	return &info
}

func (p *instance) checkReady(ctx context.Context) error {
	probe, err := csi.NewIdentityClient(p.conn).Probe(ctx, &csi.ProbeRequest{})
	switch {
	case csiproto.Unanswered(csiproto.Failure("Probe", err, nil)):
		// gRPC words this in many ways, and each new text would be a write to the servers.
		return errors.New("The plugin does not answer on " + p.Endpoint())
	case err != nil:
		return csiproto.Failure("Probe", err, nil)
	case probe.Ready != nil && !probe.Ready.Value: // a plugin that does not say is ready
		return errors.New("The plugin says that it is not ready") //nolint:staticcheck // shown as a sentence
	}
	return nil
}

func (p *instance) describe(ctx context.Context, info *model.CSIInfo) error {
	identity := csi.NewIdentityClient(p.conn)
	name, err := identity.GetPluginInfo(ctx, &csi.GetPluginInfoRequest{})
	if err != nil {
		return csiproto.Failure("GetPluginInfo", err, nil)
	}
	services, err := identity.GetPluginCapabilities(ctx, &csi.GetPluginCapabilitiesRequest{})
	if err != nil {
		return csiproto.Failure("GetPluginCapabilities", err, nil)
	}
	has, offline := map[csi.PluginCapability_Service_Type]bool{}, false
	for _, capability := range services.Capabilities {
		has[capability.GetService().GetType()] = true
		offline = offline || capability.GetVolumeExpansion().GetType() == csi.PluginCapability_VolumeExpansion_OFFLINE
	}
	info.Provider, info.ProviderVersion = name.Name, name.VendorVersion
	info.RequiresControllerPlugin = has[csi.PluginCapability_Service_CONTROLLER_SERVICE]
	info.RequiresTopologies = has[csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS]

	if p.Config.Controls() {
		info.ControllerInfo = &model.CSIControllerInfo{ExpandsOnlyOffline: offline}
		if info.RequiresControllerPlugin {
			if err := p.describeController(ctx, info.ControllerInfo); err != nil {
				return err
			}
		}
	}
	if p.Config.Mounts() {
		info.NodeInfo, err = p.describeNode(ctx)
	}
	return err
}

func (p *instance) describeController(ctx context.Context, info *model.CSIControllerInfo) error {
	reply, err := csi.NewControllerClient(p.conn).ControllerGetCapabilities(ctx, &csi.ControllerGetCapabilitiesRequest{})
	if err != nil {
		return csiproto.Failure("ControllerGetCapabilities", err, nil)
	}
	has := map[csi.ControllerServiceCapability_RPC_Type]bool{}
	for _, capability := range reply.Capabilities {
		has[capability.GetRpc().GetType()] = true
	}
	info.SupportsCreateDelete = has[csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME]
	info.SupportsAttachDetach = has[csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME]
	info.SupportsReadOnlyAttach = has[csi.ControllerServiceCapability_RPC_PUBLISH_READONLY]
	info.SupportsListVolumes = has[csi.ControllerServiceCapability_RPC_LIST_VOLUMES]
	info.SupportsCreateDeleteSnapshot = has[csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT]
	info.SupportsListSnapshots = has[csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS]
	info.SupportsClone = has[csi.ControllerServiceCapability_RPC_CLONE_VOLUME]
	info.SupportsExpand = has[csi.ControllerServiceCapability_RPC_EXPAND_VOLUME]
	return nil
}

func (p *instance) describeNode(ctx context.Context) (*model.CSINodeInfo, error) {
	node := csi.NewNodeClient(p.conn)
	self, err := node.NodeGetInfo(ctx, &csi.NodeGetInfoRequest{})
	if err != nil {
		return nil, csiproto.Failure("NodeGetInfo", err, nil)
	}
	if self.NodeId == "" {
		// Detaching from no node in particular detaches from all.
		return nil, errors.New("NodeGetInfo gave no node ID")
	}
	reply, err := node.NodeGetCapabilities(ctx, &csi.NodeGetCapabilitiesRequest{})
	if err != nil {
		return nil, csiproto.Failure("NodeGetCapabilities", err, nil)
	}
	has := map[csi.NodeServiceCapability_RPC_Type]bool{}
	for _, capability := range reply.Capabilities {
		has[capability.GetRpc().GetType()] = true
	}
	info := &model.CSINodeInfo{
		ID: self.NodeId, MaxVolumes: max(self.MaxVolumesPerNode, 0),
		RequiresNodeStageVolume: has[csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME],
		SupportsExpand:          has[csi.NodeServiceCapability_RPC_EXPAND_VOLUME],
	}
	if place := self.AccessibleTopology; place != nil {
		info.AccessibleTopology = &model.CSITopology{Segments: place.Segments}
	}
	return info, nil
}
