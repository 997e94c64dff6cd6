package endpoint

import (
	"cmp"
	"context"
	"crypto/subtle"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// callingNode returns the node that a request proves to come from.
func (s *Server) callingNode(r *request) (*model.Node, error) {
	node, err := identify(r, s.Store.Read())
	if err != nil && s.Cluster.CatchUp(r.Context()) {
		return identify(r, s.Store.Read()) // it may have registered with the leader a moment ago
	}
	return node, err
}

func identify(r *request, tx state.ReadTx) (*model.Node, error) {
	node := state.Nodes.Get(tx, r.Header.Get(nodeproto.HeaderNodeID))
	if node != nil && !hasSecret(r, node) {
		return nil, state.ErrWrongSecret
	}
	// Registering either settles these, or says what is wrong.
	if node == nil || node.Session != r.Header.Get(nodeproto.HeaderSession) || ofOtherCluster(r, tx) {
		return nil, httpapi.Errorf(nodeproto.StatusUnknownNode, "%w", nodeproto.ErrUnknownNode)
	}
	return node, nil
}

func hasSecret(r *request, node *model.Node) bool {
	return subtle.ConstantTimeCompare([]byte(node.SecretID), []byte(r.Header.Get(nodeproto.HeaderSecret))) == 1
}

func ofOtherCluster(r *request, tx state.ReadTx) bool {
	claimed := r.Header.Get(nodeproto.HeaderCluster)
	return claimed != "" && claimed != state.Cluster(tx).ID
}

// sessionOf names the connection of the agent that is registered as a node.
func sessionOf(node *model.Node) transport.Identity {
	return transport.Identity{ID: node.ID, Secret: node.SecretID, Session: node.Session}
}

func (s *Server) registerNode(r *request, in *nodeproto.Registration) (*nodeproto.Lease, error) {
	node := &in.Node
	jobspec.ClearServerFields(node)
	node.SecretID, node.Session = r.Header.Get(nodeproto.HeaderSecret), r.Header.Get(nodeproto.HeaderSession)
	node.NodePool = cmp.Or(node.NodePool, model.DefaultNodePool)
	switch {
	case !validName.MatchString(node.ID) || node.ID != r.Header.Get(nodeproto.HeaderNodeID) || node.SecretID == "":
		return nil, httpapi.BadRequest("a node registers under its own ID, with a secret")
	case node.Session != "" && !validName.MatchString(node.Session):
		return nil, httpapi.BadRequest("the node's session must match %v", validName)
	case node.Name == "" || node.Datacenter == "":
		return nil, httpapi.BadRequest("a node needs a name and a datacenter")
	case !validName.MatchString(node.NodePool):
		return nil, httpapi.BadRequest("the node pool's name %.200q must match %v", node.NodePool, validName)
	}
	tx := s.Store.Read()
	if err := s.checkBelongs(r, tx, in); err != nil {
		return nil, err
	}
	replaces := model.Value(state.Nodes.Get(tx, node.ID)).Session
	if _, err := s.commit(r, state.RegisterNode{Node: node, HasAllocs: in.HasAllocs, Replaces: &replaces}); err != nil {
		return nil, err
	}
	return s.lease(node.ID), nil
}

// checkBelongs refuses a node of another cluster, and a second agent for one node.
func (s *Server) checkBelongs(r *request, tx state.ReadTx, in *nodeproto.Registration) error {
	known := state.Nodes.Get(tx, in.ID)
	switch {
	case known != nil && !hasSecret(r, known):
		return state.ErrWrongSecret
	case ofOtherCluster(r, tx):
		return httpapi.Errorf(nodeproto.StatusOtherCluster, "this node belongs to cluster %.64q, and these servers are of cluster %q",
			r.Header.Get(nodeproto.HeaderCluster), state.Cluster(tx).ID)
	case known == nil && in.OnlyIfKnown:
		return httpapi.Errorf(nodeproto.StatusOtherCluster, "this node runs tasks, and these servers have never heard of it")
	case known == nil, known.Session == in.Session:
		return nil
	case in.OnlyIfDown && known.Status == model.NodeReady, s.answers(r.Context(), known):
		return httpapi.Errorf(nodeproto.StatusDuplicateNode, "node %s is already running as %q at %s", known.ID, known.Name, known.HTTPAddr)
	}
	return nil
}

// pingPatience is how long a restart is delayed if the connection of the agent before it
// was never closed, as after a power failure.
const pingPatience = 3 * time.Second

// answers reports whether the agent that is registered as a node is alive.
func (s *Server) answers(ctx context.Context, node *model.Node) bool {
	ctx, cancel := context.WithTimeout(ctx, pingPatience)
	defer cancel()
	ping, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://node"+nodeproto.PingPath, http.NoBody)
	if err != nil {
		return false
	}
	reply := httptest.NewRecorder()
	s.Cluster.ToNode(reply, ping, sessionOf(node))
	return reply.Code == http.StatusNoContent
}

func (s *Server) lease(nodeID string) *nodeproto.Lease {
	tx := s.Store.Read()
	node := state.Nodes.Get(tx, nodeID)
	return &nodeproto.Lease{
		TTL: s.Leader.Heard(nodeID), Servers: s.Cluster.ServerAddrs(), Index: tx.Index(),
		ClusterID: state.Cluster(tx).ID, OwesInventory: node == nil || state.OwesInventory(tx, node),
	}
}

func (s *Server) heartbeat(r *request, node *model.Node, _ *struct{}) (*nodeproto.Lease, error) {
	// A node is made ready by its inventory, but a client without a session sends none.
	if node.Status != model.NodeReady && node.Session == "" {
		s.Leader.Heard(node.ID) // or it would be ready with a deadline that has passed
		if _, err := s.commit(r, state.SetNodeStatus{NodeIDs: []string{node.ID}, Status: model.NodeReady}); err != nil {
			return nil, err
		}
	}
	return s.lease(node.ID), nil
}
