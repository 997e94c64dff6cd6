//go:build linux && system

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/jobspec"
)

const (
	quota   = 6
	members = 2
	// backlog bounds the jobs that wait, so that a slow machine is not left with hours of them.
	backlog = 40
	// requestTimeout is short, so that the load moves on from a server that hangs.
	requestTimeout = time.Second
)

// jobLoad submits queued batch jobs, whose tasks note their start and end in a
// ledger. They are never retried, so a second start is always the cluster's fault.
type jobLoad struct {
	*site
	job          *model.Job
	keepers      []*model.Allocation
	acknowledged []string
	excused      []excuse
}

// An excuse is a time in which tasks on a node had reason to fail.
type excuse struct {
	node     string
	from, to time.Time
}

func newJobLoad(s *site) *jobLoad {
	s.CLI("queue", "apply", harness.WriteFile(s.t, "queues.hcl", fmt.Sprintf(`flavor "any" {}
queue "team" {
  quota "any" {
    resource "allocations" { nominal = %d }
  }
}`, quota)))
	s.Submit(harness.Job{ID: "keeper", Type: model.JobSystem, Script: "echo start $NOMAD_ALLOC_ID >> $OUT/ledger; sleep 86400 & exec sleep 86400"})
	text := s.JobText(harness.Job{
		ID: "work", Type: model.JobBatch, Count: members, Job: `queue = "team"`, Group: "reschedule {\n attempts = 0\n unlimited = false\n}",
		Script: "me=$NOMAD_JOB_ID/$NOMAD_ALLOC_INDEX; echo start $me >> $OUT/ledger; sleep 0.5; echo end $me >> $OUT/ledger",
	})
	return &jobLoad{
		site: s, job: harness.Must(jobspec.Parse(jobspec.Source{Text: []byte(text)}))(s.t),
		keepers: s.AwaitAllocs("keeper", model.ClientRunning, len(s.Clients)),
	}
}

func (l *jobLoad) submit(ctx context.Context) {
	agents := l.agents()
	for i, pace := 0, time.Tick(250*time.Millisecond); ctx.Err() == nil; i++ {
		if <-pace; l.waiting(ctx, agents[i%len(agents)]) > backlog {
			continue
		}
		l.job.ID = fmt.Sprint("work-", i)
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		_, err := agents[i%len(agents)].API.RegisterJob(attempt, model.JobRegisterRequest{Job: l.job, EnforceIndex: true})
		if cancel(); err == nil {
			l.acknowledged = append(l.acknowledged, l.job.ID)
		} else if errors.Is(err, api.ErrConflict) || errors.Is(err, api.ErrInvalid) {
			l.t.Errorf("%s, which is new, was refused: %v", l.job.ID, err)
		}
	}
}

// waiting returns how many jobs are in line, or none if the agent cannot say at once.
func (l *jobLoad) waiting(ctx context.Context, a *harness.Agent) int {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/4)
	defer cancel()
	queue, _ := a.API.QueueStatus("team").Get(ctx)
	return model.Value(queue).Pending
}

func (l *jobLoad) excuse(a *harness.Agent, from time.Time) {
	l.excused = append(l.excused, excuse{a.Name, from, time.Now()})
}

func (l *jobLoad) isExcused(a *model.AllocListStub) bool {
	return slices.ContainsFunc(l.excused, func(e excuse) bool {
		return e.node == a.NodeName && a.CreateTime < e.to.UnixNano() && a.ModifyTime > e.from.UnixNano()
	})
}

func (l *jobLoad) judge() {
	t := l.t
	for _, id := range l.acknowledged {
		harness.Await(t, id+" to end", l.API.Workload(id), func(w *model.Workload) bool { return w.Phase == model.WorkloadFinished })
	}
	harness.Await(t, "the queue to be empty", l.API.QueueStatus("team"), func(q *model.QueueStatus) bool {
		return q.Pending == 0 && q.Admitted == 0 && q.Resources[0].Used == 0
	})

	lines := strings.Split(string(harness.Must(os.ReadFile(l.Out("ledger")))(t)), "\n")
	times := map[string]int{}
	for _, line := range lines {
		if times[line]++; times[line] == 2 && line != "" {
			t.Errorf("the ledger has %q twice", line)
		}
	}
	running := 0
	for _, line := range lines {
		switch verb, member, _ := strings.Cut(line, " "); {
		case verb == "end":
			running--
		case times["end "+member] > 0:
			if running++; running > quota {
				t.Errorf("with %s, %d tasks ran under a quota of %d", member, running, quota)
			}
		}
	}

	failed := 0
	for _, id := range l.acknowledged {
		allocs := harness.Get(t, l.API.JobAllocs(id))
		if len(allocs) != members {
			t.Errorf("%s has %d allocations, want %d", id, len(allocs), members)
		}
		for _, a := range allocs {
			member := id + "/" + strings.TrimSuffix(a.Name[strings.LastIndex(a.Name, "[")+1:], "]")
			switch {
			case a.ClientStatus == model.ClientComplete && times["end "+member] > 0:
			case a.ClientStatus == model.ClientFailed && l.isExcused(a):
				failed++
			default:
				t.Errorf("%s is %s, and ended %d times:\n%s", member, a.ClientStatus, times["end "+member], l.CLI("alloc", "status", a.ID))
			}
		}
	}
	t.Logf("%d jobs were acknowledged; %d tasks failed on a full disk or with their supervisor", len(l.acknowledged), failed)
	if len(l.acknowledged) < *faultCount {
		t.Error("that is too little load to prove anything")
	}

	for _, keeper := range l.keepers {
		if now := harness.Get(t, l.API.Alloc(keeper.ID)); now.ClientStatus != model.ClientRunning {
			t.Errorf("the service on %s is %s", keeper.NodeName, now.ClientStatus)
		}
	}
	l.CLI("job", "stop", "-detach", "keeper")
	l.AwaitAllocs("keeper", model.ClientComplete, len(l.keepers))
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
}
