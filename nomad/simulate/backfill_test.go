package simulate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const traceNodes, traceJobs = 16, 300

// traced is one job of a trace. It runs for half to all of its limit.
type traced struct {
	id                       string
	members, gpus            int
	arrival, limit, duration time.Duration
	start, promise           time.Time
}

// newTrace offers 16 nodes of 8 GPUs a little more than they can do: one job in
// 25 is a gang of 8 to 14 whole nodes, and the rest take 1 to 8 GPUs of one.
func newTrace(seed uint64) (jobs []*traced) {
	rng, at := rand.New(rand.NewPCG(seed, 5)), time.Duration(0)
	for i := range traceJobs {
		at += time.Duration(rng.ExpFloat64()*270) * time.Second
		j := &traced{id: fmt.Sprint("job", i), members: 1, gpus: 1 << rng.IntN(4), arrival: at, limit: time.Duration(10+rng.IntN(230)) * time.Minute}
		if i%25 == 12 {
			j.members, j.gpus, j.limit = 8+rng.IntN(7), 8, time.Duration(60+rng.IntN(120))*time.Minute
		}
		j.duration = j.limit * time.Duration(50+rng.IntN(50)) / 100
		jobs = append(jobs, j)
	}
	return jobs
}

type traceResult struct {
	// use is the share of GPU time that was used until the last job arrived.
	use                            float64
	smallWait, gangWait, gangWorst time.Duration
}

func playTrace(t *testing.T, seed uint64, strategy model.QueueStrategy) (result traceResult) {
	r := newGangRig(t, traceNodes, 8)
	r.queues(`
		flavor "gpu" {}
		queue "q" {
			namespaces = ["default"]
			strategy   = %q
			quota "gpu" {
				resource "gpu" { nominal = %d }
			}
		}`, strategy, 8*traceNodes)
	jobs := newTrace(seed)
	coming, waiting, running := jobs, []*traced(nil), []*traced(nil)
	end := func(j *traced) time.Time { return j.start.Add(j.duration) }
	for len(coming)+len(running) > 0 {
		slices.SortStableFunc(running, func(a, b *traced) int { return end(a).Compare(end(b)) })
		if len(running) == 0 || len(coming) > 0 && Epoch.Add(coming[0].arrival).Before(end(running[0])) {
			j := coming[0]
			coming, waiting, r.Now = coming[1:], append(waiting, j), Epoch.Add(j.arrival)
			r.must(r.Submit(r.parse(gangSpec{id: j.id, count: j.members, gpus: j.gpus, job: `queue = "q"`, group: fmt.Sprintf("max_run_duration = %q", j.limit)})))
		} else {
			r.Now = end(running[0])
			for _, a := range r.live(running[0].id) {
				r.Exit(a, 0)
			}
			running = running[1:]
		}
		r.must(r.Advance(0))
		waiting = slices.DeleteFunc(waiting, func(j *traced) bool {
			if r.workload(j.id).Phase == model.WorkloadAdmitted {
				j.start, running = r.Now, append(running, j)
			}
			return !j.start.IsZero()
		})
		if len(waiting) > 0 && waiting[0].promise.IsZero() && strategy == model.Backfill {
			waiting[0].promise = r.why(waiting[0].id).ExpectedStart
		}
	}

	last, gangs := Epoch.Add(jobs[traceJobs-1].arrival), time.Duration(traceJobs/25)
	for _, j := range jobs {
		wait := j.start.Sub(Epoch) - j.arrival
		if state.Job(r.Store.Read(), keyOf(j.id)).Result != model.JobSucceeded || !j.promise.IsZero() && j.start.After(j.promise) {
			t.Fatalf("seed %d, %s: %s started at %v, and was promised %v", seed, strategy, j.id, j.start, j.promise)
		}
		if j.members > 1 {
			result.gangWait, result.gangWorst = result.gangWait+wait/gangs, max(result.gangWorst, wait)
		} else {
			result.smallWait += wait / (traceJobs - gangs)
		}
		result.use += float64(j.members*j.gpus) * max(0, min(j.duration, last.Sub(j.start)).Seconds()) / (8 * traceNodes * last.Sub(Epoch).Seconds())
	}
	return result
}

// TestBackfillStarvesNoGangAndBeatsStrictOrder prints, with -v, the figures of the manual.
func TestBackfillStarvesNoGangAndBeatsStrictOrder(t *testing.T) {
	results := map[model.QueueStrategy]traceResult{}
	for _, strategy := range []model.QueueStrategy{model.StrictFIFO, model.BestEffortFIFO, model.Backfill} {
		r := playTrace(t, *firstSeed, strategy)
		results[strategy] = r
		t.Logf("%-16s GPUs in use %.0f%%; small jobs wait %.1f h; gangs wait %.1f h, at worst %.1f h",
			strategy, 100*r.use, r.smallWait.Hours(), r.gangWait.Hours(), r.gangWorst.Hours())
	}
	strict, greedy, backfill := results[model.StrictFIFO], results[model.BestEffortFIFO], results[model.Backfill]
	if backfill.use <= strict.use || backfill.gangWorst > strict.gangWorst || backfill.gangWorst >= greedy.gangWorst {
		t.Errorf("backfill gives %+v, strict order %+v and best effort %+v", backfill, strict, greedy)
	}
}

const backfillQueue = `
	flavor "gpu" {}
	queue "q" {
		namespaces = ["default"]
		strategy   = "backfill"
		quota "gpu" {
			resource "gpu" { nominal = 100 }
		}
	}`

func limited(id string, count, gpus int, limit string) gangSpec {
	spec := gangSpec{id: id, count: count, gpus: gpus, job: `queue = "q"`}
	if limit != "" {
		spec.group = fmt.Sprintf("max_run_duration = %q", limit)
	}
	return spec
}

func TestOnlyWhatCannotDelayTheHeadPassesIt(t *testing.T) {
	r := newGangRig(t, 3, 5)
	r.queues(backfillQueue)
	r.submit(limited("running", 1, 4, "1h"))
	r.submit(limited("head", 3, 4, "1h"))
	r.submit(limited("long", 1, 2, "2h"))
	r.submit(limited("endless", 1, 3, ""))
	r.submit(limited("short", 1, 4, "30m"))
	r.submit(limited("aside", 1, 1, "")) // the head leaves one GPU of each node
	check := func() {
		t.Helper()
		r.expectAdmitted("running", "short", "aside")
		if got, want := r.why("head").ExpectedStart, Epoch.Add(time.Hour+5*time.Second); !got.Equal(want) {
			t.Errorf("the head is expected at %v, want %v", got, want)
		}
		r.expectWhy("long", `it could delay job "head"`)
	}
	check()
	r.must(r.Restart())
	r.wait(time.Minute)
	check()
	r.wait(59 * time.Minute)
	r.expectAdmitted("head", "aside")
}

func TestNothingPassesAHeadWhoseStartCannotBeTold(t *testing.T) {
	r := newGangRig(t, 2, 4)
	r.queues(backfillQueue)
	r.submit(limited("endless", 1, 4, ""))
	r.submit(limited("head", 2, 4, "1h"))
	r.submit(limited("short", 1, 1, "1m"))
	r.expectAdmitted("endless")
	r.expectWhy("short", "no max_run_duration will free")
	r.do(state.StopJob{Job: keyOf("head")})
	r.expectAdmitted("endless", "short")
}

func TestAJobThatStartsShortIsTimedByItsTurns(t *testing.T) {
	for limit, admitted := range map[string][]string{"20m": {"running", "narrow"}, "40m": {"running"}} {
		r := newGangRig(t, 2, 4)
		r.queues(backfillQueue)
		r.submit(limited("running", 1, 4, "1h"))
		r.submit(limited("head", 2, 4, "1h"))
		narrow := r.parse(limited("narrow", 2, 4, limit))
		narrow.Gang, narrow.TaskGroups[0].MinCount = nil, new(1)
		r.must(r.Submit(narrow))
		r.wait(0)
		r.expectAdmitted(admitted...)
	}
}

func TestRaisingItsLimitCostsAJobThePlaceThatItWasLent(t *testing.T) {
	r := newGangRig(t, 2, 4)
	r.queues(backfillQueue)
	r.submit(limited("running", 1, 4, "1h"))
	r.submit(limited("head", 2, 4, "1h"))
	r.submit(limited("short", 1, 4, "10m"))
	r.submit(limited("short", 1, 4, "50m"))
	r.submit(limited("running", 1, 4, "2h")) // it passed nobody
	r.expect("short", "running 1/0: n1")
	r.expect("running", "running 1/0: n0")
	r.submit(limited("short", 1, 4, "100h"))
	r.expectAdmitted("running")
	r.wait(2 * time.Hour)
	r.expectAdmitted("head")
}
