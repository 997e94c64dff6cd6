package dispatch

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// succeed ends some of a job's members well.
func (w *world) succeed(region, id string, names ...string) {
	for _, a := range w.members(region, id) {
		if slices.Contains(names, memberName(a)) {
			w.workers[region].Exit(a, 0)
		}
	}
}

func memberName(a *model.Allocation) string { return fmt.Sprint(a.TaskGroup, a.Index()) }

func (w *world) expectMembers(region, id string, want ...string) {
	w.t.Helper()
	var names []string
	for _, a := range w.members(region, id) {
		names = append(names, memberName(a))
	}
	slices.Sort(names)
	equal(w.t, "the members in "+region, fmt.Sprint(names), fmt.Sprint(want))
}

func (w *world) loseRegion(region string) {
	w.cut[region] = true
	w.pass(15 * time.Minute)
	w.pass(time.Second)
}

// withSetup adds a second group, of one member.
func withSetup(j *model.Job) {
	setup := *j.TaskGroups[0]
	setup.Name, setup.Count = "setup", new(1)
	j.TaskGroups = append(j.TaskGroups, &setup)
}

func TestMembersThatSucceededDoNotRunInALaterGeneration(t *testing.T) {
	for cause, interrupt := range map[string]func(*world){
		"a lost region": func(w *world) { w.loseRegion("east") },
		"an eviction":   func(w *world) { w.submit(w.workers["east"], "urgent", 4, priority(90)) },
		"a suspension": func(w *world) {
			w.do(w.hub, state.SuspendWorkload{Job: key("sweep")})
			w.settle()
			w.submit(w.workers["east"], "local", 4)
			w.do(w.hub, state.SuspendWorkload{Job: key("sweep"), Resume: true})
		},
	} {
		t.Run(cause, func(t *testing.T) {
			w := newWorld(t, "")
			w.submit(w.hub, "sweep", 3, withSetup)
			w.expect("sweep", "running admitted east=4")
			w.succeed("east", "sweep", "main1", "setup0")
			w.settle()
			equal(t, "members that the manager still charges", w.workload("sweep").Admission.Group("main").Count, 2)
			w.must(w.hub.Restart())
			w.elect()

			interrupt(w)
			w.pass(time.Second)
			w.expectMembers("west", "sweep", "main0", "main2")
			equal(t, "the summary", state.Job(w.hub.Store.Read(), key("sweep")).Groups["main"], model.TaskGroupSummary{Running: 2, Complete: 1})
			clear(w.cut)
			w.exit("west", "sweep", 0)
			w.expect("sweep", "dead succeeded finished")
			tx := w.hub.Store.Read()
			equal(t, "members that succeeded", state.FinishedRun(tx, state.Job(tx, key("sweep"))).Groups[0].Succeeded, 3)
			equal(t, "starts in west", w.starts["west/sweep"], 2)
			w.expectEmpty()
		})
	}
}

func TestMembersRunAgainIfTheirSuccessWasUnheardOrIsOutdated(t *testing.T) {
	w := newWorld(t, "")
	w.submit(w.hub, "sweep", 3, withSetup)
	w.settle()
	w.succeed("east", "sweep", "main0", "setup0")
	w.settle()
	w.cut["east"] = true
	w.succeed("east", "sweep", "main1")
	w.loseRegion("east")
	w.expectMembers("west", "sweep", "main1", "main2")

	w.submit(w.hub, "sweep", 3, withSetup, func(j *model.Job) {
		task := *j.TaskGroups[1].Tasks[0]
		task.Config, j.TaskGroups[1].Tasks = map[string]any{"command": "/bin/false"}, []*model.Task{&task}
	})
	w.settle()
	w.expectMembers("west", "sweep", "main1", "main2", "setup0")

	w.exit("west", "sweep", 0)
	w.settle()
	w.submit(w.hub, "sweep", 3) // a job that has ended starts afresh
	w.settle()
	w.expectMembers("west", "sweep", "main0", "main1", "main2")
}

func TestAJobThatLeavesDispatchKeepsItsSuccesses(t *testing.T) {
	w := newWorld(t, "")
	w.submit(w.hub, "sweep", 3)
	w.settle()
	w.succeed("east", "sweep", "main0", "main2")
	w.settle()
	w.submit(w.hub, "sweep", 3, func(j *model.Job) { j.Queue = "" })
	w.pass(time.Second)
	equal(t, "members that wait for a node here", state.Job(w.hub.Store.Read(), key("sweep")).Queued(), 1)
}
