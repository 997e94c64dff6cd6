//go:build linux

package bench

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/bench/fleet"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

func BenchmarkDispatch(b *testing.B) { dispatchJobs(b, 10_000) }
func TestDispatchLoad(t *testing.T)  { dispatchJobs(t, 100) }

// dispatchJobs offers each job to two worker regions at once. Its member ends as soon
// as it starts, and the clock stops when the manager has every result.
func dispatchJobs(tb testing.TB, jobs int) {
	const queue = "flavor \"default\" {}\nqueue \"team\" {\nquota \"default\" {\nresource \"cpu\" { nominal = %d }\n}\n%s\n}"
	hub, started, ran := newRig(tb, 1, ""), newGoal(jobs), sync.Map{}
	hub.applyQueues(fmt.Sprintf(queue, 500_000, `dispatch { regions = ["east", "west"] }`))
	rigs := []*rig{hub}
	for _, region := range []string{"east", "west"} {
		config := rigConfig("")
		config.Server, config.Region, config.Join = true, region, []*harness.Agent{hub.leader}
		worker := rigOn(tb, harness.Start(tb, config))
		worker.applyQueues(fmt.Sprintf(queue, 500_000, ""))
		worker.addNodes(16, func(n *fleet.Node, a *model.Allocation) {
			if !a.Live() {
				return // a reservation that was withdrawn
			}
			if first, again := ran.LoadOrStore(a.JobID, a.ID); !again {
				n.Report(&inventory.AllocUpdate{ID: a.ID, ClientStatus: model.ClientComplete})
				started.done()
			} else if first != a.ID {
				tb.Errorf("%s was started twice", a.JobID)
			}
		})
		rigs = append(rigs, worker)
	}

	start := time.Now()
	hub.each(jobs, func(i int) error {
		job := newJob(fmt.Sprint("job-", i), model.JobBatch, 1, 1000)
		job.Queue = "team"
		return hub.submit(job)
	})
	hub.await("jobs to start", started)
	harness.Await(tb, "every job to have succeeded", hub.api.Jobs().Filter(`Result != "succeeded"`).Page(1, ""),
		func(others []*model.JobListStub) bool { return len(others) == 0 })
	hub.report(float64(jobs)/time.Since(start).Seconds(), "dispatches/s")
	hub.report(hub.cpuSeconds(), "manager-cpu-s")
	hub.report(rigs[1].cpuSeconds()+rigs[2].cpuSeconds(), "workers-cpu-s")

	for _, r := range rigs {
		harness.Await(tb, "the dispatcher's tables to be empty", r.api.Workloads(), func(all []*model.Workload) bool {
			return !slices.ContainsFunc(all, func(w *model.Workload) bool { return w.Dispatching() || w.Guest != nil })
		})
	}
}
