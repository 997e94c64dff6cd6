package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/dispatch"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler"
)

// remoteRoutes are for jobs that run in another region than they were submitted to.
func (s *Server) remoteRoutes() {
	query(s, "GET /v1/queue/{queue}/dispatches", acl.OperateQueue, listDispatches)
	httpapi.HandleJSON(s.Mux, "PUT /v1/job/{job}/nominate", acl.OperateQueue|acl.PerObject, s.nominate, smallBody)

	s.Worker = &dispatch.Worker{Store: s.Store, Commit: s.Cluster.Commit, Vet: s.vetGuest, Bidders: s.bidders}
	s.Managers = &httpapi.Mux{Forward: s.Cluster.Forward, Statuses: statuses, Log: s.Log, Lenient: true}
	httpapi.HandleJSON(s.Managers, "PUT "+dispatch.Path, acl.Public, func(r *request, in *dispatch.Request) (*dispatch.Reply, error) {
		return s.Worker.Exchange(r.Context(), in)
	}, httpapi.On(httpapi.VerifiedLeader), httpapi.MaxBody(4*httpapi.DefaultMaxBody)) // a job grows with its defaults
}

func listDispatches(r *request, tx state.ReadTx) (*page, error) {
	name := r.PathValue("queue")
	if _, err := find(r, tx, state.Queues, fmt.Sprintf("queue %q", name), name); err != nil {
		return nil, err
	}
	r.Index = max(r.Index, state.Workloads.Index(tx))
	return httpapi.List(r, holderListing(r),
		where(state.Holders(tx, name), (*model.Workload).Dispatching))
}

func (s *Server) nominate(r *request, in *model.Nomination) (nothing, error) {
	job, err := jobKey(r)
	w := state.Workload(s.Store.Read(), job)
	if err := cmp.Or(r.Permit(heldQueue(w)), err); err != nil {
		return nil, err
	}
	if w == nil || !w.Dispatching() {
		return nil, fmt.Errorf("%w: job %q has no reservation to nominate regions for", state.ErrConflict, job)
	}
	// The permission is for this reservation, so the nomination is too.
	in.Generation = cmp.Or(in.Generation, w.Remote.Generation)
	return s.write(r, state.NominateRegions{Job: job, Nomination: *in})
}

// vetGuest holds a job from another region to what its submitter could register here.
func (s *Server) vetGuest(job *model.Job) error {
	tx := s.Store.Read()
	rights, err := s.rightsOf(tx, cmp.Or(job.Sponsor, job.Submitter))
	if err != nil {
		return err
	}
	submitter := &request{Request: new(http.Request), ACL: rights}
	if err := submitter.RequireJob(job, acl.SubmitJob); err != nil {
		return err
	}
	job.Region = s.Region
	job.SparesOtherNamespaces = job.SparesOtherNamespaces || !rights.Allows(job.Namespace, acl.EvictOtherNamespaces)
	jobspec.SetDefaults(job)
	if fields := jobspec.Unsupported(job); len(fields) > 0 {
		return fmt.Errorf("it does not support: %s", strings.Join(fields, "; "))
	}
	if _, err := s.validate(tx, job, jobspec.ValidateUpTo); err != nil {
		return err
	}
	if err := s.permitVault(submitter, job, ""); errors.Is(err, errNoVault) {
		return err
	} else if err != nil {
		return errors.New("it wants the submitter's Vault token, which does not travel between regions")
	}
	return cmp.Or(permitConnect(submitter, job), s.checkGateways(submitter, job), permitVolumes(submitter, job), s.permitPriority(submitter, tx, job), s.checkOpen(submitter))
}

// rightsOf returns what the token with an accessor ID may do here.
func (s *Server) rightsOf(tx state.ReadTx, accessor string) (*acl.ACL, error) {
	token := state.Tokens.Get(tx, accessor)
	switch {
	case !s.ACL.Enabled:
		return &acl.ACL{Management: true}, nil // the region that sent the job has checked whom it runs as
	case accessor != "" && token == nil:
		return nil, errors.New("it does not know the submitter's token, which must be a global one")
	}
	return s.authenticate(context.Background(), model.Value(token).SecretID)
}

func (s *Server) bidders(ctx context.Context) (jobs []model.JobKey, err error) {
	planner, err := s.Leader.Planner(ctx)
	if err == nil {
		planner.Consult(func(sched *scheduler.Scheduler, _ state.Scheduling) { jobs = sched.Bidders() })
	}
	return jobs, err
}
