package state

import (
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

func init() { register[TaintNode]("node-taint") }

// Every placement on the node is checked against each of them.
const maxAddedTaints = 64

// TaintNode edits a node's AddedTaints. Those of its agent's configuration stay.
type TaintNode struct {
	NodeID string
	Change model.TaintChange
}

func (c TaintNode) apply(tx *Txn) error {
	old, err := findNode(tx, c.NodeID)
	if err != nil {
		return err
	}
	like := func(pattern model.Taint) func(model.Taint) bool {
		return func(t model.Taint) bool {
			return t.Key == pattern.Key && (pattern.Effect == "" || t.Effect == pattern.Effect)
		}
	}
	taints := slices.Clone(old.AddedTaints)
	for _, gone := range c.Change.Remove {
		switch {
		case slices.ContainsFunc(old.AddedTaints, like(gone)):
			taints = slices.DeleteFunc(taints, like(gone))
		case slices.ContainsFunc(old.Taints, like(gone)):
			return fmt.Errorf("%w: taint %q comes from the configuration of node %s; remove it there", ErrInvalid, gone.Key, old.Name)
		default:
			return fmt.Errorf("taint %q of node %s %w", gone.Key, old.Name, ErrNotFound)
		}
	}
	for _, added := range c.Change.Add {
		if at := slices.IndexFunc(taints, like(added)); at >= 0 {
			taints[at] = added
		} else {
			taints = append(taints, added)
		}
	}
	if len(taints) > maxAddedTaints {
		return fmt.Errorf("%w: node %s would have more than %d taints", ErrInvalid, old.Name, maxAddedTaints)
	}
	if !slices.Equal(taints, old.AddedTaints) {
		node := edit(old)
		node.AddedTaints = taints
		tx.storeNode(old, node, "Cluster", fmt.Sprintf("Node taints set to %v", taints))
	}
	return nil
}
