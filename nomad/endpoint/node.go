package endpoint

import (
	"net"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// maxSettingsBytes bounds a request that is stored whole and is not a job or a variable.
const maxSettingsBytes = 256 << 10

var smallBody = httpapi.MaxBody(maxSettingsBytes)

func (s *Server) nodeRoutes() {
	query(s, "GET /v1/nodes", acl.ReadNode, listNodes, httpapi.Params("resources", "os"))
	query(s, "GET /v1/node/{node}", acl.ReadNode, readNode)
	httpapi.HandleJSON(s.Mux, "PUT /v1/node/{node}/drain", acl.WriteNode, s.drainNode, smallBody)
	httpapi.HandleJSON(s.Mux, "PUT /v1/node/{node}/eligibility", acl.WriteNode, s.setEligibility)
	httpapi.HandleJSON(s.Mux, "PUT /v1/node/{node}/health", acl.WriteNode, s.setHealth, smallBody)
	httpapi.Handle(s.Mux, "PUT /v1/node/{node}/evaluate", acl.WriteNode, s.evaluateNode)
	httpapi.Handle(s.Mux, "PUT /v1/node/{node}/purge", acl.WriteNode, s.purgeNode)
}

func findNode(r *request, tx state.ReadTx) (*model.Node, error) {
	return find(r, tx, state.Nodes, "node", r.PathValue("node"))
}

func nodeListing(r *request) httpapi.Listing[*model.Node] {
	withResources, withOS := r.Flag("resources"), r.Flag("os")
	return httpapi.Listing[*model.Node]{
		Key: func(n *model.Node) httpapi.Key { return httpapi.Key{ID: n.ID} },
		View: func(n *model.Node) any {
			address, _, _ := net.SplitHostPort(n.HTTPAddr) // a node without one has no address
			stub := &model.NodeListStub{
				ID: n.ID, Name: n.Name, Address: address, Datacenter: n.Datacenter, NodeClass: n.NodeClass, NodePool: n.NodePool,
				Version: n.Attributes["nomad.version"], Drain: n.Drain, SchedulingEligibility: n.SchedulingEligibility,
				Status: n.Status, StatusDescription: n.Obstacle(), Drivers: n.Drivers, HostVolumes: n.HostVolumes,
				LastDrain: n.LastDrain, CreateIndex: n.CreateIndex, ModifyIndex: n.ModifyIndex,
			}
			view := nodeStubView{NodeListStub: stub}
			if withResources {
				stub.NodeResources, view.ReservedResources = &n.NodeResources, showReserved(n)
			}
			if withOS {
				stub.Attributes = map[string]string{"os.name": n.Attributes["os.name"]}
			}
			return view
		},
		Subject: func(n *model.Node) any { return jobspec.Redact(n) },
	}
}

func listNodes(r *request, tx state.ReadTx) (*page, error) {
	return listTable(r, tx, state.Nodes, nodeListing(r))
}

func readNode(r *request, tx state.ReadTx) (*nodeView, error) {
	node, err := findNode(r, tx)
	if err != nil {
		return nil, err
	}
	r.Index = node.ModifyIndex
	return showNode(node), nil
}

// changeNode commits a command about the node that the URL names.
func (s *Server) changeNode(r *request, command state.Command) (*model.NodeResponse, error) {
	if _, err := findNode(r, s.Store.Read()); err != nil {
		return nil, err
	}
	batch := s.Store.Subscribe()
	result, err := s.commit(r, command)
	reply := &model.NodeResponse{NodeModifyIndex: result.Index, Index: result.Index}
	for batch = batch.Next(); batch != nil; batch = batch.Next() {
		for _, change := range batch.Changes {
			if e, ok := change.After.(*model.Evaluation); ok && e.CreateIndex == result.Index && e.ModifyIndex == result.Index {
				reply.EvalIDs, reply.EvalCreateIndex = append(reply.EvalIDs, e.ID), result.Index
			}
		}
	}
	return reply, err
}

func (s *Server) drainNode(r *request, in *model.NodeDrainRequest) (*model.NodeResponse, error) {
	return s.changeNode(r, state.SetNodeDrain{
		NodeID: r.PathValue("node"), Spec: in.DrainSpec, MarkEligible: in.MarkEligible, AccessorID: r.ACL.Accessor, Meta: in.Meta,
	})
}

func (s *Server) setEligibility(r *request, in *model.NodeEligibilityRequest) (*model.NodeResponse, error) {
	return s.changeNode(r, state.SetNodeEligibility{NodeID: r.PathValue("node"), Eligibility: in.Eligibility})
}

func (s *Server) setHealth(r *request, in *model.ResourceHealth) (*model.NodeResponse, error) {
	return s.changeNode(r, state.SetNodeHealth{NodeID: r.PathValue("node"), Health: *in})
}

func (s *Server) evaluateNode(r *request) (*nodeUpdateView, error) {
	reply, err := s.changeNode(r, state.EvaluateNode{NodeID: r.PathValue("node")})
	if err != nil {
		return nil, err
	}
	return s.showNodeUpdate(r.PathValue("node"), reply), nil
}

func (s *Server) purgeNode(r *request) (*nodeUpdateView, error) {
	reply, err := s.changeNode(r, state.PurgeNodes{NodeIDs: []string{r.PathValue("node")}})
	if err != nil {
		return nil, err
	}
	return s.showNodeUpdate(r.PathValue("node"), reply), nil
}
