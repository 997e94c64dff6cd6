package leader

import (
	"strconv"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/cron"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const periodicInfix = "/periodic-"

// Launch is the [Step] that starts the children of periodic jobs. Launches that
// were missed while there was no leader are made up for with one.
func Launch(tx state.ReadTx, now time.Time) (due []state.Command, next time.Time) {
	for job := range state.PeriodicJobs(tx) {
		spec := job.Spec()
		// A new schedule says nothing of the time before it was submitted.
		since := time.Unix(0, max(job.LastLaunch.UnixNano(), spec.SubmitTime))
		at := cron.NextLaunch(spec, since)
		if at.IsZero() || at.After(now) {
			next = sooner(next, at)
			continue
		}
		launch := LaunchAt(job, at)
		launch.Due = now
		if spec.Periodic.ProhibitOverlap && hasRunningChild(tx, job.Key()) {
			launch.ChildID = ""
		}
		due, next = append(due, launch), sooner(next, cron.NextLaunch(spec, now))
	}
	return due, next
}

// LaunchAt returns the command that starts the child of a periodic job for that second.
func LaunchAt(job *jobstate.Record, at time.Time) state.LaunchJob {
	return state.LaunchJob{
		Parent: job.Key(), ParentIndex: job.Spec().JobModifyIndex,
		ChildID: job.Spec().ID + periodicInfix + strconv.FormatInt(at.Unix(), 10),
	}
}

func hasRunningChild(tx state.ReadTx, parent model.JobKey) bool {
	for child := range state.Jobs.Prefix(tx, state.Key(parent.Namespace, parent.ID+periodicInfix)) {
		if child.Spec().ParentID == parent.ID && (child.Status != model.JobDead || child.Unended > 0) {
			return true
		}
	}
	return false
}
