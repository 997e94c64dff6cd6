// Package cron says when a periodic job is due.
package cron

import (
	"time"

	"github.com/hashicorp/cronexpr"

	"github.com/caravan-scheduler/nomad/api/model"
)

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
		cron, err := cronexpr.Parse(spec)
		if err != nil {
			continue
		}
		if at := nextOnClock(cron, after.In(zone)); next.IsZero() || !at.IsZero() && at.Before(next) {
			next = at
		}
	}
	return next
}

// nextOnClock follows cron(8) across daylight saving. A schedule that fires in every hour
// of the day goes by elapsed time. Any other runs once for each time that it names: as
// the clocks jump if that time is skipped, and not again if it repeats.
func nextOnClock(cron *cronexpr.Expression, after time.Time) time.Time {
	// Each round looks within one stretch of time that has a single offset from UTC.
	for within := after; ; {
		start, end := stretchOf(within)
		offset := offsetAt(within)
		at := cron.Next(after.In(time.FixedZone("", int(offset.Seconds()))))
		if at.IsZero() {
			return at
		}
		// If the clocks went back at the start, they show the same times again until repeatEnd.
		repeatEnd := start.Add(offsetAt(start.Add(-time.Second)) - offset)
		if !start.IsZero() && at.Before(repeatEnd) && !firesEveryHour(cron, at) {
			after = repeatEnd.Add(-time.Second)
			continue
		}
		if end.IsZero() || at.Before(end) {
			return at.In(within.Location())
		}
		// If they go forward at the end, they never show the times until gapEnd.
		gapEnd := end.Add(offsetAt(end) - offset)
		if at.Before(gapEnd) && !firesEveryHour(cron, at) {
			return end
		}
		within, after = end, end.Add(-time.Second)
	}
}

// stretchOf returns a span around t in which the offset does not change. A zero time is an open end.
func stretchOf(t time.Time) (start, end time.Time) {
	start, end = t.ZoneBounds()
	// Past a zone file's last transition Go ends each year after 365 days, so on
	// 31 December of a leap year the end that it gives has passed already.
	if !end.IsZero() && !end.After(t) {
		end = time.Date(t.UTC().Year()+1, time.January, 1, 0, 0, 0, 0, time.UTC).In(t.Location())
	}
	return start, end
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// firesEveryHour reports whether a schedule names all 24 hours of the day of t, whose zone is fixed.
func firesEveryHour(cron *cronexpr.Expression, t time.Time) bool {
	for hour := range 24 {
		start := time.Date(t.Year(), t.Month(), t.Day(), hour, 0, 0, 0, t.Location())
		at := cron.Next(start.Add(-time.Second))
		if at.IsZero() || at.Sub(start) >= time.Hour {
			return false
		}
	}
	return true
}
