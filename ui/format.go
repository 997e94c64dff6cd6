package ui

import (
	"fmt"
	"html/template"
	"math"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/describe"
	"github.com/caravan-scheduler/nomad/internal/format/timespan"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

// formats are the functions that templates write values with.
var formats = template.FuncMap{
	"tone": tone, "moment": momentOf, "amount": amount, "count": count, "percent": percent, "tally": tally, "meter": newMeter,
	"sentence": sentence, "bareTiles": bareTiles, "twoPlaces": twoPlaces, "waiting": waitingMembers,
	"allocStanding": dashboard.AllocStanding, "within": within,
	"verdict": verdict, "problems": model.DescribeHealthProblems, "metrics": describe.Metrics, "tooLarge": describe.TooLarge,
	"bytes":  func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) },
	"number": func(n int) string { return humanize.Comma(int64(n)) },
	"short":  func(id string) string { return id[:min(8, len(id))] },
	"join":   strings.Join,
	"lower":  func(word any) string { return strings.ToLower(fmt.Sprint(word)) },
	"list":   func(items ...string) []string { return items },
}

// tone gives a standing, status or phase its colour.
func tone(word any) string {
	switch fmt.Sprint(word) {
	case "running", "ready", "admitted", "active", "alive", "healthy", "successful":
		return "good"
	case "waiting", "pending", "queued", "reserved", "starting", "initializing", "blocked", "paused",
		"draining", "evicting", "stopping", "resetting", "on hold", "partly on hold", "prefer-avoid", "retry", "leaving":
		return "wait"
	case "failed", "lost", "down", "degraded", "unhealthy", "unknown", "disconnected", "held", "inactive", "avoid", "evict", "rejected", "timed-out", "not answering":
		return "bad"
	case "succeeded", "complete", "finished":
		return "done"
	}
	return "idle"
}

// moment is a time as a page shows it.
type moment struct{ Exact, Relative string }

// momentOf takes a time, or Unix nanoseconds. It returns nil for none.
func momentOf(when any) *moment {
	t, _ := when.(time.Time)
	if nanos, ok := when.(int64); ok && nanos != 0 {
		t = time.Unix(0, nanos)
	}
	if t.IsZero() {
		return nil
	}
	return &moment{t.UTC().Format(time.RFC3339), humanize.Time(t)}
}

// amount writes any kind of number in the unit of a quota's resource.
func amount(resource string, number any) string {
	n := reflect.ValueOf(number).Convert(reflect.TypeFor[float64]()).Float()
	scaled := func(step float64, units ...string) string {
		for ; n >= step && len(units) > 1; units = units[1:] {
			n /= step
		}
		return humanize.Commaf(math.Round(n*10)/10) + " " + units[0]
	}
	switch resource {
	case model.ResourceCPU:
		return scaled(1000, "MHz", "GHz", "THz")
	case model.ResourceMemory, model.ResourceDisk:
		return scaled(1024, "MiB", "GiB", "TiB", "PiB")
	}
	return humanize.Commaf(math.Round(n))
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// plainStart matches a text whose first word is no name, such as that of an allocation.
var plainStart = regexp.MustCompile(`^[a-z]+ `)

// sentence lets a reason stand alone that was written to follow a colon.
func sentence(text string) string {
	if plainStart.MatchString(text) {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	if text != "" && !strings.HasSuffix(text, ".") {
		text += "."
	}
	return text
}

// within says how long it is at most until something happens.
func within(latest time.Time) string { return "within " + timespan.Format(max(time.Until(latest), 0)) }

// verdict is [sentence] for why a job ended. It leaves out the words with which a client describes
// every failed allocation, which say nothing.
func verdict(reason string) string { return sentence(strings.TrimSuffix(reason, ": Failed tasks")) }

func percent(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) }

// bar is drawn as SVG, because the content security policy allows no inline style.
type bar struct {
	Parts []barPart
	Total float64
	drawn float64
}

// barPart's X and Width are in percent.
type barPart struct {
	Class, Title string
	X, Width     float64
}

func (b *bar) add(class, title string, size float64) {
	if size = min(size, b.Total-b.drawn); size > 0 {
		round := func(x float64) float64 { return math.Round(1e4*x/b.Total) / 100 }
		b.Parts = append(b.Parts, barPart{class, title, round(b.drawn), round(size)})
		b.drawn += size
	}
}

// meter is a resource's fill, ready to be drawn.
type meter struct {
	dashboard.Fill
	Label, Resource string
	Parts           []describe.Part
	Bar             bar
}

func newMeter(label, resource string, fill dashboard.Fill) meter {
	m := meter{Fill: fill, Label: label, Resource: resource, Bar: bar{Total: float64(fill.Total)}}
	m.Parts = describe.Parts(fill, m.amount)
	for _, part := range m.Parts {
		if part.Use != dashboard.UseFree {
			m.Bar.add("use-"+string(part.Use), part.Text, float64(part.Amount))
		}
	}
	return m
}

func (m meter) amount(n int) string { return amount(m.Resource, n) }

// Text gives all its parts in one line.
func (m meter) Text() string { return describe.Fill(m.Fill, m.amount) }

// waitingMembers counts the members of a job that have no node.
func waitingMembers(summary *model.JobSummary) (queued int) {
	for _, group := range summary.Summary {
		queued += group.Queued
	}
	return queued
}

// tallied is the allocations of a job or of one group, ready to be drawn.
type tallied struct {
	Bar  bar
	Text string
}

// tally adds up the named group of a summary, or all its groups.
func tally(summary *model.JobSummary, only ...string) (t tallied) {
	words := []string{"running", "starting", "queued", "unknown", "complete", "failed", "lost"}
	counts := make([]int, len(words))
	for name, g := range summary.Summary {
		if len(only) == 0 || only[0] == name {
			for i, n := range []int{g.Running, g.Starting, g.Queued, g.Unknown, g.Complete, g.Failed, g.Lost} {
				counts[i] += n
				t.Bar.Total += float64(n)
			}
		}
	}
	var phrases []string
	for i, word := range words {
		if counts[i] > 0 {
			phrases = append(phrases, humanize.Comma(int64(counts[i]))+" "+word)
			t.Bar.add(tone(word), phrases[len(phrases)-1], float64(counts[i]))
		}
	}
	t.Text = strings.Join(phrases, ", ")
	return t
}
