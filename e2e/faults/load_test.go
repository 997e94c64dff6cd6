//go:build linux && system

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/dockerd"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/jobspec"
)

const (
	// quota is less than the site's GPUs, and more than are left when a node is given up.
	quota   = 8
	members = 2
	// backlog bounds the jobs that wait, so that a slow machine is not left with hours of them.
	backlog = 6
	// requestTimeout is short, so that the load moves on from a server that hangs.
	requestTimeout = time.Second
)

// taskSeconds has tasks that end within a fault, and ones that outlast their node's absence.
var taskSeconds = []string{"0.5", "0.5", "2", "5", "12"}

// jobLoad submits queued batch jobs, of which half are gangs. Each member holds a GPU, and
// writes to the ledger. A task is never retried, so a second start is always the cluster's doing.
type jobLoad struct {
	*site
	keepers []*model.Allocation

	mu sync.Mutex
	// acknowledged has the jobs that must exist at the end.
	acknowledged []string
}

func newJobLoad(s *site) *jobLoad {
	s.CLI("queue", "apply", harness.WriteFile(s.t, "queues.hcl", fmt.Sprintf(`flavor "any" {}
queue "team" {
  quota "any" {
    resource "fake/gpu" { nominal = %d }
  }
}`, quota)))
	s.Submit(harness.Job{ID: "keeper", Type: model.JobSystem, Script: "sleep 86400 & exec sleep 86400"})
	l := &jobLoad{site: s, keepers: s.AwaitAllocs("keeper", model.ClientRunning, len(s.Clients))}
	// If the site cannot run a job without faults, that is better known now.
	job := harness.Must(l.newJob("first", jobKind{gang: true, docker: true, seconds: "0.1"}))(s.t)
	harness.Must(s.API.RegisterJob(s.t.Context(), model.JobRegisterRequest{Job: job}))(s.t)
	s.AwaitAllocs(job.ID, model.ClientComplete, members)
	return l
}

type jobKind struct {
	gang, docker bool
	seconds      string
}

// randomKind makes few Docker jobs, since only one node runs them.
func randomKind(rng *rand.Rand) jobKind {
	return jobKind{gang: rng.IntN(2) == 0, docker: rng.IntN(6) == 0, seconds: taskSeconds[rng.IntN(len(taskSeconds))]}
}

func (l *jobLoad) newJob(id string, kind jobKind) (*model.Job, error) {
	gang, reschedule := "", "reschedule {\n attempts = 0\n unlimited = false\n}"
	if kind.gang {
		gang, reschedule = "gang {\n retry_pause = \"1s\"\n failure_grace = \"1s\"\n retry_limit = 100\n}", ""
	}
	driver, config := "raw_exec", ""
	if kind.docker {
		driver = "docker"
		config = fmt.Sprintf("image = %q\nnetwork_mode = \"none\"\nvolumes = [\"%s:%[2]s\"]", dockerd.Image, l.Out(""))
	}
	return jobspec.Parse(jobspec.Source{Text: fmt.Appendf(nil, `job %q {
  type  = "batch"
  queue = "team"
  %s
  group "app" {
    count = %d
    ephemeral_disk { size = 110 }
    restart {
      attempts = 0
      mode     = "fail"
    }
    %s
    task "main" {
      driver       = %q
      kill_timeout = "20s"
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
        %s
      }
      env {
        LEDGER = %q
        LASTS  = %q
        NODE   = "${node.unique.name}"
      }
      resources {
        cpu    = 20
        memory = 32
        device "fake/gpu" {}
      }
    }
  }
}`, id, gang, members, reschedule, driver, taskScript, config, l.Out("ledger"), kind.seconds)})
}

func (l *jobLoad) submit(ctx context.Context) {
	agents, rng := l.agents(), rand.New(rand.NewPCG(*seed, 1))
	for i, pace := 0, time.Tick(250*time.Millisecond); ctx.Err() == nil; i++ {
		<-pace
		agent := agents[i%len(agents)]
		if !l.wantsMore(ctx, agent) {
			continue
		}
		job, err := l.newJob(fmt.Sprint("work-", i), randomKind(rng))
		if err != nil {
			l.t.Error(err)
			return
		}
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		_, err = agent.API.RegisterJob(attempt, model.JobRegisterRequest{Job: job, EnforceIndex: true})
		cancel()
		if err == nil {
			l.mu.Lock()
			l.acknowledged = append(l.acknowledged, job.ID)
			l.mu.Unlock()
		} else if errors.Is(err, api.ErrConflict) || errors.Is(err, api.ErrInvalid) {
			l.t.Errorf("%s, which is new, was refused: %v", job.ID, err)
		}
	}
}

// wantsMore reads the agent's own idea of the queue, so that jobs are also submitted during elections.
func (l *jobLoad) wantsMore(ctx context.Context, a *harness.Agent) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/2)
	defer cancel()
	workloads, err := a.API.Workloads().Filter("Phase == queued").Stale().Get(ctx)
	return err == nil && len(workloads) < backlog
}

func (l *jobLoad) acknowledgedSoFar() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.acknowledged)
}

// forgetAfter expects no more of the jobs that a restored snapshot may lack. That
// includes one whose answer is still on its way.
func (l *jobLoad) forgetAfter(count int) {
	time.Sleep(requestTimeout)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acknowledged = l.acknowledged[:count]
}

func (l *jobLoad) awaitEnd() {
	for _, id := range l.acknowledged {
		l.awaitEndOf(id)
	}
	harness.Await(l.t, "the queue to be empty", l.API.QueueStatus("team"), func(q *model.QueueStatus) bool {
		return q.Pending == 0 && q.Admitted == 0 && q.Resources[0].Used == 0
	})
	l.awaitNodes()
}

// awaitEndOf says where a job is stuck, if it does not end. That is rare, and a seed does not replay it.
func (l *jobLoad) awaitEndOf(id string) {
	ended := false
	defer func() {
		if ended {
			return
		}
		l.t.Log(l.Try("", "job", "why", id).Stdout, l.Try("", "job", "status", id).Stdout, l.engine.Docker("ps --all"))
		for _, a := range harness.Get(l.t, l.API.JobAllocs(id)) {
			l.t.Logf("%.8s on %s is %s: %s", a.ID, a.NodeName, a.ClientStatus, describe(a))
		}
		for _, client := range l.Clients {
			l.t.Logf("%s has the strays %v", client.Name, harness.Get(l.t, l.API.Node(client.NodeID())).Strays)
		}
	}()
	harness.Await(l.t, id+" to end", l.API.Workload(id), func(w *model.Workload) bool { return w.Phase == model.WorkloadFinished })
	ended = true
}

// stopKeepers checks that the services were taken back after every absence, and that no process is left.
func (l *jobLoad) stopKeepers() {
	t := l.t
	for _, keeper := range l.keepers {
		if now := harness.Get(t, l.API.Alloc(keeper.ID)); now.ClientStatus != model.ClientRunning {
			t.Errorf("the service on %s is %s: %s", keeper.NodeName, now.ClientStatus, now.ClientDescription)
		}
	}
	l.CLI("job", "stop", "-detach", "keeper")
	harness.Await(t, "the services to stop", l.API.JobAllocs("keeper"), func(allocs []*model.AllocListStub) bool {
		return !slices.ContainsFunc(allocs, func(a *model.AllocListStub) bool { return !a.ClientStatus.Ended() })
	})
	for _, client := range l.Clients {
		if orphans := client.ProcessesWith("86400"); len(orphans) > 0 {
			t.Errorf("%s left the service's processes %v", client.Name, orphans)
		}
		// A job whose request timed out may arrive, and run, at any time.
		harness.Eventually(t, "the last task on "+client.Name, func() error {
			if left := client.ProcessesWith("sleep"); len(left) > 0 {
				return fmt.Errorf("the processes %v are left", left)
			}
			return nil
		})
	}
	harness.Eventually(t, "the last container", func() error {
		if left := l.engine.Docker("ps --all --format '{{.Names}} {{.Status}}'"); left != "" {
			return errors.New(left)
		}
		return nil
	})
}
