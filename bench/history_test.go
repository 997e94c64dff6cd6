//go:build linux

package bench

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/bench/fleet"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

func BenchmarkMillionShortJobs(b *testing.B) { shortJobs(b, 1_000, 100, 1_000_000) }
func TestShortJobs(t *testing.T)             { shortJobs(t, 5, 2, 100) }

// shortJobs has users take turns to submit jobs that end as soon as they have started,
// and times them until the usage history has them all.
func shortJobs(tb testing.TB, users, nodes, jobs int) {
	config := rigConfig("")
	config.HCL += "\nacl { enabled = true }"
	r := rigOn(tb, harness.StartCluster(tb, 1, 0, config).Leader())
	clients := r.addUsers(users)

	// tenths has the times at which each tenth of the jobs had ended.
	var tenths [11]atomic.Int64
	var ended atomic.Int64
	r.addNodes(nodes, func(n *fleet.Node, a *model.Allocation) {
		now := time.Now()
		ran := &model.TaskState{State: model.TaskDead, StartedAt: now.Add(-ms), FinishedAt: now}
		n.Report(&inventory.AllocUpdate{ID: a.ID, ClientStatus: model.ClientComplete, TaskStates: map[string]*model.TaskState{"main": ran}})
		if count := int(ended.Add(1)); count%(jobs/10) == 0 {
			tenths[count/(jobs/10)].Store(now.UnixNano())
		}
	})

	start := time.Now()
	r.each(jobs, func(i int) error {
		job := newJob(fmt.Sprint("job-", i), model.JobBatch, 1, 100)
		_, err := clients[i%users].RegisterJob(r.ctx, model.JobRegisterRequest{Job: job})
		return err
	})
	unfinished := r.api.Jobs().Filter(`Result != "succeeded"`).Page(1, "")
	harness.Must(unfinished.Until(r.ctx, func(jobs []*model.JobListStub) bool { return len(jobs) == 0 }))(r)
	usage := harness.Get(r, r.api.Usage(api.UsageFilter{Since: start.Add(-time.Hour)}, model.ByUser))
	r.report(float64(jobs)/time.Since(start).Seconds(), "jobs/s")
	r.report(float64(tenths[1].Load()-start.UnixNano())/float64(tenths[10].Load()-tenths[9].Load()), "last/first-tenth")
	r.report(r.cpuSeconds(), "server-cpu-s")
	r.reportPeakMemory()

	if len(usage.Rows) != users || int(ended.Load()) != jobs {
		r.Errorf("%d users had %d runs, want %d and %d", len(usage.Rows), ended.Load(), users, jobs)
	}
	for _, row := range usage.Rows {
		if row.Runs != jobs/users {
			r.Errorf("the history has %d runs of %s, want %d", row.Runs, row.User, jobs/users)
		}
	}
}

// adminToken is fixed, so that whoever runs the load can fetch the server's profiles.
const adminToken = "00000000-0000-4000-8000-000000000000"

// addUsers makes the rig the administrator, and returns a client for each of some users who may run jobs.
func (r *rig) addUsers(count int) []*api.Client {
	r.api = r.api.WithToken(harness.Must(r.api.BootstrapACL(r.ctx, adminToken))(r).SecretID)
	r.check(r.api.ApplyPolicy(r.ctx, &model.ACLPolicy{Name: "run", Rules: `namespace "default" { policy = "write" }`}))
	clients := make([]*api.Client, count)
	r.each(count, func(i int) error {
		token, err := r.api.ApplyToken(r.ctx, &model.ACLToken{Type: model.ClientToken, User: fmt.Sprint("user-", i), Policies: []string{"run"}})
		if err == nil {
			clients[i] = r.api.WithToken(token.SecretID)
		}
		return err
	})
	return clients
}
