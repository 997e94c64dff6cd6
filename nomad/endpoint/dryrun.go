package endpoint

import (
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/pure/cron"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler"
)

func (s *Server) planJob(r *request, in *planRequest) (*model.JobPlanResponse, error) {
	warnings, err := s.admit(r, in.Job, in.Envelope, jobspec.ValidateForPlan)
	if err != nil {
		return nil, err
	}
	if err := s.checkGateways(r, in.Job); err != nil {
		warnings = append(warnings, "the job cannot be run as things are: "+err.Error())
	}
	var old *model.Job
	if stored := state.Job(s.Store.Read(), in.Job.Key()); stored != nil {
		old = stored.Spec()
	}
	plan, err := s.Leader.Plan(r.Context(), in.Job)
	if err != nil {
		return nil, err
	}
	if plan.Warnings != "" {
		warnings = append(warnings, plan.Warnings)
	}
	plan.JobModifyIndex, plan.Warnings = model.Value(old).JobModifyIndex, bullets(warnings)
	plan.NextPeriodicLaunch = cron.NextLaunch(in.Job, time.Now())
	plan.Annotations.PreemptedAllocs = slices.DeleteFunc(plan.Annotations.PreemptedAllocs, func(a *model.AllocListStub) bool {
		return !r.ACL.AllowsJob(jobOf(s.Store.Read(), model.JobKey{Namespace: a.Namespace, ID: a.JobID}, a.CreateIndex), acl.ReadJob|acl.SubmitJob)
	})
	if in.Diff {
		plan.Diff = jobspec.Diff(old, state.WithRunTimes(s.Store.Read(), in.Job))
		for _, group := range plan.Diff.TaskGroups {
			group.Updates = describeUpdates(model.Value(plan.Annotations.DesiredTGUpdates[group.Name]))
		}
	}
	return plan, nil
}

// describeUpdates uses the words that Nomad's CLI colours.
func describeUpdates(u model.DesiredUpdates) map[string]uint64 {
	counts := map[string]int{
		"ignore": u.Ignore, "create": u.Place, "destroy": u.Stop, "migrate": u.Migrate, "canary": u.Canary,
		"in-place update": u.InPlaceUpdate, "create/destroy update": u.DestructiveUpdate,
	}
	updates := map[string]uint64{}
	for kind, count := range counts {
		if count > 0 {
			updates[kind] = uint64(count)
		}
	}
	return updates
}

func (s *Server) explainJob(r *request) (*model.Why, error) {
	job, err := findJob(r, s.Store.Read())
	if err != nil {
		return nil, err
	}
	if r.Flag("only_position") { // for lists, since an explanation takes time for each node
		why := &model.Why{Namespace: job.Key().Namespace, JobID: job.Key().ID}
		err := s.Leader.Consult(r.Context(), func(s *scheduler.Scheduler, _ state.Scheduling) { why.Position, why.InLine = s.Position(job.Key()) })
		why.Waiting = why.Position > 0
		return why, err
	}
	why, err := s.Leader.Why(r.Context(), job.Key())
	if err != nil {
		return nil, err
	}
	if why == nil {
		return nil, httpapi.NotFound("job")
	}
	explainNodes(s.Store.Read(), job, why)
	return hideOtherJobs(r, why), nil
}
