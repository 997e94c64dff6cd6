package ui

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/timespan"
	"github.com/caravan-scheduler/nomad/internal/format/usagecsv"
)

const (
	oneDay                 = 24 * time.Hour
	defaultWeeks, maxWeeks = 4, 106 // records are kept for two years
	csvType                = "text/csv; charset=utf-8"
)

// usageKeys are those that the page breaks usage down by.
var usageKeys = []model.UsageKey{model.ByUser, model.ByQueue, model.ByNamespace, model.ByFlavor}

// usageMeasure is a figure that can be charted.
type usageMeasure struct {
	Name, Label string
	of          func(*model.UsageTotals) float64
}

var usageMeasures = []usageMeasure{
	{"gpu", "GPU-hours", func(t *model.UsageTotals) float64 { return t.GPUHours }},
	{"cores", "Core-hours", func(t *model.UsageTotals) float64 { return t.CoreHours }},
	{"memory", "GiB-hours", func(t *model.UsageTotals) float64 { return t.MemoryGiBHours }},
	{"cost", "Cost", func(t *model.UsageTotals) float64 { return t.Cost }},
}

// usageQuestion is what the URL of the page, or of a download, asks about.
type usageQuestion struct {
	By     model.UsageKey
	Weeks  int
	filter api.UsageFilter
}

func (v *visit) usageQuestion() (q usageQuestion, err error) {
	if q.By = model.UsageKey(cmp.Or(v.Param("by"), string(model.ByUser))); !slices.Contains(usageKeys, q.By) {
		return q, refusal(http.StatusBadRequest, "Usage is shown by user, queue, namespace or flavor, not by %q.", q.By)
	}
	if q.Weeks, err = strconv.Atoi(cmp.Or(v.Param("weeks"), strconv.Itoa(defaultWeeks))); err != nil || q.Weeks < 1 || q.Weeks > maxWeeks {
		return q, refusal(http.StatusBadRequest, "The number of weeks is from 1 to %d, not %q.", maxWeeks, v.Param("weeks"))
	}
	// Whole days, of which today is the last, are answered from totals and not from each record.
	q.filter = v.usageFilter()
	q.filter.Since = time.Now().UTC().Truncate(oneDay).AddDate(0, 0, 1-7*q.Weeks)
	return q, nil
}

func (v *visit) usageFilter() api.UsageFilter {
	return api.UsageFilter{
		Namespace: cmp.Or(v.Param("namespace"), model.AllNamespaces), User: v.Param("user"), Queue: v.Param("queue"), Flavor: v.Param("flavor"),
	}
}

type usagePage struct {
	table[*model.UsageRow]
	usageQuestion
	Keys     []model.UsageKey
	Measures []usageMeasure
	Measure  usageMeasure
	Sum      *model.UsageTotals
	Chart    columnChart
}

func showUsage(v *visit) (any, error) {
	question, err := v.usageQuestion()
	if err != nil {
		return nil, err
	}
	var totals, daily *model.UsageReport
	f := &fetches{visit: v}
	fetch(f, &daily, v.api.Usage(question.filter, question.By, model.ByDay))
	totals, err = v.api.Usage(question.filter, question.By).Get(v.ctx)
	if err = cmp.Or(err, f.Wait()); err != nil {
		return nil, err
	}
	page := &usagePage{usageQuestion: question, Keys: usageKeys, Sum: &totals.Total}
	// A cluster without GPUs or prices has no use for those.
	page.Measures = slices.DeleteFunc(slices.Clone(usageMeasures), func(m usageMeasure) bool { return m.of(page.Sum) == 0 && m.Name != "cores" })
	chosen := slices.IndexFunc(page.Measures, func(m usageMeasure) bool { return m.Name == v.Param("measure") })
	page.Measure = page.Measures[max(chosen, 0)]

	slices.SortStableFunc(totals.Rows, func(a, b *model.UsageRow) int {
		return cmp.Compare(page.Measure.of(&b.UsageTotals), page.Measure.of(&a.UsageTotals))
	})
	page.table = tableOfAll(v, totals.Rows, page.Name)
	page.Chart = page.chart(totals.Rows, model.Value(daily).Rows)
	return page, nil
}

// Name is that of a row's user, queue or other key.
func (p *usagePage) Name(row *model.UsageRow) string {
	return cmp.Or(row.Get(p.By), "(no "+string(p.By)+")")
}

// Closer leads to one row's usage, broken down by another key. It is empty for the row without a name.
func (p *usagePage) Closer(row *model.UsageRow) string {
	if row.Get(p.By) == "" {
		return ""
	}
	by := model.ByUser
	if p.By == model.ByUser {
		by = model.ByQueue
	}
	return p.With(string(p.By), row.Get(p.By), "by", string(by), "page", "", "q", "")
}

// Download leads to a CSV file of what the page shows.
func (p *usagePage) Download(file string) string {
	return p.links.to("usage/"+file, "by", string(p.By), "weeks", strconv.Itoa(p.Weeks),
		"user", p.filter.User, "queue", p.filter.Queue, "flavor", p.filter.Flavor, "namespace", p.Param("namespace"))
}

// usageCell is one figure of the table. A Wide one is left out on a phone.
type usageCell struct {
	Text string
	Wide bool
}

// Cells has the columns of "nomad usage". As there, lost work is in GPU-hours if the report has any.
func (p *usagePage) Cells(t model.UsageTotals) []usageCell {
	cells := []usageCell{{humanize.Comma(int64(t.Runs)), false}}
	evicted, failed := t.EvictedHours, t.FailedHours
	if p.Sum.GPUHours > 0 {
		evicted, failed = t.EvictedGPUHours, t.FailedGPUHours
		busy := ""
		if fraction, measured := t.GPUUtilization(); measured {
			busy = percent(fraction)
		}
		cells = append(cells, usageCell{twoPlaces(t.GPUHours), false}, usageCell{busy, true})
	}
	cells = append(cells, usageCell{twoPlaces(t.CoreHours), p.Sum.GPUHours > 0}, usageCell{twoPlaces(t.MemoryGiBHours), true},
		usageCell{timespan.Format(t.MeanWait()), true}, usageCell{twoPlaces(evicted), true}, usageCell{twoPlaces(failed), true})
	if p.Sum.Cost > 0 {
		cells = append(cells, usageCell{twoPlaces(t.Cost), false})
	}
	return cells
}

// twoPlaces writes hours and costs.
func twoPlaces(amount float64) string { return humanize.FormatFloat("#,###.##", amount) }

func downloadUsage(v *visit) error {
	question, err := v.usageQuestion()
	if err != nil {
		return err
	}
	report, err := v.api.Usage(question.filter, question.By, model.ByDay).Get(v.ctx)
	if err != nil {
		return err
	}
	v.offerFile(csvType, "usage.csv")
	_ = usagecsv.Report(v.w, report) // the visitor may have left
	return nil
}

func downloadRuns(v *visit) error {
	question, err := v.usageQuestion()
	if err != nil {
		return err
	}
	// A refusal must come before the file begins.
	if _, err := v.api.UsageRecords(question.filter).Page(1, "").Get(v.ctx); err != nil {
		return err
	}
	v.offerFile(csvType, "runs.csv")
	if err := usagecsv.Runs(v.w, v.api.AllUsageRecords(v.ctx, question.filter)); err != nil {
		panic(http.ErrAbortHandler) // so that half a file is not taken for the whole
	}
	return nil
}
