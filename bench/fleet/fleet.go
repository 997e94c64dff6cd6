// Package fleet simulates nodes. Each has its own connection to a server and
// speaks the protocol of a real client, but runs nothing.
package fleet

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
)

// Node is one simulated node, registered and connected.
type Node struct {
	link   *transport.Link
	client *nodeproto.Client
	lease  *nodeproto.Lease

	mu      sync.Mutex
	pending map[string]*inventory.AllocUpdate
	news    chan struct{}
}

// concurrency stays under a server's default limit on connections from one address.
const concurrency = 64

// Register registers nodes with the server at an RPC address, and hands each to
// connected, which must see that it is closed.
func Register(ctx context.Context, server string, nodes []*model.Node, connected func(i int, n *Node)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i, node := range nodes {
		group.Go(func() (err error) {
			n := &Node{link: transport.NewLink(transport.LinkConfig{Servers: []string{server}}), news: make(chan struct{}, 1)}
			session := uuid.NewString()
			n.link.Offer(transport.Identity{ID: node.ID, Secret: node.SecretID, Session: session}, http.NotFoundHandler())
			n.client = nodeproto.NewClient(n.link, nodeproto.Caller{NodeID: node.ID, Secret: node.SecretID, Session: session})
			if n.lease, err = nodeproto.Register.Call(ctx, n.client, &nodeproto.Registration{Node: *node}); err != nil {
				n.Close()
				return fmt.Errorf("registering %s: %w", node.Name, err)
			}
			connected(i, n)
			return nil
		})
	}
	return group.Wait()
}

// Close cuts the node off, as a power failure would.
func (n *Node) Close() { n.link.Close() }

// Run sends heartbeats and reports, and calls receive for each allocation that is
// new or changed, until ctx ends or a call fails. Then it closes the node.
func (n *Node) Run(ctx context.Context, receive func(*Node, *model.Allocation)) error {
	defer n.Close()
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return n.speak(running) })
	group.Go(func() error { return n.listen(running, receive) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (n *Node) listen(ctx context.Context, receive func(*Node, *model.Allocation)) error {
	stream, err := n.client.OpenStream(ctx, func(bool) (*nodeproto.Inventory, error) { return &nodeproto.Inventory{}, nil })
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		message, err := stream.Next()
		if err != nil {
			return err
		}
		for _, a := range message.Allocs {
			receive(n, a)
		}
	}
}

// Report queues a status report. Those that gather during one call share the next.
func (n *Node) Report(update *inventory.AllocUpdate) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pending == nil {
		n.pending = map[string]*inventory.AllocUpdate{}
	}
	n.pending[update.ID] = update
	select {
	case n.news <- struct{}{}:
	default:
	}
}

// RegisterService registers an instance of a service, which must be of one of the node's allocations.
func (n *Node) RegisterService(ctx context.Context, instance *model.ServiceRegistration) error {
	_, err := nodeproto.UpdateServices.Call(ctx, n.client, &nodeproto.ServiceUpdates{Register: []*model.ServiceRegistration{instance}})
	return err
}

// Heartbeat sends one heartbeat.
func (n *Node) Heartbeat(ctx context.Context) (*nodeproto.Lease, error) {
	return nodeproto.Heartbeat.Call(ctx, n.client, &struct{}{})
}

func (n *Node) speak(ctx context.Context) error {
	for heartbeat := time.NewTimer(n.lease.TTL); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-heartbeat.C:
			lease, err := n.Heartbeat(ctx)
			if err != nil {
				return err
			}
			heartbeat.Reset(lease.TTL)
		case <-n.news:
			if _, err := nodeproto.UpdateAllocs.Call(ctx, n.client, n.takeReports()); err != nil {
				return err
			}
		}
	}
}

func (n *Node) takeReports() *nodeproto.AllocUpdates {
	n.mu.Lock()
	defer n.mu.Unlock()
	batch := &nodeproto.AllocUpdates{}
	for _, update := range n.pending {
		batch.Updates = append(batch.Updates, update)
	}
	n.pending = nil
	return batch
}
