package endpoint

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/nomad/dispatcher"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// maxLag is how long a follower gets to reach what a node has heard from the leader.
const maxLag = 5 * time.Second

// reconcileNode writes nothing if the rows agree with the inventory, as they do for
// nearly every node when a server restarts.
func (s *Server) reconcileNode(r *request, node *model.Node, in *nodeproto.Inventory) (*nodeproto.InventoryReply, error) {
	if slices.ContainsFunc(in.Allocs, func(a *inventory.Alloc) bool { return a == nil || a.Status == nil }) {
		return nil, httpapi.BadRequest("an allocation of the inventory has no status")
	}
	s.Leader.Answered(node.ID)
	tx := s.Store.Read()
	if !in.WithHistory && (state.OwesInventory(tx, node) || len(node.Strays) > 0) {
		return &nodeproto.InventoryReply{NeedsHistory: true}, nil
	}
	if node.Status != model.NodeReady {
		s.Leader.Returned(node.ID) // or it would be ready with a deadline that has passed
	}
	command := state.ReconcileNode{NodeID: node.ID, Allocs: in.Allocs, Seen: in.Seen}
	if essential, needed := command.Essential(tx); needed {
		if _, err := s.commit(r, essential); err != nil {
			return nil, err
		}
		tx = s.Store.Read()
	}
	reply := &nodeproto.InventoryReply{Index: tx.Index()}
	for _, stray := range model.Value(state.Nodes.Get(tx, node.ID)).Strays {
		reply.Strays = append(reply.Strays, stray.AllocID)
	}
	return reply, nil
}

// streamAssignments tells a node of its allocations until either side ends the stream.
func (s *Server) streamAssignments(w http.ResponseWriter, r *request) error {
	node, err := s.callingNode(r)
	if err != nil {
		return err
	}
	var in nodeproto.FollowRequest
	if err := r.Decode(&in); err != nil {
		return err
	}
	if !s.reach(r.Context(), in.Index) {
		w.Header().Set(transport.HeaderNoLeader, "true") // so that the node moves to another server
		return httpapi.Errorf(http.StatusServiceUnavailable, "%w", dispatcher.ErrBehind)
	}
	subscription, err := s.Dispatcher.Subscribe(node.ID, node.Session)
	if err != nil {
		return httpapi.Errorf(http.StatusConflict, "%w", err)
	}
	defer subscription.Close()

	out, control := nodeproto.StreamWriter{W: w}, http.NewResponseController(w)
	for {
		message, err := subscription.Next(r.Context())
		if err == nil {
			err = out.Send(message)
		}
		if err == nil {
			err = control.Flush()
		}
		if err != nil {
			return nil // whatever the cause, the node opens another stream
		}
	}
}

// reach waits briefly for this server's state to have an index, and reports whether it has.
func (s *Server) reach(ctx context.Context, index uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, maxLag)
	defer cancel()
	for {
		batch := s.Store.Subscribe()
		if batch.Tx.Index() >= index {
			return true
		}
		select {
		case <-batch.Followed():
		case <-ctx.Done():
			return false
		}
	}
}
