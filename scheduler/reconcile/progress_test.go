package reconcile_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
)

// disturb does something to a sweep, and leaves it to the scheduler to notice.
func (w *world) disturb(rng *rand.Rand) {
	allocs := slices.DeleteFunc(w.input().Allocs, func(a *model.Allocation) bool { return !a.Live() || a.Hold != nil })
	status := []model.NodeStatus{model.NodeDown, model.NodeReady, model.NodeReady}[rng.IntN(3)]
	switch n := rng.IntN(40); {
	case n == 0:
		w.submitSweep(rng)
	case n == 1:
		index := rng.IntN(40)
		w.Do(state.StopMembers{Job: key, Indexes: indexset.Set{{First: index, Last: index}}}) // refused unless it is a member
	case n == 2:
		w.do(state.EvaluateJob{Job: key, ForceReschedule: true})
	case n == 3:
		w.Now = w.Now.Add(time.Minute)
	case n < 7 || len(allocs) == 0:
		w.do(state.SetNodeStatus{NodeIDs: []string{fmt.Sprint("n", rng.IntN(2))}, Status: status})
	case n == 7:
		w.Collect()
	case n == 8:
		w.do(state.MigrateAllocs{IDs: []string{allocs[0].ID}})
	case n < 18:
		w.Report(allocs[rng.IntN(len(allocs))], simulate.Fails)
	default:
		w.Report(allocs[rng.IntN(len(allocs))], simulate.Succeeds)
	}
}

func (w *world) submitSweep(rng *rand.Rand) {
	pick := func(options ...string) string { return options[rng.IntN(len(options))] }
	w.submit(model.JobBatch, pick("a", "a", "b"), pick("count = 40", "count = 33", `indexes = "0-80:2"`)+"\n"+
		pick("", "parallelism = 5")+"\n"+
		pick("", `max_client_disconnect = "2m"`, `stop_after_client_disconnect = "1m"`)+"\n"+
		pick("", "reschedule { attempts = 0 }"))
}

func TestATrackerChangesNoDecision(t *testing.T) {
	spared := 0
	for seed := range uint64(30) {
		rng, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t, 2, 4)
		var tracker reconcile.Tracker
		observed := w.Store.Subscribe()
		w.submitSweep(rng)
		for step := range 150 {
			if state.Job(w.Store.Read(), key) == nil { // it ended, and was collected
				w.submitSweep(rng)
			}
			if rng.IntN(2) == 0 {
				w.settle()
			}
			w.disturb(rng)
			for next := observed.Next(); next != nil; next = observed.Next() {
				observed = next
				for _, change := range next.Changes {
					tracker.Observe(change.Before, change.After)
				}
			}
			if state.Job(w.Store.Read(), key) == nil {
				continue
			}

			whole, tracked := w.input(), w.input()
			tracked.Allocs, tracked.Progress = tracker.Open(whole.Job, slices.Values(whole.Allocs))
			tracked.Limit = 3
			spared += len(whole.Allocs) - len(tracked.Allocs)
			want, got := reconcile.Job(whole), reconcile.Job(tracked)
			for got.Unlisted("g") > 0 {
				got.ListMore("g", 7)
			}
			if !slices.Equal(sorted(describe(got)), sorted(describe(want))) || !got.WakeAt.Equal(want.WakeAt) ||
				*got.Changes["g"] != *want.Changes["g"] {
				t.Fatalf("seed %d, step %d:\n got %q %+v\nwant %q %+v", seed, step, describe(got), got.Changes["g"], describe(want), want.Changes["g"])
			}
			if got, want := tracked.Progress.Remaining(tracked.Job, tracked.Allocs), reconcile.Remaining(whole.Job, whole.Allocs); !maps.Equal(got, want) {
				t.Fatalf("seed %d, step %d: %v remain, want %v", seed, step, got, want)
			}
		}
	}
	if spared == 0 {
		t.Error("the tracker never set an allocation aside")
	}
}

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }
