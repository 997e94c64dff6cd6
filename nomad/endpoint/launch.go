package endpoint

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/leader"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// The limits of a dispatch. The payload's is Nomad's.
const (
	maxPayloadBytes = 16 << 10
	maxMetaBytes    = 64 << 10
	maxTokenBytes   = 256
)

var validIDPrefix = lazyregexp.New(`^[a-zA-Z0-9_.-]{0,128}$`)

func (s *Server) launchRoutes() {
	httpapi.HandleJSON(s.Mux, "PUT /v1/job/{job}/dispatch", acl.DispatchJob, s.dispatchJob, httpapi.Params("idempotency_token"))
	httpapi.Handle(s.Mux, "PUT /v1/job/{job}/periodic/force", acl.DispatchJob|acl.SubmitJob, s.forceLaunch)
}

// findParent returns the job that the URL names, if it may launch a child now.
func (s *Server) findParent(r *request) (*jobstate.Record, error) {
	job, err := findJob(r, s.Store.Read())
	if err != nil {
		return nil, err
	}
	if job.Spec().Stop {
		return nil, httpapi.BadRequest("job %q is stopped", job.Spec().ID)
	}
	return job, s.checkOpen(r)
}

func (s *Server) dispatchJob(r *request, in *model.JobDispatchRequest) (*model.JobDispatchResponse, error) {
	job, err := s.findParent(r)
	if err != nil {
		return nil, err
	}
	spec, token := job.Spec(), r.Param("idempotency_token")
	if err := s.checkDispatch(spec, in, token); err != nil {
		return nil, httpapi.BadRequest("%w", err)
	}
	if err := s.permitDispatchPriority(r, spec, in.Priority); err != nil {
		return nil, err
	}
	id := spec.ID + "/dispatch-"
	if in.IDPrefixTemplate != "" {
		id += in.IDPrefixTemplate + "-"
	}
	result, err := s.commit(r, state.LaunchJob{
		Parent: job.Key(), ParentIndex: spec.JobModifyIndex, ChildID: fmt.Sprintf("%s%d-%.8s", id, time.Now().Unix(), uuid.NewString()),
		Dispatch: true, Meta: in.Meta, Payload: in.Payload, IdempotencyToken: token, Submitter: r.ACL.Accessor, Priority: in.Priority,
	})
	if err != nil {
		return nil, err
	}
	reply := &model.JobDispatchResponse{DispatchedJobID: result.Value, EvalID: result.EvalID}
	if child := state.Job(s.Store.Read(), model.JobKey{Namespace: spec.Namespace, ID: result.Value}); child != nil {
		reply.JobCreateIndex = child.CreateIndex
	}
	if result.EvalID != "" {
		reply.EvalCreateIndex = result.Index
	}
	return reply, nil
}

func (s *Server) checkDispatch(job *model.Job, in *model.JobDispatchRequest, token string) error {
	config := job.ParameterizedJob
	switch {
	case !job.IsParameterized():
		return fmt.Errorf("job %q is not parameterized", job.ID)
	case config.Payload == "required" && len(in.Payload) == 0:
		return fmt.Errorf("job %q requires a payload", job.ID)
	case config.Payload == "forbidden" && len(in.Payload) > 0:
		return fmt.Errorf("job %q takes no payload", job.ID)
	case len(in.Payload) > maxPayloadBytes:
		return fmt.Errorf("the payload has %d bytes, and the limit is %d", len(in.Payload), maxPayloadBytes)
	case sizeOf(in.Meta) > maxMetaBytes:
		return fmt.Errorf("the metadata has %d bytes, and the limit is %d", sizeOf(in.Meta), maxMetaBytes)
	case len(token) > maxTokenBytes || strings.ContainsFunc(token, unicode.IsControl):
		return fmt.Errorf("an idempotency token is at most %d bytes of printable text", maxTokenBytes)
	case in.Priority < 0 || in.Priority > s.Jobs.JobMaxPriority:
		return fmt.Errorf("the priority must be between 1 and %d, not %d", s.Jobs.JobMaxPriority, in.Priority)
	case !validIDPrefix.MatchString(in.IDPrefixTemplate):
		return fmt.Errorf("the ID prefix must match %v", validIDPrefix)
	}
	allowed := slices.Concat(config.MetaRequired, config.MetaOptional)
	for _, key := range slices.Sorted(maps.Keys(in.Meta)) {
		if !slices.Contains(allowed, key) {
			return fmt.Errorf("job %q does not take the metadata %q; it takes %q", job.ID, key, allowed)
		}
	}
	for _, key := range config.MetaRequired {
		if _, given := in.Meta[key]; !given {
			return fmt.Errorf("job %q requires the metadata %q", job.ID, key)
		}
	}
	return nil
}

func (s *Server) forceLaunch(r *request) (*model.EvalResponse, error) {
	job, err := s.findParent(r)
	if err != nil {
		return nil, err
	}
	if spec := job.Spec(); spec.Periodic == nil || spec.IsParameterized() {
		return nil, httpapi.BadRequest("job %q is not periodic, or waits to be dispatched", spec.ID)
	}
	launch := leader.LaunchAt(job, time.Now())
	launch.Submitter = r.ACL.Accessor
	result, err := s.commit(r, launch)
	if err == nil && result.EvalID == "" {
		err = httpapi.Errorf(http.StatusConflict, "%s was launched in this same second; try again", result.Value)
	}
	return evalResponse(result), err
}
