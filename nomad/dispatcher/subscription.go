package dispatcher

import (
	"context"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// maxPending bounds the rows that are kept for a node that does not read. Past it, the
// node is sent a full set instead.
const maxPending = 4096

// Subscription is one node's place in the feed. It is for one goroutine, and must be closed.
type Subscription struct {
	dispatcher *Dispatcher
	nodeID     string
	news       chan struct{}
	// first is the state that the first message describes, until that is sent. since is its index.
	first *state.ReadTx
	since uint64

	// The dispatcher's lock guards the rest.
	pending    map[string]*model.Allocation // by ID; nil for one that was collected
	overflowed bool
	due        bool
	err        error
}

// Subscribe starts to follow a node for one session of its agent, in place of any earlier subscription.
func (d *Dispatcher) Subscribe(nodeID, session string) (*Subscription, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	latest := d.latest()
	node := state.Nodes.Get(latest.Tx, nodeID)
	if node == nil || node.Session != session || state.OwesInventory(latest.Tx, node) {
		return nil, ErrOwesInventory
	}
	if old := d.subscriptions[nodeID]; old != nil {
		d.end(old, ErrReplaced)
	}
	first := latest.Tx // a copy, since the batch would keep all later ones alive
	s := &Subscription{dispatcher: d, nodeID: nodeID, news: make(chan struct{}, 1), first: &first, since: first.Index()}
	d.subscriptions[nodeID] = s
	return s, nil
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.dispatcher.mu.Lock()
	defer s.dispatcher.mu.Unlock()
	s.dispatcher.end(s, context.Canceled)
}

func (s *Subscription) note(allocID string, a *model.Allocation) {
	switch {
	case s.overflowed:
	case len(s.pending) == maxPending:
		s.pending, s.overflowed = nil, true
	case s.pending == nil:
		s.pending = map[string]*model.Allocation{allocID: a}
	default:
		s.pending[allocID] = a
	}
}

// Next waits until there is something to tell the node, and returns all of it.
func (s *Subscription) Next(ctx context.Context) (nodeproto.Assignments, error) {
	if first := s.first; first != nil {
		s.first = nil
		return s.fullSet(*first), nil
	}
	for {
		select {
		case <-s.news:
		case <-ctx.Done():
			return nodeproto.Assignments{}, ctx.Err()
		}
		tx, pending, overflowed, err := s.take()
		switch {
		case err != nil:
			return nodeproto.Assignments{}, err
		case overflowed:
			return s.fullSet(tx), nil
		case len(pending) > 0:
			return delta(tx, pending), nil
		}
	}
}

// take empties the pending set. tx is the state that it leads to.
func (s *Subscription) take() (tx state.ReadTx, pending map[string]*model.Allocation, overflowed bool, err error) {
	s.dispatcher.mu.Lock()
	defer s.dispatcher.mu.Unlock()
	pending, overflowed = s.pending, s.overflowed
	s.pending, s.overflowed = nil, false
	return s.dispatcher.at.Tx, pending, overflowed, s.err
}

func (s *Subscription) fullSet(tx state.ReadTx) nodeproto.Assignments {
	message := nodeproto.Assignments{Index: tx.Index(), Full: true}
	for a := range state.AllocsOfNode(tx, s.nodeID) {
		if a.Hold == nil {
			message.Allocs = append(message.Allocs, a)
		}
	}
	message.Rosters = rosters(tx, message.Allocs)
	return message
}

func delta(tx state.ReadTx, pending map[string]*model.Allocation) nodeproto.Assignments {
	message := nodeproto.Assignments{Index: tx.Index(), Allocs: make([]*model.Allocation, 0, len(pending))}
	for id, a := range pending {
		if a == nil {
			message.Collected = append(message.Collected, id)
		} else {
			message.Allocs = append(message.Allocs, a)
		}
	}
	message.Rosters = rosters(tx, message.Allocs)
	return message
}

// rosters returns the roster of each gang that has a live member among allocs, by SpecKey.
func rosters(tx state.ReadTx, allocs []*model.Allocation) (found map[string]*model.Roster) {
	for _, a := range allocs {
		if a.Member == nil || !a.Live() {
			continue
		}
		if gang := state.Gang(tx, a.JobKey()); gang != nil && gang.Run == a.Member.Run {
			if found == nil {
				found = map[string]*model.Roster{}
			}
			found[a.SpecKey()] = gang.Roster
		}
	}
	return found
}
