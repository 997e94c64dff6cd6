package state

import (
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
)

// The cluster's namespaces and node pools, by name.
var (
	Namespaces = newTable("namespaces", func(n *model.Namespace) string { return n.Name })
	NodePools  = newTable("pools", func(p *model.NodePool) string { return p.Name })
)

var schedulerConfig = newTable("scheduler-config", func(*model.SchedulerConfig) string { return "" })

// SchedulerConfig returns the scheduling settings. Their ModifyIndex is zero
// until they are first set.
func SchedulerConfig(r Reader) *model.SchedulerConfig { return schedulerConfig.Get(r, "") }

func init() {
	register[PutNamespace]("namespace-put")
	register[DeleteNamespace]("namespace-delete")
	register[PutNodePool]("pool-put")
	register[DeleteNodePool]("pool-delete")
	register[SetSchedulerConfig]("scheduler-config")
}

func seedDefaults(tx *Txn) {
	Namespaces.put(tx, &model.Namespace{Name: model.DefaultNamespace, Description: "Default shared namespace", CreateIndex: 1, ModifyIndex: 1})
	NodePools.put(tx, &model.NodePool{Name: model.AllNodePools, Description: "Every node in the cluster.", CreateIndex: 1, ModifyIndex: 1})
	NodePools.put(tx, &model.NodePool{Name: model.DefaultNodePool, Description: "Nodes that name no pool.", CreateIndex: 1, ModifyIndex: 1})
	schedulerConfig.put(tx, model.DefaultSchedulerConfig())
}

// PutNamespace creates or replaces a namespace.
type PutNamespace struct {
	Namespace *model.Namespace
}

func (c PutNamespace) apply(tx *Txn) error {
	ns := edit(c.Namespace)
	ns.CreateIndex, ns.ModifyIndex = tx.Index(), tx.Index()
	if old := Namespaces.Get(tx, ns.Name); old != nil {
		ns.CreateIndex = old.CreateIndex
	}
	Namespaces.put(tx, ns)
	return nil
}

// DeleteNamespace deletes a namespace whose jobs are all over.
type DeleteNamespace struct {
	Name string
}

func (c DeleteNamespace) apply(tx *Txn) error {
	ns := Namespaces.Get(tx, c.Name)
	if ns == nil {
		return fmt.Errorf("namespace %q %w", c.Name, ErrNotFound)
	}
	if c.Name == model.DefaultNamespace {
		return fmt.Errorf("%w: the default namespace cannot be deleted", ErrInvalid)
	}
	for job := range Jobs.Prefix(tx, Key(c.Name, "")) {
		if !job.Over() {
			return fmt.Errorf("%w: namespace %q still has job %q; stop it first", ErrInvalid, c.Name, job.Spec().ID)
		}
	}
	if v := firstOf(Volumes.Prefix(tx, Key(c.Name, ""))); v != nil {
		return fmt.Errorf("%w: namespace %q still has volume %q; deregister it first", ErrInvalid, c.Name, v.ID)
	}
	tx.disownSnapshots(c.Name)
	Namespaces.delete(tx, ns)
	return nil
}

func checkNotBuiltIn(pool string) error {
	if pool == model.AllNodePools || pool == model.DefaultNodePool {
		return fmt.Errorf("%w: node pool %q is built in and cannot be changed", ErrInvalid, pool)
	}
	return nil
}

// PutNodePool creates or replaces a node pool.
type PutNodePool struct {
	Pool *model.NodePool
}

func (c PutNodePool) apply(tx *Txn) error {
	if err := checkNotBuiltIn(c.Pool.Name); err != nil {
		return err
	}
	pool := edit(c.Pool)
	pool.CreateIndex, pool.ModifyIndex = tx.Index(), tx.Index()
	if old := NodePools.Get(tx, pool.Name); old != nil {
		pool.CreateIndex = old.CreateIndex
	}
	NodePools.put(tx, pool)
	return nil
}

// DeleteNodePool deletes a pool that has no nodes and only jobs that are over.
type DeleteNodePool struct {
	Name string
}

func (c DeleteNodePool) apply(tx *Txn) error {
	pool := NodePools.Get(tx, c.Name)
	if pool == nil {
		return fmt.Errorf("node pool %q %w", c.Name, ErrNotFound)
	}
	if err := checkNotBuiltIn(c.Name); err != nil {
		return err
	}
	for node := range Nodes.All(tx) {
		if node.NodePool == c.Name {
			return fmt.Errorf("%w: node pool %q still has node %s", ErrInvalid, c.Name, node.Name)
		}
	}
	for job := range Jobs.All(tx) {
		if job.Spec().NodePool == c.Name && !job.Over() {
			return fmt.Errorf("%w: node pool %q still has job %s; stop it first", ErrInvalid, c.Name, job.Key())
		}
	}
	NodePools.delete(tx, pool)
	return nil
}

// SetSchedulerConfig replaces the scheduling settings.
type SetSchedulerConfig struct {
	Config *model.SchedulerConfig
	// CAS, if set, must equal the stored settings' ModifyIndex.
	CAS *uint64 `cbor:",omitempty"`
}

func (c SetSchedulerConfig) apply(tx *Txn) error {
	old, config := SchedulerConfig(tx), edit(c.Config)
	if c.CAS != nil && *c.CAS != old.ModifyIndex {
		return fmt.Errorf("%w: the scheduler configuration is at index %d, not %d", ErrConflict, old.ModifyIndex, *c.CAS)
	}
	config.CreateIndex, config.ModifyIndex = old.CreateIndex, tx.Index()
	if config.CreateIndex == 0 {
		config.CreateIndex = tx.Index()
	}
	schedulerConfig.put(tx, config)
	return nil
}
