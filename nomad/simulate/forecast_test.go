package simulate

import (
	"fmt"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// A head that waits for 160 jobs has a forecast that is not worked out again at each change.
// A job must still pass it only on a fresh one, and must be woken when a rest is over.
func TestACostlyForecastLetsPassOnlyWhatEndsInTime(t *testing.T) {
	const nodes, gpus = 21, 8
	r := newGangRig(t, nodes, gpus)
	r.queues(`
		flavor "gpu" {}
		queue "q" {
			namespaces = ["default"]
			strategy   = "backfill"
			quota "gpu" {
				resource "gpu" { nominal = %d }
			}
		}`, nodes*gpus)
	submit := func(id string, count, gpus int, limit string) {
		spec := gangSpec{id: id, count: count, gpus: gpus, job: `queue = "q"`}
		if limit != "" {
			spec.group = fmt.Sprintf("max_run_duration = %q", limit)
		}
		r.must(r.Submit(r.parse(spec)))
	}
	finish := func(id string) {
		r.Exit(r.live(id)[0], 0)
		r.must(r.Advance(0))
	}
	wantPhase := func(id string, want model.WorkloadPhase) {
		t.Helper()
		if got := r.workload(id).Phase; got != want {
			t.Fatalf("%s is %s, want %s", id, got, want)
		}
	}
	for i := range 160 {
		submit(fmt.Sprint("small", i), 1, 1, "1h")
	}
	submit("endless", 1, 1, "")
	submit("long", 1, 1, "5h")
	r.must(r.Advance(time.Second))
	submit("head", nodes, gpus, "1h")
	r.must(r.Advance(time.Second))
	submit("early", 1, 1, "3h")
	r.must(r.Advance(0))
	wantPhase("early", model.WorkloadQueued) // nobody knows when the head will start

	finish("endless")
	r.must(r.Advance(time.Second))
	wantPhase("early", model.WorkloadAdmitted)

	finish("small0") // and the forecast of 5 hours is fresh
	finish("long")
	submit("late", 1, 1, "4h")
	r.must(r.Advance(0))
	wantPhase("late", model.WorkloadQueued)
	r.must(r.CheckAtRest())
}
