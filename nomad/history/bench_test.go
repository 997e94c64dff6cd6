package history

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/fixture"
	"github.com/caravan-scheduler/nomad/internal/pure/ids"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

var (
	benchRecords = flag.Int("records", 100_000, "how many records the benchmark's history has")
	benchDays    = flag.Int("days", 730, "over how many days they are spread")
)

// fill records runs of up to six hours by 500 users in 20 queues, four to a job.
// It writes in bulk and never syncs, since only what it leaves is measured.
func fill(b *testing.B, path string) {
	const recordsPerTransaction = 10_000 // bbolt splits no page before the commit, so more would slow inserts
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	h := must(Open(path, state.New()))(b)
	h.db.NoSync, h.db.NoGrowSync = true, true
	rng, allocIDs := rand.New(rand.NewPCG(1, 0)), ids.NewSource(make([]byte, 16))
	step := time.Duration(*benchDays) * day / time.Duration(*benchRecords)
	for i := range *benchRecords {
		end, user := epoch.Add(time.Duration(i)*step), i/4%500
		start := end.Add(-time.Duration(rng.Int64N(int64(6 * time.Hour))))
		h.record(&model.UsageRecord{
			AllocID: allocIDs.Next(), Namespace: "research", JobID: fmt.Sprint("train-", i/4), JobName: "train", JobType: model.JobBatch, Group: "worker", Index: i % 4,
			User: fmt.Sprint("user-", user), Queue: fmt.Sprint("queue-", user%20), Flavor: "h100", NodeID: allocIDs.Next(), NodeName: "gpu-node-001",
			Cores: 8, MemoryMB: 65536, Devices: map[string]int{"nvidia/gpu/H100": 2}, HourlyCost: 5, GPUUtilization: new(0.8),
			SubmittedAt: start, Start: start, End: end, Outcome: model.RunSucceeded, ExitCode: new(0),
		})
		if len(h.pending) == recordsPerTransaction {
			fixture.Check(b, h.update(h.pending...))
			h.pending = nil
		}
	}
	fixture.Check(b, errors.Join(h.Sync(), h.Close()))
}

// peakResidentMB returns the most memory that the process has had in RAM, mapped files included.
func peakResidentMB(b *testing.B) float64 {
	_, line, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))(b)), "VmHWM:")
	var kilobytes float64
	must(fmt.Sscan(line, &kilobytes))(b)
	return kilobytes * 1024 / 1e6
}

// resetPeak has [peakResidentMB] start again from what is in use now.
func resetPeak(b *testing.B) {
	runtime.GC() // pooled pages last through one collection
	debug.FreeOSMemory()
	fixture.Check(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
}

func BenchmarkQueries(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("it reads its memory from /proc")
	}
	path := filepath.Join(b.TempDir(), "history.db")
	resetPeak(b)
	must(open(b, path+".empty", state.New()).Report(b.Context(), Query{Now: epoch}, nil))(b)
	empty, began := peakResidentMB(b), time.Now()
	fill(b, path)
	filling := time.Since(began)
	resetPeak(b)
	h := open(b, path, state.New())
	reportMemory := func(b *testing.B) {
		b.ReportMetric(peakResidentMB(b), "peak-resident-MB")
		b.ReportMetric(empty, "empty-resident-MB")
	}
	now := epoch.AddDate(0, 0, *benchDays)
	month := Query{Since: now.AddDate(0, 0, -30), Now: now}
	report := func(q Query, by model.UsageKey) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				if len(must(h.Report(b.Context(), q, []model.UsageKey{by}))(b).Rows) == 0 {
					b.Fatal("the report is empty")
				}
			}
			reportMemory(b)
			b.ReportMetric(filling.Seconds(), "fill-s")
			b.ReportMetric(float64(must(os.Stat(path))(b).Size())/float64(*benchRecords), "disk-B/record")
		}
	}
	b.Run("a month by user", report(month, model.ByUser))
	b.Run("a month from noon by user", report(Query{Since: month.Since.Add(12 * time.Hour), Now: now}, model.ByUser))
	b.Run("everything by day", report(Query{Now: now}, model.ByDay))
	b.Run("one job", func(b *testing.B) {
		for b.Loop() {
			q := Query{Now: now, Namespace: "research", JobID: fmt.Sprint("train-", rand.IntN(*benchRecords/4))}
			if found := len(must(h.Records(b.Context(), q, 100, ""))(b).Records); found != 4 {
				b.Fatalf("found %d records", found)
			}
		}
		reportMemory(b)
	})
}

// BenchmarkBurst runs short jobs through the state machine and the scheduler, and reports the time
// that recording them takes beside that. A real burst also pays for Raft, HTTP and processes.
func BenchmarkBurst(b *testing.B) {
	const jobsPerWrite = 200
	c := simulate.New(1)
	h := open(b, filepath.Join(b.TempDir(), "history.db"), c.Store)
	c.Do(beginRecording)
	c.Do(state.RegisterNode{Node: simulate.NewNode("n1", 1<<20, 1<<20)})
	var recording time.Duration
	submitted := 0
	for b.Loop() {
		for range jobsPerWrite {
			submitted++
			fixture.Check(b, c.Submit(&model.Job{ID: fmt.Sprint("job-", submitted), Type: model.JobBatch, TaskGroups: []*model.TaskGroup{
				{Name: "g", Tasks: []*model.Task{{Name: "t", Driver: "raw_exec", Config: map[string]any{"command": "true"}}}},
			}}))
		}
		fixture.Check(b, c.Advance(time.Second))
		for a := range state.Allocs.All(c.Store.Read()) {
			c.Report(a, simulate.Succeeds)
		}
		began := time.Now()
		fixture.Check(b, h.Sync())
		recording += time.Since(began)
		b.StopTimer()
		c.Collect()
		fixture.Check(b, h.Sync())
		b.StartTimer()
	}
	b.ReportMetric(float64(recording.Microseconds())/float64(submitted), "recording-µs/job")
	b.ReportMetric(100*recording.Seconds()/b.Elapsed().Seconds(), "recording-%")
}
