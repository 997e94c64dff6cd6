//go:build linux

package bench

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/bench/fleet"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

// stream is one of the three kinds of job that arrive at each queue of a load from Kueue.
type stream struct {
	jobs, cpus, priority int
	every, runs          time.Duration
}

const ms = time.Millisecond

func BenchmarkKueueBaseline(b *testing.B) {
	churn(b, 5, 6, stream{350, 1, 50, 100 * ms, 200 * ms}, stream{100, 5, 100, 500 * ms, 500 * ms}, stream{50, 20, 200, 1200 * ms, 1000 * ms})
}

func BenchmarkKueueLarge(b *testing.B) {
	churn(b, 10, 100, stream{35, 1, 50, 60 * ms, 150 * ms}, stream{11, 5, 100, 300 * ms, 350 * ms}, stream{4, 20, 200, 700 * ms, 700 * ms})
}

func TestKueueLoad(t *testing.T) {
	churn(t, 2, 2, stream{20, 1, 50, 5 * ms, 20 * ms}, stream{6, 5, 100, 10 * ms, 50 * ms}, stream{3, 20, 200, 30 * ms, 100 * ms})
}

// churn runs streams of jobs through queues that borrow, reclaim and preempt, until all have finished.
func churn(tb testing.TB, cohorts, perCohort int, streams ...stream) {
	r, queues, total := newRig(tb, 1, ""), cohorts*perCohort, 0
	var text strings.Builder
	text.WriteString("flavor \"default\" {}\n")
	for i, s := range streams {
		fmt.Fprintf(&text, "priority_class \"class-%d\" { value = %d }\n", i, s.priority)
		total += queues * s.jobs
	}
	for q := range queues {
		fmt.Fprintf(&text, `queue "q%d" {
			cohort = "c%d"
			quota "default" {
				resource "cpu" {
					nominal         = 20000
					borrowing_limit = 100000
				}
			}
			preemption {
				reclaim_within_cohort = "any"
				within_queue          = "lower_priority"
			}
		}
		`, q, q/perCohort)
	}
	r.applyQueues(text.String())

	// A node for each queue and some more, so that quota is what limits the jobs.
	finished, evictions := newGoal(total), atomic.Int64{}
	var running, succeeded sync.Map
	r.addNodes(queues+queues/2, func(n *fleet.Node, a *model.Allocation) {
		timer, started := running.Load(a.ID)
		if !a.Live() {
			if !started || timer.(*time.Timer).Stop() {
				evictions.Add(1)
				n.Report(&inventory.AllocUpdate{ID: a.ID, ClientStatus: model.ClientComplete, Interrupted: true})
			}
			return
		}
		n.Report(&inventory.AllocUpdate{ID: a.ID, ClientStatus: model.ClientRunning})
		runs, _ := time.ParseDuration(a.Job.Meta["runs"])
		running.Store(a.ID, time.AfterFunc(runs, func() {
			n.Report(&inventory.AllocUpdate{ID: a.ID, ClientStatus: model.ClientComplete})
			if _, again := succeeded.LoadOrStore(a.JobID, true); again {
				r.Errorf("%s ran to its end twice", a.JobID)
			}
			finished.done()
		}))
	})

	var arrivals errgroup.Group
	start, inFlight := time.Now(), make(chan struct{}, 2*submitters)
	for q := range queues {
		for class, s := range streams {
			arrivals.Go(func() (err error) {
				for i := 0; i < s.jobs && err == nil; i++ {
					time.Sleep(time.Until(start.Add(time.Duration(i) * s.every))) // the load's own pace
					job := newJob(fmt.Sprintf("q%d-%d-%d", q, class, i), model.JobBatch, 1, 1000*s.cpus)
					job.Queue, job.PriorityClass, job.Meta = fmt.Sprint("q", q), fmt.Sprint("class-", class), map[string]string{"runs": s.runs.String()}
					inFlight <- struct{}{}
					err = r.submit(job)
					<-inFlight
				}
				return err
			})
		}
	}
	r.check(arrivals.Wait())
	r.await("jobs to finish", finished)
	r.report(time.Since(start).Seconds(), "finished-s")
	r.report(r.cpuSeconds(), "server-cpu-s")
	r.report(float64(evictions.Load()), "evictions")
	harness.Await(r, "every job to have succeeded", r.api.Jobs().Filter(`Result != "succeeded"`).Page(1, ""),
		func(others []*model.JobListStub) bool { return len(others) == 0 })
}

var (
	waitingJobs = flag.Int("waiting", 1_000_000, "how many jobs wait in BenchmarkMillionWaiting")
	profileDir  = flag.String("profiles", "", "a folder for the server's heap and CPU profiles, taken while slots are refilled")
)

// So many refills take in a whole cycle of the garbage collector, where fewer could miss it.
func BenchmarkMillionWaiting(b *testing.B) { backlog(b, 1_000, *waitingJobs, *waitingJobs/100) }
func TestBacklog(t *testing.T)             { backlog(t, 5, 200, 20) }

// backlog fills queues that each run one job at a time, and then times how soon a
// slot is refilled, and how soon reads, heartbeats and writes are answered during a snapshot.
func backlog(tb testing.TB, queues, jobs, refills int) {
	r := newRig(tb, 1, "")
	text := []string{`flavor "default" {}`}
	for q := range queues {
		text = append(text, fmt.Sprintf("queue \"q%d\" {\nquota \"default\" {\nresource \"cpu\" { nominal = 1000 }\n}\n}", q))
	}
	r.applyQueues(strings.Join(text, "\n"))
	type arrival struct {
		node  *fleet.Node
		alloc *model.Allocation
	}
	arrivals := make(chan arrival, queues)
	r.addNodes(1+queues/16, func(n *fleet.Node, a *model.Allocation) { arrivals <- arrival{n, a} })
	next := func() arrival {
		select {
		case a := <-arrivals:
			return a
		case <-r.ctx.Done():
			r.Fatal("no job was admitted")
			return arrival{}
		}
	}
	submit := func(i int) error {
		job := newJob(fmt.Sprint("job-", i), model.JobBatch, 1, 1000)
		job.Queue = fmt.Sprint("q", i%queues)
		return r.submit(job)
	}

	start := time.Now()
	r.each(jobs, submit)
	r.report(float64(jobs)/time.Since(start).Seconds(), "submitted/s")
	var running []arrival
	for range queues {
		running = append(running, next())
	}

	var profiling errgroup.Group
	if *profileDir != "" {
		r.check(r.saveProfile("heap", "gc=1"))
		profiling.Go(func() error { return r.saveProfile("profile", "seconds=10") })
	}
	var waits []time.Duration
	for i := range refills {
		ending, start := running[i], time.Now()
		ending.node.Report(&inventory.AllocUpdate{ID: ending.alloc.ID, ClientStatus: model.ClientComplete})
		successor := next()
		waits, running = append(waits, time.Since(start)), append(running, successor)
		if successor.alloc.Job.Queue != ending.alloc.Job.Queue {
			r.Fatalf("a slot of %s went to %s", ending.alloc.Job.Queue, successor.alloc.Job.Queue)
		}
	}
	r.check(profiling.Wait())
	r.report(percentileMS(waits, 50), "refill-p50-ms")
	r.report(percentileMS(waits, 99), "refill-p99-ms")

	saved := make(chan error, 1)
	go func() {
		snapshot, err := r.api.Open(r.ctx, api.V1("operator", "snapshot"))
		if err == nil {
			defer snapshot.Close()
			_, err = io.Copy(io.Discard, snapshot)
		}
		saved <- err
	}()
	var reads, beats, writes []time.Duration
	for pace := time.Tick(10 * ms); len(reads) == 0 || len(saved) == 0; <-pace {
		start := time.Now()
		harness.Get(r, r.api.JobSummary(fmt.Sprint("job-", len(reads)%jobs)))
		reads, start = append(reads, time.Since(start)), time.Now()
		harness.Must(running[0].node.Heartbeat(r.ctx))(r)
		beats, start = append(beats, time.Since(start)), time.Now()
		r.check(submit(jobs + len(writes)))
		writes = append(writes, time.Since(start))
	}
	r.check(<-saved)
	r.report(percentileMS(reads, 99), "read-in-snapshot-p99-ms")
	r.report(percentileMS(beats, 99), "heartbeat-in-snapshot-p99-ms")
	r.report(percentileMS(writes, 100), "slowest-write-in-snapshot-ms")
	r.reportPeakMemory()
}

// saveProfile writes one of the leader's pprof profiles into the folder of the flag -profiles.
func (r *rig) saveProfile(name, query string) error {
	reply, err := http.Get(r.leader.URL + "/debug/pprof/" + name + "?" + query)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	profile, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("profile %q: %s", name, profile)
	}
	return os.WriteFile(filepath.Join(*profileDir, name+".pprof"), profile, 0o644)
}
