// Package dispatcher tells nodes of their allocations. One [Dispatcher] on each
// server follows the change feed and adds each change to its node's pending set. Each
// node's [Subscription] takes that set as one message whenever its writer is free.
//
// Invariants:
//   - A subscription starts with a full set. The changes after it leave none out,
//     though only the latest of each allocation is sent.
//   - A slow node delays no other, and what waits for it is bounded.
//   - A node is never told that its allocations are lost. Its subscription ends
//     first, and the inventory that opens the next may save them.
package dispatcher

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Why a subscription ends, or is refused.
var (
	ErrOwesInventory = errors.New("the servers need the node's inventory again")
	ErrBehind        = errors.New("this server is behind the leader")
	ErrReplaced      = errors.New("the node has opened another stream")
)

// A message costs a server about as much as placing an allocation, however little it
// carries. So after waking some writers the dispatcher lets changes gather, for longer
// the more it woke: 0.2 ms after one, and 0.3 s after 1,500 or more.
const (
	restPerWriter = 200 * time.Microsecond
	maxRest       = 300 * time.Millisecond
)

// Dispatcher holds the subscriptions of the nodes that are connected to one server.
type Dispatcher struct {
	mu            sync.Mutex
	at            *state.Batch // the last one taken in
	subscriptions map[string]*Subscription
	// due has the subscriptions with news whose writers have yet to be woken.
	due []*Subscription
}

// New returns a dispatcher of what happens from now on. It must be run, or it keeps every change.
func New(store *state.Store) *Dispatcher {
	return &Dispatcher{at: store.Subscribe(), subscriptions: map[string]*Subscription{}}
}

// Run follows the store until ctx ends.
func (d *Dispatcher) Run(ctx context.Context) {
	for {
		more, woken := d.round()
		if !pace.Sleep(ctx, min(time.Duration(woken)*restPerWriter, maxRest)) {
			return
		}
		select {
		case <-more:
		case <-ctx.Done():
			return
		}
	}
}

// round takes in the feed and wakes the writers that have news. more is closed once the feed has moved on.
func (d *Dispatcher) round() (more <-chan struct{}, woken int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for next := d.at.Next(); next != nil; next = next.Next() {
		d.at = next
		d.takeIn(next)
	}
	woken = len(d.due)
	for _, s := range d.due {
		s.due = false
		pace.Wake(s.news)
	}
	d.due = nil
	return d.at.Followed(), woken
}

// latest returns the newest batch of the feed, which the dispatcher may have yet to take in.
func (d *Dispatcher) latest() *state.Batch {
	latest := d.at
	for next := latest.Next(); next != nil; next = next.Next() {
		latest = next
	}
	return latest
}

func (d *Dispatcher) takeIn(batch *state.Batch) {
	if batch.Restored {
		for _, s := range d.subscriptions {
			d.end(s, ErrOwesInventory)
		}
		return
	}
	for _, change := range batch.Changes {
		if before, ok := change.Before.(*model.Node); ok {
			after, _ := change.After.(*model.Node)
			d.nodeChanged(change.Index, before, after)
			continue
		}
		before, _ := change.Before.(*model.Allocation)
		after, _ := change.After.(*model.Allocation)
		switch {
		case after != nil && after.Hold == nil && isNews(change.Index, before, after):
			d.add(change.Index, after.NodeID, after.ID, after)
		case after == nil && before != nil:
			d.add(change.Index, before.NodeID, before.ID, nil)
		}
	}
}

// isNews reports whether a node must hear of a change to an allocation. One entry may change it twice, as
// when a plan releases a reservation and then evicts it, and only the first moves its AllocModifyIndex.
func isNews(index uint64, before, after *model.Allocation) bool {
	return before == nil || before.AllocModifyIndex != after.AllocModifyIndex || after.AllocModifyIndex == index
}

// following returns a node's subscription if a change of this index is news to it.
func (d *Dispatcher) following(nodeID string, index uint64) *Subscription {
	if s := d.subscriptions[nodeID]; s != nil && index > s.since {
		return s
	}
	return nil
}

// nodeChanged ends the subscription of a node that was given up or taken over. That
// discards the loss of its allocations, which is in the same batch.
func (d *Dispatcher) nodeChanged(index uint64, before, after *model.Node) {
	s := d.following(before.ID, index)
	if s != nil && (after == nil || after.Status != model.NodeReady || after.Unheard || after.Session != before.Session) {
		d.end(s, ErrOwesInventory)
	}
}

// add notes a change for a node. A nil allocation is one that was collected.
func (d *Dispatcher) add(index uint64, nodeID, allocID string, a *model.Allocation) {
	s := d.following(nodeID, index)
	if s == nil {
		return
	}
	s.note(allocID, a)
	if !s.due {
		s.due = true
		d.due = append(d.due, s)
	}
}

func (d *Dispatcher) end(s *Subscription, why error) {
	if d.subscriptions[s.nodeID] == s {
		delete(d.subscriptions, s.nodeID)
	}
	if s.err == nil {
		s.err, s.pending = why, nil
		pace.Wake(s.news)
	}
}
