// Package spending keeps what one user has used in one queue, by day. The state machine
// writes it as allocations start and end, and the scheduler reads it for budgets and fair share.
//
// Amounts are whole numbers, so every replica has the same, and a run that is corrected
// can be taken back exactly.
package spending

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

const (
	secondsPerDay = 24 * 60 * 60
	// keptDays covers the longest period of a budget.
	keptDays = 93
	// scale turns cores, GiB and devices into whole numbers.
	scale = 1000
)

// Amounts are in thousandths of a core ("cpu"), a GiB ("memory") or a device ("vendor/type/model").
type Amounts map[string]int64

// AmountsOf returns what an allocation that has an account holds.
func AmountsOf(a *model.Allocation) Amounts {
	held := a.AllocatedResources
	amounts := Amounts{
		model.ResourceCPU:    int64(math.Round(held.Cores(a.Account.CoreMHz) * scale)),
		model.ResourceMemory: int64(held.MemoryMB()) * scale / 1024,
	}
	for name, count := range held.Devices() {
		amounts[name] = int64(count) * scale
	}
	return amounts
}

// plus returns a new sum.
func (a Amounts) plus(other Amounts, times int64) Amounts {
	sum := make(Amounts, len(a))
	maps.Copy(sum, a)
	for name, amount := range other {
		sum[name] += times * amount
		if sum[name] == 0 {
			delete(sum, name)
		}
	}
	return sum
}

// of adds up all that a resource covers, in whole units.
func (a Amounts) of(resource string) float64 {
	var sum int64
	for name, amount := range a {
		if model.ResourceCovers(resource, name) {
			sum += amount
		}
	}
	return float64(sum) / scale
}

// Record is one user's spending in one queue.
type Record struct {
	Queue, User string
	// Days has all that was used until At, in Unix seconds. Running is what has been in use since.
	Days    []Day
	At      int64
	Running Amounts `cbor:",omitempty"`
}

// Day is what was used on one day of UTC, as amounts times seconds.
type Day struct {
	// Start is in Unix seconds.
	Start int64
	Used  Amounts
}

func dayOf(seconds int64) int64 { return seconds - seconds%secondsPerDay }

// AsOf returns a copy that may be changed, and that is up to date.
func (r Record) AsOf(now time.Time) *Record {
	from := r.At
	r.At = max(r.At, now.Unix())
	r.Days = slices.DeleteFunc(slices.Clone(r.Days), func(d Day) bool { return d.Start < r.firstKeptDay() })
	if len(r.Running) > 0 {
		r.use(r.Running, from, r.At, +1)
	}
	return &r
}

func (r *Record) firstKeptDay() int64 { return dayOf(r.At) - keptDays*secondsPerDay }

// Count adds a run to a record from [Record.AsOf], or with a sign of -1 takes it back.
func (r *Record) Count(amounts Amounts, run model.Span, sign int64) {
	if run.Start == 0 {
		return
	}
	end := run.End / int64(time.Second)
	if run.End == 0 {
		end = r.At
		r.Running = r.Running.plus(amounts, sign)
	}
	r.use(amounts, run.Start/int64(time.Second), end, sign)
}

func (r *Record) use(amounts Amounts, from, until, sign int64) {
	for from = max(from, r.firstKeptDay()); from < until; from = dayOf(from) + secondsPerDay {
		start := dayOf(from)
		i, found := slices.BinarySearchFunc(r.Days, start, func(d Day, start int64) int { return int(d.Start - start) })
		if !found {
			r.Days = slices.Insert(r.Days, i, Day{Start: start})
		}
		r.Days[i].Used = r.Days[i].Used.plus(amounts, sign*(min(until, start+secondsPerDay)-from))
	}
}

// Hours returns how much of a resource was used from a midnight until now. The record may be nil.
func (r *Record) Hours(resource string, since, now time.Time) float64 {
	return r.weighted(resource, since.Unix(), now, func(int64) float64 { return 1 })
}

// DecayedHours returns how much of a resource has been used, each day counting for less
// by its age. The record may be nil.
func (r *Record) DecayedHours(resource string, halfLife time.Duration, now time.Time) float64 {
	today := dayOf(now.Unix())
	return r.weighted(resource, today-keptDays*secondsPerDay, now, func(day int64) float64 {
		return math.Exp2(float64(min(day-today, 0)) / halfLife.Seconds())
	})
}

func (r *Record) weighted(resource string, since int64, now time.Time, weight func(day int64) float64) float64 {
	if r == nil {
		return 0
	}
	var seconds float64
	for _, d := range r.Days {
		if d.Start >= since {
			seconds += weight(d.Start) * d.Used.of(resource)
		}
	}
	running := r.Running.of(resource)
	for from := max(r.At, since); running > 0 && from < now.Unix(); from = dayOf(from) + secondsPerDay {
		seconds += weight(dayOf(from)) * running * float64(min(now.Unix(), dayOf(from)+secondsPerDay)-from)
	}
	return seconds / 3600
}
