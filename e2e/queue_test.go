//go:build linux

package e2e

import (
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// This is the story of examples/queues, with the server killed in the middle.
func TestQuotaIsBorrowedReclaimedAndGivenBack(t *testing.T) {
	t.Parallel()
	example := harness.Must(filepath.Abs("../examples/queues"))(t) + "/"
	cluster := harness.StartCluster(t, 1, 1, harness.Config{})
	a := cluster.Leader()
	reaches := func(job string, phase model.WorkloadPhase) *model.Workload {
		t.Helper()
		return harness.Await(t, job+" to be "+string(phase), a.API.Workload(job), func(w *model.Workload) bool { return w.Phase == phase })
	}

	a.CLI("queue", "apply", example+"queues.hcl")
	a.CLI("job", "run", example+"train.nomad.hcl")
	first := a.AwaitAllocs("train", model.ClientRunning, 3)
	if r := harness.Get(t, a.API.QueueStatus("research")).Resources[0]; r.Used != 300 || r.Borrowed != 100 {
		t.Errorf("research uses %d and borrows %d, want 300 and 100", r.Used, r.Borrowed)
	}

	huge := a.JobFile(harness.Job{ID: "huge", Count: 21, Job: `queue = "research"`})
	harness.Contains(t, a.Try("", "job", "run", huge).Exits(0), "can never be admitted", "at most 400", "Waiting:")
	a.CLI("job", "run", "-detach", example+"serve.nomad.hcl")
	if w := reaches("train", model.WorkloadQueued); w.Reason != model.ReasonReclaimed || w.PreemptedBy.ID != "serve" {
		t.Errorf("train left for %s, preempted by %v", w.Reason, w.PreemptedBy)
	}
	serving := a.AwaitAllocs("serve", model.ClientRunning, 2)

	a.Restart(syscall.SIGKILL)
	a = cluster.Leader()
	harness.Contains(t, a.CLI("job", "why", "train"), `needs 300 MHz of cpu`, `queue "research" has 200 available`, `Preempted for job "serve"`)
	if line := harness.Get(t, a.API.PendingWorkloads("research", 10)); len(line) != 2 || line[0].JobID != "train" {
		t.Errorf("the line is %+v, want train in its old place before huge", line)
	}
	if after := a.AwaitAllocs("serve", model.ClientRunning, 2); after[0].ID != serving[0].ID || after[1].ID != serving[1].ID {
		t.Error("serve was restarted with the server")
	}

	a.CLI("job", "stop", "-detach", "serve")
	reaches("train", model.WorkloadAdmitted)
	for _, again := range a.AwaitAllocs("train", model.ClientRunning, 3) {
		if slices.ContainsFunc(first, func(old *model.Allocation) bool { return old.ID == again.ID }) {
			t.Errorf("%s ran on through its eviction", again.Name)
		}
	}
}
