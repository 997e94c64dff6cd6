package slurm

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"

	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
)

// This file reads and writes Slurm's spellings of times and sizes.

const day = 24 * time.Hour

var durationPattern = lazyregexp.New(`^(?:(\d{1,4})-)?(\d{1,7})(?::(\d{1,7}))?(?::(\d{1,7}))?$`)

// parseLimit reads minutes, M:S, H:M:S, D-H, D-H:M or D-H:M:S. Zero is no limit.
func parseLimit(text string) (time.Duration, error) {
	if text == "-1" || strings.EqualFold(text, "unlimited") || strings.EqualFold(text, "infinite") {
		return 0, nil
	}
	parts := durationPattern.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%q is not a time such as 90, 2:30:00 or 1-12", text)
	}
	units := []time.Duration{day, time.Hour, time.Minute, time.Second}
	if parts[1] == "" && parts[4] == "" {
		units = []time.Duration{0, time.Minute, time.Second, 0}
	}
	var seconds int64
	for i, unit := range units {
		n, _ := strconv.ParseInt(parts[i+1], 10, 64) // an absent part is zero
		seconds += n * int64(unit/time.Second)
	}
	if seconds > int64(100*365*day/time.Second) {
		return 0, fmt.Errorf("%q is more than a century", text)
	}
	return time.Duration(seconds) * time.Second, nil
}

// clock writes a duration as sacct and scontrol do: [D-]HH:MM:SS.
func clock(d time.Duration) string {
	text := fmt.Sprintf("%02d:%02d:%02d", d%day/time.Hour, d%time.Hour/time.Minute, d%time.Minute/time.Second)
	if d >= day {
		return fmt.Sprintf("%d-%s", d/day, text)
	}
	return text
}

// shortClock writes a duration as squeue does, without leading zeros.
func shortClock(d time.Duration) string {
	if d < time.Hour {
		return fmt.Sprintf("%d:%02d", d/time.Minute, d%time.Minute/time.Second)
	}
	return strings.TrimPrefix(clock(d), "0")
}

func limitText(d time.Duration, write func(time.Duration) string) string {
	if d == 0 {
		return "UNLIMITED"
	}
	return write(d)
}

const timeLayout = "2006-01-02T15:04:05"

func timeText(t time.Time, unknown string) string {
	if t.IsZero() {
		return unknown
	}
	return formatTime(t.Local(), os.Getenv("SLURM_TIME_FORMAT"), time.Now())
}

// formatTime obeys SLURM_TIME_FORMAT, which is "standard", "relative" or a format of strftime, such as %s.
func formatTime(t time.Time, format string, now time.Time) string {
	switch format {
	case "", "standard":
		return t.Format(timeLayout)
	case "relative":
		return t.Format(relativeLayout(t, now))
	}
	return strftime.Format(format, t)
}

// relativeLayout leaves out what a time has in common with now.
func relativeLayout(t, now time.Time) string {
	switch days := t.YearDay() - now.YearDay(); {
	case t.Year() != now.Year():
		return "2 Jan 2006"
	case days == 0:
		return "15:04:05"
	case days == -1:
		return "Ystday 15:04"
	case days == 1:
		return "Tomorr 15:04"
	case days > 1 && days < 7:
		return "Mon 15:04"
	}
	return "2 Jan 15:04"
}

var (
	relativeTime = lazyregexp.New(`^now(?:([+-]\d{1,9})\s*(second|minute|hour|day|week)?s?)?$`)
	relativeUnit = map[string]time.Duration{"": time.Second, "second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": day, "week": 7 * day}
	namedTimes   = map[string]string{"midnight": "00:00", "elevenses": "11:00", "noon": "12:00", "fika": "15:00", "teatime": "16:00"}
)

// parseTime reads a date, a time of day or "now+2hours". With ahead, a time of day that has passed is tomorrow's.
func parseTime(text string, now time.Time, ahead bool) (time.Time, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if parts := relativeTime.FindStringSubmatch(word); parts != nil {
		n, _ := strconv.ParseInt(parts[1], 10, 64) // "now" alone is zero
		return time.Unix(now.Unix()+n*int64(relativeUnit[parts[2]]/time.Second), 0), nil
	}
	on := func(days int, at time.Time) time.Time {
		return time.Date(now.Year(), now.Month(), now.Day()+days, at.Hour(), at.Minute(), at.Second(), 0, now.Location())
	}
	if days, found := map[string]int{"today": 0, "tomorrow": 1}[word]; found {
		return on(days, time.Time{}), nil
	}
	if named, found := namedTimes[word]; found {
		word = named
	}
	word = strings.ToUpper(word)
	for _, layout := range []string{"15:04", "15:04:05", "3:04PM", "3:04 PM", "3PM"} {
		if at, err := time.Parse(layout, word); err == nil && ahead && on(0, at).Before(now) {
			return on(1, at), nil
		} else if err == nil {
			return on(0, at), nil
		}
	}
	for _, layout := range []string{timeLayout, "2006-01-02T15:04", "2006-01-02", "01/02/06", "01.02.06", "010206", "01/02/06-15:04", "01/02/06-15:04:05"} {
		if at, err := time.ParseInLocation(layout, word, now.Location()); err == nil {
			return at, nil
		}
	}
	for _, layout := range []string{"0102", "01/02", "01.02", "01/02-15:04", "01/02-15:04:05"} { // of this year
		if at, err := time.ParseInLocation("2006 "+layout, now.Format("2006 ")+word, now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time such as 16:00, now+1hour or 2030-01-31T18:00", text)
}

var memoryPattern = lazyregexp.New(`^(?i)(\d{1,9})(?:([KMGT])B?)?$`)

// parseMemory returns MB, which is also the unit of a bare number.
func parseMemory(text string) (int, error) {
	parts := memoryPattern.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%q is not a size such as 500M or 16G", text)
	}
	n, _ := strconv.Atoi(parts[1])
	megabytes := map[string]int{"K": (n + 1023) >> 10, "": n, "M": n, "G": n << 10, "T": n << 20}[strings.ToUpper(parts[2])]
	if megabytes >= 1<<31 {
		return 0, fmt.Errorf("%q is more than 2047T", text)
	}
	return megabytes, nil
}

func memoryText(megabytes int) string {
	if megabytes > 0 && megabytes%1024 == 0 {
		return strconv.Itoa(megabytes/1024) + "G"
	}
	return strconv.Itoa(megabytes) + "M"
}
