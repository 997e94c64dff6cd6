package client

import (
	"net/http"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/state"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
)

// Identity returns what names this agent's connection to servers. It holds the secret.
func (c *Client) Identity() transport.Identity {
	return transport.Identity{ID: c.machine.ID, Secret: c.machine.SecretID, Session: c.session}
}

// Servers returns the way to call the servers as this node.
func (c *Client) Servers() *nodeproto.Client { return c.host.Servers }

func (c *Client) stored() state.Node {
	c.nodeMu.Lock()
	defer c.nodeMu.Unlock()
	return c.record
}

func (c *Client) clusterID() string { return c.stored().ClusterID }

// store changes the node's record, on disk first.
func (c *Client) store(change func(*state.Node)) error {
	c.nodeMu.Lock()
	defer c.nodeMu.Unlock()
	record := c.record
	change(&record)
	if err := c.host.Store.PutNode(record); err != nil {
		return err
	}
	c.record = record
	return nil
}

func (c *Client) registration(node *model.Node) *nodeproto.Registration {
	record, all := c.stored(), c.entries()
	runsTasks := slices.ContainsFunc(all, func(e *entry) bool { return !e.ended() })
	return &nodeproto.Registration{
		Node:        *node,
		HasAllocs:   len(all) > 0 || record.ClusterID != "", // it may have results to tell, if nothing else
		OnlyIfKnown: runsTasks && record.ClusterID == "" && !record.Reset,
		OnlyIfDown:  record.Duplicate,
	}
}

// join remembers the cluster that has taken the node.
func (c *Client) join(lease *nodeproto.Lease) error {
	if record := c.stored(); record.ClusterID == lease.ClusterID && !record.Duplicate || lease.ClusterID == "" {
		return nil
	}
	return c.store(func(record *state.Node) {
		record.ClusterID, record.Duplicate, record.Reset = lease.ClusterID, false, false
	})
}

// explainFailure says why the node is out of touch, and what an operator can do about it.
func (c *Client) explainFailure(err error) {
	remedy := "stop the agent and run: nomad node reset " + c.cfg.StateDir
	switch nodeproto.StatusOf(err) {
	case nodeproto.StatusOtherCluster:
		c.logger.Error("the servers are of another cluster, so this node touches nothing and keeps its tasks; "+
			"restore their snapshot, or to move the node to them and stop its tasks, "+remedy, "error", err)
	case nodeproto.StatusDuplicateNode:
		c.logger.Error("another agent is running as this node, so this one takes no work; "+
			"if its data_dir is a copy, "+remedy, "error", err)
	default:
		c.logger.Warn("no server has taken the heartbeat; trying again", "error", err)
	}
}

// afterFailedRegistration decides what may start without the servers' word.
func (c *Client) afterFailedRegistration(err error) {
	if c.stored().Duplicate {
		return
	}
	if nodeproto.StatusOf(err) == nodeproto.StatusDuplicateNode {
		if err := c.store(func(record *state.Node) { record.Duplicate = true }); err != nil {
			c.logger.Warn("recording that this agent is a duplicate", "error", err)
		}
		return
	}
	// No other node takes over a system job, so after a reboot it need not wait for a server.
	for _, e := range c.entries() {
		if e.Spec().Job.Type == model.JobSystem {
			e.Confirm()
		}
	}
}

// answerPing tells a server whether this agent is still the node. One that is shutting down makes way for its successor.
func (c *Client) answerPing(w http.ResponseWriter) {
	if c.leaving.Load() {
		w.WriteHeader(http.StatusGone)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
