package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// maxScalingEventBytes bounds a request, most of which is kept with the job.
const maxScalingEventBytes = 64 << 10

func (s *Server) scalingRoutes() {
	query(s, "GET /v1/job/{job}/scale", acl.ReadJob|acl.ReadJobScaling, readScaleStatus)
	httpapi.HandleJSON(s.Mux, "PUT /v1/job/{job}/scale", acl.ScaleJob|acl.SubmitJob, s.scaleJob, httpapi.MaxBody(maxScalingEventBytes))
	query(s, "GET /v1/scaling/policies", acl.ListScalingPolicies|acl.ReadJob, listScalingPolicies, httpapi.Params("job", "type"))
	query(s, "GET /v1/scaling/policy/{id}", acl.ReadScalingPolicy|acl.ReadJob|acl.PerObject, readScalingPolicy)
}

func readScaleStatus(r *request, tx state.ReadTx) (*model.JobScaleStatus, error) {
	job, err := findJob(r, tx)
	if err != nil {
		return nil, err
	}
	spec := job.Spec()
	status := &model.JobScaleStatus{
		JobID: spec.ID, Namespace: spec.Namespace, JobCreateIndex: job.CreateIndex, JobModifyIndex: spec.JobModifyIndex,
		JobStopped: spec.Stop, TaskGroups: map[string]*model.GroupScaleStatus{},
	}
	for _, group := range spec.TaskGroups {
		status.TaskGroups[group.Name] = &model.GroupScaleStatus{Desired: *group.Count, Events: job.ScalingEvents[group.Name]}
	}
	for a := range state.AllocsOfJob(tx, job.Key()) {
		r.Index = max(r.Index, a.ModifyIndex)
		group := status.TaskGroups[a.TaskGroup]
		if group == nil || !a.Live() {
			continue
		}
		group.Placed++
		if a.ClientStatus == model.ClientRunning {
			group.Running++
		}
		if healthy, judged := a.Health(); healthy {
			group.Healthy++
		} else if judged {
			group.Unhealthy++
		}
	}
	return status, nil
}

func (s *Server) scaleJob(r *request, in *model.ScalingRequest) (*model.JobResponse, error) {
	tx := s.Store.Read()
	job, err := findJob(r, tx)
	if err != nil {
		return nil, err
	}
	spec, group := job.Spec(), in.Target[model.TargetGroup]
	if cmp.Or(in.Target[model.TargetJob], spec.ID) != spec.ID || spec.Group(group) == nil || in.Target[model.TargetTask] != "" {
		return nil, httpapi.BadRequest("the target must be a group of job %q, not %v", spec.ID, in.Target)
	}
	command := state.ScaleJob{
		Job: job.Key(), Group: group,
		Event: model.ScalingEvent{Count: in.Count, Message: in.Message, Error: in.Error, Meta: in.Meta},
	}
	if in.Count != nil {
		if err := s.checkScale(tx, job, group, in); err != nil {
			return nil, httpapi.BadRequest("%w", err)
		}
		if err := s.checkOpen(r); err != nil {
			return nil, err
		}
		command.EnforceIndex = &spec.JobModifyIndex
	}
	if in.Count != nil && *in.Count != *spec.Group(group).Count {
		if command.Submission, err = s.restate(r, job, state.WithCount(spec, group, *in.Count)); err != nil {
			return nil, err
		}
	}
	if in.JobModifyIndex != 0 {
		command.EnforceIndex = &in.JobModifyIndex
	}
	return s.changeJob(r, job.Key(), command)
}

// restate returns the stored job's text for a new version. That parses it, and so waits its turn like any other parse.
func (s *Server) restate(r *request, stored *jobstate.Record, job *model.Job) (*model.JobSubmission, error) {
	if err := s.parses.Acquire(r.Context(), 1); err != nil {
		return nil, err
	}
	defer s.parses.Release(1)
	return jobspec.Restate(stored.Versions[0].Submission, stored.Spec(), job), nil
}

func (s *Server) checkScale(tx state.ReadTx, job *jobstate.Record, name string, in *model.ScalingRequest) error {
	if in.Error {
		return errors.New("an event that reports an error cannot set a count")
	}
	if job.Spec().Type.PerNode() {
		return fmt.Errorf("a %s job runs once on each node, and cannot be scaled", job.Spec().Type)
	}
	if d := state.LatestDeployment(tx, job); d != nil && d.Active() {
		return errors.New("job scaling blocked due to active deployment") // autoscalers know this text
	}
	// The rules for a count, its policy's bounds among them, are those of a submitted job.
	scaled := state.WithCount(job.Spec(), name, *in.Count)
	_, err := jobspec.ValidateUpTo(scaled, max(s.Jobs.JobMaxPriority, scaled.Priority))
	return err
}

// scalingPolicies returns the policies of the jobs whose keys start with prefix.
// They are stored only in those jobs.
func scalingPolicies(tx state.ReadTx, prefix string) iter.Seq[*model.ScalingPolicy] {
	return func(yield func(*model.ScalingPolicy) bool) {
		for job := range state.Jobs.Prefix(tx, prefix) {
			for _, group := range job.Spec().TaskGroups {
				if group.Scaling != nil && !yield(scalingPolicy(job, group.Scaling, group.Name, "")) {
					return
				}
				for _, task := range group.Tasks {
					for _, block := range task.ScalingPolicies {
						if !yield(scalingPolicy(job, block, group.Name, task.Name)) {
							return
						}
					}
				}
			}
		}
	}
}

// scalingPolicy returns the policy of a scaling block. The task is empty for a group's own.
func scalingPolicy(job *jobstate.Record, block *model.ScalingPolicy, group, task string) *model.ScalingPolicy {
	spec, policy := job.Spec(), *block
	identity := fmt.Appendf(nil, "%q %q %q", spec.Namespace, spec.ID, group)
	policy.Namespace, policy.CreateIndex, policy.ModifyIndex = spec.Namespace, job.CreateIndex, spec.JobModifyIndex
	policy.Target = map[string]string{model.TargetNamespace: spec.Namespace, model.TargetJob: spec.ID, model.TargetGroup: group}
	if task != "" {
		identity = fmt.Appendf(identity, " %q %q", task, policy.Type)
		policy.Target[model.TargetTask] = task
	}
	policy.ID = uuid.NewSHA1(uuid.Nil, identity).String()
	if spec.Stop {
		policy.Enabled = new(false)
	}
	return &policy
}

// withScalingPolicies returns a job whose groups' scaling blocks have their IDs and targets.
func withScalingPolicies(record *jobstate.Record) *model.Job {
	job := record.Job()
	job.TaskGroups = slices.Clone(job.TaskGroups)
	for i, group := range job.TaskGroups {
		if group.Scaling != nil {
			job.TaskGroups[i] = new(*group)
			job.TaskGroups[i].Scaling = scalingPolicy(record, group.Scaling, group.Name, "")
			job.TaskGroups[i].Scaling.Enabled = group.Scaling.Enabled // as submitted, so that it can be submitted again
		}
	}
	return job
}

func listScalingPolicies(r *request, tx state.ReadTx) (*page, error) {
	r.Index = state.Jobs.Index(tx)
	job, kind := r.Param("job"), r.Param("type")
	return httpapi.List(r, httpapi.Listing[*model.ScalingPolicy]{
		Key: func(p *model.ScalingPolicy) httpapi.Key { return httpapi.Key{Namespace: p.Namespace, ID: p.ID} },
		View: func(p *model.ScalingPolicy) any {
			if !r.ACL.Allows(p.Namespace, acl.ReadScalingPolicy|acl.ReadJob) {
				p.Policy = nil
			}
			return p
		},
	}, where(scalingPolicies(tx, ""), func(p *model.ScalingPolicy) bool {
		return (job == "" || p.Target[model.TargetJob] == job) && strings.HasPrefix(p.Type, kind)
	}))
}

func readScalingPolicy(r *request, tx state.ReadTx) (*model.ScalingPolicy, error) {
	r.Index = state.Jobs.Index(tx)
	for policy := range scalingPolicies(tx, "") {
		if policy.ID == r.PathValue("id") {
			r.Index = policy.ModifyIndex
			return policy, r.Permit(policy.Namespace)
		}
	}
	return nil, httpapi.NotFound("policy")
}
