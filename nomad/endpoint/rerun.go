package endpoint

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/format/codec"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Running a job again and extending it both make a version from the stored one. That goes through
// [Server.admit] like any other, so today's rights and limits apply to it.

func (s *Server) rerunJob(r *request, in *model.JobRerunRequest) (*model.JobResponse, error) {
	key := model.JobKey{Namespace: r.Namespace, ID: in.JobID}
	if err := r.Permit(key.Namespace); err != nil && !r.ACL.Allows(key.Namespace, acl.OwnJobs) {
		return nil, err
	}
	if in.JobID == "" || strings.ContainsFunc(key.String(), unicode.IsControl) {
		return nil, httpapi.BadRequest("JobID must be a job's whole ID")
	}
	last, index, err := s.lastVersion(key)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(r.PermitJob(last.Spec), s.checkOpen(r)); err != nil {
		return nil, err
	}
	if !last.Spec.Type.RunsOnce() || last.Spec.IsParent() {
		return nil, httpapi.BadRequest(`job %q is not batch work that finishes; "nomad job start" starts a stopped job`, key.ID)
	}
	job, err := copyOf(last.Spec)
	if err != nil {
		return nil, err
	}
	job.Stop = false
	if index == 0 && job.RunsAs != "" { // it will be a new job, and the caller's
		if job.Owner != "" && !r.ACL.Owns(job) {
			return nil, fmt.Errorf("%w: job %q has been collected, so only its owner, %s, can run it again", acl.ErrDenied, key.ID, job.Owner)
		}
		if job.SecretEnv, err = s.Keys.OpenEnv(r.Context(), job); err != nil {
			return nil, err
		}
	}
	warnings, err := s.readmit(r, job)
	if err != nil {
		return nil, err
	}
	reply, err := s.storeJob(r, job, state.RegisterJob{
		Job: job, Submission: last.Submission, EnforceIndex: &index, Rerun: &state.Rerun{OnlyFailed: in.OnlyFailed},
	})
	reply.Warnings = bullets(warnings)
	return reply, err
}

// lastVersion returns a job's newest version and its JobModifyIndex, which is zero if the job has been collected.
func (s *Server) lastVersion(key model.JobKey) (*jobstate.Version, uint64, error) {
	if job := state.Job(s.Store.Read(), key); job != nil {
		return &job.Versions[0], job.Spec().JobModifyIndex, nil
	}
	version, err := s.History.CollectedJob(key)
	if version == nil && err == nil {
		err = httpapi.NotFound("job")
	}
	return version, 0, err
}

// copyOf returns a job that shares nothing with the stored one.
func copyOf(stored *model.Job) (*model.Job, error) {
	data, err := codec.Encoding.Marshal(stored)
	if err != nil {
		return nil, err
	}
	job := new(model.Job)
	return job, codec.Decoding.Unmarshal(data, job)
}

// readmit is admit for a copy of a stored version. A child keeps what its parent gave it.
func (s *Server) readmit(r *request, job *model.Job) ([]string, error) {
	was := *job
	warnings, err := s.admit(r, job, Envelope{}, jobspec.ValidateUpTo)
	job.ParentID, job.Dispatched, job.Payload = was.ParentID, was.Dispatched, was.Payload
	return warnings, err
}

// maxExtension keeps the sum of a limit and its extension far from overflowing.
const maxExtension = 365 * 24 * time.Hour

func (s *Server) extendJob(r *request, in *model.JobExtendRequest) (*model.JobResponse, error) {
	stored, err := findJob(r, s.Store.Read())
	if err != nil {
		return nil, err
	}
	if in.By <= 0 || in.By > maxExtension {
		return nil, httpapi.BadRequest("the extension must be more than nothing, and at most a year")
	}
	job, err := copyOf(stored.Spec())
	if err != nil {
		return nil, err
	}
	if !raiseLimits(job, in.By) {
		return nil, httpapi.BadRequest("job %q has no time limit to extend", job.ID)
	}
	warnings, err := s.readmit(r, job)
	if err != nil {
		return nil, err
	}
	if stored.Live > 0 && !job.Dispatched {
		if err := s.checkKeepsRunning(r, job); err != nil {
			return nil, err
		}
	}
	text, err := s.restate(r, stored, job)
	if err != nil {
		return nil, err
	}
	reply, err := s.changeJob(r, job.Key(), state.RegisterJob{Job: job, Submission: text, EnforceIndex: &stored.Spec().JobModifyIndex, WhileLive: true})
	reply.Warnings = bullets(warnings)
	return reply, err
}

// raiseLimits reports whether the job has any time limit.
func raiseLimits(job *model.Job, by time.Duration) (limited bool) {
	if job.MaxExecutionTime > 0 {
		job.MaxExecutionTime += by
		limited = true
	}
	for _, group := range job.TaskGroups {
		if group.MaxRunDuration != nil {
			*group.MaxRunDuration += by
			limited = true
		}
	}
	return limited
}

// checkKeepsRunning refuses a version under which the job's members would be stopped. That is the
// fate of one which was let ahead of another job on the strength of its limit.
func (s *Server) checkKeepsRunning(r *request, job *model.Job) error {
	plan, err := s.Leader.Plan(r.Context(), job)
	if err != nil {
		return err
	}
	for _, changes := range plan.Annotations.DesiredTGUpdates {
		if changes.Stop+changes.DestructiveUpdate > 0 {
			return httpapi.BadRequest("job %q keeps its limit: with a later one it would be stopped, since it would delay a job that it passed in line", job.ID)
		}
	}
	return nil
}

// runTimes returns when a job's oldest running member started, and when the last reaches its time
// limit. Either is zero if there is no such time.
func runTimes(tx state.ReadTx, job *jobstate.Record) (since, endsBy time.Time) {
	if job.Live == 0 {
		return since, endsBy
	}
	w, unlimited := model.Value(state.Workload(tx, job.Key())), false
	for a := range state.AllocsOfJob(tx, job.Key()) {
		group := job.Spec().Group(a.TaskGroup)
		if !a.Live() || a.StartTime == 0 || group == nil {
			continue
		}
		start := cmp.Or(model.Value(w.Gang).StartedAt, time.Unix(0, a.StartTime))
		if since.IsZero() || start.Before(since) {
			since = start
		}
		unlimited = unlimited || group.MaxRunDuration == nil
		if end := start.Add(model.Value(group.MaxRunDuration)); end.After(endsBy) {
			endsBy = end
		}
	}
	if unlimited {
		endsBy = time.Time{}
	}
	if allowed := job.Spec().MaxExecutionTime; allowed > 0 && w.Phase == model.WorkloadAdmitted {
		if end := w.Admission.AdmittedAt.Add(allowed - w.RunTime); endsBy.IsZero() || end.Before(endsBy) {
			endsBy = end
		}
	}
	return since, endsBy
}
