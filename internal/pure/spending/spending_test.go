package spending

import (
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

func TestARunIsCountedInItsPeriodsAndCanBeCorrected(t *testing.T) {
	const hour = time.Hour
	sunday := time.Date(2030, time.March, 31, 0, 0, 0, 0, time.UTC) // it ends a week, a month and a quarter
	gpus := Amounts{"nvidia/gpu/H100": 2 * scale}
	running := model.Span{Start: sunday.Add(20 * hour).UnixNano()}
	r := Record{}.AsOf(sunday.Add(21 * hour))
	r.Count(gpus, running, +1)

	expect := func(r *Record, now time.Time, want float64) {
		t.Helper()
		for _, period := range []model.BudgetPeriod{model.PeriodDay, model.PeriodWeek, model.PeriodMonth, model.PeriodQuarter} {
			since, _ := period.Around(now)
			if got := r.Hours("gpu", since, now); got != want {
				t.Errorf("%g hours in the %s of %v, want %g", got, period, now, want)
			}
		}
	}
	expect(r, sunday.Add(23*hour), 6)
	expect(r, sunday.Add(29*hour), 10)

	now := sunday.Add(30 * hour)
	corrected := r.AsOf(now)
	corrected.Count(gpus, running, -1)
	corrected.Count(gpus, model.Span{Start: running.Start, End: sunday.Add(25 * hour).UnixNano()}, +1)
	expect(corrected, now.Add(hour), 2)
	expect(r, now, 12) // a stored row never changes
	if got := corrected.DecayedHours("nvidia/gpu", 24*hour, now); got != 8.0/2+2 {
		t.Errorf("the decayed hours are %g", got)
	}
	if old := corrected.AsOf(now.AddDate(1, 0, 0)); len(old.Days) > 0 {
		t.Errorf("a year later it still has %v", old.Days)
	}
}
