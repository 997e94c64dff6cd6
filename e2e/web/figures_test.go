//go:build linux

package web

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/dustin/go-humanize/english"
	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/bench/fleet"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
)

// The pages read surveys. This test works the same figures out from the API's plain lists.
func TestThePagesFiguresAreTheAPIs(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			a, random := harness.Start(t, harness.Config{Server: true}), rand.New(rand.NewPCG(seed, 0))
			v, nodes := harness.NewVisitor(t, a), addRandomNodes(t, a, random)
			queues := ""
			for i := range randomQueues {
				queues += queueBlock(fmt.Sprint("q", i), "gpu", 2+random.IntN(5), "cohort = \"lab\"\npreemption { reclaim_within_cohort = \"any\" }")
			}
			applyQueueFile(t, a, queues)
			for round := range 3 {
				for i := range 8 {
					changeAtRandom(t, a, random, fmt.Sprint("job-", round, "-", i), nodes)
				}
				// The scheduler may move on between a read of the API and that of a page.
				harness.Eventually(t, fmt.Sprint("the figures after round ", round), func() error { return compareFigures(t, a, v) })
			}
		})
	}
}

const randomQueues = 3

// addRandomNodes connects nodes with up to 8 GPUs, of which some are broken. They run whatever they are given.
func addRandomNodes(t *testing.T, a *harness.Agent, random *rand.Rand) []*model.Node {
	nodes := make([]*model.Node, 4+random.IntN(4))
	for i := range nodes {
		gpus := &model.DeviceGroup{Vendor: "fake", Type: "gpu", Name: "any"}
		for id := range 1 + random.IntN(8) {
			gpus.Instances = append(gpus.Instances, &model.Device{ID: fmt.Sprint(i, "-", id), Healthy: random.IntN(6) > 0})
		}
		n := simulate.NewNode(fmt.Sprint("node-", i), 4000, 8192)
		n.ID, n.SecretID, n.NodeResources.Devices = uuid.NewString(), uuid.NewString(), []*model.DeviceGroup{gpus}
		n.Drivers["raw_exec"] = &model.DriverInfo{Detected: true, Healthy: true}
		nodes[i] = n
	}
	obey := func(n *fleet.Node, alloc *model.Allocation) {
		if alloc.Stopping() {
			n.Report(&inventory.AllocUpdate{ID: alloc.ID, ClientStatus: model.ClientComplete, Interrupted: true})
		} else if alloc.ClientStatus == model.ClientPending {
			n.Report(&inventory.AllocUpdate{ID: alloc.ID, ClientStatus: model.ClientRunning})
		}
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	harness.Must(0, fleet.Register(t.Context(), harness.Loopback(a.RPCPort), nodes, func(_ int, n *fleet.Node) {
		running.Go(func() {
			if err := n.Run(t.Context(), obey); err != nil && !errors.Is(err, context.Canceled) {
				t.Error(err)
			}
		})
	}))(t)
	return nodes
}

func changeAtRandom(t *testing.T, a *harness.Agent, random *rand.Rand, id string, nodes []*model.Node) {
	switch jobs := harness.Get(t, a.API.Jobs()); {
	case random.IntN(10) == 0:
		harness.Must(a.API.SetEligibility(t.Context(), nodes[random.IntN(len(nodes))].ID, model.Ineligible))(t)
	case random.IntN(5) == 0 && len(jobs) > 0:
		harness.Must(a.API.StopJob(t.Context(), jobs[random.IntN(len(jobs))].ID, api.StopOptions{}))(t)
	default:
		job := harness.Job{ID: id, Type: []model.JobType{model.JobBatch, model.JobService}[random.IntN(2)], Count: 1 + random.IntN(4)}
		if queue := random.IntN(randomQueues + 1); queue < randomQueues {
			job.Job = fmt.Sprintf(`queue = "q%d"`, queue)
		}
		registerWithGPUs(t, a, job, 1+random.IntN(2))
	}
}

// figures gathers the differences between what pages say and what they should.
type figures struct {
	v     *harness.Visitor
	wrong []error
}

func (f *figures) expect(path, id, format string, args ...any) {
	// The spaces keep "12 free" from passing for "2 free".
	words := func(text string) string { return " " + strings.ReplaceAll(text, ",", "") + " " }
	if got, want := words(f.v.Text(path, id)), words(fmt.Sprintf(format, args...)); !strings.Contains(got, want) {
		f.wrong = append(f.wrong, fmt.Errorf("#%s of /ui/%s: want %q in %q", id, path, want, got))
	}
}

// deviceCounts counts devices by the word for their use.
type deviceCounts map[string]int

func (c deviceCounts) text(separator string) string {
	var parts []string
	for _, use := range []string{"held", "reserved", "broken", "closed", "free"} {
		if c[use] > 0 || use == "held" || use == "free" {
			parts = append(parts, fmt.Sprint(c[use], " ", use))
		}
	}
	return strings.Join(parts, separator)
}

func compareFigures(t *testing.T, a *harness.Agent, v *harness.Visitor) error {
	f, jobs := &figures{v: v}, harness.Get(t, a.API.Jobs())
	all, byQueue, allocations := deviceCounts{}, map[string]int{}, 0
	nodes := harness.Get(t, a.API.Nodes())
	for _, stub := range nodes {
		node, uses := harness.Get(t, a.API.Node(stub.ID)), map[string]string{}
		for _, alloc := range harness.Get(t, a.API.NodeAllocs(node.ID)) {
			if alloc.Ended() {
				continue
			} else if alloc.Hold != nil {
				return stillReserved(t, a, alloc)
			}
			allocations++
			for _, id := range alloc.AllocatedResources.Tasks["main"].Devices[0].DeviceIDs {
				uses[id] = "held"
				byQueue[alloc.Job.Queue]++
			}
		}
		own := deviceCounts{}
		for _, device := range node.NodeResources.Devices[0].Instances {
			use := "free"
			switch {
			case uses[device.ID] != "":
				use = uses[device.ID]
			case !device.Healthy:
				use = "broken"
			case node.SchedulingEligibility == model.Ineligible:
				use = "closed"
			}
			own[use]++
			all[use]++
		}
		f.expect("clients", "client-"+node.ID, "%s", own.text(", "))
		f.expect("clients/"+node.ID, "devices", "%s", own.text(" "))
		f.expect("topology", "map", "%s %s", node.Name, own.text(", "))
	}
	f.expect("", "devices", "%s", all.text(" "))
	f.expect("clients", "devices", "%s", all.text(" "))
	f.expect("", "clients", "%d with %s", len(nodes), english.Plural(allocations, "allocation", ""))
	f.expect("allocations", "chip-", "all %d", len(harness.Get(t, a.API.Allocs())))

	if held := byQueue[""]; held > 0 {
		f.expect("", "no-queue", "hold %s", english.Plural(held, "device", ""))
	}
	for _, q := range harness.Get(t, a.API.QueueStatuses()) {
		for _, path := range []string{"", "queues"} {
			f.expect(path, "queue-"+q.Name, "%d admitted · %d waiting", q.Admitted, q.Pending)
			f.expect(path, "queue-"+q.Name, "%d of %d", q.Resources[0].Used, q.Resources[0].Nominal)
			if held := byQueue[q.Name]; held > 0 {
				f.expect(path, "queue-"+q.Name, "holds %s", english.Plural(held, "device", ""))
			}
		}
	}

	f.expect("jobs", "chip-", "all %d", len(jobs))
	waiting := 0
	for _, job := range slices.DeleteFunc(jobs, func(j *model.JobListStub) bool { return j.Stop }) {
		counts := job.JobSummary.Summary["app"]
		if counts.Running > 0 {
			f.expect("jobs/"+job.ID, "group-app", "%d running", counts.Running)
		}
		if counts.Queued > 0 {
			waiting++
			f.expect("jobs/"+job.ID, "why", "%s", harness.Get(t, a.API.Why(job.ID)).Reason)
		}
	}
	if waiting > 0 {
		f.expect("", "waiting", "All %d", waiting)
	} else {
		f.expect("", "waiting", "Nothing is waiting")
	}
	return errors.Join(f.wrong...)
}

// stillReserved describes a preemption that is under way, during which there is nothing steady to compare.
func stillReserved(t *testing.T, a *harness.Agent, reserved *model.Allocation) error {
	var awaited []string
	for _, id := range reserved.Hold.Allocs {
		other := harness.Get(t, a.API.Alloc(id))
		awaited = append(awaited, fmt.Sprintf("%s (%s, to %s)", other.Name, other.ClientStatus, other.DesiredStatus))
	}
	return fmt.Errorf("%s waits for %v", reserved.Name, awaited)
}
