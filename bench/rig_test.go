//go:build linux

package bench

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/bench/fleet"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
)

func TestMain(m *testing.M) {
	harness.Main(m)
	printTable(os.Stdout)
}

// submitters is how many requests the loads keep in flight.
const submitters = 64

// rig is a cluster under load.
type rig struct {
	testing.TB
	ctx    context.Context
	leader *harness.Agent
	api    *api.Client
	// kill cuts off one node.
	kill []context.CancelFunc
	// equip, if it is set, changes each node before it registers.
	equip func(*model.Node)
}

func newRig(tb testing.TB, servers int, serverHCL string) *rig {
	return rigOn(tb, harness.StartCluster(tb, servers, 0, rigConfig(serverHCL)).Leader())
}

func rigConfig(serverHCL string) harness.Config {
	return harness.Config{
		LogLevel: "warn", ServerHCL: serverHCL,
		// Every node and submitter has the same address here.
		HCL: "enable_debug = true\nlimits {\nhttp_max_conns_per_client = 0\nrpc_max_conns_per_client = 0\n}",
	}
}

func rigOn(tb testing.TB, leader *harness.Agent) *rig {
	patience := harness.Patience
	if _, full := tb.(*testing.B); full {
		patience = time.Hour
	}
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	tb.Cleanup(cancel)
	r := &rig{TB: tb, ctx: ctx, leader: leader}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4 * submitters, DisableCompression: true}}
	r.api = harness.Must(api.New(api.Config{Address: r.leader.URL, HTTPClient: client}))(tb)
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// addNodes connects nodes of 32,000 MHz and 128 GiB, in racks of 40, and returns their IDs.
func (r *rig) addNodes(count int, receive func(*fleet.Node, *model.Allocation)) (ids []string) {
	nodes := make([]*model.Node, count)
	for i := range nodes {
		nodes[i] = simulate.NewNode(fmt.Sprintf("node-%05d", i), 32_000, 128<<10)
		nodes[i].ID, nodes[i].SecretID, nodes[i].Meta["rack"] = uuid.NewString(), uuid.NewString(), fmt.Sprint("r", i/40)
		if r.equip != nil {
			r.equip(nodes[i])
		}
		ids = append(ids, nodes[i].ID)
	}
	var running sync.WaitGroup
	r.Cleanup(running.Wait)
	r.kill = make([]context.CancelFunc, count)
	r.check(fleet.Register(r.ctx, harness.Loopback(r.leader.RPCPort), nodes, func(i int, n *fleet.Node) {
		ctx, cancel := context.WithCancel(r.ctx)
		r.kill[i] = cancel
		running.Go(func() {
			// The end of a load takes a while to reach ten thousand nodes, and may cost some their sessions first.
			if err := n.Run(ctx, receive); err != nil && r.ctx.Err() == nil {
				r.Errorf("%s: %v", nodes[i].Name, err)
			}
		})
	}))
	return ids
}

func (r *rig) applyQueues(text string) {
	set := harness.Must(jobspec.ParseQueues(jobspec.Source{Path: "queues.hcl", Text: []byte(text)}))(r)
	harness.Must(r.api.ApplyQueues(r.ctx, set))(r)
}

func newJob(id string, kind model.JobType, count, cpu int) *model.Job {
	return &model.Job{ID: id, Type: kind, TaskGroups: []*model.TaskGroup{{Name: "main", Count: &count, Tasks: []*model.Task{{
		Name: "main", Driver: "exec", Config: map[string]any{"command": "/bin/true"},
		Resources: &model.Resources{CPU: &cpu, MemoryMB: new(512)},
	}}}}}
}

func (r *rig) submit(job *model.Job) error {
	_, err := r.api.RegisterJob(r.ctx, model.JobRegisterRequest{Job: job})
	return err
}

// each calls do for 0 to n-1, in order, from all the submitters.
func (r *rig) each(n int, do func(i int) error) {
	var (
		group errgroup.Group
		next  atomic.Int64
	)
	for range submitters {
		group.Go(func() (err error) {
			for i := next.Add(1) - 1; i < int64(n) && err == nil; i = next.Add(1) - 1 {
				err = do(int(i))
			}
			return err
		})
	}
	r.check(group.Wait())
}

// awaitPlaced waits until a job has all its members on nodes that are not lost.
func (r *rig) awaitPlaced(job *model.Job) error {
	_, err := r.api.JobSummary(job.ID).Until(r.ctx, func(s *model.JobSummary) bool {
		counts := s.Summary["main"]
		return counts.Starting+counts.Running+counts.Complete == *job.TaskGroups[0].Count
	})
	return err
}

// goal is a count that a load waits for.
type goal struct {
	left atomic.Int64
	met  chan struct{}
}

func newGoal(n int) *goal {
	g := &goal{met: make(chan struct{})}
	g.left.Store(int64(n))
	return g
}

func (g *goal) done() {
	if g.left.Add(-1) == 0 {
		close(g.met)
	}
}

func (r *rig) await(what string, g *goal) {
	r.Helper()
	select {
	case <-g.met:
	case <-r.ctx.Done():
		r.Fatalf("still waiting for %d %s", g.left.Load(), what)
	}
}

func (r *rig) cpuSeconds() float64 {
	times := harness.Must(harness.Must(process.NewProcess(int32(r.leader.Pid())))(r).Times())(r)
	return times.User + times.System
}

func (r *rig) reportPeakMemory() {
	status := harness.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", r.leader.Pid())))(r)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	r.report(harness.Must(strconv.ParseFloat(strings.Fields(peak)[0], 64))(r)/(1<<20), "peak-GiB")
}

func percentileMS(samples []time.Duration, p int) float64 {
	slices.Sort(samples)
	return samples[(len(samples)-1)*p/100].Seconds() * 1000
}
