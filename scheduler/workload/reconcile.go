package workload

import (
	"cmp"
	"maps"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
)

// Reconcile is [reconcile.Job] for a job that runs only as far as its workload allows.
// The members of an admitted gang are decided by package gang instead.
func (l Lifecycle) Reconcile(w *model.Workload, in reconcile.Input) *reconcile.Result {
	switch {
	case w.Dispatching():
		return leaveToWorker(in)
	case in.Job == nil || in.Job.Halted():
		return reconcile.Job(in)
	case w.Phase == model.WorkloadFinished:
		return &reconcile.Result{Stops: withhold(w, in).Stops}
	case w.Phase != model.WorkloadAdmitted:
		return withhold(w, in)
	}
	job := in.Job
	covered := Covered(job, in.Allocs, w.Admission)
	if covered != job.Spec() {
		in.Job = asOf(job, covered)
	}
	versionWaits := covered.JobModifyIndex != job.Spec().JobModifyIndex
	if versionWaits && (covered.Type == model.JobService || !job.Lists(covered)) {
		// While a new version waits for quota, members are replaced as they were, as after a failed deployment.
		in.Deployment = &model.Deployment{JobModifyIndex: covered.JobModifyIndex, Status: model.DeploymentFailed}
	}
	result := reconcile.Job(in)
	if versionWaits {
		result.Updates = nil
	}
	if HoldsMembersBack(w) {
		result.Releases = nil
	}
	withholdCanaries(result, w.Admission, in)
	l.withholdEarlierVersions(result, w.Admission, covered)
	return result
}

// withholdEarlierVersions takes out the requests for members that would come back at an earlier version
// which the admission does not cover, such as one from before the job joined its queue. Those members
// wait until the deployment is promoted, or the job is changed.
func (l Lifecycle) withholdEarlierVersions(result *reconcile.Result, held *model.Admission, admitted *model.Job) {
	covered := result.Requests[:0]
	for _, request := range result.Requests {
		if request.Spec.JobModifyIndex == admitted.JobModifyIndex || l.covers(held, request.Group) {
			covered = append(covered, request)
		} else {
			result.Withhold(request)
		}
	}
	result.Requests = covered
}

// covers reports whether a member of one version of a group keeps to the queue's
// max_run_time, and takes no more of any limited resource than it is charged.
func (l Lifecycle) covers(held *model.Admission, group *model.TaskGroup) bool {
	most := model.Value(l.Queues.Queue(held.Queue)).MaxRunTime
	if most > 0 && (group.MaxRunDuration == nil || *group.MaxRunDuration > most) {
		return false
	}
	has := model.Value(held.Group(group.Name))
	for resource, amount := range requests(group) {
		for limited := range has.Flavors {
			if model.ResourceCovers(limited, resource) && amount > has.Requests[resource] {
				return false
			}
		}
	}
	return true
}

// withholdCanaries takes out the requests for canaries that have no quota. A review foresees
// the canaries of an update that restarts members, but not those of one that only moves
// them, as onto the nodes of a flavor. It asks for those once their deployment is stored.
func withholdCanaries(result *reconcile.Result, held *model.Admission, in reconcile.Input) {
	var covered []reconcile.PlacementRequest
	for _, request := range result.Requests {
		group := request.Group
		spare := model.Value(held.Group(group.Name)).Count - *group.Count
		if !request.Canary || request.Node != nil || request.Index < spare {
			covered = append(covered, request)
			continue
		}
		result.Changes[group.Name].Canary--
		stored := model.Value(in.Deployment)
		if _, begun := stored.TaskGroups[group.Name]; !begun || stored.ID != request.DeploymentID {
			result.LacksCanaryQuota = true
		}
	}
	result.Requests = covered
}

// asOf returns a job as if an earlier version, perhaps cut down, were its current
// one. What the members of that version finish counts, so they do not run again.
func asOf(job *jobstate.Record, spec *model.Job) *jobstate.Record {
	then := *job
	then.Versions = append([]jobstate.Version{{Spec: spec}}, job.Versions[1:]...)
	then.Restarted = maps.Clone(job.Restarted)
	for group, at := range job.Restarted {
		if at <= spec.JobModifyIndex || spec.Group(group) == nil {
			continue
		}
		then.Restarted[group] = spec.JobModifyIndex
		for _, v := range job.Versions {
			if v.Spec.JobModifyIndex >= spec.JobModifyIndex {
				continue
			}
			if v.Spec.Group(group) == nil || jobspec.NeedsRestart(v.Spec, spec, group) {
				break
			}
			then.Restarted[group] = v.Spec.JobModifyIndex
		}
	}
	return &then
}

// withhold stops whatever a job has beyond the members of a reserved workload, and counts the rest of it as waiting.
func withhold(w *model.Workload, in reconcile.Input) *reconcile.Result {
	result := &reconcile.Result{Queued: in.Progress.Remaining(in.Job, in.Allocs)}
	for _, a := range in.Allocs {
		switch {
		case !a.Live():
		case w.Phase == model.WorkloadReserved: // held, or running since before the job was queued
			result.Queued[a.TaskGroup]--
		default:
			result.Stops = append(result.Stops, reconcile.Stop{Alloc: a, Reason: cmp.Or(w.Message, "The job waits to be admitted")})
		}
	}
	maps.DeleteFunc(result.Queued, func(_ string, members int) bool { return members <= 0 })
	return result
}

// leaveToWorker is for a job that is sent to another region. It needs no nodes
// here, and while it runs there its counts are mirrored.
func leaveToWorker(in reconcile.Input) *reconcile.Result {
	result := &reconcile.Result{}
	for _, a := range in.Allocs {
		if a.Live() {
			result.Stops = append(result.Stops, reconcile.Stop{Alloc: a, Reason: "The job's queue sends it to another region"})
		}
	}
	switch job := in.Job; {
	case job == nil:
	case job.RemoteStatus != "":
		result.Queued = map[string]int{}
		for name, counts := range job.Groups {
			if counts.Queued > 0 {
				result.Queued[name] = counts.Queued
			}
		}
	case !job.Halted():
		result.Queued = in.Progress.Remaining(job, in.Allocs)
	}
	return result
}
