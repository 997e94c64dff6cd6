package endpoint

import (
	"cmp"
	"context"
	"crypto/subtle"
	"fmt"
	"net/http"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/httpapi"
	"github.com/caravan-scheduler/nomad/internal/nodeproto"
	"github.com/caravan-scheduler/nomad/jobspec"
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
	forNodes(s, nodeproto.PollAllocs, httpapi.Local, s.pollAllocs)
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
		if err := route.Encode(w, reply); r.Context().Err() == nil {
			return err
		}
		return nil // a node that has left asks again
	}, httpapi.On(target), httpapi.MaxBody(maxReportBytes))
}

// callingNode returns the node that a request proves to come from.
func (s *Server) callingNode(r *request) (*model.Node, error) {
	id := r.Header.Get(nodeproto.HeaderNodeID)
	node := state.Nodes.Get(knowing(r.Context(), s, state.Nodes, id), id)
	if node == nil {
		return nil, httpapi.Errorf(nodeproto.StatusUnknownNode, "%w", nodeproto.ErrUnknownNode)
	}
	if subtle.ConstantTimeCompare([]byte(node.SecretID), []byte(r.Header.Get(nodeproto.HeaderSecret))) != 1 {
		return nil, state.ErrWrongSecret
	}
	return node, nil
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

func (s *Server) registerNode(r *request, node *model.Node) (*nodeproto.Lease, error) {
	node.SecretID = r.Header.Get(nodeproto.HeaderSecret)
	node.NodePool = cmp.Or(node.NodePool, model.DefaultNodePool)
	switch {
	case !validName.MatchString(node.ID) || node.ID != r.Header.Get(nodeproto.HeaderNodeID) || node.SecretID == "":
		return nil, httpapi.BadRequest("a node registers under its own ID, with a secret")
	case node.Name == "" || node.Datacenter == "":
		return nil, httpapi.BadRequest("a node needs a name and a datacenter")
	case !validName.MatchString(node.NodePool):
		return nil, httpapi.BadRequest("the node pool's name %.200q must match %v", node.NodePool, validName)
	}
	jobspec.ClearServerFields(node)
	if _, err := s.commit(r, state.RegisterNode{Node: node}); err != nil {
		return nil, err
	}
	return s.lease(node), nil
}

func (s *Server) lease(node *model.Node) *nodeproto.Lease {
	return &nodeproto.Lease{TTL: s.Leader.Heard(node.ID), Servers: s.Cluster.ServerAddrs(), Index: s.Store.Read().Index()}
}

func (s *Server) heartbeat(r *request, node *model.Node, _ *struct{}) (*nodeproto.Lease, error) {
	if node.Status != model.NodeReady {
		s.Leader.Heard(node.ID) // or it would be ready with a deadline that has passed
		if _, err := s.commit(r, state.SetNodeStatus{NodeIDs: []string{node.ID}, Status: model.NodeReady}); err != nil {
			return nil, err
		}
	}
	return s.lease(node), nil
}

// A poll costs as much as placing ten allocations, however little it carries. When
// nodes come back for more faster than this, they wait their turn and get more at
// once. A node that is already waiting hears its news without delay.
const pollsPerSecond, pollBurst = 1000, 20_000

// A reply with many allocations is the sign of a flood, in which the time is better spent
// on placing. It counts as one more poll for every few that it carries, up to a limit.
const allocsPerExtraPoll, maxExtraPolls = 4, 2

func (s *Server) pollAllocs(r *request, node *model.Node, in *nodeproto.AllocsRequest) (*nodeproto.AllocsReply, error) {
	if err := s.polls.Wait(r.Context()); err != nil {
		return nil, err
	}
	s.reach(r.Context(), max(in.Since, in.MinIndex))
	return await(s, r, func(tx state.ReadTx) (*nodeproto.AllocsReply, bool, error) {
		reply, news := in.Answer(tx.Index(), state.AllocsOfNode(tx, node.ID))
		reply.AddRosters(func(job model.JobKey) *model.GangStatus { return state.Gang(tx, job) })
		s.polls.ReserveN(time.Now(), min(len(reply.Allocs)/allocsPerExtraPoll, maxExtraPolls))
		return reply, news || reply.Index == 0, nil // if this server lags, the node should ask another
	})
}

// maxLag is how long a follower gets to reach what a node has heard from others.
const maxLag = 5 * time.Second

func (s *Server) reach(ctx context.Context, index uint64) {
	ctx, cancel := context.WithTimeout(ctx, maxLag)
	defer cancel()
	for batch := s.Store.Subscribe(); batch.Tx.Index() < index && ctx.Err() == nil; batch = s.Store.Subscribe() {
		select {
		case <-batch.Followed():
		case <-ctx.Done():
		}
	}
}

func (s *Server) updateAllocs(r *request, node *model.Node, in *nodeproto.AllocUpdates) (nothing, error) {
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
	if !s.ACL.Enabled {
		return acl.Unrestricted, nil
	}
	return s.authenticate(r.Context(), in.Secret)
}
