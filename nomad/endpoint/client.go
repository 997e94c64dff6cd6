package endpoint

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// clientRoutes pass requests on to the node that can answer them. The node checks
// the caller's token again, and more exactly where that depends on the task.
func (s *Server) clientRoutes() {
	const perJob = acl.OwnJobs | acl.PerObject
	const files, logs = acl.ReadFS | perJob, acl.ReadLogs | acl.ReadFS | perJob
	const read, lifecycle = acl.ReadJob | perJob, acl.AllocLifecycle | perJob
	relay := func(pattern string, need acl.Capability, handler func(http.ResponseWriter, *request) error, options ...httpapi.Option) {
		httpapi.HandleRaw(s.Mux, pattern, need, handler, append(options, httpapi.On(httpapi.AnyServer), httpapi.Relayed())...)
	}
	relay("GET /v1/client/fs/ls/{alloc}", files, s.toAllocNode)
	relay("GET /v1/client/fs/stat/{alloc}", files, s.toAllocNode)
	relay("GET /v1/client/fs/cat/{alloc}", files, s.toAllocNode)
	relay("GET /v1/client/fs/readat/{alloc}", files, s.toAllocNode)
	relay("GET /v1/client/fs/stream/{alloc}", files, s.toAllocNode)
	relay("GET /v1/client/fs/logs/{alloc}", logs, s.toLogsNode)
	httpapi.Handle(s.Mux, "GET /v1/logs", logs, s.listKeptLogs, httpapi.On(httpapi.AnyServer), httpapi.Params("prefix", "job", "failed", "node_id"))
	relay("GET /v1/client/allocation/{alloc}/stats", read, s.toAllocNode)
	relay("GET /v1/client/allocation/{alloc}/checks", read, s.toAllocNode)
	relay("GET /v1/client/allocation/{alloc}/exec", acl.AllocExec|perJob, s.toAllocNode, httpapi.Enters)
	relay("GET /v1/client/allocation/{alloc}/port", acl.AllocExec|perJob, s.toAllocNode, httpapi.Enters)
	relay("PUT /v1/client/allocation/{alloc}/signal", lifecycle, s.toAllocNode)
	relay("PUT /v1/client/allocation/{alloc}/restart", lifecycle, s.toAllocNode)
	relay("GET /v1/client/allocation/{alloc}/gc", acl.SubmitJob|perJob, s.toAllocNode, httpapi.Stops)
	relay("PUT /v1/client/allocation/{alloc}/gc", acl.SubmitJob|perJob, s.toAllocNode, httpapi.Stops)
	relay("GET /v1/allocation/{alloc}/checks", read, s.toAllocChecks)
	relay("GET /v1/client/stats", acl.ReadNode, s.toNamedNode)
	relay("GET /v1/client/gc", acl.WriteNode, s.toNamedNode)
	relay("PUT /v1/client/gc", acl.WriteNode, s.toNamedNode)
	relay("GET /v1/client/metadata", acl.ReadNode, s.toNamedNode)
	relay("PUT /v1/client/metadata", acl.WriteNode, s.toNamedNode)
}

func (s *Server) toAllocNode(w http.ResponseWriter, r *request) error {
	a, err := findAlloc(r, knowing(r.Context(), s, state.Allocs, r.PathValue("alloc")))
	if err != nil {
		return err
	}
	return s.ToNode(w, r.Request, a.NodeID)
}

// toAllocChecks serves the second path that Nomad has for an allocation's checks.
func (s *Server) toAllocChecks(w http.ResponseWriter, r *request) error {
	r.Request = r.Clone(r.Context())
	r.URL.Path = "/v1/client" + strings.TrimPrefix(r.URL.Path, "/v1")
	return s.toAllocNode(w, r)
}

func (s *Server) toNamedNode(w http.ResponseWriter, r *request) error {
	var body struct{ NodeID string }
	if err := r.Decode(&body); err != nil {
		return err
	}
	id := cmp.Or(r.Param("node_id"), body.NodeID)
	if id == "" {
		return httpapi.BadRequest("this agent is not a client; name a node with node_id")
	}
	return s.ToNode(w, r.Resend(s.Region), id)
}

// ToNode has the node with this ID answer a request.
func (s *Server) ToNode(w http.ResponseWriter, r *http.Request, id string) error {
	node := state.Nodes.Get(knowing(r.Context(), s, state.Nodes, id), id)
	if node == nil {
		return httpapi.NotFound("node")
	}
	s.Cluster.ToNode(w, r, sessionOf(node))
	return nil
}
