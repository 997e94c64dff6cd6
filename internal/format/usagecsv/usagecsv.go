// Package usagecsv writes usage as CSV. Users' text stays text: a spreadsheet does not take it for a formula.
package usagecsv

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Report writes a line for each row. Its columns depend only on what it is broken down by.
func Report(w io.Writer, report *model.UsageReport) error {
	out, keys := csv.NewWriter(w), report.Keys()
	var header []string
	for _, key := range keys {
		header = append(header, string(key))
	}
	_ = out.Write(append(header, // errors stick, and show at the end
		"runs", "run_hours", "gpu_hours", "gpu_utilization", "other_device_hours", "core_hours", "memory_gib_hours", "mean_wait_seconds",
		"evicted_hours", "evicted_gpu_hours", "failed_hours", "failed_gpu_hours", "cost"))
	for _, row := range report.Rows {
		var line []string
		for _, key := range keys {
			line = append(line, text(row.Get(key)))
		}
		utilization := ""
		if fraction, measured := row.GPUUtilization(); measured {
			utilization = number(fraction)
		}
		_ = out.Write(append(line,
			strconv.Itoa(row.Runs), number(row.RunHours), number(row.GPUHours), utilization, pairs(row.DeviceHours), number(row.CoreHours),
			number(row.MemoryGiBHours), number(row.MeanWait().Seconds()), number(row.EvictedHours), number(row.EvictedGPUHours),
			number(row.FailedHours), number(row.FailedGPUHours), number(row.Cost)))
	}
	out.Flush()
	return out.Error()
}

// Runs writes a line for each record, as they come.
func Runs(w io.Writer, records iter.Seq2[*model.UsageRecord, error]) error {
	out := csv.NewWriter(w)
	_ = out.Write([]string{
		"allocation", "namespace", "job", "group", "index", "members", "user", "queue", "flavor", "node", "cores", "memory_mb", "devices",
		"hourly_cost", "submitted", "waited_seconds", "start", "end", "outcome", "exit_code", "restarts", "gpu_utilization",
	})
	for r, err := range records {
		if err != nil {
			return err
		}
		exitCode, utilization := "", ""
		if r.ExitCode != nil {
			exitCode = strconv.Itoa(*r.ExitCode)
		}
		if r.GPUUtilization != nil {
			utilization = number(*r.GPUUtilization)
		}
		err := out.Write([]string{
			text(r.AllocID), text(r.Namespace), text(r.JobID), text(r.Group), strconv.Itoa(r.Index), strconv.Itoa(max(1, r.Members)),
			text(r.User), text(r.Queue), text(r.Flavor), text(r.NodeName), number(r.Cores), strconv.Itoa(r.MemoryMB), pairs(r.Devices),
			number(r.HourlyCost), moment(r.SubmittedAt), number(r.Waited.Seconds()), moment(r.Start), moment(r.End), string(r.Outcome),
			exitCode, strconv.Itoa(r.Restarts), utilization,
		})
		if err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// Idle writes a line for each GPU.
func Idle(w io.Writer, idle []model.IdleGPU) error {
	lines := [][]string{{"gpu", "node", "user", "queue", "namespace", "job", "allocation", "idle_since"}}
	for _, g := range idle {
		lines = append(lines, []string{
			text(g.DeviceID), text(g.NodeName), text(g.User), text(g.Queue), text(g.Namespace), text(g.JobID), g.AllocID, moment(g.Since),
		})
	}
	return csv.NewWriter(w).WriteAll(lines)
}

// Budgets writes a line for each budget of each queue, and for each user who has spent of one that is for each.
func Budgets(w io.Writer, queues []*model.QueueStatus) error {
	lines := [][]string{{"queue", "resource", "per_user", "user", "period", "hours", "spent_hours", "renews", "when_spent"}}
	for _, q := range queues {
		for _, b := range q.Budgets {
			lines = append(lines, []string{
				text(q.Name), text(b.Resource), strconv.FormatBool(b.PerUser), text(b.User), string(cmp.Or(b.Period, model.PeriodMonth)),
				number(b.Hours), number(b.SpentHours), moment(b.RenewsAt), string(cmp.Or(b.WhenSpent, model.SpentWait)),
			})
		}
	}
	return csv.NewWriter(w).WriteAll(lines)
}

// text puts an apostrophe before what a spreadsheet would evaluate, and spells out control
// characters, which a terminal would obey.
func text(s string) string {
	if strings.ContainsFunc(s, unicode.IsControl) {
		quoted := strconv.Quote(s)
		s = quoted[1 : len(quoted)-1]
	}
	if first := strings.TrimSpace(s); first != "" && strings.ContainsRune("=+-@", rune(first[0])) {
		return "'" + s
	}
	return s
}

// number gives six places at most, and never an exponent.
func number(amount float64) string {
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(amount, 'f', 6, 64), "0"), ".")
}

func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func pairs[N int | float64](amounts map[string]N) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		parts = append(parts, fmt.Sprint(name, "=", number(float64(amounts[name]))))
	}
	return text(strings.Join(parts, ","))
}
