// Package timespan reads and writes lengths of time, in the same way for the command line and the web UI.
package timespan

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var daysAndRest = regexp.MustCompile(`^(\d{1,4})([dw])(.*)$`)

// Parse reads a length of time such as "90m", "72h", "3d12h" or "2w".
func Parse(text string) (time.Duration, error) {
	rest, days := strings.ToLower(strings.TrimSpace(text)), 0
	if parts := daysAndRest.FindStringSubmatch(rest); parts != nil {
		days, _ = strconv.Atoi(parts[1]) // it is four digits at most
		if parts[2] == "w" {
			days *= 7
		}
		rest = "0s" + parts[3]
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a length of time such as 90m, 72h or 3d", text)
	}
	return time.Duration(days)*day + d, nil
}

// Format writes a length of time in its two largest units.
func Format(d time.Duration) string {
	switch {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return strings.TrimSuffix(d.Truncate(time.Minute).String(), "0s")
	}
	return d.Truncate(time.Second).String()
}
