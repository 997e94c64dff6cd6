package history

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/fixture"
	"github.com/caravan-scheduler/nomad/internal/machine/boltfile"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		fixture.Check(t, err)
		return v
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-4), cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func open(t testing.TB, path string, store *state.Store) *History {
	h := must(Open(path, store))(t)
	t.Cleanup(func() { fixture.Check(t, h.Close()) })
	return h
}

func (h *History) mustRecord(t testing.TB, records ...*model.UsageRecord) {
	for _, r := range records {
		h.record(r)
	}
	fixture.Check(t, h.Sync())
}

// all goes through the pages of a query, which are small.
func (h *History) all(t *testing.T, q Query) (records []*model.UsageRecord) {
	for token, more := "", true; more; {
		page := must(h.Records(t.Context(), q, 3, token))(t)
		records = append(records, page.Records...)
		token, more = page.Next, page.Next != ""
	}
	return records
}

// randomTime is often on a midnight, where a day's totals meet the next's.
func randomTime(rng *rand.Rand) time.Time {
	return epoch.Add(time.Duration(rng.IntN(24)) * 6 * time.Hour).Add(time.Duration(rng.IntN(2)*rng.IntN(3600)) * time.Second)
}

func randomRecord(rng *rand.Rand) *model.UsageRecord {
	n, start, end := rng.IntN(40), randomTime(rng), randomTime(rng)
	return &model.UsageRecord{
		AllocID: fmt.Sprint("a", n), Namespace: "ns", JobID: fmt.Sprint("j", n%11), Index: n % 4, JobType: model.JobBatch,
		User: []string{"", "a", "ab"}[rng.IntN(3)], Queue: fmt.Sprint("q", rng.IntN(2)),
		Devices: map[string]int{"nvidia/gpu/H100": 1 + rng.IntN(8)}, Start: earlier(start, end), End: later(start, end),
	}
}

func TestAnswersEqualAPlainSumOfTheRecords(t *testing.T) {
	for seed := range uint64(20) {
		rng, h, latest := rand.New(rand.NewPCG(seed, 0)), open(t, "", state.New()), map[string]*model.UsageRecord{}
		for range 20 {
			for range 4 { // some replace a record of the same transaction
				r := randomRecord(rng)
				latest[r.AllocID] = r
				h.record(r)
			}
			fixture.Check(t, h.Sync())
		}
		for range 30 {
			q := Query{Since: randomTime(rng), Now: epoch.AddDate(1, 0, 0), Namespace: "ns", User: []string{"", "a"}[rng.IntN(2)], JobID: []string{"", "", "j1"}[rng.IntN(3)]}
			q.Until = later(q.Since.Add(time.Second), randomTime(rng))
			what := fmt.Sprintf("seed %d, %+v", seed, q)

			var wantIDs, gotIDs []string
			wantHours, wantRuns := map[string]float64{}, 0
			for _, r := range latest {
				if !meets(q.User, r.User) || !meets(q.JobID, r.JobID) || r.End.Before(q.Since) || !r.Start.Before(q.Until) {
					continue
				}
				wantIDs = append(wantIDs, r.AllocID)
				if hours := earlier(r.End, q.Until).Sub(later(r.Start, q.Since)).Hours(); hours > 0 {
					wantHours[r.Queue] += hours * float64(r.Devices["nvidia/gpu/H100"])
				}
				if !r.Start.Before(q.Since) {
					wantRuns++
				}
			}
			for _, r := range h.all(t, q) {
				gotIDs = append(gotIDs, r.AllocID)
			}
			equal(t, "the records of "+what, slices.Sorted(slices.Values(gotIDs)), slices.Sorted(slices.Values(wantIDs)))

			for _, also := range []model.UsageKey{model.ByUser, model.ByDay, model.ByJob} {
				report, gotHours := must(h.Report(t.Context(), q, []model.UsageKey{model.ByQueue, also}))(t), map[string]float64{}
				for _, row := range report.Rows {
					if row.GPUHours > 0 {
						gotHours[row.Queue] += row.GPUHours
					}
				}
				equal(t, fmt.Sprintf("GPU-hours by %s of %s", also, what), gotHours, wantHours)
				equal(t, fmt.Sprintf("runs by %s of %s", also, what), report.Total.Runs, wantRuns)
			}
		}
	}
}

func TestARunIsSplitBetweenItsDays(t *testing.T) {
	h := open(t, "", state.New())
	h.mustRecord(t, &model.UsageRecord{
		AllocID: "a", JobType: model.JobBatch, Outcome: model.RunEvicted, Start: epoch.Add(22 * time.Hour), End: epoch.Add(27 * time.Hour), Waited: time.Hour,
		Cores: 4, MemoryMB: 2048, HourlyCost: 10, GPUUtilization: new(0.5), Devices: map[string]int{"nvidia/gpu/H100": 2, "nvidia/mig/1g.5gb": 1},
	})
	part := func(date string, runs int, hours float64) *model.UsageRow {
		return &model.UsageRow{UsageGroup: model.UsageGroup{Day: date}, UsageTotals: model.UsageTotals{
			Runs: runs, WaitHours: float64(runs), RunHours: hours, GPUHours: 2 * hours, DeviceHours: map[string]float64{"nvidia/mig/1g.5gb": hours},
			CoreHours: 4 * hours, MemoryGiBHours: 2 * hours, Cost: 10 * hours,
			EvictedHours: hours, EvictedGPUHours: 2 * hours, MeasuredGPUHours: 2 * hours, BusyGPUHours: hours,
		}}
	}
	report := must(h.Report(t.Context(), Query{Now: epoch.AddDate(0, 1, 0)}, []model.UsageKey{model.ByDay}))(t)
	equal(t, "rows", report.Rows, []*model.UsageRow{part("2030-01-01", 1, 2), part("2030-01-02", 0, 3)})
}

func hourOn(id string, days int) *model.UsageRecord {
	start := epoch.AddDate(0, 0, days)
	return &model.UsageRecord{AllocID: id, JobID: id, Start: start, End: start.Add(time.Hour)}
}

func TestOldRecordsExpire(t *testing.T) {
	h, q := open(t, "", state.New()), Query{Now: epoch.AddDate(0, 0, 20)}
	h.mustRecord(t, hourOn("old", 0), hourOn("kept", 15), hourOn("new", 19))
	for _, now := range []time.Time{q.Now, q.Now.AddDate(50, 0, 0)} { // the second is of a clock that is wrong
		fixture.Check(t, h.Expire(t.Context(), now, 10*day))
		equal(t, "records", h.all(t, q), []*model.UsageRecord{hourOn("kept", 15), hourOn("new", 19)})
		equal(t, "hours", must(h.Report(t.Context(), q, nil))(t).Total.RunHours, 2)
	}
}

func TestAFailedRestoreKeepsTheHistory(t *testing.T) {
	from, to := open(t, "", state.New()), open(t, filepath.Join(t.TempDir(), "history.db"), state.New())
	from.mustRecord(t, hourOn("sent", 0))
	to.mustRecord(t, hourOn("own", 0))
	data, size, err := from.Export()
	fixture.Check(t, err)
	defer data.Close()
	staged := must(to.Stage(io.LimitReader(data, size)))(t)
	defer staged.Discard()

	errDamaged := errors.New("the state is damaged")
	if err := to.Replace(staged, func() error { return errDamaged }); !errors.Is(err, errDamaged) {
		t.Fatalf("got %v", err)
	}
	equal(t, "after a failure", to.all(t, Query{}), []*model.UsageRecord{hourOn("own", 0)})
	fixture.Check(t, to.Replace(staged, func() error { return nil }))
	equal(t, "after a success", to.all(t, Query{}), []*model.UsageRecord{hourOn("sent", 0)})
}

func TestDamageIsAnErrorAndNoWrongAnswer(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history.db")
	h := must(Open(path, state.New()))(t)
	h.mustRecord(t, &model.UsageRecord{AllocID: "a", NodeName: "~~~~", Start: epoch, End: epoch})
	fixture.Check(t, h.Close())
	good := must(os.ReadFile(path))(t)
	changed := slices.Clone(good)
	for i := range changed {
		if string(changed[i:min(i+4, len(changed))]) == "~~~~" {
			changed[i] = '!'
		}
	}
	for name, data := range map[string][]byte{"changed": changed, "cut short": good[:3*os.Getpagesize()], "junk": make([]byte, len(good))} {
		path := filepath.Join(t.TempDir(), "history.db")
		fixture.Check(t, os.WriteFile(path, data, 0o600))
		h, err := Open(path, state.New())
		if err == nil {
			_, err = h.Records(t.Context(), Query{}, 1, "")
			fixture.Check(t, h.Close())
		}
		if !errors.Is(err, boltfile.ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestStoredHistoryOpensWhole(t *testing.T) {
	contents := func(h *History) fixture.Record {
		record, q := fixture.Record{}, Query{Now: endOfTime}
		record.AddValue("records", h.all(t, q))
		record.AddValue("totals", must(h.Report(t.Context(), q, []model.UsageKey{model.ByUser, model.ByQueue, model.ByNamespace, model.ByFlavor, model.ByDay}))(t).Rows)
		return record
	}
	write := func(dir string) {
		r, h := new(model.UsageRecord), open(t, filepath.Join(dir, "history.db"), state.New())
		fixture.Fill(r, "cbor")
		r.Start, r.End, r.JobType, r.Outcome = epoch, epoch.Add(30*time.Hour), model.JobBatch, model.RunEvicted
		r.Devices["nvidia/gpu/H100"] = 2
		h.mustRecord(t, r)
		contents(h).Write(t, filepath.Join(dir, fixture.Contents))
	}
	for _, dir := range fixture.All(t, write) {
		contents(open(t, filepath.Join(fixture.Copy(t, dir), "history.db"), state.New())).Keeps(t, filepath.Join(dir, fixture.Contents))
	}
}
