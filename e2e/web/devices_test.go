//go:build linux

package web

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// gpuCluster is a server, and a client with the GPUs g-0, g-1 and so on.
type gpuCluster struct {
	*harness.Cluster
	t          *testing.T
	v          *harness.Visitor
	clientPage string
	faults     string
}

func startGPUCluster(t *testing.T, pluginDir string, gpus int) *gpuCluster {
	c := &gpuCluster{t: t, faults: t.TempDir()}
	c.Cluster = harness.StartCluster(t, 1, 0, harness.Config{ServerHCL: "min_heartbeat_ttl = \"1s\"\nheartbeat_grace = \"4s\""})
	client := c.AddClient(harness.Config{HCL: fmt.Sprintf(
		"plugin_dir = %q\nplugin \"fakegpu\" {\nconfig {\ncount = %d\nid_prefix = \"g\"\nunhealthy_dir = %q\n}\n}", pluginDir, gpus, c.faults)})
	c.v, c.clientPage = harness.NewVisitor(t, c.Agent), "clients/"+client.NodeID()
	awaitText(t, c.v, "", "devices", fmt.Sprint(gpus, " free"))
	return c
}

func (c *gpuCluster) breakGPU(id string) {
	harness.Must(0, os.WriteFile(filepath.Join(c.faults, id), nil, 0o644))(c.t)
}

func (c *gpuCluster) stop(jobs ...string) {
	for _, id := range jobs {
		harness.Must(c.API.StopJob(c.t.Context(), id, api.StopOptions{}))(c.t)
	}
}

// expectDevices waits until every page that counts devices, and the CLI, divide them so.
func (c *gpuCluster) expectDevices(line string, parts ...string) {
	c.t.Helper()
	for _, path := range []string{"", "clients", c.clientPage} {
		awaitText(c.t, c.v, path, "devices", parts...)
	}
	awaitText(c.t, c.v, "clients", "client-"+c.Clients[0].NodeID(), line)
	awaitText(c.t, c.v, "topology", "map", line)
	harness.Contains(c.t, c.CLI("node", "status", c.Clients[0].NodeID()), "Devices = "+line)
}

func TestGPUs(t *testing.T) {
	t.Parallel()
	plugins := t.TempDir()
	harness.Finish(t, exec.Command("go", "build", "-o", plugins+"/", "../../plugins/fakegpu")).Exits(0)
	for name, test := range map[string]func(*testing.T, string){
		"members that find none wait, with the reason": membersWithoutAGPUWait,
		"held, reserved, broken and free add up":       devicesAddUp,
		"every one is under somebody":                  everyGPUIsUnderSomebody,
		"broken and silent ones are not healthy":       brokenAndSilentGPUsAreNotHealthy,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, plugins)
		})
	}
}

func membersWithoutAGPUWait(t *testing.T, plugins string) {
	c := startGPUCluster(t, plugins, 13)
	awaitText(t, c.v, "", "main", "Nothing is waiting", "All is well")
	registerWithGPUs(t, c.Agent, harness.Job{ID: "sweep", Type: model.JobBatch, Count: 20}, 1)
	const reason = `Group "app" needs room for 7 more.`
	awaitText(t, c.v, "", "waiting", "sweep", "7 members waiting", reason, "It needs 1 gpu, and the closest node has 0 free.")
	mustLack(t, c.v.Text("", "main"), "Nothing is waiting", "All is well")
	harness.Contains(t, c.v.Text("jobs?waiting=true", "main"), "sweep", "7 queued")
	harness.Contains(t, c.v.Text("jobs/sweep", "why"), reason)
	harness.Contains(t, c.CLI("job", "why", "sweep"), reason)
}

func devicesAddUp(t *testing.T, plugins string) {
	c := startGPUCluster(t, plugins, 6)
	gang := "gang {\nfailure_grace = \"0s\"\nretry_pause = \"1h\"\n}"
	registerWithGPUs(t, c.Agent, harness.Job{ID: "train", Type: model.JobBatch, Count: 2, Job: gang}, 2)
	member := harness.Get(t, c.API.Alloc(c.AwaitAllocs("train", model.ClientRunning, 2)[0].ID))
	c.expectDevices("4 held, 2 free", "4 held 2 free")

	c.breakGPU(member.AllocatedResources.Tasks["main"].Devices[0].DeviceIDs[0])
	awaitText(t, c.v, "jobs/train", "why", "retry pause")
	c.expectDevices("0 held, 4 reserved, 1 broken, 1 free", "0 held 4 reserved 1 broken 1 free")

	c.stop("train")
	registerWithGPUs(t, c.Agent, harness.Job{ID: "alone", Job: "exclusive = true"}, 1)
	c.expectDevices("1 held, 4 reserved, 1 broken, 0 free", "1 held 4 reserved 1 broken 0 free")
	c.stop("alone")
	c.v.Post(c.clientPage + "/ineligible")
	c.expectDevices("0 held, 1 broken, 5 closed, 0 free", "0 held 1 broken 5 closed 0 free")
	c.v.Post(c.clientPage + "/eligible")
	c.CLI("reservation", "create", "-nodes", c.Clients[0].Name, "-maintenance", "-for", "1h")
	c.expectDevices("0 held, 5 reserved, 1 broken, 0 free", "0 held 5 reserved 1 broken 0 free")
}

func everyGPUIsUnderSomebody(t *testing.T, plugins string) {
	c := startGPUCluster(t, plugins, 16)
	queues := ""
	for i := range 10 {
		queues += queueBlock(fmt.Sprint("q", i), "gpu", 4, "")
	}
	applyQueueFile(t, c.Agent, queues)
	for queue, gpus := range map[string]int{"q9": 3, "q8": 2, "q3": 1, "q4": 1, "q5": 1, "q6": 1, "q7": 1} {
		registerWithGPUs(t, c.Agent, harness.Job{ID: "in-" + queue, Job: fmt.Sprintf("queue = %q", queue)}, gpus)
	}
	registerWithGPUs(t, c.Agent, harness.Job{ID: "loose"}, 4)
	awaitText(t, c.v, "", "devices", "14 held")
	card := c.v.Text("", "queues")
	mustBeInOrder(t, card, "6 of 10", "q9", "holds 3 devices", "q8", "holds 2 devices", "q3", "q4", "q5", "q6",
		"Other queues hold 1 device", "Jobs with no queue hold 4 devices")
	mustLack(t, card, "q0", "q7")
	harness.Contains(t, c.v.Text("queues", "queue-q7"), "holds 1 device")
	if rest := c.v.Text("queues", "elsewhere"); rest != "Jobs with no queue hold 4 devices" {
		t.Errorf("the list of all queues ends with %q", rest)
	}
}

func brokenAndSilentGPUsAreNotHealthy(t *testing.T, plugins string) {
	c := startGPUCluster(t, plugins, 2)
	const group = "devices-fake/gpu/Fake GPU"
	reason := "fake fault: " + filepath.Join(c.faults, "g-1") + " exists"
	c.breakGPU("g-0")
	c.breakGPU("g-1")
	awaitText(t, c.v, c.clientPage, group, "Fake GPU unhealthy", "g-0 broken", "g-1 broken · unhealthy: "+reason)
	mustLack(t, c.v.Text(c.clientPage, group), " healthy")
	for _, place := range [][2]string{{c.clientPage, "problems"}, {c.clientPage, "events"}, {"", "trouble"}} {
		harness.Contains(t, c.v.Text(place[0], place[1]), "[g-1] is unhealthy: "+reason)
	}
	harness.Must(0, os.Remove(filepath.Join(c.faults, "g-1")))(t)
	awaitText(t, c.v, c.clientPage, "events", "[g-1] is healthy again")

	c.Clients[0].Stop(syscall.SIGKILL)
	for range 2 { // before and after the servers give it up
		page := c.v.Page(c.clientPage)
		harness.Contains(t, harness.TextOf(t, page, group), "Fake GPU unknown")
		mustLack(t, page, `<span class="badge good">`, `<span class="good">`)
		awaitText(t, c.v, c.clientPage, "silent", "missed its heartbeat")
	}
	harness.Contains(t, c.v.Text(c.clientPage, "events"), "Node heartbeat missed")
	harness.Contains(t, c.v.Text(c.clientPage, "devices"), "0 free")
}
