package endpoint

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/mesh"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

var errGatewayNeedsConsul = httpapi.BadRequest(
	"an ingress or terminating gateway needs an entry in Consul, and the servers' configuration has no consul address")

// meshError tells a refusal from a Consul that may answer later.
func meshError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, mesh.ErrRefused):
		return httpapi.BadRequest("%v", err)
	}
	return httpapi.Errorf(http.StatusBadGateway, "%v", err)
}

// permitConnect keeps the mesh from a caller who has only the policy "own". A service's name is its
// identity there, and anybody can write any name.
func permitConnect(r *request, job *model.Job) error {
	if job.UsesConnect() && onlyOwn(r, job.Namespace) {
		return fmt.Errorf(`%w: under the policy "own", a service cannot have a connect block`, acl.ErrDenied)
	}
	return nil
}

// checkGateways reports why a valid job's gateways could not have their configuration entries now.
func (s *Server) checkGateways(r *request, job *model.Job) error {
	switch {
	case !mesh.HasEntries(job) || job.Stop:
		return nil
	case s.Mesh == nil:
		return errGatewayNeedsConsul
	}
	return meshError(s.Mesh.Check(r.Context(), job))
}

// storeJob commits a command that makes job the current version, together with its gateways' entries.
func (s *Server) storeJob(r *request, job *model.Job, command state.Command) (*model.JobResponse, error) {
	if !mesh.HasEntries(job) || job.Stop {
		return s.changeJob(r, job.Key(), command)
	}
	reply := new(model.JobResponse)
	if s.Mesh == nil {
		return reply, errGatewayNeedsConsul
	}
	var refusal error
	err := s.Mesh.Register(r.Context(), job, func() error {
		reply, refusal = s.changeJob(r, job.Key(), command)
		return refusal
	})
	if refusal != nil {
		return reply, refusal
	}
	return reply, meshError(err)
}

func (s *Server) issueConnectToken(r *request, node *model.Node, q *nodeproto.TaskQuery) (*nodeproto.IdentityReply, error) {
	t, err := s.findTask(s.Store.Read(), node, q)
	if err != nil {
		return nil, err
	}
	if s.Mesh == nil {
		return nil, httpapi.BadRequest("Consul has ACLs, and the servers have neither a consul address with which to make tokens, nor a service_identity")
	}
	token, err := s.Mesh.Token(r.Context(), t.alloc, q.Task)
	return &nodeproto.IdentityReply{Token: token}, meshError(err)
}
