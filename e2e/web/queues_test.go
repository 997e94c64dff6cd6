//go:build linux

package web

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func awaitPhase(t *testing.T, a *harness.Agent, job string, phase model.WorkloadPhase) *model.Workload {
	t.Helper()
	return harness.Await(t, job+" to be "+string(phase), a.API.Workload(job), func(w *model.Workload) bool { return w.Phase == phase })
}

func TestOnePreemptionIsOneEvictionOnBothQueues(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	v := harness.NewVisitor(t, a)
	const lends = "cohort = \"lab\"\npreemption { reclaim_within_cohort = \"any\" }"
	applyQueueFile(t, a, queueBlock("owner", "memory", 32, lends)+queueBlock("guest", "memory", 32, lends)+queueBlock("apart", "memory", 32, ""))
	registerText(t, a, a.JobText(harness.Job{ID: "borrower", Job: `queue = "guest"`, MemoryMB: 48}))
	a.AwaitAllocs("borrower", model.ClientRunning, 1)
	registerText(t, a, a.JobText(harness.Job{ID: "reclaimer", Job: `queue = "owner"`, MemoryMB: 32}))
	a.AwaitAllocs("reclaimer", model.ClientRunning, 1)
	evictedAt := harness.Get(t, a.API.Workload("borrower")).Preemptions[0].Time

	// It gives up its quota twice more, for nobody.
	v.Post("jobs/reclaimer/stop")
	awaitPhase(t, a, "borrower", model.WorkloadAdmitted)
	harness.Must(a.API.StopQueue(t.Context(), model.KindQueue, "guest", model.StopDrain))(t)
	awaitPhase(t, a, "borrower", model.WorkloadQueued)
	v.Post("queues/guest/resume")
	awaitPhase(t, a, "borrower", model.WorkloadAdmitted)
	v.Post("jobs/borrower/stop")
	awaitPhase(t, a, "borrower", model.WorkloadFinished)

	for _, path := range []string{"queues/guest", "queues/owner", "queues"} {
		page := v.Page(path)
		mustBeInOrder(t, harness.TextOf(t, page, "evictions"), "1 eviction ", "borrower", "in queue guest", "reclaimer", "in queue owner")
		mustBeInOrder(t, page, `id="evictions"`, evictedAt.UTC().Format(time.RFC3339))
	}
	harness.Contains(t, v.Text("queues/apart", "evictions"), "No job has been evicted")
	harness.Contains(t, v.Text("jobs/borrower/events", "main"), `Evicted To make room for a job in queue "owner" reclaimer`)
}

func TestWaitingLongestGoesByTimeInLine(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	v := harness.NewVisitor(t, a)
	applyQueueFile(t, a, queueBlock("team", "memory", 32, ""))
	jobs := []harness.Job{
		{ID: "requeued", Job: `queue = "team"`, MemoryMB: 32},
		{ID: "edited-queued", Job: `queue = "team"`, MemoryMB: 64},
		{ID: "edited-plain", MemoryMB: 9000},
		{ID: "untouched", MemoryMB: 9000},
	}
	for _, job := range jobs {
		registerText(t, a, a.JobText(job))
	}
	a.AwaitAllocs("requeued", model.ClientRunning, 1)
	for _, job := range []harness.Job{jobs[2], jobs[1]} {
		job.MemoryMB++
		registerText(t, a, a.JobText(job))
	}
	harness.Must(a.API.StopQueue(t.Context(), model.KindQueue, "team", model.StopDrain))(t)
	awaitPhase(t, a, "requeued", model.WorkloadQueued)
	for path, id := range map[string]string{"": "waiting", "jobs?waiting=true": "main"} {
		mustBeInOrder(t, v.Text(path, id), "edited-queued", "edited-plain", "untouched", "requeued")
	}
}

func TestALongLineHasPagesAndAHeldLocalQueueShows(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true})
	v := harness.NewVisitor(t, a)
	a.CLI("namespace", "apply", "vision")
	applyQueueFile(t, a, queueBlock("team", "memory", 1, `namespaces = ["default", "vision"]`))
	for i := range 53 {
		registerText(t, a, a.JobText(harness.Job{ID: fmt.Sprintf("job-%02d", i), Job: `queue = "team"`}))
	}
	awaitText(t, v, "queues/team", "line", "1–50 of 53", "job-49")
	v.See("queues/team", `href="./queues/team?line=2"`)
	second := v.Text("queues/team?line=2", "line")
	mustBeInOrder(t, second, "51 job-50", "53 job-52", "51–53 of 53")
	mustLack(t, second, "job-49")

	if text := v.Text("queues/team", "main"); !strings.Contains(text, "team active") {
		t.Errorf("an open queue shows %s", text)
	}
	a.CLI("queue", "hold", "-local", "team")
	awaitText(t, v, "queues/team", "main", "on hold", "Local queue team of namespace default is on hold")
	mustLack(t, v.Text("queues/team", "main"), "team active")
	harness.Contains(t, v.Text("queues", "queue-team"), "on hold")
	harness.Contains(t, v.Text("jobs/job-00", "main"), "team queued on hold")
}
