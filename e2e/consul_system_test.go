//go:build linux && system

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	consulapi "github.com/hashicorp/consul/api"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// consulServer is a real Consul on loopback, with its data on disk.
type consulServer struct {
	*daemon
	*consulapi.Client
	address string
}

// consulMaster is the test's own token, which matters only to a Consul with ACLs.
const consulMaster = "11111111-2222-3333-4444-555555555555"

func startConsul(t *testing.T, settings ...string) *consulServer {
	t.Helper()
	c, port := &consulServer{daemon: newDaemon(t)}, harness.FreePort(t)
	c.address = harness.Loopback(port)
	c.Client = harness.Must(consulapi.NewClient(&consulapi.Config{Address: c.address, Scheme: "http", Token: consulMaster}))(t)
	c.args = []string{"consul", "agent", "-server", "-bootstrap", "-bind=127.0.0.1", "-client=127.0.0.1", "-node=near", "-data-dir", c.dir, "-hcl", fmt.Sprintf(`
		disable_update_check = true
		log_level = "warn"
		performance { raft_multiplier = 1 }
		ports { http = %d, server = %d, serf_lan = %d, serf_wan = -1, dns = -1 }`, port, harness.FreePort(t), harness.FreePort(t))}
	for _, setting := range settings {
		c.args = append(c.args, "-hcl", setting)
	}
	c.start()
	return c
}

func (c *consulServer) start() {
	c.t.Helper()
	c.launch()
	c.put("up", "")
}

func (c *consulServer) put(key, value string) {
	c.t.Helper()
	harness.Eventually(c.t, "Consul to take a key", func() error {
		_, err := c.KV().Put(&consulapi.KVPair{Key: key, Value: []byte(value)}, nil)
		return err
	})
}

func (c *consulServer) block(settings string) string {
	return fmt.Sprintf("consul {\n address = %q\n %s\n}", c.address, settings)
}

// awaitService waits until the agent lists exactly these instances of a service, each as its tags and status.
func (c *consulServer) awaitService(name string, want ...string) (instances []consulapi.AgentServiceChecksInfo) {
	c.t.Helper()
	harness.Eventually(c.t, "the service "+name, func() (err error) {
		if _, instances, err = c.Agent().AgentHealthServiceByName(name); err != nil {
			return err
		}
		var got []string
		for _, instance := range instances {
			got = append(got, fmt.Sprint(instance.Service.Tags, " ", instance.AggregatedStatus))
		}
		slices.Sort(got)
		return expect(slices.Equal(got, want), "it has %q, want %q", got, want)
	})
	return instances
}

func awaitDeploymentStatus(t *testing.T, a *harness.Agent, job string, version uint64, status model.DeploymentStatus) *model.Deployment {
	t.Helper()
	return harness.Await(t, "a deployment that is "+string(status), api.NewQuery[*model.Deployment](a.API, api.V1("job", job, "deployment")),
		func(d *model.Deployment) bool { return d != nil && d.JobVersion == version && d.Status == status })
}

func TestConsulChecksDecideDeployments(t *testing.T) {
	t.Parallel()
	c := startConsul(t)
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: c.block("auto_advertise = false")})

	// The test answers the checks in the task's stead.
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/well" || r.Header.Get("X-Job") != "web" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer web.Close()
	rpc, listener := grpc.NewServer(), harness.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	grpc_health_v1.RegisterHealthServer(rpc, health.NewServer())
	go func() { _ = rpc.Serve(listener) }() // until Stop
	defer rpc.Stop()

	version := func(name, path, deadline string) harness.Job {
		const often = "\ninterval = \"1s\"\ntimeout = \"5s\"\n"
		return harness.Job{ID: "web", Task: fmt.Sprintf("env { V = %q }\nshutdown_delay = \"10m\"", name), Group: fmt.Sprintf(`
			update {
			  canary = 1
			  min_healthy_time = "1ms"
			  healthy_deadline = %[1]q
			  progress_deadline = "0s"
			}
			service {
			  name = "web"
			  port = "%[2]d"
			  tags = ["live", %[3]q]
			  canary_tags = ["canary"]
			  meta { job = "${NOMAD_JOB_ID}" }
			  canary_meta { job = "trial" }
			  tagged_addresses { wan = "127.0.0.2:99" }
			  check {
			    type = "http"
			    path = %[4]q
			    header { X-Job = ["${NOMAD_JOB_ID}"] } %[6]s
			  }
			  check {
			    type = "tcp" %[6]s
			  }
			  check {
			    type = "grpc"
			    port = "%[5]d" %[6]s
			  }
			  check {
			    type = "script"
			    task = "main"
			    command = "/bin/sh"
			    args = ["-c", "test -d ${NOMAD_TASK_DIR}"] %[6]s
			  }
			}`, deadline, web.Listener.Addr().(*net.TCPAddr).Port, name, path, listener.Addr().(*net.TCPAddr).Port, often)}
	}
	a.Submit(version("one", "/well", "1m"))
	awaitDeploymentStatus(t, a, "web", 0, model.DeploymentSuccessful)
	first := c.awaitService("web", "[live one] passing")[0]
	if s := first.Service; len(first.Checks) != 4 || s.Meta["job"] != "web" || s.Address != "127.0.0.1" || s.TaggedAddresses["wan"].Port != 99 {
		t.Errorf("the service is %+v, with %d checks", s, len(first.Checks))
	}

	a.Submit(version("two", "/well", "1m"))
	for _, instance := range c.awaitService("web", "[canary] passing", "[live one] passing") {
		if instance.Service.ID != first.Service.ID && instance.Service.Meta["job"] != "trial" {
			t.Errorf("the canary has the meta %v", instance.Service.Meta)
		}
	}
	harness.Eventually(t, "the promotion", func() error {
		result := a.Try("", "job", "promote", "-detach", "web")
		return expect(result.Code == 0, "%s", result.Stderr)
	})
	// The old one is off the list, and still waits out its shutdown_delay.
	c.awaitService("web", "[live two] passing")
	awaitTaskEvent(t, a, "web", "Waiting for shutdown_delay")
	a.AwaitAllocs("web", model.ClientRunning, 2)

	a.Submit(version("three", "/broken", "4s"))
	awaitDeploymentStatus(t, a, "web", 2, model.DeploymentFailed)
	awaitTaskEvent(t, a, "web", `of service "web" is not passing`)
}

func TestConsulGoesAwayAndComesBack(t *testing.T) {
	t.Parallel()
	c := startConsul(t)
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: c.block("auto_advertise = false")})
	var broken atomic.Bool
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if broken.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer web.Close()

	c.put("app/limits/cpu", "2")
	a.Submit(harness.Job{ID: "app", Type: model.JobSystem, Script: copying, Task: rendering(
		`{{ key "app/color" }} {{ keyOrDefault "none" "-" }} {{ range ls "app" }}{{ .Key }} {{ end }}{{ tree "app" | explode | toJSON }} `+
			`{{ datacenters }} {{ (node).Node.Node }} {{ range service "v1.db" }}{{ .Address }}:{{ .Port }}{{ end }}`) + fmt.Sprintf(`
		restart {
		  attempts = 1
		  delay = "0s"
		}
		service {
		  name = "app"
		  port = "%d"
		  check {
		    type = "http"
		    path = "/"
		    interval = "1s"
		    timeout = "5s"
		    check_restart {
		      limit = 1
		      grace = "0s"
		    }
		  }
		}`, web.Listener.Addr().(*net.TCPAddr).Port)})
	rendered := func(color string) string {
		return fmt.Sprintf(`%[1]s - color {"color":%[1]q,"limits":{"cpu":"2"}} [dc1] near 127.0.0.1:5432`, color)
	}
	awaitTaskEvent(t, a, "app", `Missing: Consul key "app/color"`)
	// Two entries are someone else's, and one is left over from this node's past.
	for id, owner := range map[string]string{"db": "", "_nomad-task-other": "another node", "_nomad-task-stale": a.NodeID()} {
		service := &consulapi.AgentServiceRegistration{ID: id, Name: id[strings.LastIndex(id, "-")+1:], Port: 5432, Tags: []string{"v1"}, Meta: map[string]string{"caravan-owner": owner}}
		if err := c.Agent().ServiceRegister(service); err != nil {
			t.Fatal(err)
		}
	}
	c.put("app/color", "red")
	a.AwaitOut("file", rendered("red"))
	id := c.awaitService("app", "[] passing")[0].Service.ID

	// The agent restarts while Consul is away, and Consul comes back without the service.
	c.kill()
	a.Restart(syscall.SIGKILL)
	awaitLogged(t, a, "services cannot be updated in Consul")
	harness.Contains(t, a.CLI("node", "status", "-verbose", a.NodeID()), "consul.version")
	for _, path := range harness.Must(filepath.Glob(filepath.Join(c.dir, "services", "*")))(t) {
		if strings.Contains(string(harness.Must(os.ReadFile(path))(t)), id) {
			harness.Must(path, os.Remove(path))(t)
		}
	}
	c.start()
	c.awaitService("app", "[] passing")
	c.put("app/color", "blue")
	a.AwaitOut("file", rendered("blue"))
	c.awaitService("stale")
	c.awaitService("other", "[v1] passing")
	a.AwaitOut("starts", "started\n")

	captured := bundled(t, a, "client/*/consul_0000.json")
	if harness.Contains(t, captured, `"consul.version":"1.`, id, `"Status":"passing"`); strings.Contains(captured, `"Service":"db"`) {
		t.Errorf("the bundle has a service of someone else's: %s", captured)
	}

	broken.Store(true)
	awaitTaskEvent(t, a, "app", "unhealthy")
	broken.Store(false)
	a.AwaitOut("starts", "started\nstarted\n")
	a.CLI("job", "stop", "-detach", "app")
	c.awaitService("app")
}

func TestAgentsFindEachOtherThroughConsul(t *testing.T) {
	t.Parallel()
	c := startConsul(t)
	server := harness.Config{Server: true, BootstrapExpect: 2, HCL: c.block(`tags = ["blue"]`)}
	agents := []*harness.Agent{harness.New(t, server), harness.New(t, server), harness.New(t, harness.Config{Client: true, HCL: c.block("")})}
	for _, a := range agents {
		a.Launch()
	}
	for _, a := range agents {
		a.AwaitReady()
	}
	c.awaitService("nomad-client", "[http] passing")
	agents[2].Stop(syscall.SIGINT)
	c.awaitService("nomad-client")
	c.awaitService("nomad", "[http blue] passing", "[http blue] passing", "[rpc blue] passing", "[rpc blue] passing", "[serf blue] passing", "[serf blue] passing")
}
