package endpoint

import (
	"slices"
	"sync"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler/explain"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

// fleetCache tells a submission whether any node could take it, without waiting for the scheduler.
// One suitable node is proof enough, so its view has only the nodes that it has had to look at,
// and none of their allocations. It reads them all only for a job that fits nowhere.
type fleetCache struct {
	mu   sync.Mutex
	view *placement.View
	// suited has the IDs of the nodes that were last found to suit a group, the latest first.
	suited []string
	// index is the version of the nodes that the view last had in full.
	index uint64
}

// maxSuited is more than the kinds of node in most clusters. Past it a submission only looks for longer.
const maxSuited = 16

// warnings says which groups of a valid job no node could take even if nothing else ran.
func (c *fleetCache) warnings(tx state.ReadTx, job *model.Job) []string {
	if name := state.LocalQueueOf(tx, job); name != "" {
		local := model.Value(state.LocalQueue(tx, model.LocalQueueKey{Namespace: job.Namespace, Name: name}))
		if model.Value(state.Queues.Get(tx, local.Queue)).Dispatch != nil {
			return nil // its nodes are another region's
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.eachGroupHasNode(tx, job) {
		return nil
	}
	c.follow(tx)
	return explain.NodeWarnings(c.view, job)
}

// misfit says why today's nodes could never run a valid job, or nothing.
func (c *fleetCache) misfit(tx state.ReadTx, job *model.Job) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.eachGroupHasNode(tx, job) && job.Gang == nil { // a gang may need a number of nodes
		return ""
	}
	c.follow(tx)
	return explain.Misfit(c.view, job)
}

func (c *fleetCache) eachGroupHasNode(tx state.ReadTx, job *model.Job) bool {
	if c.view == nil {
		c.view = placement.NewView(nil) // it assigns no ports
	}
	return !slices.ContainsFunc(job.TaskGroups, func(g *model.TaskGroup) bool {
		return *g.Count > 0 && !c.someNodeSuits(tx, explain.ShapeAtSubmission(c.view, job, g))
	})
}

func (c *fleetCache) someNodeSuits(tx state.ReadTx, shape *placement.Shape) bool {
	if c.isComplete(tx) {
		return shape.Misfit() == nil // which is remembered, so a burst of jobs that fit nowhere is quick too
	}
	for _, id := range c.suited {
		if node := state.Nodes.Get(tx, id); node != nil && shape.CouldTake(c.learn(node)) {
			return true
		}
	}
	for node := range state.Nodes.All(tx) {
		if shape.CouldTake(c.learn(node)) {
			c.suited = slices.Insert(c.suited[:min(len(c.suited), maxSuited-1)], 0, node.ID)
			return true
		}
	}
	return false
}

// learn returns a stored node as the view has it.
func (c *fleetCache) learn(node *model.Node) *placement.Node {
	if known := c.view.Node(node.ID); known == nil {
		c.view.SetNode(nil, node)
		c.index = 0
	} else if known.Node != node {
		c.view.SetNode(known.Node, node)
		c.index = 0 // a submission may have read an older version of the state than the one before it
	}
	return c.view.Node(node.ID)
}

func (c *fleetCache) isComplete(tx state.ReadTx) bool {
	return c.index == state.Nodes.Index(tx) && c.view.Len() > 0 // an empty table has the index of the first entry
}

// follow brings every node into the view.
func (c *fleetCache) follow(tx state.ReadTx) {
	if c.isComplete(tx) {
		return
	}
	for node := range state.Nodes.All(tx) {
		c.learn(node)
	}
	for n := range c.view.Nodes() {
		if state.Nodes.Get(tx, n.ID) == nil {
			c.view.SetNode(n.Node, nil)
		}
	}
	c.index = state.Nodes.Index(tx)
}
