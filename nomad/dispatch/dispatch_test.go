package dispatch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func TestAJobRunsOnceInTheRegionThatHasRoom(t *testing.T) {
	w := newWorld(t, "")
	w.submit(w.workers["east"], "local", 4)
	w.submit(w.hub, "train", 3)
	w.submit(w.hub, "report", 1, func(j *model.Job) { j.After = []*model.Dependency{{JobID: "train"}} })
	w.expect("train", "running admitted west=3")
	w.explains("train", `It is running in region "west".`)
	equal(t, "the mirrored summary", state.Job(w.hub.Store.Read(), key("train")).Groups["main"], model.TaskGroupSummary{Running: 3})
	equal(t, "the loser's copy", state.Job(w.workers["east"].Store.Read(), key("train")), nil)
	equal(t, "the loser's records", len(slices.Collect(state.FinishedJobs.All(w.workers["east"].Store.Read()))), 0)

	w.submit(w.hub, "next", 2)
	w.expect("next", "pending reserved")
	w.explains("next", "no region has taken it yet", `Region "east": it needs 2000 MHz`, `Region "west": it needs 2000 MHz`)

	w.exit("west", "train", 0)
	w.expect("train", "dead succeeded finished")
	w.expect("next", "running admitted west=2")
	w.expect("report", "running admitted west=1")
	equal(t, "starts", w.starts["west/train"], 3)

	w.exit("west", "next", 7)
	w.exit("west", "report", 0)
	w.expect("next", "dead failed finished")
	tx := w.hub.Store.Read()
	equal(t, "exits with 7 in the manager's record", state.FinishedRun(tx, state.Job(tx, key("next"))).Groups[0].ExitCodes[7], 2)
	w.expectEmpty()
}

func TestOnlyTheWinnerEvicts(t *testing.T) {
	w := newWorld(t, "")
	w.submit(w.workers["east"], "low", 4, priority(10))
	w.submit(w.workers["west"], "low", 2, priority(10))
	w.submit(w.hub, "small", 2)
	w.expect("small", "running admitted west=2") // room goes before preemption
	w.exit("west", "small", 0)
	w.submit(w.hub, "large", 4)
	w.expect("large", "running admitted east=4")
	equal(t, "evictions in east", state.Workload(w.workers["east"].Store.Read(), key("low")).Evictions, 1)
	equal(t, "evictions in west", state.Workload(w.workers["west"].Store.Read(), key("low")).Evictions, 0)
}

func TestAJobThatAWorkerEvictsIsDispatchedAgain(t *testing.T) {
	w := newWorld(t, "")
	w.submit(w.hub, "train", 4)
	w.expect("train", "running admitted east=4")
	w.submit(w.workers["east"], "urgent", 4, priority(90))
	w.expect("train", "pending queued")
	w.pass(time.Second)
	w.expect("train", "running admitted west=4")

	w.do(w.workers["west"], state.StopJob{Job: key("train"), Purge: true})
	w.pass(time.Second)
	w.expect("train", "running admitted west=4")
	equal(t, "starts", w.starts["west/train"], 8)
}

func TestChangesReachTheWorker(t *testing.T) {
	w := newWorld(t, "")
	service := func(j *model.Job) { j.Type = model.JobService }
	scale := func(n int) {
		w.do(w.hub, state.ScaleJob{Job: key("web"), Group: "main", Event: model.ScalingEvent{Count: &n}})
	}
	w.submit(w.hub, "web", 2, service)
	w.expect("web", "running admitted east=2")
	w.submit(w.hub, "web", 2, service, priority(70))
	w.expect("web", "running admitted east=2")
	equal(t, "the priority in east", state.Workload(w.workers["east"].Store.Read(), key("web")).Priority, 70)
	scale(4)
	w.expect("web", "running admitted east=4")
	scale(1)
	w.expect("web", "running admitted east=1")
	equal(t, "starts", w.starts["east/web"], 4)
	if err := w.workers["east"].Do(state.ScaleJob{Job: key("web"), Group: "main", Event: model.ScalingEvent{Count: new(2)}}).Err; !errors.Is(err, state.ErrConflict) {
		t.Fatalf("scaling in the worker's region: %v", err)
	}
	scale(0)
	w.expect("web", "dead stopped finished")
	scale(1)
	w.pass(time.Second)
	w.expect("web", "running admitted east=1")

	w.cut["east"] = true
	w.do(w.hub, state.SuspendWorkload{Job: key("web")})
	w.pass(5 * time.Minute)
	w.expect("web", "running evicting east=1") // it keeps its quota until it has stopped
	w.cut["east"] = false
	w.expect("web", "pending suspended")
	w.do(w.hub, state.SuspendWorkload{Job: key("web"), Resume: true})
	w.expect("web", "running admitted east=1")
	w.do(w.hub, state.StopJob{Job: key("web")})
	w.expect("web", "dead stopped finished")
	w.submit(w.hub, "web", 3, service)
	w.expect("web", "running admitted east=3")
	w.do(w.hub, state.StopJob{Job: key("web"), Purge: true})
	w.expect("web", "purged")
	w.expectEmpty()
	equal(t, "the workload", w.workload("web"), nil)
}

func TestAJobThatStartsOverWaitsForItsOldRun(t *testing.T) {
	w := newWorld(t, "")
	w.submit(w.hub, "again", 1)
	w.submit(w.hub, "leaves", 1)
	w.expect("again", "running admitted east=1")
	for _, command := range []state.Command{state.StopJob{Job: key("again"), NoShutdownDelay: true}, state.EvaluateJob{Job: key("again"), ForceReschedule: true}} {
		equal(t, "an option that cannot reach the worker is refused", errors.Is(w.hub.Do(command).Err, state.ErrInvalid), true)
	}
	w.cut["east"] = true
	w.do(w.hub, state.StopJob{Job: key("again"), Purge: true})
	w.submit(w.hub, "again", 2)
	w.submit(w.hub, "leaves", 1, func(j *model.Job) { j.Queue = "" })
	w.expect("again", "pending evicting east=1")
	w.expect("leaves", "running evicting east=1")
	w.cut["east"] = false
	w.pass(time.Second)
	w.expect("again", "running admitted west=2")
	equal(t, "members of the job that left its queue", w.runs("east", "leaves"), 0)
	equal(t, "its status, with no node here", state.Job(w.hub.Store.Read(), key("leaves")).Status, model.JobPending)
}

func TestAResultCountsOnlyForTheTasksThatRan(t *testing.T) {
	for _, gang := range []bool{false, true} {
		w := newWorld(t, "")
		whole := func(j *model.Job) {
			if gang {
				j.Gang = &model.Gang{}
			}
		}
		w.submit(w.hub, "edited", 1, whole)
		w.submit(w.hub, "promoted", 1, whole)
		w.settle()
		w.cut["east"] = true
		w.exit("east", "edited", 0)
		w.exit("east", "promoted", 0)
		w.submit(w.hub, "edited", 1, whole, func(j *model.Job) { j.TaskGroups[0].Tasks[0].Config["command"] = "/bin/false" })
		w.submit(w.hub, "promoted", 1, whole, priority(70))
		w.settle()
		w.cut["east"] = false
		w.pass(time.Second)
		w.expect("edited", "running admitted east=1")
		w.expect("promoted", "dead succeeded finished")
		equal(t, "starts of the job that had only been promoted", w.starts["east/promoted"], 1)
	}
}

func TestAGangRecoversInItsWorkerRegion(t *testing.T) {
	w := newWorld(t, "")
	w.submit(w.hub, "train", 2, func(j *model.Job) { j.Gang = &model.Gang{} })
	w.expect("train", "running admitted east=2")
	w.workers["east"].Exit(w.members("east", "train")[0], 1)
	w.pass(10 * time.Minute)
	w.expect("train", "running admitted east=2")
	w.exit("east", "train", 0)
	w.expect("train", "dead succeeded finished")
	equal(t, "starts", w.starts["east/train"], 4)
	equal(t, "evictions at the manager", w.workload("train").Evictions, 0)
	w.expectEmpty()
}

func TestAStaleRunNeverReplacesTheNewerOne(t *testing.T) {
	for name, staleRunEnds := range map[string]bool{"it is still running": false, "it has failed meanwhile": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "")
			w.submit(w.hub, "train", 1)
			w.expect("train", "running admitted east=1")
			first := w.workload("train").Remote.Generation
			w.cut["east"] = true
			w.pass(14 * time.Minute)
			w.elect() // the wait does not start over
			w.expect("train", "running admitted east=1")
			w.explains("train", `Region "east" has been out of reach since`)
			w.pass(time.Minute)
			w.pass(time.Second)
			w.expect("train", "running admitted east=1 west=1")
			if staleRunEnds {
				w.exit("east", "train", 1)
			}
			w.cut["east"] = false
			w.expect("train", "running admitted west=1")
			for _, kind := range []state.OrderKind{state.OrderStart, state.OrderStop, state.OrderForget} {
				w.deliver("west", &Request{Manager: "hub", Orders: []Order{{Order: state.Order{Kind: kind, Job: key("train"), Generation: first}}}})
			}
			w.expect("train", "running admitted west=1")
			equal(t, "starts in west", w.starts["west/train"], 1)
		})
	}
}

func TestAJobCanWaitForItsRegion(t *testing.T) {
	w := newWorld(t, "")
	for _, id := range []string{"patient", "given-up"} {
		w.submit(w.hub, id, 1, func(j *model.Job) { j.OnRegionLost = model.RegionLossWait })
	}
	w.expect("patient", "running admitted east=1")
	w.cut["east"] = true
	w.pass(24 * time.Hour)
	w.expect("patient", "running admitted east=1")
	w.do(w.hub, state.StopJob{Job: key("given-up")})
	w.expect("given-up", "dead stopped finished east=1")

	w.exit("east", "patient", 0)
	w.settle()
	w.workers["east"].Collect() // the result outlasts garbage collection
	w.cut["east"] = false
	w.expect("patient", "dead succeeded finished")
	w.expect("given-up", "dead stopped finished")
	w.expectEmpty()
}

func TestIncrementalDispatchAddsRegionsInOrder(t *testing.T) {
	w := newWorld(t, "mode = \"incremental\"\nstep_size = 1\nstep_interval = \"4m\"")
	w.submit(w.workers["east"], "local", 4)
	w.submit(w.hub, "train", 1)
	w.pass(4*time.Minute - time.Second)
	w.expect("train", "pending reserved")
	w.pass(time.Second)
	w.expect("train", "running admitted west=1")
}

func TestAControllerNominates(t *testing.T) {
	w := newWorld(t, `mode = "external"`)
	w.submit(w.workers["east"], "local", 4)
	w.submit(w.hub, "train", 1)
	w.expect("train", "pending reserved")
	w.explains("train", "no controller has nominated")
	nominate := func(regions ...string) error {
		return w.hub.Do(state.NominateRegions{Job: key("train"), Nomination: model.Nomination{Generation: w.workload("train").Remote.Generation, Regions: regions}}).Err
	}
	equal(t, "an unlisted region is invalid", errors.Is(nominate("north"), state.ErrInvalid), true)
	w.must(nominate("east"))
	w.expect("train", "pending reserved")
	w.must(nominate("west"))
	w.expect("train", "running admitted west=1")
	equal(t, "the copy in east", state.Job(w.workers["east"].Store.Read(), key("train")), nil)
	equal(t, "a late nomination conflicts", errors.Is(nominate("east"), state.ErrConflict), true)
}

func TestAWorkerGivesUpTheOffersOfASilentManager(t *testing.T) {
	w := newWorld(t, "")
	east := w.workers["east"]
	w.submit(w.hub, "running", 1)
	w.settle()
	w.submit(w.hub, "offered", 3)
	w.schedule(w.hub)
	w.dispatch()
	w.schedule(east)
	w.submit(east, "local", 3, priority(10))
	w.schedule(east)
	equal(t, "local members while the room is kept", w.runs("east", "local"), 0)
	for _, command := range Lapsed(east.Store.Read(), func(string) bool { return true }) {
		w.do(east, command)
	}
	w.schedule(east)
	equal(t, "local members", w.runs("east", "local"), 3)
	w.expect("running", "running admitted east=1")
	w.expect("offered", "running admitted west=3")
}

func TestAWorkerMayStartBeforeTheManagerHasAdmitted(t *testing.T) {
	w := newWorld(t, "")
	w.queue(w.hub, 3000, `dispatch { regions = ["east"] }`)
	w.submit(w.hub, "train", 4, func(j *model.Job) { j.TaskGroups[0].MinCount = new(2) })
	w.schedule(w.hub)
	for range 8 { // the manager's scheduler stands still
		w.dispatch()
		w.schedule(w.workers["east"])
	}
	equal(t, "the phase", w.workload("train").Phase, model.WorkloadReserved)
	equal(t, "members, which the manager's admission limits", w.runs("east", "train"), 3)
	w.expect("train", "running admitted east=3")
	equal(t, "the flavor", w.workload("train").Admission.Groups[0].Flavors[model.ResourceCPU], "any")
	equal(t, "the mirrored summary", state.Job(w.hub.Store.Read(), key("train")).Groups["main"], model.TaskGroupSummary{Queued: 1, Running: 3})
}

func TestAWorkerThatRefusesOneJobTakesTheOthers(t *testing.T) {
	w := newWorld(t, "")
	w.cut["west"] = true
	w.vet = func(_ string, job *model.Job) error {
		if job.Type == model.JobService || job.Priority == 99 {
			return errors.New("that is disabled")
		}
		return nil
	}
	w.submit(w.workers["east"], "taken", 1)
	w.submit(w.hub, "taken", 1)
	w.submit(w.hub, "web", 1, func(j *model.Job) { j.Type = model.JobService })
	w.submit(w.hub, "train", 1)
	w.expect("train", "running admitted east=1")
	w.explains("web", `Region "east": it refuses the job: that is disabled.`, `Region "west": it is out of reach.`)
	w.explains("taken", "it has another job of the same ID")

	newer := Order{Order: state.Order{Kind: state.OrderOffer, Job: key("newer"), Generation: 1}, SpecJSON: []byte(`{"Hologram": true}`)}
	equal(t, "refusals of a job from a newer release", len(w.deliver("east", &Request{Manager: "hub", Orders: []Order{newer}}).Refusals), 1)

	w.submit(w.hub, "train", 1, priority(99))
	w.expect("train", "running admitted east=1")
	w.explains("train", "it refuses the job's new version")

	w.vet = func(string, *model.Job) error { return nil }
	w.pass(refusalMemory)
	w.expect("web", "running admitted east=1")
	w.explains("train", "It is running")
}

func TestTheTablesEmptyAfterThousandsOfJobs(t *testing.T) {
	const jobs = 2000
	w := newWorld(t, "")
	w.vet = func(_ string, job *model.Job) error {
		if job.Priority == 1 {
			return errors.New("refused")
		}
		return nil
	}
	// A few run, some wait in the workers' lines, some are refused, and most never get quota.
	for i := range jobs {
		w.submit(w.hub, fmt.Sprint("job-", i), 1, priority(1+49*min(1, i%40)))
		if i == 50 {
			w.settle()
		}
	}
	w.settle()
	equal(t, "jobs on their way", len(slices.Collect(state.Dispatching(w.hub.Store.Read()))), 100)
	for i := range jobs {
		w.do(w.hub, state.StopJob{Job: key(fmt.Sprint("job-", i)), Purge: true})
	}
	w.expectEmpty()
	equal(t, "workloads", len(slices.Collect(state.Workloads.All(w.hub.Store.Read()))), 0)
}

// While no worker is given up on, a job never runs in two regions, no member runs
// after its success, and each job comes to its end, whatever is lost and
// whoever leads.
func TestRandomFaultsLeaveOneRun(t *testing.T) {
	seeds := uint64(25)
	if testing.Short() {
		seeds = 3
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, rng := newWorld(t, ""), rand.New(rand.NewPCG(seed, 0))
			w.queue(w.hub, 10_000, "preemption { within_queue = \"lower_priority\" }\ndispatch {\nregions = [\"east\", \"west\"]\n}")
			var ids []string
			for range 300 {
				ids = w.disturb(rng, ids)
				for _, id := range ids {
					if w.runs("east", id) > 0 && w.runs("west", id) > 0 {
						t.Fatalf("%s runs in both regions", id)
					}
					done := model.Value(state.Job(w.hub.Store.Read(), key(id))).DoneElsewhere
					for _, a := range slices.Concat(w.members("east", id), w.members("west", id)) {
						if done.Has(a.TaskGroup, a.Index()) {
							t.Fatalf("%s runs again after it succeeded", a.Name)
						}
					}
				}
			}
			clear(w.cut)
			clear(w.deaf)
			for _, id := range ids {
				w.hub.Do(state.SuspendWorkload{Job: key(id), Resume: true}) // refused if it has finished
			}
			for range len(ids) + 1 {
				w.pass(time.Second)
				for _, id := range ids {
					w.exit("east", id, 0)
					w.exit("west", id, 0)
				}
			}
			for _, id := range ids {
				if job := state.Job(w.hub.Store.Read(), key(id)); job != nil && !job.Spec().Stop {
					w.expect(id, "dead succeeded finished")
				}
			}
			w.expectEmpty()
		})
	}
}

// disturb does one random thing, and returns the IDs of all jobs so far.
func (w *world) disturb(rng *rand.Rand, ids []string) []string {
	region, id := regions[rng.IntN(2)], fmt.Sprint("job-", rng.IntN(len(ids)+1))
	switch n := rng.IntN(100); {
	case n < 5:
		ids = append(ids, fmt.Sprint("job-", len(ids)))
		w.submit(w.hub, ids[len(ids)-1], 1+rng.IntN(3), priority(10+rng.IntN(3)))
	case n < 7:
		w.exit(region, id, 0)
	case n < 9:
		w.succeed(region, id, fmt.Sprint("main", rng.IntN(2)))
	case n < 11:
		w.hub.Do(state.SuspendWorkload{Job: key(id), Resume: rng.IntN(2) == 0})
	case n < 13:
		w.hub.Do(state.ScaleJob{Job: key(id), Group: "main", Event: model.ScalingEvent{Count: new(1 + rng.IntN(3))}})
	case n < 14:
		w.hub.Do(state.StopJob{Job: key(id), Purge: rng.IntN(2) == 0})
	case n < 18:
		w.cut[region], w.deaf[region] = rng.IntN(4) == 0, rng.IntN(4) == 0
	case n < 20:
		w.elect()
	case n < 22:
		w.must(w.workers[region].Restart())
	case n < 23:
		w.must(w.hub.Restart())
		w.elect()
	case n < 28:
		for _, c := range w.clusters() {
			c.Now = c.Now.Add(time.Second)
		}
	case n < 65:
		w.schedule(w.clusters()[rng.IntN(3)])
	default:
		w.dispatch()
	}
	return ids
}
