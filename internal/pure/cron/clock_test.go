package cron

import (
	"archive/zip"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/cronexpr"
)

// everyZone returns the zones of the Go distribution, without those that are another's alias.
// The binary embeds the same files.
func everyZone(t *testing.T) (zones []*time.Location) {
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	archive, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	seen := map[uint32]bool{}
	for _, file := range archive.File {
		if seen[file.CRC32] {
			continue
		}
		seen[file.CRC32] = true
		data, err := fs.ReadFile(archive, file.Name)
		if err != nil {
			t.Fatal(err)
		}
		zone, err := time.LoadLocationFromTZData(file.Name, data)
		if err != nil {
			t.Fatal(err)
		}
		zones = append(zones, zone)
	}
	if len(zones) < 300 {
		t.Fatalf("found only %d zones", len(zones))
	}
	return zones
}

func TestEveryZoneHasEveryNewYear(t *testing.T) {
	cron := cronexpr.MustParse("0 0 1 1 *")
	for _, zone := range everyZone(t) {
		at := time.Date(2026, time.June, 1, 0, 0, 0, 0, zone)
		for year := 2027; year < 2100; year++ {
			at = nextOnClock(cron, at)
			if want := time.Date(year, time.January, 1, 0, 0, 0, 0, zone); !at.Equal(want) {
				t.Fatalf("%s: got %v, want %v", zone, at, want)
			}
		}
	}
}

// schedule is a cron expression, and the same as a test of the clock.
type schedule struct {
	cron   string
	hourly bool
	names  func(hour, minute int) bool
}

const tick = 15 * time.Minute

// watchClock lists launches as a daemon would that reads the clock at every tick.
func (s schedule) watchClock(from, until time.Time) (launches []time.Time) {
	wall := func(t time.Time) time.Time { return t.UTC().Add(offsetAt(t)) }
	latest := wall(from)
	for now := from.Add(tick); !now.After(until); now = now.Add(tick) {
		fires := s.hourly && s.names(now.Hour(), now.Minute())
		for latest.Before(wall(now)) {
			latest = latest.Add(tick)
			fires = fires || !s.hourly && s.names(latest.Hour(), latest.Minute())
		}
		if fires {
			launches = append(launches, now)
		}
	}
	return launches
}

func TestEveryChangeOfTheClocksInEveryZone(t *testing.T) {
	schedules := []schedule{
		{"30 * * * *", true, func(_, minute int) bool { return minute == 30 }},
		{"0,30 2 * * *", false, func(hour, minute int) bool { return hour == 2 && minute%30 == 0 }},
		{"45 23,0-3 * * *", false, func(hour, minute int) bool { return (hour == 23 || hour <= 3) && minute == 45 }},
		{"0 0 * * *", false, func(hour, minute int) bool { return hour == 0 && minute == 0 }},
	}
	changes := 0
	for _, zone := range everyZone(t) {
		for day := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).In(zone); day.Year() < 2042; day = day.Add(24 * time.Hour) {
			if offsetAt(day) == offsetAt(day.Add(24*time.Hour)) {
				continue
			}
			changes++
			from, until := day.Add(-3*time.Hour), day.Add(27*time.Hour)
			for _, s := range schedules {
				cron := cronexpr.MustParse(s.cron)
				var got []time.Time
				for at := nextOnClock(cron, from); !at.After(until); at = nextOnClock(cron, at) {
					got = append(got, at)
				}
				if want := s.watchClock(from, until); !slices.EqualFunc(got, want, time.Time.Equal) {
					t.Fatalf("%q in %s:\n got %v\nwant %v", s.cron, zone, got, want)
				}
			}
		}
	}
	if changes < 2000 {
		t.Fatalf("saw only %d changes", changes)
	}
}
