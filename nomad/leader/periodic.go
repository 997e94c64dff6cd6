package leader

import (
	"strconv"
	"time"

	"github.com/hashicorp/cronexpr"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/jobstate"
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
		at := NextLaunch(spec, since)
		if at.IsZero() || at.After(now) {
			next = sooner(next, at)
			continue
		}
		launch := LaunchAt(job, at)
		launch.Due = now
		if spec.Periodic.ProhibitOverlap && hasRunningChild(tx, job.Key()) {
			launch.ChildID = ""
		}
		due, next = append(due, launch), sooner(next, NextLaunch(spec, now))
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

// NextLaunch returns when a valid job is first due after the given time, or zero if never.
func NextLaunch(job *model.Job, after time.Time) (next time.Time) {
	periodic := job.Periodic
	if periodic == nil || !*periodic.Enabled || job.IsParameterized() {
		return next
	}
	zone, err := time.LoadLocation(periodic.TimeZone)
	if err != nil {
		return next
	}
	for _, spec := range append([]string{periodic.Spec}, periodic.Specs...) {
		if cron, err := cronexpr.Parse(spec); err == nil {
			next = sooner(next, nextOnClock(cron, after.In(zone)))
		}
	}
	return next
}

// nextOnClock follows cron(8) across daylight saving. A schedule that fires at
// least hourly goes by elapsed time. Any other runs once on each day that it
// names: as the clocks jump if its time is skipped, and not again if it repeats.
func nextOnClock(cron *cronexpr.Expression, after time.Time) time.Time {
	// Each round looks within one stretch of time that has a single offset.
	for stretch := after; ; {
		start, end := stretch.ZoneBounds()
		_, offset := stretch.Zone()
		_, offsetBefore := start.Add(-time.Second).Zone()
		at := cron.Next(after.In(time.FixedZone("", offset)))
		if at.IsZero() {
			return at
		}
		following := cron.Next(at)
		byDay := following.IsZero() || following.Sub(at) > time.Hour

		if repeated := time.Duration(offsetBefore-offset) * time.Second; byDay && !start.IsZero() && at.Before(start.Add(repeated)) {
			after = at
			continue
		}
		if end.IsZero() || at.Before(end) {
			return at.In(stretch.Location())
		}
		_, offsetAfter := end.Zone()
		if skipped := time.Duration(offsetAfter-offset) * time.Second; byDay && at.Before(end.Add(skipped)) {
			return end
		}
		stretch, after = end, end.Add(-time.Second)
	}
}
