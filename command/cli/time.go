package cli

import (
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/internal/format/timespan"
)

// ParseDuration reads a length of time such as "90m", "72h", "3d12h" or "2w".
func ParseDuration(text string) (time.Duration, error) { return timespan.Parse(text) }

// Span renders a duration in its two largest units.
func Span(d time.Duration) string { return timespan.Format(d) }

var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly, "2006-01",
}

// ParseTime reads a month, a date, or a date and a time. One that names no zone is in the zone given.
func ParseTime(text string, zone *time.Location) (t time.Time, ok bool) {
	text = strings.Join(strings.Fields(strings.ToUpper(text)), "T")
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
