package scheduler_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler"
)

var waitingJobs = flag.Int("waiting", 100_000, "how many jobs wait in BenchmarkRefill")

// backlog is queues of one cohort, each with quota for one GPU job and for much CPU work.
type backlog struct {
	*simulate.Cluster
	tb     testing.TB
	queues int
}

func newBacklog(tb testing.TB, queues, gpuJobs int) *backlog {
	b := &backlog{simulate.New(1), tb, queues}
	set := &model.QueueSet{Flavors: []*model.Flavor{{Name: "f"}}}
	for i := range queues {
		node := simulate.NewNode(fmt.Sprint("n", i), 10_000, 10_000)
		simulate.AddDevices(node, "nvidia", "gpu", "a100", 1)
		b.Do(state.RegisterNode{Node: node})
		set.Queues = append(set.Queues, &model.Queue{
			Name: fmt.Sprint("q", i), Cohort: "all", Namespaces: []string{model.DefaultNamespace},
			Quotas:     []*model.FlavorQuota{{Flavor: "f", Resources: []*model.ResourceQuota{{Name: "cpu", Nominal: 10_000}, {Name: "gpu", Nominal: 1}}}},
			Preemption: model.QueuePreemption{WithinQueue: model.PreemptLowerPriority, ReclaimWithinCohort: model.PreemptAny},
		})
	}
	b.Do(state.ApplyQueues{Set: set})
	for i := range gpuJobs {
		b.submit(i, &model.DeviceRequest{Name: "gpu"})
		if i%1000 == 999 {
			b.lead()
		}
	}
	b.lead()
	return b
}

func (b *backlog) submit(i int, devices ...*model.DeviceRequest) model.JobKey {
	job := &model.Job{ID: fmt.Sprint(i), Type: model.JobBatch, Queue: fmt.Sprint("q", i%b.queues), TaskGroups: []*model.TaskGroup{{
		Name: "g", Tasks: []*model.Task{{Name: "t", Driver: "exec", Resources: &model.Resources{Devices: devices}}},
	}}}
	jobspec.SetDefaults(job)
	b.Now = b.Now.Add(time.Millisecond)
	entry := state.Entry{Time: b.Now, Seed: state.Seed{0, byte(i), byte(i >> 8), byte(i >> 16), 1}, Command: state.RegisterJob{Job: job}}
	if err := b.Store.Execute(entry).Err; err != nil {
		b.tb.Fatal(err)
	}
	return job.Key()
}

// lead commits plans until there are no more, and returns how many job plans they had.
func (b *backlog) lead() (jobPlans int) {
	for cycle, _ := b.Planner.Cycle(b.Now); cycle != nil; cycle, _ = b.Planner.Cycle(b.Now) {
		b.Commit(cycle)
		jobPlans += len(cycle.Plan.Parts)
	}
	return jobPlans
}

// refill ends the job that has a node's GPU.
func (b *backlog) refill(node int) (jobPlans int) {
	for a := range state.AllocsOfNode(b.Store.Read(), fmt.Sprint("n", node)) {
		if a.Live() && a.Group().Tasks[0].Resources.Devices != nil {
			b.Report(a, simulate.Succeeds)
		}
	}
	return b.lead()
}

// lookups counts the jobs that a cycle reads.
type lookups struct {
	state.Scheduling
	jobs map[model.JobKey]bool
}

func (l lookups) Job(key model.JobKey) *jobstate.Record {
	l.jobs[key] = true
	return l.Scheduling.Job(key)
}

func TestACPUJobPassesTenThousandWaitingGPUJobs(t *testing.T) {
	b := newBacklog(t, 1, 10_001)
	if jobPlans := b.refill(0); jobPlans != 1 {
		t.Errorf("a freed GPU led to %d job plans, want 1", jobPlans)
	}
	key := b.submit(20_000)
	b.Planner.Consult(func(s *scheduler.Scheduler, st state.Scheduling) {
		seen := lookups{st, map[model.JobKey]bool{}}
		b.Do(state.ApplyPlan{Plan: s.Cycle(seen, b.Now).Plan})
		if len(seen.jobs) > 2 {
			t.Errorf("the cycle read %d jobs", len(seen.jobs))
		}
	})
	if w := state.Workload(b.Store.Read(), key); w.Phase != model.WorkloadAdmitted {
		t.Errorf("after one cycle the CPU job is %s: %s", w.Phase, w.Waiting)
	}
}

// BenchmarkRefill times the end of one job and the admission of the next, with
// 1,000 queues in one cohort. It includes the state machine, but not Raft.
func BenchmarkRefill(b *testing.B) {
	backlog, node := newBacklog(b, 1000, *waitingJobs), 0
	for b.Loop() {
		node = (node + 1) % backlog.queues
		if backlog.refill(node) != 1 {
			b.Fatal("the slot was not refilled")
		}
	}
}

func TestWaitingJobsShareWhatTheyAskFor(t *testing.T) {
	b := newBacklog(t, 1, 4)
	for _, when := range []string{"as they were stored", "after a restore"} {
		asks := map[*model.WorkloadGroup]bool{}
		for w := range state.Workloads.All(b.Store.Read()) {
			if w.Phase == model.WorkloadQueued {
				asks[&w.Groups[0]] = true
			}
		}
		if len(asks) != 1 {
			t.Errorf("%s, equal requests are in memory %d times", when, len(asks))
		}
		if err := b.Restart(); err != nil {
			t.Fatal(err)
		}
	}
}
