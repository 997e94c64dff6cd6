package cluster

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/nomad/state"
)

// MaxSnapshotBytes bounds a snapshot that is restored, packed or not. It is
// several times the state of ten million allocations, with a hundred million usage records.
const MaxSnapshotBytes = 256 << 30

// Save writes a backup of this server's state and usage history, and returns its Raft index.
func (c *Cluster) Save(w io.Writer) (uint64, error) {
	future := c.raft.Snapshot()
	// Raft refuses between committing a change of servers and applying it.
	if future.Error() != nil && c.asLeader(context.Background(), func() error { return c.raft.Barrier(0).Error() }) == nil {
		future = c.raft.Snapshot()
	}
	if err := future.Error(); err != nil {
		return 0, fmt.Errorf("taking a snapshot: %w", err)
	}
	meta, data, err := future.Open()
	if err != nil {
		return 0, fmt.Errorf("opening the snapshot: %w", err)
	}
	defer data.Close()
	return meta.Index, writeArchive(w, meta, data)
}

// Restore replaces the region's state and usage history with a backup's. The servers stay as they
// are. Nothing changes unless the backup loads, and check accepts what it holds.
func (c *Cluster) Restore(ctx context.Context, archive io.Reader, check func(state.ReadTx) error) error {
	spool, err := c.Spool()
	if err != nil {
		return err
	}
	defer spool.Close()
	loaded, err := loadArchive(archive, spool)
	if err != nil {
		return err
	}
	meta, trial := loaded.meta, loaded.store
	// Raft halts a server that cannot restore, so the history is tried first too.
	staged, err := c.History.Stage(io.NewSectionReader(loaded.history, 0, loaded.history.Size()))
	if err != nil {
		return fmt.Errorf("%w: %w", state.ErrInvalid, err)
	}
	staged.Discard()
	if err := check(trial.Read()); err != nil {
		return err
	}
	running := c.store.Read()
	for _, command := range []state.Command{
		state.MarkRestored{
			ClusterID: state.Cluster(running).ID, LastJobNumber: running.LastJobNumber(), PluginNodes: slices.Collect(state.NodesWithPlugins(running)),
		},
		state.InitCluster{Format: state.FormatVersion},
	} {
		if err := trial.Execute(state.NewEntry(command)).Err; err != nil {
			return err
		}
	}
	var data bytes.Buffer
	if err := trial.Save(&data); err != nil {
		return err
	}
	meta = &raft.SnapshotMeta{Version: raft.SnapshotVersionMax, Index: max(meta.Index, trial.Read().Index()), Size: int64(data.Len())}
	meta.Size += historyHeaderSize + loaded.history.Size()
	whole := io.MultiReader(historyHeader(loaded.history.Size()), loaded.history, &data)

	// The leader's work holds views of the old state, so it is stopped meanwhile.
	done := make(chan error, 1)
	restore := func() { done <- c.raft.Restore(meta, whole, 0) }
	select {
	case c.interludes <- restore:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := <-done; err != nil {
		return fmt.Errorf("restoring the snapshot: %w", err)
	}
	c.log.Warn("restored the state from a snapshot", "snapshot_index", meta.Index)
	return nil
}
