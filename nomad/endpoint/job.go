package endpoint

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) jobRoutes() {
	query(s, "GET /v1/jobs", acl.ListJobs, listJobs, httpapi.Params("meta", "times", "user"))
	query(s, "GET /v1/jobs/finished", acl.ReadJob|acl.OwnJobs, listFinishedJobs, httpapi.Params("user"))
	query(s, "GET /v1/job/{job}", acl.ReadJob, readJob)
	query(s, "GET /v1/job/{job}/summary", acl.ReadJob, readJobSummary)
	query(s, "GET /v1/job/{job}/submission", acl.ReadJob, readJobSubmission, httpapi.Params("version"))
	httpapi.Handle(s.Mux, "GET /v1/job/{job}/why", acl.ReadJob, s.explainJob, httpapi.On(httpapi.Leader), httpapi.Params("only_position"))
	httpapi.HandleJSON(s.Mux, "PUT /v1/job/{job}/evaluate", acl.SubmitJob, s.evaluateJob)
	httpapi.HandleJSON(s.Mux, "PUT /v1/job/{job}/stable", acl.SubmitJob, s.setJobStability)
	httpapi.HandleJSON(s.Mux, "PUT /v1/job/{job}/stop-members", acl.SubmitJob, s.stopMembers, httpapi.Stops)
	httpapi.Handle(s.Mux, "DELETE /v1/job/{job}", acl.SubmitJob, s.stopJob, httpapi.Stops, httpapi.Params("purge", "no_shutdown_delay", "eval_priority", "global"))
}

// jobKey returns the job that the URL names.
func jobKey(r *request) (model.JobKey, error) {
	if r.AllNamespaces() {
		return model.JobKey{}, httpapi.BadRequest("a job is in one namespace; name it in place of %q", model.AllNamespaces)
	}
	key := model.JobKey{Namespace: r.Namespace, ID: r.PathValue("job")}
	if strings.ContainsFunc(key.String(), unicode.IsControl) { // the state's keys are joined with these
		return key, httpapi.BadRequest("the name %.200q has a control character", key)
	}
	return key, nil
}

// lookUpJob returns the job that the URL names. Unlike [findJob], it does not ask whether the caller may have it.
func lookUpJob(r *request, tx state.ReadTx) (*jobstate.Record, error) {
	key, err := jobKey(r)
	if err != nil {
		return nil, err
	}
	job, err := find(r, tx, state.Jobs, "job", state.Key(key.Namespace, key.ID))
	if err != nil {
		return nil, err
	}
	r.Index = job.ModifyIndex
	return job, nil
}

func findJob(r *request, tx state.ReadTx) (*jobstate.Record, error) {
	job, err := lookUpJob(r, tx)
	if err != nil {
		return nil, err
	}
	return job, r.PermitJob(job.Spec()) // it may have changed hands since the wrapper looked
}

func jobListing(r *request, tx state.ReadTx) httpapi.Listing[*jobstate.Record] {
	withMeta := r.Flag("meta")
	return httpapi.Listing[*jobstate.Record]{
		Key: func(job *jobstate.Record) httpapi.Key {
			return httpapi.Key{Namespace: job.Spec().Namespace, ID: job.Spec().ID}
		},
		View: func(job *jobstate.Record) any { return jobStub(tx, job, withMeta && showsMeta(r, job.Spec())) },
		Subject: func(job *jobstate.Record) any {
			if r.ACL.AllowsJob(job.Spec(), acl.ReadJob) {
				return job.Job()
			}
			return jobStub(tx, job, showsMeta(r, job.Spec()))
		},
	}
}

// showsMeta keeps a job's metadata from the other users of its namespace under the policy "own".
func showsMeta(r *request, job *model.Job) bool {
	return r.ACL.AllowsJob(job, acl.ReadJob) || !r.ACL.Allows(job.Namespace, acl.OwnJobs)
}

func jobStub(tx state.ReadTx, job *jobstate.Record, withMeta bool) *model.JobListStub {
	spec := job.Spec()
	stub := &model.JobListStub{
		ID: spec.ID, Number: spec.Number, ParentID: spec.ParentID, Name: spec.Name, Namespace: spec.Namespace, Owner: spec.Owner,
		Datacenters: spec.Datacenters, NodePool: spec.NodePool, Queue: spec.Queue, Type: spec.Type, Priority: spec.Priority,
		Periodic: spec.Periodic != nil, ParameterizedJob: spec.IsParameterized(), Stop: spec.Stop,
		Status: job.Status, StatusDescription: job.Reason, Result: job.Result, JobSummary: job.Summary(),
		SubmitTime: spec.SubmitTime, CreateIndex: job.CreateIndex, ModifyIndex: job.ModifyIndex, JobModifyIndex: spec.JobModifyIndex,
	}
	if job.Whole && job.Status != model.JobDead {
		stub.Suspended = model.Value(state.Workload(tx, job.Key())).Suspend != ""
	}
	if withMeta {
		stub.Meta = spec.Meta
	}
	return stub
}

func listJobs(r *request, tx state.ReadTx) (*page, error) {
	r.Index = state.Jobs.Index(tx)
	owner := r.Param("user")
	listing := jobListing(r, tx)
	if view := listing.View; r.Flag("times") {
		listing.View = func(job *jobstate.Record) any {
			stub := view(job).(*model.JobListStub)
			stub.RunningSince, stub.EndsBy = runTimes(tx, job)
			return stub
		}
	}
	return httpapi.List(r, listing, where(state.Jobs.Prefix(tx, keyPrefix(r)), func(job *jobstate.Record) bool {
		return meets(owner, job.Spec().Owner)
	}))
}

func listFinishedJobs(r *request, tx state.ReadTx) (*page, error) {
	r.Index = state.FinishedJobs.Index(tx)
	return httpapi.List(r, httpapi.Listing[*model.FinishedJob]{
		Key: func(f *model.FinishedJob) httpapi.Key {
			return httpapi.Key{Order: f.CreateIndex, Namespace: f.Namespace, ID: f.ID}
		},
		Job: func(f *model.FinishedJob) *model.Job {
			return &model.Job{Namespace: f.Namespace, ID: f.ID, Owner: f.Owner}
		},
	}, where(state.FinishedJobs.Prefix(tx, keyPrefix(r)), func(f *model.FinishedJob) bool { return meets(r.Param("user"), f.Owner) }))
}

func readJob(r *request, tx state.ReadTx) (*model.Job, error) {
	job, err := findJob(r, tx)
	if err != nil {
		return nil, err
	}
	return withScalingPolicies(job), nil
}

func readJobSummary(r *request, tx state.ReadTx) (*model.JobSummary, error) {
	job, err := findJob(r, tx)
	if err != nil {
		return nil, err
	}
	return job.Summary(), nil
}

func readJobSubmission(r *request, tx state.ReadTx) (*submissionView, error) {
	job, err := findJob(r, tx)
	if err != nil {
		return nil, err
	}
	number := job.Spec().Version
	if r.Param("version") != "" {
		if number, err = r.Uint("version"); err != nil {
			return nil, err
		}
	}
	if version, _ := job.Version(number); version.Submission != nil {
		return showSubmission(version), nil
	}
	return nil, httpapi.NotFound("job source")
}

func (s *Server) evaluateJob(r *request, in *model.JobEvaluateRequest) (*model.JobResponse, error) {
	key, err := jobKey(r)
	if err != nil {
		return nil, err
	}
	return s.changeJob(r, key, state.EvaluateJob{Job: key, ForceReschedule: in.EvalOptions.ForceReschedule})
}

func (s *Server) setJobStability(r *request, in *model.JobStabilityRequest) (*model.JobResponse, error) {
	key, err := jobKey(r)
	if err != nil {
		return nil, err
	}
	return s.changeJob(r, key, state.SetJobStability{Job: key, Version: in.JobVersion, Stable: in.Stable})
}

// stopJob has nothing more to do for ?global, which stops a job in all its regions: it has only one.
func (s *Server) stopJob(r *request) (*model.JobResponse, error) {
	key, keyErr := jobKey(r)
	purge, purgeErr := r.Bool("purge", false)
	noDelay, delayErr := r.Bool("no_shutdown_delay", false)
	priority, priorityErr := r.Uint("eval_priority")
	if err := cmp.Or(keyErr, purgeErr, delayErr, priorityErr, s.checkEvalPriority(int(priority))); err != nil {
		return nil, err
	}
	return s.changeJob(r, key, state.StopJob{Job: key, Purge: purge, NoShutdownDelay: noDelay, EvalPriority: int(priority)})
}

func (s *Server) stopMembers(r *request, in *model.StopMembersRequest) (*model.JobResponse, error) {
	job, err := findJob(r, s.Store.Read())
	if err != nil {
		return nil, err
	}
	indexes, err := indexset.Parse(in.Indexes)
	if err != nil {
		return nil, httpapi.BadRequest("indexes: %w", err)
	}
	return s.changeJob(r, job.Key(), state.StopMembers{Job: job.Key(), Group: in.Group, Indexes: indexes})
}
