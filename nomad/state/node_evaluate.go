package state

import "github.com/caravan-scheduler/nomad/api/model"

func init() { register[EvaluateNode]("node-evaluate") }

// EvaluateNode has the scheduler look again at the jobs that run on a node, and
// at those that run on every node.
type EvaluateNode struct {
	NodeID string
}

func (c EvaluateNode) apply(tx *Txn) error {
	for a := range AllocsOfNode(tx, c.NodeID) {
		if a.Live() {
			tx.wake(a.JobKey(), model.TriggerNodeUpdate)
		}
	}
	for job := range jobsByRole.Find(tx, rolePerNode) {
		tx.wake(job.Key(), model.TriggerNodeUpdate)
	}
	return nil
}
