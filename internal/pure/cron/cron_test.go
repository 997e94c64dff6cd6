package cron

import (
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

func TestLaunchesFollowTheLocalClock(t *testing.T) {
	for _, c := range []struct {
		name, cron, zone, after string
		want                    []string
	}{
		{"zone", "0 9 * * *", "Asia/Kolkata", "2026-01-01T00:00:00Z", []string{"01-01 09:00 +0530", "01-02 09:00 +0530"}},
		{"skipped time", "30 2 * * *", "America/New_York", "2026-03-07T00:00:00Z", []string{"03-07 02:30 -0500", "03-08 03:00 -0400", "03-09 02:30 -0400"}},
		{"repeated time", "30 1 * * *", "America/New_York", "2026-10-31T12:00:00Z", []string{"11-01 01:30 -0400", "11-02 01:30 -0500"}},
		{"hourly, repeated", "30 * * * *", "America/New_York", "2026-11-01T05:00:00Z", []string{"11-01 01:30 -0400", "11-01 01:30 -0500", "11-01 02:30 -0500"}},
		{"hourly, skipped", "30 * * * *", "America/New_York", "2026-03-08T06:00:00Z", []string{"03-08 01:30 -0500", "03-08 03:30 -0400"}},
		{"half an hour", "15 2 * * *", "Australia/Lord_Howe", "2026-10-03T00:00:00Z", []string{"10-04 02:30 +1100", "10-05 02:15 +1100"}},
		{"over several changes", "0 0 29 2 *", "Europe/Berlin", "2026-01-01T00:00:00Z", []string{"02-29 00:00 +0100"}},
		{"never", "0 0 30 2 *", "Europe/Berlin", "2026-01-01T00:00:00Z", []string{"01-01 00:00 +0000"}},
	} {
		job := &model.Job{Periodic: &model.PeriodicConfig{Enabled: new(true), Specs: []string{c.cron}, TimeZone: c.zone}}
		at, err := time.Parse(time.RFC3339, c.after)
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range c.want {
			if at = NextLaunch(job, at); at.Format("01-02 15:04 -0700") != want {
				t.Errorf("%s: launch %d is at %v, want %s", c.name, i, at, want)
			}
		}
	}
}
