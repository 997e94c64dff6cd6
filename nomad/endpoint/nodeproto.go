package endpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const (
	// maxNodeBytes bounds a node's description, and maxReportBytes any other call.
	maxNodeBytes   = 1 << 20
	maxReportBytes = 32 << 20
)

func (s *Server) nodeProtocolRoutes() {
	httpapi.HandleJSON(s.Nodes, nodeproto.Register.Pattern(), acl.Public, s.registerNode, httpapi.MaxBody(maxNodeBytes))
	forNodes(s, nodeproto.Heartbeat, httpapi.Leader, s.heartbeat)
	// A deposed leader would have the node stop what a newer one has placed.
	forNodes(s, nodeproto.Reconcile, httpapi.VerifiedLeader, s.reconcileNode)
	httpapi.HandleRaw(s.Nodes, nodeproto.Follow.Pattern(), acl.Public, s.streamAssignments, httpapi.On(httpapi.Local))
	forNodes(s, nodeproto.UpdateAllocs, httpapi.Leader, s.updateAllocs)
	forNodes(s, nodeproto.AwaitPrevious, httpapi.Local, s.awaitPrevious)
	forNodes(s, nodeproto.UpdateServices, httpapi.Leader, s.updateServices)
	forNodes(s, nodeproto.ResolveToken, httpapi.Leader, s.resolveToken)
	httpapi.HandleRaw(s.Nodes, "GET "+nodeproto.PreviousDataPath+"{alloc}", acl.Public, s.relayPreviousData, httpapi.On(httpapi.Local))
}

// forNodes adds an operation that only a registered node may call.
func forNodes[In, Out any](s *Server, route nodeproto.Route[In, Out], target httpapi.Target, handler func(*request, *model.Node, *In) (*Out, error)) {
	httpapi.HandleRaw(s.Nodes, route.Pattern(), acl.Public, func(w http.ResponseWriter, r *request) error {
		node, err := s.callingNode(r)
		if err != nil {
			return err
		}
		in := new(In)
		if err := r.Decode(in); err != nil {
			return err
		}
		reply, err := handler(r, node, in)
		if err != nil {
			return err
		}
		if err := json.NewEncoder(w).Encode(reply); r.Context().Err() == nil {
			return err
		}
		return nil // a node that has left asks again
	}, httpapi.On(target), httpapi.MaxBody(maxReportBytes))
}

// ownAlloc returns an allocation if it is on the node.
func ownAlloc(tx state.ReadTx, node *model.Node, id string) (*model.Allocation, error) {
	a := state.Allocs.Get(tx, id)
	if a == nil || a.NodeID != node.ID {
		return nil, fmt.Errorf("%w: allocation %q is not on this node", acl.ErrDenied, id)
	}
	return a, nil
}

// await repeats a read until it reports news, or a node's call has waited long enough.
func await[Out any](s *Server, r *request, read func(state.ReadTx) (reply *Out, news bool, err error)) (*Out, error) {
	ctx, cancel := context.WithTimeout(r.Context(), nodeproto.MaxWait)
	defer cancel()
	for {
		tx := s.Store.Watch()
		if reply, news, err := read(tx); news || err != nil || ctx.Err() != nil {
			return reply, err
		}
		_ = tx.Wait(ctx) // when time is up, the next round answers
	}
}

func (s *Server) updateAllocs(r *request, node *model.Node, in *nodeproto.AllocUpdates) (nothing, error) {
	s.Leader.Answered(node.ID)
	return s.write(r, state.UpdateAllocs{NodeID: node.ID, Updates: in.Updates})
}

func (s *Server) updateServices(r *request, node *model.Node, in *nodeproto.ServiceUpdates) (nothing, error) {
	return s.write(r, state.UpdateServices{NodeID: node.ID, Register: in.Register, Deregister: in.Deregister})
}

func (s *Server) awaitPrevious(r *request, node *model.Node, in *nodeproto.PreviousRequest) (*nodeproto.PreviousReply, error) {
	knowing(r.Context(), s, state.Allocs, in.AllocID)
	return await(s, r, func(tx state.ReadTx) (*nodeproto.PreviousReply, bool, error) {
		a, err := ownAlloc(tx, node, in.AllocID)
		if err != nil {
			return nil, false, err
		}
		previous := state.Allocs.Get(tx, a.PreviousAllocation)
		if previous == nil {
			return &nodeproto.PreviousReply{Ended: true}, true, nil
		}
		reachable := model.Value(state.Nodes.Get(tx, previous.NodeID)).Status == model.NodeReady
		return &nodeproto.PreviousReply{Ended: previous.Ended(), Reachable: reachable}, previous.Ended() || !reachable, nil
	})
}

func (s *Server) relayPreviousData(w http.ResponseWriter, r *request) error {
	node, err := s.callingNode(r)
	if err != nil {
		return err
	}
	tx := knowing(r.Context(), s, state.Allocs, r.PathValue("alloc"))
	a, err := ownAlloc(tx, node, r.PathValue("alloc"))
	if err != nil {
		return err
	}
	previous, err := find(r, tx, state.Allocs, "previous allocation", a.PreviousAllocation)
	if err != nil {
		return err
	}
	// A new request, so that one node never sees another's secret.
	fetch, err := http.NewRequestWithContext(r.Context(), http.MethodGet, "http://node"+nodeproto.AllocDataPath+previous.ID, http.NoBody)
	if err != nil {
		return err
	}
	return s.ToNode(w, fetch, previous.NodeID)
}

func (s *Server) resolveToken(r *request, _ *model.Node, in *nodeproto.TokenRequest) (*acl.ACL, error) {
	ctx := r.Context()
	if in.User != nil { // a node that lies here misleads only itself
		ctx = transport.WithSocketUser(ctx, in.User)
	}
	return s.authenticate(ctx, in.Secret)
}
