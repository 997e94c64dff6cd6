//go:build linux

package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

var churnLasts = flag.Duration("churn", 0, "how long to churn, judging memory and disk too; without it each story is told twice")

// What an operator would set to keep little, in scale with a run of minutes.
const forgetfulServer = `
job_gc_interval         = "1s"
job_gc_threshold        = "2s"
eval_gc_threshold       = "2s"
batch_eval_gc_threshold = "2s"
deployment_gc_threshold = "2s"
max_finished_jobs       = 200
raft_snapshot_threshold = 1024
raft_snapshot_interval  = "5s"
raft_trailing_logs      = 1024
heartbeat_grace         = "2m"
`

// TestChurnLeavesNothingBehind lets work of every kind come and go, in rounds. After each it
// waits for the agents to collect their garbage unasked, and measures what they then hold.
func TestChurnLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	c := &churn{Cluster: harness.StartCluster(t, 1, 1, harness.Config{
		HCL: "enable_debug = true", LogLevel: "warn", ServerHCL: forgetfulServer, ClientHCL: `meta { rack = "r1" }`,
	})}
	c.submitStandingJobs(t)
	rounds := 2
	if *churnLasts > 0 {
		rounds = 10
		c.fillIdempotencyCache(t)
	}
	var history [][]gauge
	for round := range rounds {
		c.tellStories(t, time.Now().Add(*churnLasts/time.Duration(rounds)))
		if t.Failed() {
			return
		}
		c.awaitCollection(t)
		var now []gauge
		harness.Eventually(t, "goroutines and descriptors to be given back", func() error {
			if now = c.measure(t); round == 0 {
				return nil
			}
			return grown(history[0], now, func(g gauge) bool { return !g.bytes })
		})
		history = append(history, now)
		t.Logf("after round %d, %d jobs: %v", round+1, c.jobs.Load(), now)
	}
	t.Log("\n" + tabulate(history))
	// Buffers take the first rounds to fill, and the median passes over a snapshot that was being written.
	if *churnLasts > 0 {
		if err := grown(medians(history[2:5]), medians(history[rounds-3:]), func(g gauge) bool { return g.bytes }); err != nil {
			t.Error(err)
		}
	}
}

// storyPace makes the load much the same on any machine that keeps up.
const storyPace = 2 * time.Second

type churn struct {
	*harness.Cluster
	names, jobs atomic.Int64
}

// tellStories tells all the stories side by side, each at least once and under a new name each time.
func (c *churn) tellStories(t *testing.T, until time.Time) {
	var wg sync.WaitGroup
	for name, tell := range churnStories {
		wg.Go(func() {
			t.Run(name, func(t *testing.T) {
				for pace := time.Tick(storyPace); ; <-pace {
					tell(story{c, t, c.API, fmt.Sprintf("%s-%06d", name, c.names.Add(1))})
					if time.Now().After(until) {
						return
					}
				}
			})
		})
	}
	wg.Wait()
}

// fillIdempotencyCache fills the server's memory of its latest writes, which churn alone would take most of the run to do.
func (c *churn) fillIdempotencyCache(t *testing.T) {
	const writers, cached = 64, 32_768
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			for range cached / writers {
				if _, err := c.API.PutVariable(t.Context(), &model.Variable{Path: "filler", Items: map[string]string{"a": "b"}}, nil); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func awaitAtMost[T any](t *testing.T, what string, most int, query api.Query[[]T]) {
	t.Helper()
	harness.Await(t, fmt.Sprintf("at most %d %s", most, what), query.With("namespace", "*"), func(rows []T) bool { return len(rows) <= most })
}

// awaitCollection waits until only the standing jobs are left, and the one member that they have.
func (c *churn) awaitCollection(t *testing.T) {
	awaitAtMost(t, "jobs", len(standingJobs), c.API.Jobs())
	awaitAtMost(t, "allocations", 1, c.API.Allocs())
	awaitAtMost(t, "deployments", 1, c.API.Deployments())
	awaitAtMost(t, "evaluations", 0, c.API.Evals())
	awaitAtMost(t, "workloads", 0, c.API.Workloads())
	awaitAtMost(t, "queues", 1, c.API.Queues())
	awaitAtMost(t, "services", 0, c.API.Services())
	awaitAtMost(t, "records of finished jobs", 200, c.API.FinishedJobs())
	client := c.Clients[0]
	harness.Eventually(t, "the client to clean up", func() error {
		folders := harness.Must(filepath.Glob(filepath.Join(client.Dir, "data", "alloc", "*-*")))(t)
		if processes := client.Processes(); len(folders) != 1 || len(processes) != 4 {
			return fmt.Errorf("want one folder, the agent, its supervisor, and one task with its shim, but it has %v and %v", folders, processes)
		}
		return nil
	})
}

// A gauge is something that a process holds.
type gauge struct {
	name  string
	value int64
	bytes bool
}

func (g gauge) String() string { return g.name + " " + g.figure() }

func (g gauge) figure() string {
	if g.bytes {
		return fmt.Sprintf("%.2f MiB", float64(g.value)/(1<<20))
	}
	return fmt.Sprint(g.value)
}

// allowed is how high a gauge may go and still be flat. Counts vary with the idle connections that are pooled.
func (g gauge) allowed() int64 {
	if g.bytes {
		return g.value + max(g.value/10, 1<<20)
	}
	return g.value + 20
}

func grown(before, after []gauge, judged func(gauge) bool) error {
	for i, g := range before {
		if judged(g) && after[i].value > g.allowed() {
			return fmt.Errorf("%v has grown to %s", g, after[i].figure())
		}
	}
	return nil
}

func (c *churn) measure(t *testing.T) (gauges []gauge) {
	process := func(role string, pid int) {
		status := harness.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))(t)
		gauges = append(gauges,
			gauge{role + " resident", numberAfter(t, status, "RssAnon:") << 10, true},
			gauge{role + " descriptors", int64(len(harness.Must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)))(t))), false})
	}
	agent := func(role string, a *harness.Agent) {
		profile := func(name string) []byte {
			body := harness.Must(a.API.Open(t.Context(), api.V1("agent", "pprof", name).With("debug", 1).With("gc", 1)))(t)
			defer body.Close()
			return harness.Must(io.ReadAll(body))(t)
		}
		profile("heap") // pools take two collections to empty
		gauges = append(gauges,
			gauge{role + " heap", numberAfter(t, profile("heap"), "# HeapAlloc ="), true},
			gauge{role + " goroutines", numberAfter(t, profile("goroutine"), "total"), false},
			gauge{role + " disk", sizeOfFolder(filepath.Join(a.Dir, "data")), true})
		process(role, a.Pid())
	}
	agent("server", c.Agent)
	agent("client", c.Clients[0])
	process("supervisor", c.Clients[0].ProcessesWith("nomad-supervisor")[0])
	return gauges
}

func numberAfter(t *testing.T, text []byte, label string) (n int64) {
	t.Helper()
	_, rest, _ := bytes.Cut(text, []byte(label))
	harness.Must(fmt.Fscan(bytes.NewReader(rest), &n))(t)
	return n
}

// sizeOfFolder counts folders too, so that empty ones that are left behind show.
func sizeOfFolder(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // otherwise it has just gone
			size += max(info.Size(), 4096)
		}
		return nil
	})
	return size
}

func medians(history [][]gauge) []gauge {
	middle := slices.Clone(history[0])
	for i := range middle {
		var values []int64
		for _, round := range history {
			values = append(values, round[i].value)
		}
		slices.Sort(values)
		middle[i].value = values[len(values)/2]
	}
	return middle
}

func tabulate(history [][]gauge) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for i, g := range history[0] {
		fmt.Fprint(table, g.name)
		for _, round := range history {
			fmt.Fprint(table, "\t", round[i].figure())
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // a Builder takes all
	return text.String()
}
