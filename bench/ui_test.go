//go:build linux

package bench

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/bench/fleet"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func BenchmarkPages(b *testing.B) { servePages(newRig(b, 1, ""), 5_000, 10_000, 21) }

// TestPages has enough nodes for the maps to leave their names out, and enough rows for a second page.
func TestPages(t *testing.T) { servePages(newRig(t, 1, ""), 100, 120, 1) }

// servePages reports the median time of each page of the web UI. Half the jobs are services;
// the rest go through one queue that admits a fifth of them. One more job runs on every node.
func servePages(r *rig, nodes, jobs, samples int) {
	const gangSize = 64
	var allocID atomic.Value
	running := newGoal(nodes + jobs/2 + jobs/10 + gangSize)
	nodeIDs := r.addNodes(nodes, func(_ *fleet.Node, a *model.Allocation) {
		allocID.Store(a.ID)
		running.done()
	})
	r.applyQueues(fmt.Sprintf(`
		topology "hall" { levels = ["rack", "host"] }
		flavor "any" { topology = "hall" }
		queue "team" {
		  cohort = "all"
		  quota "any" {
		    resource "allocations" { nominal = %d }
		  }
		}`, jobs/10))
	gang := newJob("gang", model.JobBatch, gangSize, 1000)
	gang.Gang = &model.Gang{WarmupGrace: new(time.Hour)}
	r.check(r.submit(gang))
	r.check(r.submit(newJob("system", model.JobSystem, 1, 100)))
	r.each(jobs, func(i int) error {
		job := newJob(fmt.Sprint("job-", i), model.JobService, 1, 4000)
		if i%2 == 1 {
			job.Type, job.Queue = model.JobBatch, "team"
		}
		return r.submit(job)
	})
	r.await("allocations to reach their nodes", running)

	for name, path := range map[string]string{
		"overview": "", "jobs": "jobs", "job-search": "jobs?q=job-1&order=-name&page=2",
		"job": "jobs/job-0", "job-events": "jobs/job-0/events", "job-versions": "jobs/job-0/versions",
		"waiting-job": fmt.Sprint("jobs/job-", jobs-1), "gang": "jobs/gang", "system-job": "jobs/system", "system-events": "jobs/system/events",
		"allocations": "allocations", "allocation": "allocations/" + allocID.Load().(string),
		"clients": "clients?order=-cpu", "client": "clients/" + nodeIDs[0], "servers": "servers",
		"queues": "queues", "queue": "queues/team", "topology": "topology?gang=gang@default",
	} {
		var times []time.Duration
		for range samples {
			start := time.Now()
			reply := harness.Must(http.Get(r.leader.URL + "/ui/" + path))(r)
			page := harness.Must(io.ReadAll(reply.Body))(r)
			if reply.Body.Close(); reply.StatusCode != http.StatusOK {
				r.Fatalf("/ui/%s: %s\n%s", path, reply.Status, page)
			}
			times = append(times, time.Since(start))
		}
		r.report(percentileMS(times, 50), name+"-ms")
	}
}
