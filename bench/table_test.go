//go:build linux

package bench

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"testing"
	"text/tabwriter"
)

// target bounds a figure. One that is missed is shown and fails nothing: it holds for a quiet machine of two cores.
type target struct {
	atLeast bool
	bound   float64
}

func atMost(bound float64) target  { return target{false, bound} }
func atLeast(bound float64) target { return target{true, bound} }

func (t target) judge(value float64) string {
	words, met := "at most", value <= t.bound
	if t.atLeast {
		words, met = "at least", value >= t.bound
	}
	verdict := "met"
	if !met {
		verdict = "MISSED"
	}
	return fmt.Sprintf("%s %.3g\t%s", words, t.bound, verdict)
}

// targets are found by load and figure, or by load alone if all its figures have the same.
var targets = map[string]target{
	"MillionAllocations received-s":                    atMost(50),
	"MillionAllocations peak-GiB":                      atMost(4),
	"MillionAllocations last/first-tenth":              atLeast(2.0 / 3),
	"MillionAllocations news-p99-ms":                   atMost(1000),
	"WaitingQueries with/without":                      atMost(1.5),
	"MillionWaiting peak-GiB":                          atMost(6),
	"MillionWaiting refill-p99-ms":                     atMost(15),
	"BulkOnThreeServers placed/s":                      atLeast(20_000),
	"MillionShortJobs jobs/s":                          atLeast(2_000),
	"MillionShortJobs last/first-tenth":                atLeast(1),
	"KueueBaseline finished-s":                         atMost(85),
	"KueueLarge finished-s":                            atMost(60),
	"IdleNodes idle-%core":                             atMost(15),
	"ThousandNodesDie idle-%core":                      atMost(15),
	"ThousandNodesDie replaced-after-last-detection-s": atMost(10),
	"Dispatch dispatches/s":                            atLeast(200),
	"ShortTasks":                                       atLeast(104), // ten times Nomad's rate
	"SleepingTasks":                                    atMost(1),
	"Squeue":                                           atMost(100),
	"Pages":                                            atMost(200),
}

// rows are the figures of all the benchmarks that ran.
var rows []string

// report adds a figure to a benchmark's line and to the table. A test measures nothing.
func (r *rig) report(value float64, unit string) {
	b, ok := r.TB.(*testing.B)
	if !ok {
		return
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
	load, judged := strings.TrimPrefix(b.Name(), "Benchmark"), "\t"
	if t := cmp.Or(targets[load+" "+unit], targets[load]); t != (target{}) {
		judged = t.judge(value)
	}
	rows = append(rows, fmt.Sprintf("%s\t%s\t%.2f\t%s", load, unit, value, judged))
}

func printTable(w io.Writer) {
	if len(rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nLoad\tFigure\tValue\tTarget\t\n%s\n", strings.Join(rows, "\n"))
	_ = table.Flush()
}
