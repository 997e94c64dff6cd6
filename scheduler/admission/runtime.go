package admission

import (
	"cmp"
	"math"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// unbounded is the run time of a job that has no limit.
const unbounded = time.Duration(math.MaxInt64)

// RunTime returns the longest that one run of a job, at its full width, holds its room.
func RunTime(spec *model.Job) time.Duration { return runTime(spec, nil, false) }

// runTime returns the longest that a job holds the room that it was granted. A batch
// job with fewer members than its count takes several turns. With yields, other jobs
// wait in its cohort tree, so an array without a floor gives its room back after one.
func runTime(spec *model.Job, granted []model.AdmittedGroup, yields bool) time.Duration {
	var run, stop time.Duration
	for _, g := range spec.TaskGroups {
		stop = max(stop, g.StopTime())
		if *g.Count == 0 || spec.Gang != nil && spec.Gang.IsHelper(g.Name) {
			continue
		}
		turns := time.Duration(turnsOf(spec, g, granted, yields))
		if g.MaxRunDuration == nil || *g.MaxRunDuration+stop > unbounded/2/turns {
			run = unbounded
		} else {
			run = max(run, turns*(*g.MaxRunDuration+stop)-stop)
		}
	}
	if spec.MaxExecutionTime > 0 {
		run = min(run, spec.MaxExecutionTime)
	}
	if run == unbounded {
		return unbounded
	}
	return run + stop
}

func turnsOf(spec *model.Job, g *model.TaskGroup, granted []model.AdmittedGroup, yields bool) int {
	width := cmp.Or(model.Value(g.Parallelism), *g.Count)
	for _, has := range granted {
		switch {
		case has.Name != g.Name || spec.Gang != nil:
		case has.Floor == 1 && yields:
			return 1
		case has.Floor > 0 && yields:
			width = has.Floor
		case has.Floor > 0:
			width = max(has.Count, 1)
		case has.Limit > 0:
			width = min(width, has.Limit)
		}
	}
	return 1 + (*g.Count-1)/width
}

// endOf returns when a holder will have given up its room, or zero if it has no limit. spec is
// nil if its job has been purged. With yields, it is a job of its own cohort tree that waits.
func endOf(spec *model.Job, w *model.Workload, yields bool, now time.Time) time.Time {
	if spec == nil {
		return now
	}
	run := runTime(spec, w.Admission.Groups, yields)
	if run == unbounded {
		return time.Time{}
	}
	start := cmp.Or(w.Admission.AdmittedAt, now)
	if w.Gang != nil && w.Gang.StartedAt.After(start) {
		start = w.Gang.StartedAt
	}
	if yields && w.Admission.LastStart.After(start) {
		start = w.Admission.LastStart
	}
	return start.Add(run)
}
