package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// callTimeout bounds the calls that do not block, so that a silent server is given up on.
const callTimeout = 15 * time.Second

// lease is the servers' latest acknowledgement of the node.
type lease struct {
	nodeproto.Lease
	renewed time.Time
}

func (l *lease) valid() bool { return l != nil && time.Since(l.renewed) <= l.TTL }

// Healthy reports whether the node is in touch with the servers.
func (c *Client) Healthy() bool { return c.lease.Load().valid() }

// Stats describes the node and its contact with the servers, under the names of Nomad's "agent-info".
func (c *Client) Stats() map[string]string {
	stats := map[string]string{"node_id": c.NodeID(), "num_allocations": strconv.Itoa(len(c.entries()))}
	if current := c.lease.Load(); current != nil {
		stats["heartbeat_ttl"], stats["last_heartbeat"] = current.TTL.String(), time.Since(current.renewed).String()
	}
	return stats
}

// heartbeat renews the lease until ctx ends, and registers the node whenever it has changed.
func (c *Client) heartbeat(ctx context.Context) {
	var registered *model.Node
	var retry pace.Backoff
	var explained int // the status of the latest failure that was logged
	for {
		node := c.Node()
		due := c.registrationDue.Swap(false)
		reply, err := c.renew(ctx, node, due || node != registered)
		if err != nil && due {
			c.registrationDue.Store(true)
		}
		if errors.Is(err, nodeproto.ErrUnknownNode) && registered != nil {
			registered = nil
			continue
		}
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			if status := nodeproto.StatusOf(err); !retry.Failing() || status != explained {
				c.explainFailure(err)
				explained = status
			}
			if registered == nil {
				c.afterFailedRegistration(err)
			}
			retry.Wait(ctx)
			continue
		}
		retry.Reset()
		if c.agent.SetServers != nil {
			c.agent.SetServers(reply.Servers)
		}
		if reply.OwesInventory {
			pace.Wake(c.inventoryDue)
		}
		switch previous := c.lease.Swap(&lease{*reply, time.Now()}); {
		case previous == nil:
			c.logger.Info("node registered", "node", node.ID, "cluster", reply.ClusterID)
			close(c.registered)
		case !previous.valid() || registered == nil:
			c.reconnected()
		}
		registered = node

		select {
		case <-c.nodeChanged:
		case <-time.After(reply.TTL/2 + rand.N(reply.TTL/8+1)):
		case <-ctx.Done():
			return
		}
	}
}

func (c *Client) renew(ctx context.Context, node *model.Node, register bool) (*nodeproto.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if !register {
		return nodeproto.Heartbeat.Call(ctx, c.host.Servers, &struct{}{})
	}
	reply, err := nodeproto.Register.Call(ctx, c.host.Servers, c.registration(node))
	if err != nil {
		return nil, err
	}
	return reply, c.join(reply)
}

// reconnected says everything again, since the servers may have given the node up.
func (c *Client) reconnected() {
	c.logger.Info("in touch with the servers again")
	for _, e := range c.entries() {
		if !e.reported.Load() {
			e.Reconnected()
		}
	}
	c.reports.Hurry()
	c.services.Resend()
}

// watchLease stops the allocations that must not outlast the node's contact with the servers.
func (c *Client) watchLease(ctx context.Context) {
	began := time.Now()
	for pace.Sleep(ctx, time.Second) {
		current := c.lease.Load()
		if current.valid() {
			continue
		}
		silence := time.Since(began)
		if current != nil {
			silence = time.Since(current.renewed)
		}
		for _, e := range c.entries() {
			if limit := e.Spec().Group().StopAfterClientDisconnect; limit != nil && silence > *limit && !e.ended() {
				e.Stop(fmt.Sprintf("No contact with the servers for stop_after_client_disconnect of %v", *limit))
			}
		}
	}
}
