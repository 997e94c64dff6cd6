package csi

import (
	"context"
	"fmt"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/csiproto"
)

func (c *Controller) snapshotOf(s *csi.Snapshot) *model.CSISnapshot {
	return &model.CSISnapshot{
		ID: s.GetSnapshotId(), ExternalSourceVolumeID: s.GetSourceVolumeId(), SizeBytes: s.GetSizeBytes(),
		CreateTime: s.GetCreationTime().GetSeconds(), IsReady: s.GetReadyToUse(), PluginID: c.pluginID,
	}
}

// CreateSnapshot has the provider copy a volume. Providers go by the name, so repeating the call
// makes no second snapshot, and tells whether the first is ready.
func (c *Controller) CreateSnapshot(ctx context.Context, v *model.CSIVolume, name string, parameters map[string]string) (*model.CSISnapshot, error) {
	if !c.SupportsCreateDeleteSnapshot {
		return nil, c.lacks("take snapshots")
	}
	reply, err := c.about(v.ExternalID).CreateSnapshot(ctx, &csi.CreateSnapshotRequest{
		SourceVolumeId: v.ExternalID, Name: name, Secrets: v.Secrets, Parameters: parameters,
	})
	if err != nil {
		return nil, csiproto.Failure("CreateSnapshot", err, v)
	}
	snapshot := c.snapshotOf(reply.Snapshot)
	snapshot.SourceVolumeID, snapshot.Name = v.ID, name
	return snapshot, nil
}

// DeleteSnapshot has the provider destroy a snapshot.
func (c *Controller) DeleteSnapshot(ctx context.Context, id string, secrets map[string]string) error {
	if !c.SupportsCreateDeleteSnapshot {
		return c.lacks("delete snapshots")
	}
	_, err := c.about("").DeleteSnapshot(ctx, &csi.DeleteSnapshotRequest{SnapshotId: id, Secrets: secrets})
	return csiproto.Failure("DeleteSnapshot", err, &model.CSIVolume{Secrets: secrets})
}

// Snapshots returns one page of the provider's snapshots, or only the one with this ID if it is not empty.
func (c *Controller) Snapshots(ctx context.Context, id string, size int32, token string, secrets map[string]string) (*model.CSISnapshots, error) {
	if !c.SupportsListSnapshots {
		return nil, c.lacks("list snapshots")
	}
	reply, err := c.about("").ListSnapshots(ctx, &csi.ListSnapshotsRequest{SnapshotId: id, MaxEntries: size, StartingToken: token, Secrets: secrets})
	page := &model.CSISnapshots{Snapshots: []*model.CSISnapshot{}, NextToken: reply.GetNextToken()}
	for _, entry := range reply.GetEntries() {
		page.Snapshots = append(page.Snapshots, c.snapshotOf(entry.Snapshot))
	}
	return page, csiproto.Failure("ListSnapshots", err, &model.CSIVolume{Secrets: secrets})
}

// maxSnapshotPages stops a list that never ends. Providers keep at most some thousand snapshots of a volume.
const maxSnapshotPages = 100

// SnapshotsOf returns the IDs of a volume's snapshots. After an error they are those listed so far.
func (c *Controller) SnapshotsOf(ctx context.Context, v *model.CSIVolume) (ids []string, _ error) {
	if !c.SupportsListSnapshots {
		return nil, c.lacks("list snapshots")
	}
	request := &csi.ListSnapshotsRequest{SourceVolumeId: v.ExternalID, Secrets: v.Secrets}
	for range maxSnapshotPages {
		reply, err := c.about("").ListSnapshots(ctx, request)
		for _, entry := range reply.GetEntries() {
			if snapshot := entry.GetSnapshot(); snapshot.GetSourceVolumeId() == v.ExternalID { // a plugin may ignore the filter
				ids = append(ids, snapshot.GetSnapshotId())
			}
		}
		request.StartingToken = reply.GetNextToken()
		if request.StartingToken == "" {
			return ids, csiproto.Failure("ListSnapshots", err, v)
		}
	}
	return ids, fmt.Errorf("ListSnapshots gave more than %d pages", maxSnapshotPages)
}
