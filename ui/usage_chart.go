package ui

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caravan-scheduler/nomad/api/model"
)

const (
	// chartSeries is how many rows get a colour of their own. The rest share one.
	chartSeries = 5
	// maxDailyWeeks is the longest period that has a column for each day, and not for each week.
	maxDailyWeeks = 8
	// chartSteps is how many lines cross a chart, and how many dates are under it.
	chartSteps = 4
)

// columnChart is stacked columns, ready to be drawn. Places and sizes are in percent, from the top left.
type columnChart struct {
	Per          string
	Series       []chartSeriesKey
	Blocks       []chartBlock
	Scale, Dates []chartLabel
}

type chartSeriesKey struct{ Class, Name string }

type chartBlock struct {
	Class, Title        string
	X, Y, Width, Height float64
}

type chartLabel struct {
	Text string
	At   float64
}

// chart draws the page's measure. ranked has the totals, largest first, and daily the same by day.
func (p *usagePage) chart(ranked, daily []*model.UsageRow) columnChart {
	chart, days := columnChart{Per: "day"}, 1
	if p.Weeks > maxDailyWeeks {
		chart.Per, days = "week", 7
	}
	seriesOf := map[string]int{}
	for i, row := range ranked {
		seriesOf[row.Get(p.By)] = min(i, chartSeries)
		if i < chartSeries && p.Measure.of(&row.UsageTotals) > 0 {
			chart.Series = append(chart.Series, chartSeriesKey{fmt.Sprint("series", i), p.Name(row)})
		}
	}
	if len(ranked) > chartSeries && p.Measure.of(&ranked[chartSeries].UsageTotals) > 0 {
		chart.Series = append(chart.Series, chartSeriesKey{"series-rest", "All others"})
	}

	columns := make([][chartSeries + 1]float64, 7*p.Weeks/days)
	sums, highest := make([]float64, len(columns)), 0.0
	for _, row := range daily {
		day, _ := time.Parse(time.DateOnly, row.Day) // the server wrote it
		// Midnight may have passed, or a first run begun, between the page's two reports.
		at := int(day.Sub(p.filter.Since)/oneDay) / days
		series, known := seriesOf[row.Get(p.By)]
		if !known || at < 0 || at >= len(columns) {
			continue
		}
		columns[at][series] += p.Measure.of(&row.UsageTotals)
		sums[at] += p.Measure.of(&row.UsageTotals)
		highest = max(highest, sums[at])
	}

	step, width := roundStep(highest/chartSteps), 100/float64(len(columns))
	for i := range chartSteps + 1 {
		text := humanize.Commaf(math.Round(step*float64(i)*1e3) / 1e3)
		chart.Scale = append(chart.Scale, chartLabel{text, 100 - 100*float64(i)/chartSteps})
	}
	labelEvery := (len(columns) + chartSteps - 1) / chartSteps
	for i, column := range columns {
		date := p.filter.Since.AddDate(0, 0, i*days).Format("Jan 2")
		if (len(columns)-1-i)%labelEvery == 0 {
			chart.Dates = append(chart.Dates, chartLabel{date, hundredths((float64(i) + 0.5) * width)})
		}
		if days > 1 {
			date = "Week from " + date
		}
		top := 100.0
		for series, key := range chart.Series {
			if column[series] == 0 {
				continue
			}
			height := 100 * column[series] / (step * chartSteps)
			top -= height
			title := fmt.Sprintf("%s, %s: %s", date, key.Name, twoPlaces(column[series]))
			chart.Blocks = append(chart.Blocks, chartBlock{key.Class, title, hundredths((float64(i) + 0.12) * width), hundredths(top), hundredths(0.76 * width), hundredths(height)})
		}
	}
	return chart
}

// roundStep returns the least of 1, 2, 5, 10, 20 and so on, or of their thousandths, that is at least n.
func roundStep(n float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(max(n, 0.001))))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= n {
			return factor * power
		}
	}
	return 10 * power
}

func hundredths(n float64) float64 { return math.Round(100*n) / 100 }
