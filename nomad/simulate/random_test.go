package simulate

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler"
)

var (
	seedCount = flag.Uint64("seeds", 120, "how many seeded runs to make")
	seedStep  = flag.Uint64("step", 1, "the step from seed to seed; the number of mixes keeps to one mix")
	firstSeed = flag.Uint64("seed", 0, "the first seed; with -seeds=1 -v it replays one run")
)

// run is one seeded history of a cluster.
type run struct {
	*Cluster
	rng *rand.Rand
	log []*raft.Log
	// told is how far the story of the run has been told.
	told *state.Batch
	// inFlight is a plan that has been made and not yet committed.
	inFlight *scheduler.Cycle
	outages
	// stopwatch, if set, has machines say when their processes ran.
	stopwatch *stopwatch
}

// An event changes the cluster in one way that users, nodes or servers can.
type event struct {
	name   string
	weight int
	happen func(*run) error
}

var jobEvents = []event{
	{"submit", 14, (*run).submit},
	{"stop", 2, func(r *run) error { return r.Do(state.StopJob{Job: r.jobKey(), Purge: r.chance(3)}).Err }},
	{"scale", 3, func(r *run) error {
		return refusable(r.Do(state.ScaleJob{Job: r.jobKey(), Group: "g0", Event: model.ScalingEvent{Count: new(r.rng.IntN(2))}}))
	}},
	{"revert", 1, func(r *run) error {
		return refusable(r.Do(state.RevertJob{Job: r.jobKey(), Version: r.rng.Uint64N(3)}))
	}},
	{"steer", 4, (*run).steer},
	{"configure", 1, func(r *run) error {
		config := model.DefaultSchedulerConfig()
		config.PreemptionConfig.ServiceSchedulerEnabled, config.PreemptionConfig.BatchSchedulerEnabled = r.chance(2), r.chance(2)
		return r.Do(state.SetSchedulerConfig{Config: config}).Err
	}},
}

var nodeEvents = []event{
	{"register", 4, func(r *run) error { return r.Do(state.RegisterNode{Node: r.node(r.rng.IntN(nodeCount))}).Err }},
	{"flap", 4, func(r *run) error {
		return r.Do(state.SetNodeStatus{NodeIDs: []string{r.nodeID()}, Status: pick(r, model.NodeDown, model.NodeReady, model.NodeReady)}).Err
	}},
	{"drain", 2, func(r *run) error {
		spec := pick(r, nil, nil, &model.DrainSpec{Deadline: time.Minute}, &model.DrainSpec{Deadline: -1})
		return refusable(r.Do(state.SetNodeDrain{NodeID: r.nodeID(), Spec: spec, MarkEligible: true}))
	}},
	{"purge node", 1, func(r *run) error { return r.Do(state.PurgeNodes{NodeIDs: []string{r.nodeID()}}).Err }},
	{"work", 12, func(r *run) error { r.Work(); return nil }},
	{"report", 16, func(r *run) error { // also late, and twice
		if a := pick(r, slices.Collect(state.Allocs.All(r.Store.Read()))...); a != nil {
			r.Report(a, pick(r, Starts, Runs, Ails, Succeeds, Succeeds, Fails, Fails, Stops))
		}
		return nil
	}},
	{"stop alloc", 2, func(r *run) error {
		if a := pick(r, slices.Collect(state.Allocs.All(r.Store.Read()))...); a != nil {
			return r.Do(state.MigrateAllocs{IDs: []string{a.ID}}).Err
		}
		return nil
	}},
}

var leaderEvents = []event{
	{"plan or commit", 24, (*run).planOrCommit},
	{"settle", 4, (*run).settle},
	{"pass time", 5, func(r *run) error {
		r.Now = r.Now.Add(pick(r, time.Second, 10*time.Second, time.Minute))
		return nil
	}},
	{"collect", 2, func(r *run) error { r.Collect(); return nil }},
	{"lose the answer", 1, func(r *run) error {
		if cycle := r.inFlight; cycle != nil {
			r.inFlight = nil
			if r.chance(2) {
				r.Do(state.ApplyPlan{Plan: cycle.Plan})
			}
			r.Planner.HandleResult(cycle, state.Result{}, raft.ErrLeadershipLost)
		}
		return nil
	}},
	{"change leader", 2, func(r *run) error {
		stale := r.inFlight
		r.inFlight = nil
		err := r.Restart()
		r.told = r.Store.Subscribe()
		if stale != nil { // the old leader's plan may still be committed, before the new one's or after
			_ = r.planOrCommit()
			r.Do(state.ApplyPlan{Plan: stale.Plan})
		}
		return err
	}},
}

// mixes are the kinds of run, which take the seeds in turn: plain jobs, queues, and gangs,
// and then the same three on machines that suffer outages, and then arrays without and with outages.
var mixes = [][]event{
	slices.Concat(jobEvents, nodeEvents, leaderEvents),
	checkingQuota(slices.Concat(jobEvents[1:], nodeEvents, leaderEvents, queueEvents)),
	checkingQuota(slices.Concat([]event{{"submit", 4, (*run).submit}}, jobEvents[1:], nodeEvents, leaderEvents, gangEvents)),
	withOutages(jobEvents, leaderEvents),
	checkingQuota(withOutages(jobEvents[1:], leaderEvents, queueEvents)),
	checkingQuota(withOutages([]event{{"submit", 4, (*run).submit}}, jobEvents[1:], leaderEvents, gangEvents)),
	checkingQuota(slices.Concat(jobEvents[1:], nodeEvents, leaderEvents, queueEvents[:1], arrayEvents, []event{finishMember})),
	checkingQuota(withOutages(jobEvents[1:], leaderEvents, queueEvents[:1], queueEvents[2:], arrayEvents)),
}

// collectSeldom halves the cost of a random run, whose heap is tiny and nearly all garbage.
func collectSeldom(t *testing.T) {
	before := debug.SetGCPercent(1000)
	t.Cleanup(func() { debug.SetGCPercent(before) })
}

func TestRandomRunsKeepTheInvariants(t *testing.T) {
	collectSeldom(t)
	count := *seedCount
	if testing.Short() {
		count = min(count, 12)
	}
	for i := range count {
		seed := *firstSeed + i**seedStep
		r, err := playSeed(t, seed)
		if err == nil && *seedCount > 1 && seed%replayEvery == 0 {
			again, _ := playSeed(t, seed)
			if err = state.Compare(r.Store.Read(), again.Store.Read()); err != nil {
				err = fmt.Errorf("the seed does not replay: %w", err)
			}
		}
		if err != nil {
			t.Errorf("%v\nreplay with: go test ./nomad/simulate -run Random -v -seeds=1 -seed=%d", err, seed)
		}
		if done := i + 1; done%250 == 0 {
			t.Logf("%d seeds done", done)
		}
	}
}

// TestSeedsThatFoundBugs replays runs from beyond the default range.
func TestSeedsThatFoundBugs(t *testing.T) {
	for seed, story := range map[uint64]string{
		150:  "the last member that runs succeeds while others wait to run again",
		2059: "after a restore, a stray succeeds once its reservation has been withdrawn",
		2791: "a lost member returns after its slot was given back, and its group is no longer an array",
		2817: "a job moves into a queue whose flavor its member's node lacks, which takes a canary",
		2996: "as 2059, in a queue",
		3454: "one plan takes an array's last slot back, and admits a smaller version of it",
		3478: "a job's three members become six of half the size, in a cohort that is over its quota",
		3495: "an array gives back the only slot for which its new version lacked quota",
		5246: "an array gives back slots in two plans of the same moment",
		6572: "a job that joins a queue asks for less once its members have been stopped",
		8881: "the leader changes just after a job's last running member has succeeded",
	} {
		if _, err := playSeed(t, seed); err != nil {
			t.Errorf("seed %d (%s): %v", seed, story, err)
		}
	}
}

// replayEvery is how often a seed is played twice, to show that it decides the whole run.
const replayEvery = 50

func playSeed(t *testing.T, seed uint64) (r *run, err error) {
	defer func() {
		if problem := recover(); problem != nil {
			err = fmt.Errorf("panic: %v\n%s", problem, debug.Stack())
		}
	}()
	r = &run{Cluster: New(seed), rng: rand.New(rand.NewPCG(seed, 1))}
	r.Applied = func(log *raft.Log, _ state.Result) {
		r.log = append(r.log, log)
		r.watchReleases()
	}
	var weighted []event
	for _, e := range mixes[seed%uint64(len(mixes))] {
		weighted = append(weighted, slices.Repeat([]event{e}, e.weight)...)
	}
	return r, r.play(t, weighted)
}

func (r *run) play(t *testing.T, events []event) error {
	for i := range nodeCount - 1 {
		r.Do(state.RegisterNode{Node: r.node(i)})
	}
	for step := range 200 {
		e := pick(r, events...)
		r.told = r.Store.Subscribe()
		err := errors.Join(e.happen(r), r.Check())
		if *seedCount == 1 {
			t.Logf("step %d: %s\n%s", step, e.name, Narrate(&r.told))
		}
		if err != nil {
			return fmt.Errorf("step %d (%s): %w", step, e.name, err)
		}
	}
	r.land()
	r.told = r.Store.Subscribe()
	err := errors.Join(r.endOutages(), r.Advance(time.Hour), r.fault, r.Check(), r.CheckAtRest(), nothingFitsAndWaits(r.Store.Read()),
		r.CheckReplica(r.log, 1+r.rng.IntN(20)))
	if *seedCount == 1 {
		t.Logf("once faults stop:\n%s", Narrate(&r.told))
	}
	return err
}

// planOrCommit leaves time between the two, in which the state may change under the plan.
func (r *run) planOrCommit() error {
	if r.inFlight == nil {
		r.inFlight, _ = r.Planner.Cycle(r.Now)
	} else {
		r.land()
	}
	return nil
}

func (r *run) settle() error {
	r.land()
	return errors.Join(r.Advance(0), r.CheckAtRest(), nothingFitsAndWaits(r.Store.Read()))
}

func (r *run) land() {
	if r.inFlight != nil {
		r.Commit(r.inFlight)
		r.inFlight = nil
	}
}

func (r *run) steer() error {
	d := pick(r, slices.Collect(state.Deployments.All(r.Store.Read()))...)
	if d == nil {
		return nil
	}
	return refusable(r.Do(pick[state.Command](r,
		state.PromoteDeployment{ID: d.ID}, state.PromoteDeployment{ID: d.ID}, state.PauseDeployment{ID: d.ID, Pause: r.chance(2)}, state.FailDeployment{ID: d.ID})))
}

// refusable allows for the refusals that a command made at random may meet.
func refusable(result state.Result) error {
	if errors.Is(result.Err, state.ErrNotFound) || errors.Is(result.Err, state.ErrInvalid) {
		return nil
	}
	return result.Err
}

func (r *run) chance(oneIn int) bool { return r.rng.IntN(oneIn) == 0 }

func pick[T any](r *run, choices ...T) (choice T) {
	if len(choices) > 0 {
		choice = choices[r.rng.IntN(len(choices))]
	}
	return choice
}
