package state

import (
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
)

const maxJobVersions = 6

// addVersion makes spec, which it takes over, the job's current version. With
// rerun, a job that was over starts afresh.
func (tx *Txn) addVersion(spec *model.Job, submission *model.JobSubmission, rerun bool) *jobstate.Record {
	spec.Version, spec.SubmitTime, spec.JobModifyIndex = 0, tx.now.UnixNano(), tx.Index()
	tx.attribute(spec)
	tx.groups.share(spec)
	job := tx.editJob(spec.Key())
	tx.number(spec, job)
	awaitsOthers := job != nil && !sameDependencies(job.Spec(), spec) && tx.canStillWait(job)
	if job == nil {
		job = &jobstate.Record{CreateIndex: tx.Index(), Groups: map[string]model.TaskGroupSummary{}}
		tx.stageJob(spec.Key(), job)
		tx.failHopelessDependents(spec)
	} else {
		spec.Version = job.Spec().Version + 1
		tx.cancelDeployment(job, spec)
		rerun = rerun && (job.Status == model.JobDead || job.Halted())
		job.Restarted = restartedGroups(job, spec, tx.Index())
		if !spec.Stop {
			job.Result = ""
			if job.Verdict == "" {
				job.Reason = ""
			}
		}
	}
	spec.CreateIndex, spec.ModifyIndex = job.CreateIndex, tx.Index()
	job.Versions = keptVersions(jobstate.Version{Spec: spec, Submission: submission}, job.Versions)
	if rerun && !spec.Stop {
		job.RunIndex, job.LastLaunch = tx.Index(), tx.now
		job.Restarted, job.Stopped = nil, nil
		job.Verdict, job.Reason = "", ""
	}
	job.DoneElsewhere = job.StillCounted(job.DoneElsewhere, tx.Index()-1) // they ran before this version
	if rerun || len(job.Awaiting) > 0 || awaitsOthers {
		tx.awaitDependencies(job)
	}
	job.Deferred = tx.defers(job)
	for _, g := range spec.TaskGroups {
		if _, counted := job.Groups[g.Name]; !counted {
			job.Groups[g.Name] = model.TaskGroupSummary{}
		}
	}
	maps.DeleteFunc(job.Groups, func(name string, counts model.TaskGroupSummary) bool {
		return spec.Group(name) == nil && counts.Starting+counts.Running+counts.Unknown == 0
	})
	tx.submitWorkload(job)
	return job
}

func restartedGroups(job *jobstate.Record, spec *model.Job, index uint64) map[string]uint64 {
	restarted := map[string]uint64{}
	for _, g := range spec.TaskGroups {
		if job.Spec().Group(g.Name) == nil || jobspec.NeedsRestart(job.Spec(), spec, g.Name) {
			restarted[g.Name] = index
		} else if since := job.Restarted[g.Name]; since > 0 {
			restarted[g.Name] = since
		}
	}
	if len(restarted) == 0 {
		return nil
	}
	return restarted
}

// keptVersions keeps the versions that have a tag, and the newest of the others. The latest
// stable one is among those however old it is, since it is the one to revert to.
func keptVersions(newest jobstate.Version, older []jobstate.Version) []jobstate.Version {
	versions := append([]jobstate.Version{newest}, older...)
	stable := slices.IndexFunc(versions, func(v jobstate.Version) bool { return v.Stable })
	surplus := -maxJobVersions
	for _, v := range versions {
		if v.Tag == nil {
			surplus++
		}
	}
	for i := len(versions) - 1; surplus > 0; i-- {
		if versions[i].Tag == nil && i != stable {
			versions = slices.Delete(versions, i, i+1)
			surplus--
		}
	}
	return versions
}
