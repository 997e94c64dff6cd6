package reconcile_test

import (
	"slices"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
)

func TestAFailedMemberWaitsOutItsDelay(t *testing.T) {
	w := newWorld(t, 1, 10)
	w.submit(model.JobService, "a", "count = 3\nreschedule { delay = \"1m\" }")
	w.expect("place 0", "place 1", "place 2")
	w.settle()
	w.expect()

	w.Report(w.live(1), simulate.Fails)
	result, due := reconcile.Job(w.input()), w.Now.Add(time.Minute)
	if len(result.Requests) > 0 || len(result.Delayed) != 1 || !result.WakeAt.Equal(due) {
		t.Errorf("got %q, %d delayed and a wake-up at %v", describe(result), len(result.Delayed), result.WakeAt)
	}
	w.Now = due
	w.expect("place 1 for 1")
}

func TestUpdates(t *testing.T) {
	for name, c := range map[string]struct {
		command, group string
		want           []string
	}{
		"in place": {"a", "count = 3\nshutdown_delay = \"1s\"", []string{"update 0", "update 1", "update 2"}},
		"rolling":  {"b", "count = 3\nupdate { max_parallel = 2 }", []string{"place 0 for 0", "place 1 for 1"}},
		"canary":   {"b", "count = 3\nupdate { canary = 1 }", []string{"place 0 as a canary"}},
		"new members wait for the promotion": {
			"b", "count = 5\nupdate { canary = 1 }", []string{"place 0 as a canary", "2 queued"},
		},
		"scaled down": {"a", "count = 1", []string{"stop 1", "stop 2", "update 0"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 10)
			w.submit(model.JobService, "a", "count = 3")
			w.settle()
			w.submit(model.JobService, c.command, c.group)
			w.expect(c.want...)
		})
	}
}

func TestScalingDownKeepsTheFittest(t *testing.T) {
	for name, first := range map[string]simulate.Outcome{"failed": simulate.Fails, "unhealthy": simulate.Ails, "not started": simulate.Hangs} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 10)
			w.Behaviour = func(a *model.Allocation) simulate.Outcome {
				if a.Index() == 0 {
					return first
				}
				return simulate.Runs
			}
			w.submit(model.JobService, "a", "count = 4")
			w.settle()
			w.submit(model.JobService, "a", "count = 2")
			got := describe(reconcile.Job(w.input()))
			if !slices.Contains(got, "stop 3") || !slices.Equal(got[len(got)-2:], []string{"update 2", "update 1"}) {
				t.Errorf("got %q, want members 1 and 2 kept", got)
			}
			w.settle()
			w.expect()

			w.do(state.MigrateAllocs{IDs: []string{w.live(2).ID}})
			w.expect("stop 2", "place 0 for 2")
		})
	}
}

func TestParallelismGivesTurnsByIndex(t *testing.T) {
	w := newWorld(t, 1, 10)
	w.submit(model.JobBatch, "a", "indexes = \"5,10-40:10\"\nparallelism = 2")
	w.expect("place 5", "place 10", "3 queued")
	w.settle()
	w.Report(w.live(10), simulate.Succeeds)
	w.expect("place 20", "2 queued")

	// One that is stopped keeps its turn until it has ended.
	w.do(state.StopMembers{Job: key, Indexes: indexset.Set{{First: 5, Last: 5}, {First: 20, Last: 20}}})
	w.expect("stop 5", "place 30", "1 queued")
	if in := w.input(); reconcile.Remaining(in.Job, in.Allocs)["g"] != 2 {
		t.Errorf("%v members remain, want 30 and 40", reconcile.Remaining(in.Job, in.Allocs))
	}
}

func TestAPlanIsRejectedIfMembersWereStoppedMeanwhile(t *testing.T) {
	w := newWorld(t, 1, 10)
	w.submit(model.JobBatch, "a", "count = 2")
	cycle, _ := w.Planner.Cycle(w.Now)
	w.do(state.StopMembers{Job: key, Indexes: indexset.Below(1)})
	w.Commit(cycle)
	w.settle()
	if allocs := w.input().Allocs; len(allocs) != 1 || allocs[0].Index() != 1 {
		t.Errorf("%d members were placed, want only member 1", len(allocs))
	}
}

func TestOnlyAsManyRequestsAreListedAsAskedFor(t *testing.T) {
	w := newWorld(t, 1, 10)
	w.submit(model.JobBatch, "a", "count = 1000000\nparallelism = 900000")
	in := w.input()
	in.Limit = 2
	result := reconcile.Job(in)
	result.ListMore("g", 1)
	want := []string{"place 0", "place 1", "place 2", "100000 queued"}
	if got := describe(result); !slices.Equal(got, want) || result.Unlisted("g") != 900_000-3 {
		t.Errorf("got %q and %d unlisted, want %q", got, result.Unlisted("g"), want)
	}
}

func TestADisconnectedMember(t *testing.T) {
	const lasts = "max_client_disconnect = \"5m\"\n"
	disconnect := func(group string) *world {
		w := newWorld(t, 1, 10)
		w.submit(model.JobBatch, "a", group)
		w.settle()
		w.do(state.SetNodeStatus{NodeIDs: []string{"n0"}, Status: model.NodeDown})
		return w
	}

	w := disconnect(lasts)
	w.expect("place 0 for 0")
	w.do(state.SetNodeStatus{NodeIDs: []string{"n0"}, Status: model.NodeReady})
	w.expect() // its node's report is awaited

	w = disconnect(lasts + "reschedule { attempts = 0 }")
	w.expect()
	w.Now = w.Now.Add(5 * time.Minute)
	w.expect("stop 0", "place 0 for 0")
}

func TestASystemJobHasASlotOnEachNode(t *testing.T) {
	w := newWorld(t, 2, 10)
	w.submit(model.JobSystem, "a", "")
	w.expect("place 0", "place 0")
	w.settle()
	w.submit(model.JobSystem, "a", "constraint {\nattribute = \"${node.unique.name}\"\nvalue = \"n1\"\n}")
	w.expect("stop 0", "update 0")
}
