//go:build linux && system

package mesh

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	bootstrapv2 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/net/http2"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// startPeer starts the real Nomad that is on PATH. It is told to probe no cloud.
func startPeer(t *testing.T, config harness.Config) *harness.Agent {
	config.Binary = harness.Must(exec.LookPath("nomad"))(t)
	harness.Contains(t, string(harness.Must(exec.Command(config.Binary, "version").Output())(t)), "Nomad v1.6.3")
	config.HCL += "disable_update_check = true\n"
	config.ClientHCL += `
		cni_path = "/usr/lib/cni"
		options = { "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,vault", "driver.allowlist" = "raw_exec" }`
	return harness.Start(t, config)
}

// withOwnCLI runs a command of the agent's own program.
func withOwnCLI(t *testing.T, a *harness.Agent, args ...string) harness.Result {
	cmd := a.Command(args...)
	if a.Binary != "" {
		cmd.Path = a.Binary
	}
	return harness.Finish(t, cmd)
}

// checkPort matches the label of an exposed check's port, whose end is random in Nomad.
var checkPort = regexp.MustCompile(`_ck_[0-9a-f]{6}`)

// storedJob returns a job as an agent has it, as text and with Caravan's spelling of the defaults.
func storedJob(t *testing.T, a *harness.Agent, id string) (string, *model.Job) {
	reply := harness.Must(http.Get(a.URL + "/v1/job/" + id))(t)
	defer reply.Body.Close()
	text, job := harness.Must(io.ReadAll(reply.Body))(t), new(model.Job)
	harness.Must("", json.Unmarshal(checkPort.ReplaceAll(text, []byte("_ck")), job))(t)
	jobspec.SetDefaults(job)
	jobspec.ClearServerFields(job)
	return string(text), job
}

// meshParts returns what a connect block may add to a group or change in it.
func meshParts(g *model.TaskGroup) []any {
	// Nomad adds these two to any group with a Consul service or a kill_signal, in the mesh or not.
	constraints := slices.DeleteFunc(slices.Clone(g.Constraints), func(c *model.Constraint) bool {
		return c.String() == "${attr.consul.version} semver >= 1.7.0" || c.LTarget == "${attr.os.signals}"
	})
	parts := []any{g.Name, len(g.Tasks), g.Networks, constraints, g.Services}
	for _, task := range g.Tasks {
		parts = append(parts, task.Name, task.Kind)
		if service := g.ConnectService(task); service != nil && service.ConnectRole().IsProxy() {
			parts = append(parts, task)
		}
	}
	return parts
}

// CONNECT_JOBS may name a folder of more job files. Those that use Connect are compared too, and none is run.
func TestStoredJobsAgreeWithNomads(t *testing.T) {
	t.Parallel()
	files := []string{"testdata/gateways.nomad.hcl", "testdata/sidecars.nomad.hcl", "../../command/job/connect.nomad.hcl"}
	if folder := os.Getenv("CONNECT_JOBS"); folder != "" {
		more := slices.DeleteFunc(harness.Must(filepath.Glob(filepath.Join(folder, "*.nomad")))(t), func(path string) bool {
			return !regexp.MustCompile(`(?m)^\s*connect\s*\{`).Match(harness.Must(os.ReadFile(path))(t))
		})
		if len(more) == 0 {
			t.Fatalf("no file in %s uses Connect", folder)
		}
		files = append(files, more...)
	}
	peer := startPeer(t, harness.Config{Server: true, HCL: consulBlock(startMockConsul(t).address, "")})
	own := harness.Start(t, harness.Config{Server: true, HCL: consulBlock(startMockConsul(t).address, "")})
	for _, file := range files {
		path := harness.Must(filepath.Abs(file))(t)
		const refused = 255
		theirs, ours := withOwnCLI(t, peer, "job", "plan", path), withOwnCLI(t, own, "job", "plan", path)
		if (theirs.Code == refused) != (ours.Code == refused) {
			t.Errorf("%s: the plan exits with %d in Nomad, and %d here\n%s\n%s", file, theirs.Code, ours.Code, theirs.Stderr, ours.Stderr)
		}
		if theirs.Code == refused || ours.Code == refused {
			t.Logf("%s: refused", filepath.Base(file))
			continue
		}
		id := harness.Must(jobspec.Parse(jobspec.Source{Text: harness.Must(os.ReadFile(path))(t)}))(t).ID
		withOwnCLI(t, peer, "job", "run", "-detach", path).Exits(0)
		own.CLI("job", "run", "-detach", path)
		exported, want := storedJob(t, peer, id)
		inspected, got := storedJob(t, own, id)
		for i, group := range want.TaskGroups {
			if diff := cmp.Diff(meshParts(group), meshParts(got.TaskGroups[i]), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("%s (-Nomad +Caravan):\n%s", file, diff)
			}
		}

		own.CLI("job", "run", "-detach", "-json", harness.WriteFile(t, "job.json", inspected))
		if version := harness.Get(t, own.API.Job(id)).Version; version != 0 {
			t.Errorf("%s: running the stored job again made version %d", file, version)
		}
		// A job that is exported from Nomad has its proxies already.
		own.CLI("job", "run", "-detach", "-json", harness.WriteFile(t, "job.json", exported))
		_, moved := storedJob(t, own, id)
		for i, group := range want.TaskGroups {
			if diff := cmp.Diff(meshParts(group), meshParts(moved.TaskGroups[i]), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("%s, exported (-Nomad +Caravan):\n%s", file, diff)
			}
		}
		t.Logf("%s: accepted", filepath.Base(file))
		withOwnCLI(t, peer, "job", "stop", "-detach", "-purge", id).Exits(0)
		own.CLI("job", "stop", "-detach", "-purge", id)
	}
}

// fitsEnvoysSchema checks a bootstrap against Envoy's protobufs, in the version of its API that Consul 1.7 writes.
func fitsEnvoysSchema(t *testing.T, text string) {
	t.Helper()
	var document any
	harness.Must("", json.Unmarshal([]byte(text), &document))(t)
	// Envoy's parser takes one value where a list is declared, and Consul writes one such.
	resources, _ := document.(object)["dynamic_resources"].(object)
	if ads, _ := resources["ads_config"].(object); ads != nil {
		ads["grpc_services"] = []any{ads["grpc_services"]}
	}
	bootstrap := new(bootstrapv2.Bootstrap)
	if err := protojson.Unmarshal([]byte(asJSON(document)), bootstrap); err != nil {
		t.Fatalf("the bootstrap does not fit Envoy's schema: %v\n%s", err, text)
	}
	if err := bootstrap.ValidateAll(); err != nil {
		t.Errorf("the bootstrap breaks the rules of Envoy's schema: %v\n%s", err, text)
	}
}

// showingJob has a proxy task of its own, since Nomad would put none that it adds beside Consul 1.7. The task shows what it is given.
const showingJob = `job "shown" {
  group "g" {
    network {
      mode = "bridge"
      port "health" { static = 9100 }
    }
    service {
      name = "api"
      port = "9001"
      tags = ["blue"]
      check {
        type     = "http"
        path     = "/up"
        port     = "health"
        expose   = true
        interval = "1m"
        timeout  = "1s"
      }
      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "my-db"
              local_bind_port  = 5432
            }
            config {
              envoy_statsd_url = "udp://127.0.0.1:8125"
              team = "${NOMAD_JOB_ID}"
            }
          }
        }
      }
    }
    task "proxy" {
      kind   = "connect-proxy:api"
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "env | grep -e ^NOMAD_UPSTREAM -e ^NOMAD_ENVOY -e ^CONSUL | sort > local/env; cp secrets/envoy_bootstrap.json local/env %s; exec sleep 600"]
      }
    }
  }
}`

func TestBootstrapAgreesWithNomadsAndEnvoysSchema(t *testing.T) {
	t.Parallel()
	c := startConsulServer(t, "")
	config := harness.Config{Server: true, Client: true, HCL: consulBlock(c.address, "")}
	peer := startPeer(t, config)
	config.ClientHCL = "bridge_network_name = \"own\"\nbridge_network_subnet = \"172.28.0.0/24\""
	own := harness.Start(t, config)

	var shown [2]string
	for i, a := range []*harness.Agent{peer, own} {
		withOwnCLI(t, a, "job", "run", "-detach", harness.WriteFile(t, "job.nomad.hcl", fmt.Sprintf(showingJob, a.Out("")))).Exits(0)
		env := awaitFile(t, a.Out("env"))
		bootstrap := awaitFile(t, a.Out(model.EnvoyBootstrap))
		fitsEnvoysSchema(t, bootstrap)
		id := regexp.MustCompile(`"id": "(_nomad-task-(.{36}).*)"`).FindStringSubmatch(bootstrap)
		proxy, _, err := c.Agent().Service(id[1], nil)
		registration := asJSON([]any{harness.Must(proxy, err)(t).Kind, proxy.Service, proxy.Tags, proxy.Address, proxy.Proxy})
		registration = strings.ReplaceAll(registration, fmt.Sprint(proxy.Port), "PORT")
		// Nomad's path to the socket is right only for a task that starts in the root of a container.
		bootstrap = regexp.MustCompile(`"[^"]*alloc/tmp/`).ReplaceAllString(bootstrap, `"alloc/tmp/`)
		shown[i] = strings.ReplaceAll(env+registration+"\n"+bootstrap, id[2], "ALLOC")
		if a == own {
			speaksHTTP2(t, filepath.Join(a.Dir, "data/alloc", id[2], "alloc/tmp/consul_grpc.sock"))
		}
	}
	harness.Contains(t, shown[1], "NOMAD_UPSTREAM_ADDR_my_db=127.0.0.1:5432", `{"ListenerPort":9100,"Path":"/up","LocalPathPort":9001,`, "envoy.statsd", "consul_grpc.sock")
	if diff := cmp.Diff(shown[0], shown[1]); diff != "" {
		t.Errorf("-Nomad +Caravan:\n%s", diff)
	}
}

// speaksHTTP2 shows that a socket leads to Consul's gRPC port, which answers the preface with its settings.
func speaksHTTP2(t *testing.T, socket string) {
	conn := harness.Must(net.Dial("unix", socket))(t)
	defer conn.Close()
	harness.Must("", conn.SetDeadline(time.Now().Add(harness.Patience)))(t)
	harness.Must(io.WriteString(conn, http2.ClientPreface))(t)
	if frame := harness.Must(http2.ReadFrameHeader(conn))(t); frame.Type != http2.FrameSettings {
		t.Errorf("the socket answers with %v", frame)
	}
}
