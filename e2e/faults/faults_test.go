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

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

var (
	faultCount = flag.Int("faults", len(faults), "how many faults to cause")
	seed       = flag.Uint64("seed", 1, "chooses the order and the victims of faults")
)

// faultLasts is long enough for an election.
const faultLasts = 2500 * time.Millisecond

type fault struct {
	name  string
	cause func(*site, *harness.Agent) (heal func())
	// onClient strikes a client, and otherwise a server, which is mostly the leader.
	onClient bool
	// failsTasks means that tasks on the client may fail. They still may not run twice.
	failsTasks bool
}

var faults = []fault{
	{name: "kill -9", cause: kill},
	{name: "kill -9", cause: kill, onClient: true},
	{name: "SIGSTOP", cause: freeze},
	{name: "SIGSTOP", cause: freeze, onClient: true},
	{name: "partition", cause: cutting(true, true)},
	{name: "partition", cause: cutting(true, true), onClient: true},
	{name: "deaf", cause: cutting(true, false)},
	{name: "mute", cause: cutting(false, true)},
	{name: "full disk", cause: (*site).fillDisk},
	{name: "full disk", cause: (*site).fillDisk, onClient: true, failsTasks: true},
	{name: "killed supervisor", cause: (*site).killSupervisor, onClient: true, failsTasks: true},
}

func kill(_ *site, a *harness.Agent) func() {
	a.Stop(syscall.SIGKILL)
	return a.Launch
}

func freeze(_ *site, a *harness.Agent) func() {
	a.Signal(syscall.SIGSTOP)
	return func() { a.Signal(syscall.SIGCONT) }
}

func cutting(inward, outward bool) func(*site, *harness.Agent) func() {
	return func(s *site, a *harness.Agent) func() { return s.cut(a, inward, outward) }
}

func TestNothingIsLostToRealFaults(t *testing.T) {
	s := newSite(t)
	jobs, writes := newJobLoad(s), newRegister(s)
	var load sync.WaitGroup
	defer load.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	load.Go(func() { jobs.submit(ctx) })
	for i := range s.Servers {
		load.Go(func() { writes.contend(ctx, i) })
	}

	rng, order := rand.New(rand.NewPCG(*seed, 0)), []int(nil)
	for range *faultCount {
		if len(order) == 0 {
			order = rng.Perm(len(faults))
		}
		f, victim, role := faults[order[0]], s.Leader(), "the leader"
		if order = order[1:]; f.onClient {
			victim, role = s.Clients[rng.IntN(len(s.Clients))], "a client"
		} else if rng.IntN(4) == 0 {
			victim, role = s.Servers[rng.IntN(len(s.Servers))], "any server"
		}
		began := time.Now()
		t.Logf("%s %s: %s, %s", began.Format(time.TimeOnly), f.name, role, victim.Name)
		heal := f.cause(s, victim)
		time.Sleep(faultLasts)
		heal()
		if victim.Server && f.name == "full disk" && victim.Ended() { // Raft halts if it cannot store its term
			victim.Launch()
		}
		victim.AwaitReady()
		if f.failsTasks {
			jobs.excuse(victim, began)
		}
	}
	stop()
	load.Wait()
	jobs.judge()
	writes.judge()
}
