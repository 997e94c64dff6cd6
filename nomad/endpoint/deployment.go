package endpoint

import (
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) deploymentRoutes() {
	const steer = acl.SubmitJob | acl.OwnJobs | acl.PerObject
	query(s, "GET /v1/deployments", acl.ReadJob|acl.OwnJobs, listDeployments)
	query(s, "GET /v1/job/{job}/deployments", acl.ReadJob, listJobDeployments, httpapi.Params("all"))
	query(s, "GET /v1/job/{job}/deployment", acl.ReadJob, readLatestDeployment)
	query(s, "GET /v1/deployment/{id}", acl.ReadJob|acl.OwnJobs|acl.PerObject, readDeployment)
	httpapi.HandleJSON(s.Mux, "PUT /v1/deployment/promote/{id}", steer, s.promoteDeployment)
	httpapi.HandleJSON(s.Mux, "PUT /v1/deployment/pause/{id}", steer, s.pauseDeployment)
	httpapi.Handle(s.Mux, "PUT /v1/deployment/fail/{id}", steer, s.failDeployment)
	httpapi.HandleJSON(s.Mux, "PUT /v1/deployment/allocation-health/{id}", steer, s.setAllocHealth)
}

func deploymentListing(tx state.ReadTx) httpapi.Listing[*model.Deployment] {
	return httpapi.Listing[*model.Deployment]{
		Key: func(d *model.Deployment) httpapi.Key {
			return httpapi.Key{Order: d.CreateIndex, Namespace: d.Namespace, ID: d.ID}
		},
		Job: func(d *model.Deployment) *model.Job { return jobOf(tx, d.JobKey(), d.CreateIndex) },
	}
}

func listDeployments(r *request, tx state.ReadTx) (*page, error) {
	return listTable(r, tx, state.Deployments, deploymentListing(tx))
}

// listJobDeployments leaves out those of a purged job with the same ID, unless asked for all.
func listJobDeployments(r *request, tx state.ReadTx) (*page, error) {
	key, err := jobKey(r)
	if err != nil {
		return nil, err
	}
	deployments := state.DeploymentsOfJob(tx, key)
	if job := state.Job(tx, key); job != nil && !r.Flag("all") {
		deployments = where(deployments, func(d *model.Deployment) bool { return d.CreateIndex >= job.CreateIndex })
	}
	r.Index = state.Deployments.Index(tx)
	return httpapi.List(r, deploymentListing(tx), deployments)
}

// readLatestDeployment answers null for a job that has had none.
func readLatestDeployment(r *request, tx state.ReadTx) (*model.Deployment, error) {
	key, err := jobKey(r)
	if err != nil {
		return nil, err
	}
	r.Index = state.Deployments.Index(tx)
	return state.LatestDeployment(tx, state.Job(tx, key)), nil
}

func readDeployment(r *request, tx state.ReadTx) (*model.Deployment, error) {
	d, err := find(r, tx, state.Deployments, "deployment", r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	r.Index = d.ModifyIndex
	return d, r.PermitJob(jobOf(tx, d.JobKey(), d.CreateIndex))
}

// steer commits an operator's command about the deployment that the URL names.
func (s *Server) steer(r *request, command state.Command) (*model.DeploymentResponse, error) {
	if _, err := readDeployment(r, s.Store.Read()); err != nil {
		return nil, err
	}
	result, err := s.commit(r, command)
	reply := &model.DeploymentResponse{EvalID: result.EvalID, EvalCreateIndex: result.Index, DeploymentModifyIndex: result.Index}
	if version, err := strconv.ParseUint(result.Value, 10, 64); err == nil {
		reply.RevertedJobVersion = &version
	}
	return reply, err
}

func (s *Server) promoteDeployment(r *request, in *model.DeploymentPromoteRequest) (*model.DeploymentResponse, error) {
	if in.All {
		in.Groups = nil
	} else if len(in.Groups) == 0 {
		return nil, httpapi.BadRequest("name the Groups to promote, or set All")
	}
	return s.steer(r, state.PromoteDeployment{ID: r.PathValue("id"), Groups: in.Groups})
}

func (s *Server) pauseDeployment(r *request, in *model.DeploymentPauseRequest) (*model.DeploymentResponse, error) {
	return s.steer(r, state.PauseDeployment{ID: r.PathValue("id"), Pause: in.Pause})
}

func (s *Server) failDeployment(r *request) (*model.DeploymentResponse, error) {
	return s.steer(r, state.FailDeployment{ID: r.PathValue("id")})
}

func (s *Server) setAllocHealth(r *request, in *model.DeploymentHealthRequest) (*model.DeploymentResponse, error) {
	if len(in.HealthyAllocationIDs)+len(in.UnhealthyAllocationIDs) == 0 {
		return nil, httpapi.BadRequest("name at least one healthy or unhealthy allocation")
	}
	return s.steer(r, state.SetAllocHealth{DeploymentID: r.PathValue("id"), Healthy: in.HealthyAllocationIDs, Unhealthy: in.UnhealthyAllocationIDs})
}
