package state

import (
	"cmp"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// ClusterInfo says which cluster a state belongs to.
type ClusterInfo struct {
	// ID lets a node tell its own servers from ones that have lost their state.
	ID string
	// Format is the newest log format that a leader has begun to write.
	Format int
	// RestoreIndex and RestoredAt say when an operator last restored a snapshot.
	RestoreIndex uint64    `cbor:",omitempty"`
	RestoredAt   time.Time `cbor:",omitzero"`
}

var clusterInfo = newTable("cluster", func(*ClusterInfo) string { return "" })

func init() {
	register[InitCluster]("cluster-init")
	register[MarkRestored]("cluster-restored")
}

// Cluster returns what the state says of its cluster. That is empty until a leader has applied [InitCluster].
func Cluster(r Reader) ClusterInfo { return model.Value(clusterInfo.Get(r, "")) }

// InitCluster gives the cluster an ID unless it has one, and records the log format that is written from now on.
type InitCluster struct {
	Format int
}

func (c InitCluster) apply(tx *Txn) error {
	info := Cluster(tx)
	info.ID = cmp.Or(info.ID, tx.newID())
	info.Format = max(info.Format, c.Format)
	clusterInfo.put(tx, &info)
	return nil
}

// MarkRestored is applied to an operator's snapshot before it replaces the state.
// From then on, every node owes its inventory.
type MarkRestored struct {
	// ClusterID is the running cluster's, for a snapshot that has none.
	ClusterID string
	// LastJobNumber is the running cluster's, so that no number is given twice.
	LastJobNumber uint64 `cbor:",omitempty"`
	// PluginNodes are the running cluster's nodes with CSI plugins, of which the snapshot may not know.
	PluginNodes []*model.Node `cbor:",omitempty"`
}

func (c MarkRestored) apply(tx *Txn) error {
	info := Cluster(tx)
	info.ID = cmp.Or(info.ID, c.ClusterID)
	tx.marks.LastJobNumber = max(tx.marks.LastJobNumber, c.LastJobNumber)
	info.RestoreIndex, info.RestoredAt = tx.Index(), tx.now
	clusterInfo.put(tx, &info)
	if info.ID != c.ClusterID { // those nodes will not obey this state
		return tx.doubtAllNodes(nil)
	}
	return tx.doubtAllNodes(c.PluginNodes)
}

// OwesInventory reports whether the rows of a node may differ from what it runs:
// the servers have given up on it, or a snapshot was restored since it last said.
func OwesInventory(r Reader, node *model.Node) bool {
	return outOfTouch(node) || predatesRestore(r, node)
}

// outOfTouch reports whether a node's allocations may have been marked lost. Nothing is placed on it meanwhile.
func outOfTouch(node *model.Node) bool { return node.Status != model.NodeReady || node.Unheard }

func predatesRestore(r Reader, node *model.Node) bool {
	return node.InventoryIndex < Cluster(r).RestoreIndex
}
