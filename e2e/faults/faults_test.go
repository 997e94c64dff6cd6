//go:build linux && system

package faults

import (
	"context"
	"flag"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

var (
	faultCount = flag.Int("faults", len(faults), "how many faults to cause")
	seed       = flag.Uint64("seed", 1, "chooses the order and the victims of faults")
)

const (
	// briefly is long enough for an election, and too short for a node to be given up.
	briefly = 2500 * time.Millisecond
	// reportInFlight is how long a node gets to hear of a container that its engine shows as ended.
	reportInFlight = 500 * time.Millisecond
	// pastHeartbeats is longer than any node may be silent.
	pastHeartbeats = 2*heartbeatTTL + heartbeatGrace + time.Second
)

// A victim chooses the agent that a fault strikes.
type victim func(*trial) *harness.Agent

func mostlyTheLeader(r *trial) *harness.Agent {
	if r.rng.IntN(4) == 0 {
		return r.Servers[r.rng.IntN(len(r.Servers))]
	}
	return r.Leader()
}

func aClient(r *trial) *harness.Agent { return r.Clients[r.rng.IntN(len(r.Clients))] }

func theDockerClient(r *trial) *harness.Agent { return r.Clients[0] }

type fault struct {
	name   string
	victim victim
	cause  func(*trial, *harness.Agent) (heal func())
	// lasts returns when it is time to heal.
	lasts func(*trial, *harness.Agent)
	// failsTasks means that tasks on the victim may fail.
	failsTasks bool
	// stopsEngine means that containers on it are stopped.
	stopsEngine bool
}

var faults = []fault{
	{name: "kill -9", victim: mostlyTheLeader, cause: kill, lasts: lasting(briefly)},
	{name: "SIGSTOP", victim: mostlyTheLeader, cause: freeze, lasts: lasting(briefly)},
	{name: "partition", victim: mostlyTheLeader, cause: cutting(true, true), lasts: lasting(briefly)},
	{name: "deaf", victim: mostlyTheLeader, cause: cutting(true, false), lasts: lasting(briefly)},
	{name: "mute", victim: mostlyTheLeader, cause: cutting(false, true), lasts: lasting(briefly)},
	{name: "full disk", victim: mostlyTheLeader, cause: (*trial).fillDisk, lasts: lasting(briefly)},
	{name: "long SIGSTOP", victim: mostlyTheLeader, cause: freeze, lasts: lasting(pastHeartbeats)},
	{name: "long kill -9 of all servers", victim: mostlyTheLeader, cause: killServers, lasts: lasting(pastHeartbeats)},
	{name: "restore", victim: mostlyTheLeader, cause: (*trial).saveSnapshot, lasts: lasting(2 * briefly)},

	{name: "kill -9", victim: aClient, cause: kill, lasts: lasting(briefly)},
	{name: "SIGSTOP", victim: aClient, cause: freeze, lasts: lasting(briefly)},
	{name: "partition", victim: aClient, cause: cutting(true, true), lasts: lasting(briefly)},
	{name: "long kill -9", victim: aClient, cause: kill, lasts: untilGivenUp},
	{name: "long SIGSTOP", victim: aClient, cause: freeze, lasts: untilGivenUp},
	{name: "long partition", victim: aClient, cause: cutting(true, true), lasts: untilGivenUp},
	{name: "long kill -9 with the leader", victim: aClient, cause: killWithLeader, lasts: untilGivenUp},
	{name: "full disk", victim: aClient, cause: (*trial).fillDisk, lasts: lasting(briefly), failsTasks: true},
	{name: "killed supervisor", victim: aClient, cause: (*trial).killSupervisor, lasts: lasting(briefly), failsTasks: true},
	{name: "engine restart", victim: theDockerClient, cause: stoppingEngine(syscall.SIGTERM), lasts: lasting(briefly), failsTasks: true, stopsEngine: true},
	{name: "engine crash", victim: theDockerClient, cause: stoppingEngine(syscall.SIGKILL), lasts: lasting(briefly), failsTasks: true, stopsEngine: true},
}

func lasting(d time.Duration) func(*trial, *harness.Agent) {
	return func(*trial, *harness.Agent) { time.Sleep(d) }
}

// untilGivenUp goes on for a while more, so that the node returns at any stage of its work's replacement.
func untilGivenUp(r *trial, client *harness.Agent) {
	harness.Await(r.t, client.Name+" to be given up", r.API.Node(r.nodeIDs[client.Name]), func(n *model.Node) bool {
		return n.Status == model.NodeDown
	})
	time.Sleep(time.Duration(r.rng.Int64N(int64(briefly))))
}

func kill(_ *trial, a *harness.Agent) func() {
	a.Stop(syscall.SIGKILL)
	return a.Launch
}

func killServers(r *trial, _ *harness.Agent) func() {
	for _, server := range r.Servers {
		server.Stop(syscall.SIGKILL)
	}
	return func() {
		for _, server := range r.Servers {
			server.Launch()
		}
	}
}

// killWithLeader brings the server back at once. The next leader never hears from the client.
func killWithLeader(r *trial, client *harness.Agent) func() {
	leader := r.Leader()
	client.Stop(syscall.SIGKILL)
	leader.Restart(syscall.SIGKILL)
	return client.Launch
}

func freeze(_ *trial, a *harness.Agent) func() {
	a.Signal(syscall.SIGSTOP)
	return func() { a.Signal(syscall.SIGCONT) }
}

func cutting(inward, outward bool) func(*trial, *harness.Agent) func() {
	return func(r *trial, a *harness.Agent) func() { return r.cut(a, inward, outward) }
}

func stoppingEngine(signal syscall.Signal) func(*trial, *harness.Agent) func() {
	return func(r *trial, _ *harness.Agent) func() {
		r.history.runningInEngine += r.engine.Docker("ps --format '{{.Names}}'")
		time.Sleep(reportInFlight)
		r.engine.Stop(signal)
		return r.engine.Launch
	}
}

// saveSnapshot is healed by restoring it, which discards all that the servers have learned meanwhile.
func (r *trial) saveSnapshot(server *harness.Agent) (restore func()) {
	r.writes.paused.Lock() // to go back is not linearizable
	acknowledged := r.jobs.acknowledgedSoFar()
	backup := r.t.TempDir() + "/backup.snap"
	server.CLI("operator", "snapshot", "save", backup)
	return func() {
		defer r.writes.paused.Unlock()
		r.history.observe(r.site)
		began := time.Now()
		server.CLI("operator", "snapshot", "restore", backup)
		r.jobs.forgetAfter(acknowledged)
		server.CLI("job", "eval", "keeper") // scheduling resumes once the nodes have given their inventories
		r.awaitNodes()
		r.history.restores = append(r.history.restores, period{began, time.Now()})
	}
}

// trial is a site under load, and the record of what was done to it.
type trial struct {
	*site
	rng     *rand.Rand
	jobs    *jobLoad
	writes  *register
	history *history
}

func (r *trial) strike(f fault) {
	victim := f.victim(r)
	role := "client"
	if victim.Server {
		role = "server"
	}
	began := time.Now()
	r.t.Logf("%s %s: %s %s", began.Format(time.TimeOnly), f.name, role, victim.Name)
	heal := f.cause(r, victim)
	f.lasts(r, victim)
	healed := time.Now()
	heal()
	if victim.Server && f.name == "full disk" && victim.Ended() { // Raft halts if it cannot store its term
		victim.Launch()
	}
	victim.AwaitReady()
	r.history.blows = append(r.history.blows, blow{fault: f, agent: victim.Name, period: period{began, healed}, recovered: time.Now()})
	r.history.observe(r.site)
}

func TestNothingIsLostToRealFaults(t *testing.T) {
	s := newSite(t)
	r := &trial{site: s, rng: rand.New(rand.NewPCG(*seed, 0)), jobs: newJobLoad(s), writes: newRegister(s), history: newHistory()}
	var load sync.WaitGroup
	defer load.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	load.Go(func() { r.jobs.submit(ctx) })
	for i := range s.Servers {
		load.Go(func() { r.writes.contend(ctx, i) })
	}

	var order []int
	for range *faultCount {
		if len(order) == 0 {
			order = r.rng.Perm(len(faults))
		}
		r.strike(faults[order[0]])
		order = order[1:]
	}
	stop()
	load.Wait()
	r.jobs.awaitEnd()
	r.judgeJobs()
	r.jobs.stopKeepers()
	r.writes.judge()
}
