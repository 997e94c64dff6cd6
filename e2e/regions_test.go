//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// federation is the manager region "hub", and two workers whose queue "team" has
// room for 1000 MB. All jobs write to the folder of the manager's first server.
type federation struct {
	*harness.Cluster
	t          *testing.T
	east, west *harness.Agent
}

func startFederation(t *testing.T, managers int, lostTimeout string) *federation {
	f := &federation{Cluster: harness.StartCluster(t, managers, 0, harness.Config{Region: "hub"}), t: t}
	f.east = harness.New(t, harness.Config{Server: true, Client: true, Region: "east", Join: f.Servers})
	f.west = harness.New(t, harness.Config{Server: true, Client: true, Region: "west", Join: f.Servers})
	f.east.Launch()
	f.west.Launch()
	applyTeamQueue(t, f.east, 1000, `preemption { within_queue = "lower_priority" }`)
	applyTeamQueue(t, f.west, 1000, `preemption { within_queue = "lower_priority" }`)
	applyTeamQueue(t, f.Agent, 100_000, fmt.Sprintf("dispatch {\nregions = [\"east\", \"west\"]\nworker_lost_timeout = %q\n}", lostTimeout))
	harness.Eventually(t, "the regions to meet", func() error {
		if regions := harness.Get(t, api.NewQuery[[]string](f.API, api.V1("regions"))); len(regions) < 3 {
			return fmt.Errorf("there are only %q", regions)
		}
		return nil
	})
	return f
}

func applyTeamQueue(t *testing.T, a *harness.Agent, memoryMB int, rest string) {
	a.AwaitReady()
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", fmt.Sprintf(
		"flavor \"any\" {}\nqueue \"team\" {\nquota \"any\" {\nresource \"memory\" { nominal = %d }\n}\n%s\n}", memoryMB, rest)))
}

// teamJob notes in $OUT/<id> each region in which it starts.
func teamJob(id string, memoryMB, priority int, script string) harness.Job {
	return harness.Job{
		ID: id, Type: model.JobBatch, MemoryMB: memoryMB, Script: "echo $NOMAD_REGION >> $OUT/$NOMAD_JOB_ID; " + script,
		Job: fmt.Sprintf("queue = \"team\"\npriority = %d", priority), Group: "reschedule { attempts = 0 }",
	}
}

func (f *federation) starts(id string) []string {
	return strings.Fields(string(harness.Must(os.ReadFile(f.Out(id)))(f.t)))
}

// awaitRunning returns the worker that runs a job, and the other one.
func (f *federation) awaitRunning(id string) (winner, loser *harness.Agent) {
	harness.Await(f.t, id+" to run", f.API.JobSummary(id), func(s *model.JobSummary) bool { return s.Summary["app"].Running == 1 })
	if harness.Get(f.t, f.API.Workload(id)).Remote.Region == "east" {
		return f.east, f.west
	}
	return f.west, f.east
}

func (f *federation) awaitNoGuests(workers ...*harness.Agent) {
	for _, worker := range workers {
		harness.Await(f.t, worker.Region+" to have no job of the manager's", worker.API.Workloads(), func(all []*model.Workload) bool {
			return !slices.ContainsFunc(all, func(w *model.Workload) bool { return w.Guest != nil })
		})
	}
}

func TestAJobGoesToTheRegionWithRoom(t *testing.T) {
	t.Parallel()
	f := startFederation(t, 1, "10m")
	f.east.Submit(teamJob("filler", 1000, 50, "exec sleep 600"))
	f.east.AwaitAllocs("filler", model.ClientRunning, 1)

	harness.Contains(t, f.Try("", "job", "plan", f.JobFile(teamJob("train", 600, 50, "true"))).Exits(0), "sends it to another region")
	harness.Contains(t, f.Fails(7, "job", "run", "-wait", f.JobFile(teamJob("train", 600, 50, "echo loss is 0.1; exit 7"))), `Job "train" failed`)
	f.AwaitOut("train", "west\n")
	alloc := harness.Get(t, f.west.API.JobAllocs("train"))[0].ID[:8]
	harness.Contains(t, f.CLI("job", "status", "train"), "Worker Region = west", "Chosen to run the job", "The job has failed", alloc)
	harness.Contains(t, f.CLI("alloc", "logs", alloc), "loss is 0.1")
	harness.Contains(t, f.CLI("alloc", "logs", "-job", "train"), "loss is 0.1")
	harness.Contains(t, f.CLI("job", "finished", "train"), "7=1")
	// The manager finds only the allocations of its own jobs.
	f.Fails(1, "alloc", "status", harness.Get(t, f.east.API.JobAllocs("filler"))[0].ID)

	// Both are full now. A job of the same rank waits, and a higher one evicts in one region.
	f.west.Submit(teamJob("filler", 1000, 50, "exec sleep 600"))
	f.west.AwaitAllocs("filler", model.ClientRunning, 1)
	f.Submit(teamJob("urgent", 600, 50, "exec sleep 600"))
	harness.Await(t, "both answers", f.API.Workload("urgent"), func(w *model.Workload) bool { return len(model.Value(w.Remote).Answers) == 2 })
	harness.Contains(t, f.CLI("job", "why", "urgent"), `Region "east": it needs 600 MB`, `Region "west": it needs 600 MB`)
	f.Submit(teamJob("urgent", 600, 90, "exec sleep 600"))
	winner, loser := f.awaitRunning("urgent")
	f.AwaitOut("urgent", winner.Region+"\n")
	f.awaitNoGuests(loser)
	if won, lost := harness.Get(t, winner.API.Workload("filler")), harness.Get(t, loser.API.Workload("filler")); won.Evictions != 1 || lost.Evictions != 0 {
		t.Errorf("the winner evicted %d times and the loser %d, want 1 and 0", won.Evictions, lost.Evictions)
	}
	f.CLI("job", "stop", "urgent")
	harness.Await(t, "the job to stop", f.API.Job("urgent"), func(j *model.Job) bool { return j.Result == model.JobStopped })
	f.awaitNoGuests(winner)
}

func TestAPartitionEndsWithOneRun(t *testing.T) {
	t.Parallel()
	f := startFederation(t, 1, "2s")
	f.Submit(teamJob("train", 600, 50, "exec sleep 600"))
	first, second := f.awaitRunning("train")
	f.awaitNoGuests(second) // both had room
	f.AwaitOut("train", first.Region+"\n")

	first.Signal(syscall.SIGSTOP) // its task runs on
	defer first.Signal(syscall.SIGCONT)
	newer := second.AwaitAllocs("train", model.ClientRunning, 1)[0]
	first.Signal(syscall.SIGCONT)
	f.awaitNoGuests(first)
	first.AwaitAllocs("train", model.ClientRunning, 0)
	if winner, _ := f.awaitRunning("train"); winner != second || second.AwaitAllocs("train", model.ClientRunning, 1)[0].ID != newer.ID {
		t.Errorf("the run in %s did not outlast the return of %s", second.Region, first.Region)
	}
	f.AwaitOut("train", first.Region+"\n"+second.Region+"\n")
	harness.Contains(t, f.CLI("job", "status", "train"), "Out of reach", "Given up on after 2s")
}

func TestDispatchOutlivesLeadersOnBothSides(t *testing.T) {
	t.Parallel()
	const jobs = 12
	f := startFederation(t, 3, "10m")
	// Four at a time fit, and they wait for the gate: the rest are on offer in both regions.
	for i := range jobs {
		f.Submit(teamJob(fmt.Sprint("job-", i), 500, 50, "until [ -e $OUT/gate ]; do sleep 0.1; done"))
	}
	f.awaitRunning("job-0")
	leader := f.Leader()
	survivor := f.Servers[(slices.Index(f.Servers, leader)+1)%len(f.Servers)]
	if err := os.WriteFile(f.Out("gate"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	harness.Await(t, "the first result", leader.API.FinishedJobs(), func(done []*model.FinishedJob) bool { return len(done) > 0 })
	leader.Stop(syscall.SIGKILL)
	f.east.Restart(syscall.SIGKILL)

	for i := range jobs {
		id := fmt.Sprint("job-", i)
		harness.Await(t, id+" to succeed", survivor.API.Job(id), func(j *model.Job) bool { return j.Result == model.JobSucceeded })
	}
	f.awaitNoGuests(f.east, f.west)
	for i := range jobs {
		if starts := f.starts(fmt.Sprint("job-", i)); len(starts) != 1 {
			t.Errorf("job-%d started in %q, want one region", i, starts)
		}
	}
}

func TestAWorkerGoesByTheSubmittersToken(t *testing.T) {
	t.Parallel()
	hub := harness.Start(t, harness.Config{Server: true, Region: "hub", HCL: "acl { enabled = true }"})
	root := strings.TrimSpace(hub.CLI("acl", "bootstrap", "-t", "{{.SecretID}}"))
	hub.UseToken(root)
	hub.Try(`namespace "default" { policy = "write" }`, "acl", "policy", "apply", "team", "-").Exits(0)
	global := strings.TrimSpace(hub.CLI("acl", "token", "create", "-global", "-policy", "team", "-t", "{{.SecretID}}"))
	local := strings.TrimSpace(hub.CLI("acl", "token", "create", "-policy", "team", "-t", "{{.SecretID}}"))
	east := harness.Start(t, harness.Config{
		Server: true, Client: true, Region: "east", Join: []*harness.Agent{hub}, ServerHCL: `authoritative_region = "hub"`,
		HCL: fmt.Sprintf("acl {\n enabled = true\n replication_token = %q\n}", root),
	})
	east.UseToken(root)
	east.NodeID() // it can be seen once the tokens have been copied
	applyTeamQueue(t, east, 1000, "")
	applyTeamQueue(t, hub, 1000, `dispatch { regions = ["east"] }`)

	hub.UseToken(local)
	hub.Submit(teamJob("stranger", 100, 50, "true"))
	harness.Await(t, "the refusal", hub.API.Workload("stranger"), func(w *model.Workload) bool {
		return strings.Contains(model.Value(w.Remote).Answers["east"], "must be a global one")
	})
	hub.UseToken(global)
	hub.CLI("job", "run", "-wait", hub.JobFile(teamJob("member", 100, 50, "echo allowed")))
	harness.Contains(t, hub.CLI("alloc", "logs", "-job", "member"), "allowed")
}

func TestAClientOfAnotherRegionIsRefused(t *testing.T) {
	t.Parallel()
	server := harness.New(t, harness.Config{Server: true, Region: "east"})
	stray := harness.New(t, harness.Config{Client: true, Region: "west", Join: []*harness.Agent{server}})
	says := func(a *harness.Agent, text string) {
		harness.Eventually(t, a.Name+" to log "+text, func() error {
			if log := a.Log(); !strings.Contains(log, text) {
				return errors.New(log)
			}
			return nil
		})
	}
	stray.Launch()
	says(stray, "no server has taken the heartbeat") // an earlier failure must not hide the refusal
	server.Launch()
	server.AwaitReady()
	const reason = "the server is in region east and the client in region west"
	says(stray, reason)
	says(server, reason)
	harness.Contains(t, stray.Fails(1, "job", "status"), reason)
	if nodes := harness.Get(t, server.API.Nodes()); len(nodes) > 0 {
		t.Errorf("%s has registered", nodes[0].Name)
	}
}
