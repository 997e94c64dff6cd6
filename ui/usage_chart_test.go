package ui

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

func TestTheChartStacksEveryHourInItsWeek(t *testing.T) {
	since := time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC)
	page := &usagePage{usageQuestion: usageQuestion{By: model.ByUser, Weeks: 13, filter: api.UsageFilter{Since: since}}, Measure: usageMeasures[0]}
	var ranked, daily []*model.UsageRow
	// Each day, seven users have 7, 6, ... 1 hours: 196 in a week.
	for user := range 7 {
		row := model.UsageRow{UsageGroup: model.UsageGroup{User: fmt.Sprint("u", user)}, UsageTotals: model.UsageTotals{GPUHours: float64(7 - user)}}
		ranked = append(ranked, new(row))
		for day := range 7*13 + 1 { // the last is past the chart's end
			row.Day = since.AddDate(0, 0, day).Format(time.DateOnly)
			daily = append(daily, new(row))
		}
	}
	chart := page.chart(ranked, daily)
	if top := chart.Scale[chartSteps]; top.Text != "200" || top.At != 0 {
		t.Errorf("the scale ends with %v, want 200 at the top", top)
	}
	if len(chart.Blocks) != 13*6 {
		t.Fatalf("there are %d blocks, want five users and the rest in each of 13 weeks", len(chart.Blocks))
	}
	first, last := chart.Blocks[0], chart.Blocks[len(chart.Blocks)-1]
	if first.Title != "Week from Jan 7, u0: 49.00" || math.Abs(first.Y+first.Height-100) > 0.02 {
		t.Errorf("the first block is %+v", first)
	}
	if !strings.HasPrefix(last.Title, "Week from Apr 1, All others: 21.00") || last.Y != 2 || last.X+last.Width > 100 {
		t.Errorf("the last block is %+v", last)
	}
}
