package history

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/fixture"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// lab is a simulated cluster of one node with four GPUs and cores of 2000 MHz.
type lab struct {
	*simulate.Cluster
	t       *testing.T
	history *History
}

const labQueues = `
flavor "h100" {
  prices = { gpu = 1, "nvidia/gpu" = 2.5, cpu = 0.5, memory = 0.25 }
}
queue "team" {
  quota "h100" {
    resource "nvidia/gpu" { nominal = 4 }
  }
}`

func newLab(t *testing.T) lab {
	l := lab{Cluster: simulate.New(1), t: t}
	l.history = open(t, "", l.Store)
	node := simulate.NewNode("n1", 16000, 16384)
	node.NodeResources.CPU.TotalCores = 8
	simulate.AddDevices(node, "nvidia", "gpu", "H100", 4)
	queues := must(jobspec.ParseQueues(jobspec.Source{Text: []byte(labQueues)}))(t)
	jobspec.SetQueueDefaults(queues, "")
	l.do(state.RegisterNode{Node: node}, state.ApplyQueues{Set: queues})
	return l
}

var beginRecording = state.InitCluster{Format: state.FormatVersion}

func (l lab) do(commands ...state.Command) {
	for _, command := range commands {
		fixture.Check(l.t, l.Do(command).Err)
		l.pass(0)
	}
}

func (l lab) pass(d time.Duration) { fixture.Check(l.t, l.Advance(d)) }

// submit runs a batch job of alice's, whose members hold two GPUs, a core and 2 GiB.
func (l lab) submit(id string, count int, settings string) model.JobKey {
	job := must(jobspec.Parse(jobspec.Source{Text: fmt.Appendf(nil, `job %q {
  type  = "batch"
  queue = "team"
  %s
  group "g" {
    count = %d
    task "t" {
      driver = "raw_exec"
      config { command = "true" }
      resources {
        cpu    = 2000
        memory = 2048
        device "nvidia/gpu" { count = 2 }
      }
    }
  }
}`, id, settings, count)}))(l.t)
	job.Owner = "alice"
	fixture.Check(l.t, l.Submit(job))
	l.pass(0)
	return job.Key()
}

func (l lab) live(job model.JobKey) *model.Allocation {
	allocs := slices.Collect(state.AllocsOfJob(l.Store.Read(), job))
	return allocs[slices.IndexFunc(allocs, (*model.Allocation).Live)]
}

// runs describes each record by its wait, length and outcome, in the order of their starts.
func (l lab) runs() (lines []string) {
	records := l.history.all(l.t, Query{Now: l.Now})
	slices.SortStableFunc(records, func(a, b *model.UsageRecord) int { return a.Start.Compare(b.Start) })
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%s waited %v, ran %v, %s", r.JobID, r.Waited, r.End.Sub(r.Start), r.Outcome))
	}
	return lines
}

func (l lab) total() model.UsageTotals {
	return must(l.history.Report(l.t.Context(), Query{Now: l.Now}, nil))(l.t).Total
}

func TestASuspendedJobIsChargedForItsRunsOnly(t *testing.T) {
	l := newLab(t)
	l.do(beginRecording)
	job := l.submit("train", 1, "")
	l.pass(time.Hour)
	l.do(state.SuspendWorkload{Job: job})
	l.pass(5 * time.Hour)
	l.Collect() // the first run's allocation
	l.do(state.SuspendWorkload{Job: job, Resume: true})
	l.pass(2 * time.Hour)
	equal(t, "runs", l.runs(), []string{"train waited 0s, ran 1h0m0s, evicted", "train waited 0s, ran 2h0m0s, running"})

	l.Report(l.live(job), simulate.Succeeds)
	l.pass(time.Hour)
	l.Collect()
	equal(t, "totals", l.total(), model.UsageTotals{
		Runs: 2, RunHours: 3, GPUHours: 6, CoreHours: 3, MemoryGiBHours: 6, Cost: 3 * (2*2.5 + 0.5 + 2*0.25), EvictedHours: 1, EvictedGPUHours: 2,
	})
	first := l.history.all(t, Query{Now: l.Now})[0]
	equal(t, "whose it is", groupOf(first), model.UsageGroup{User: "alice", Queue: "team", Namespace: "default", Flavor: "h100", JobID: "train"})
	finished := slices.Collect(state.FinishedRuns(l.Store.Read(), job))[0]
	equal(t, "the job's start", finished.StartedAt, simulate.Epoch)
	equal(t, "the job's run time", finished.RunTime, 3*time.Hour)
}

func TestWaitsAndAGangsFailure(t *testing.T) {
	l := newLab(t)
	l.do(beginRecording)
	gang := l.submit("gang", 2, "gang {\nretry_limit = 0\nfailure_grace = \"0s\"\n}")
	l.pass(time.Minute)
	l.submit("next", 1, "")
	l.pass(59 * time.Minute)
	l.Report(l.live(gang), simulate.Fails)
	l.pass(time.Hour)
	equal(t, "runs", l.runs(), []string{"gang waited 0s, ran 1h0m0s, failed", "gang waited 0s, ran 1h0m0s, failed", "next waited 59m0s, ran 1h0m0s, running"})
	equal(t, "GPU-hours lost", l.total().FailedGPUHours, 4)
}

func TestANodesClockMayBeWrong(t *testing.T) {
	for _, skew := range []time.Duration{0, 9 * time.Hour, -9 * time.Hour} {
		l := newLab(t)
		l.do(beginRecording)
		l.Behaviour = func(*model.Allocation) simulate.Outcome { return simulate.Hangs }
		a := l.live(l.submit("train", 1, ""))
		task := &model.TaskState{
			State: model.TaskDead, Restarts: 1,
			FirstStartedAt: l.Now.Add(skew), StartedAt: l.Now.Add(skew + 50*time.Minute), FinishedAt: l.Now.Add(skew + time.Hour),
		}
		l.pass(2 * time.Hour) // the report is late too
		l.do(state.UpdateAllocs{NodeID: a.NodeID, Updates: []*inventory.AllocUpdate{
			{ID: a.ID, ClientStatus: model.ClientComplete, TaskStates: map[string]*model.TaskState{"t": task}},
		}})
		equal(t, fmt.Sprint("hours with a skew of ", skew), l.total().RunHours, 1)
	}
}

func TestAMachineThatWasOffIsNotChargedForThatTime(t *testing.T) {
	l := newLab(t)
	l.do(beginRecording)
	a := l.live(l.submit("train", 1, ""))
	l.pass(time.Hour)
	l.do(state.SetNodeStatus{NodeIDs: []string{a.NodeID}, Status: model.NodeDown})
	l.pass(20 * time.Hour)
	task := &model.TaskState{State: model.TaskDead, Failed: true, StartedAt: simulate.Epoch, FinishedAt: l.Now, Events: []*model.TaskEvent{
		{Type: model.EventTerminated, ExitCode: -1, Details: map[string]string{model.DetailVanished: "true"}},
	}}
	status := &inventory.AllocUpdate{ID: a.ID, ClientStatus: model.ClientFailed, TaskStates: map[string]*model.TaskState{"t": task}}
	l.do(state.ReconcileNode{NodeID: a.NodeID, Allocs: []*inventory.Alloc{inventory.Of(a, status)}, Seen: l.Store.Read().Index()})
	equal(t, "the first run", l.runs()[0], "train waited 0s, ran 1h0m0s, failed")
}

func TestWhatWasKnownBeforeRecordingBeganIsTakenOver(t *testing.T) {
	l := newLab(t)
	for _, id := range []string{"collected", "present"} {
		l.Collect()
		job := l.submit(id, 2, "")
		l.pass(time.Hour)
		l.Report(l.live(job), simulate.Succeeds)
		l.Report(l.live(job), simulate.Succeeds)
		l.pass(time.Minute)
	}
	equal(t, "runs before", l.runs(), nil)
	l.do(beginRecording)
	equal(t, "runs", l.runs(), []string{
		"collected waited 0s, ran 1h0m0s, succeeded", "present waited 0s, ran 1h0m0s, succeeded", "present waited 0s, ran 1h0m0s, succeeded",
	})
	total := l.total()
	equal(t, "runs, GPU-hours and core-hours", []float64{float64(total.Runs), total.GPUHours, total.CoreHours}, []float64{4, 8, 4})
}

func TestTheSpecOfACollectedJobIsKeptWithItsSummary(t *testing.T) {
	l := newLab(t)
	l.do(beginRecording)
	kept, purged := l.submit("kept", 1, ""), l.submit("purged", 1, "")
	l.Report(l.live(kept), simulate.Succeeds)
	l.Report(l.live(purged), simulate.Succeeds)
	l.do(state.StopJob{Job: purged, Purge: true})
	l.Collect()
	has := func(job model.JobKey) bool { return must(l.history.CollectedJob(job))(t) != nil }
	equal(t, "kept and purged", []bool{has(kept), has(purged)}, []bool{true, false})
	equal(t, "its queue", must(l.history.CollectedJob(kept))(t).Spec.Queue, "team")
	l.pass(48 * time.Hour)
	l.Collect()
	equal(t, "kept past its summary", has(kept), false)
}
