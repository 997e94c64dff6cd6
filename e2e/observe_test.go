//go:build linux

package e2e

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// lendingQueues lets "guest" borrow what "owner" has, and owner take it back.
func lendingQueues(t *testing.T, owned, guests int) string {
	return harness.WriteFile(t, "queues.hcl", fmt.Sprintf(`
flavor "any" {}
queue "owner" {
  cohort     = "lab"
  namespaces = ["default"]
  quota "any" {
    resource "allocations" { nominal = %d }
  }
  preemption { reclaim_within_cohort = "any" }
}
queue "guest" {
  cohort     = "lab"
  namespaces = ["default"]
  quota "any" {
    resource "allocations" { nominal = %d }
  }
}`, owned, guests))
}

func submitTo(t *testing.T, a *harness.Agent, queue, id string, phase model.WorkloadPhase) {
	t.Helper()
	a.Submit(harness.Job{ID: id, Type: model.JobBatch, Job: fmt.Sprintf("queue = %q", queue)})
	awaitWorkloadPhase(t, a, id, phase)
}

func TestWhatIfForetellsWhatApplyingDoes(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	present, changed := lendingQueues(t, 0, 1), lendingQueues(t, 1, 0)
	a.CLI("queue", "apply", present)
	submitTo(t, a, "guest", "visitor", model.WorkloadAdmitted)
	submitTo(t, a, "owner", "resident", model.WorkloadQueued)
	snapshot := filepath.Join(t.TempDir(), "state.snap")
	a.CLI("operator", "snapshot", "save", snapshot)

	harness.Contains(t, a.CLI("operator", "simulate", "-snapshot", snapshot, present), "No job would start or be evicted")
	forecast := a.CLI("operator", "simulate", "-snapshot", snapshot, changed)
	t.Log(forecast)
	harness.Contains(t, forecast, "resident default owner start 0 -> 1", "visitor default guest be evicted 1 -> 0", "in line: 1 -> 1")
	harness.Contains(t, a.Fails(1, "operator", "simulate", "-snapshot", present, changed), "not a sound snapshot")

	a.CLI("queue", "apply", changed)
	awaitWorkloadPhase(t, a, "resident", model.WorkloadAdmitted)
	awaitWorkloadPhase(t, a, "visitor", model.WorkloadQueued)
}

func TestAClientRelaysEventsAndMetrics(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 1, harness.Config{})
	client := c.Clients[0]
	c.Submit(harness.Job{ID: "brief", Type: model.JobBatch, Script: "true"})
	for line, err := range client.API.Events(t.Context(), api.Subscription{Topics: []string{"Job:brief"}}) {
		if harness.Must(line, err)(t).Events[0].Payload.Job.Result == model.JobSucceeded {
			break
		}
	}
	harness.Contains(t, client.CLI("operator", "api", "/v1/metrics?format=prometheus&server_id=leader"),
		fmt.Sprintf(`nomad_nomad_job_summary_complete{host=%q,job="brief",namespace="default",task_group="app"} 1`, c.Name))
	harness.Contains(t, client.CLI("operator", "metrics"), `"Name": "nomad.client.connected", "Value": 1`)
}

func TestMetricsComeFromTheRegionThatIsAsked(t *testing.T) {
	t.Parallel()
	east := harness.Start(t, harness.Config{Server: true, Region: "east"})
	west := harness.Start(t, harness.Config{Server: true, Region: "west", Join: []*harness.Agent{east}})
	for region, host := range map[string]string{"": east.Name, "east": east.Name, "west": west.Name} {
		harness.Eventually(t, "the metrics of "+host, func() error {
			if got := east.Try("", "operator", "metrics", "-region="+region, "-t", "{{(index .Gauges 0).Labels.host}}"); got.Stdout != host+"\n" {
				return fmt.Errorf("got %q %s", got.Stdout, got.Stderr)
			}
			return nil
		})
	}
}

func TestMetricsAreFilteredByTheLongestPrefix(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, HCL: `telemetry {
		filter_default = false
		prefix_filter  = ["+nomad.raft.is", "-nomad.raft", "+nomad.runtime.num", "+nomad.runtime.sys", "-nomad.runtime.sys"]
	}`})
	const names = "{{range .Gauges}}{{.Name}} {{end}}{{len .Counters}}"
	if got := a.CLI("operator", "metrics", "-t", names); got != "nomad.raft.is_leader nomad.runtime.num_goroutines 0\n" {
		t.Errorf("the agent offers %q", got)
	}
}

// unpack returns the files of an archive by their paths within its one folder.
func unpack(t *testing.T, file string) map[string]string {
	files := map[string]string{}
	archive := tar.NewReader(harness.Must(gzip.NewReader(bytes.NewReader(harness.Must(os.ReadFile(file))(t))))(t))
	for header, err := archive.Next(); err != io.EOF; header, err = archive.Next() {
		if _, name, _ := strings.Cut(harness.Must(header, err)(t).Name, "/"); header.Typeflag == tar.TypeReg {
			data := harness.Must(io.ReadAll(archive))(t)
			if inner, err := gzip.NewReader(bytes.NewReader(data)); err == nil { // as profiles are
				data, _ = io.ReadAll(inner) // one may have been cut short
			}
			files[name] = string(data)
		}
	}
	return files
}

func TestAnInterruptedDebugBundleIsWholeAndHoldsNoSecrets(t *testing.T) {
	t.Parallel()
	gossipKey := base64.StdEncoding.EncodeToString([]byte("planted-gossip-key-of-32-letters"))
	// It stands for a Consul and a Vault that are in trouble, and that quote what they were sent.
	troubled := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/sys/health" {
			fmt.Fprint(w, `{"sealed": true}`)
		} else if token := r.Header.Get("X-Consul-Token"); token == "planted-flag" {
			http.Error(w, "no such token: "+token, http.StatusForbidden)
		} else {
			http.Error(w, "out of order", http.StatusForbidden)
		}
	}))
	t.Cleanup(troubled.Close)
	config := harness.Config{
		Server: true, Client: true,
		HCL: fmt.Sprintf(`
			acl {
			  enabled           = true
			  replication_token = "planted-replication"
			}
			consul {
			  address = %[1]q
			  token   = "planted-consul"
			  auth    = "me:planted-auth"
			}
			vault {
			  enabled = true
			  address = %[1]q
			  token   = "planted-vault-setting"
			}`, troubled.URL),
		ServerHCL: fmt.Sprintf("encrypt = %q", gossipKey),
		ClientHCL: "meta { \"registry.api-key\" = \"planted-option\" }\noptions { \"env.denylist\" = \"OPERATORS_OWN\" }",
		Env: []string{
			"AWS_SECRET_ACCESS_KEY=planted-aws", "VAULT_TOKEN=planted-vault", "MIRROR=https://me:planted-url@mirror.example",
			"DB_PASS=planted-pass", "OPERATORS_OWN=planted-denied",
		},
	}
	a := harness.Start(t, config)
	root := harness.Must(api.Put[model.ACLToken](t.Context(), a.API, api.V1("acl", "bootstrap"), nil))(t).SecretID
	a.UseToken(root)
	gone := harness.New(t, harness.Config{Client: true, Join: []*harness.Agent{a}})
	gone.UseToken(root)
	gone.Launch()
	liveID, goneID := a.NodeID(), gone.NodeID()
	harness.Await(t, "both nodes", a.API.Nodes(), func(nodes []*model.NodeListStub) bool { return len(nodes) == 2 })
	gone.Stop(syscall.SIGKILL)
	a.CLI("node", "eligibility", "-disable", goneID)

	other := harness.Must(api.Put[model.ACLToken](t.Context(), a.API, api.V1("acl", "token"), model.ACLToken{Type: model.ManagementToken}))(t)
	a.CLI("var", "put", "nomad/jobs/app", "password=planted-variable")
	a.Submit(harness.Job{ID: "app", Script: "echo planted-argument; sleep 600", Task: `
      env { INNOCENT = "planted-env" }
      meta {
        db_password = "planted-meta"
        secretKey   = "planted-camel"
      }
      template {
        destination = "secrets/app"
        data        = "planted-template {{ with nomadVar \"nomad/jobs/app\" }}{{ .password }}{{ end }}"
      }`})
	a.AwaitAllocs("app", model.ClientRunning, 1)
	a.Submit(harness.Job{ID: "huge", MemoryMB: 1 << 20})
	a.Submit(harness.Job{ID: "crash", Type: model.JobBatch, Script: "exit 7"})
	a.AwaitAllocs("crash", model.ClientFailed, 1)

	debug := a.Command("operator", "debug", "-duration=1m", "-interval=1500ms", "-event-topic=all", "-log-level=trace",
		"-consul-http-addr", troubled.URL, "-consul-token-file", harness.WriteFile(t, "token", "planted-flag\r\n"), "-vault-address", troubled.URL, "-vault-token=planted-vault-flag")
	debug.Dir = t.TempDir()
	progress := bufio.NewScanner(harness.Must(debug.StdoutPipe())(t))
	harness.Must(0, debug.Start())(t)
	for progress.Scan() {
		if strings.Contains(progress.Text(), "Capturing the state, 3 of 40") {
			harness.Must(0, debug.Process.Signal(os.Interrupt))(t)
		}
	}
	harness.Must(0, debug.Wait())(t)

	files := unpack(t, harness.Must(filepath.Glob(filepath.Join(debug.Dir, "nomad-debug-*.tar.gz")))(t)[0])
	secrets := []string{"planted-", root, other.SecretID, gossipKey}
	var index []string
	harness.Must(0, json.Unmarshal([]byte(files["index.json"]), &index))(t)
	for name, text := range files {
		if path.Ext(name) == ".json" && !json.Valid([]byte(text)) || !slices.Contains(index, name) {
			t.Errorf("%s is not in the index, or not JSON: %.200s", name, text)
		}
		for _, secret := range secrets {
			if at := strings.Index(text, secret); at >= 0 {
				t.Errorf("%s holds a secret: %.120s", name, text[max(0, at-60):])
			}
		}
	}
	// The places where they would have been were captured.
	harness.Contains(t, files["cluster/eventstream.json"], `"INNOCENT":"<redacted>"`, other.AccessorID)
	harness.Contains(t, files["cluster/agent-self.json"], `"registry.api-key":"<redacted>"`)
	harness.Contains(t, files["client/"+liveID+"/agent-host.json"], `"VAULT_TOKEN":"<redacted>"`, "@mirror.example")
	harness.Contains(t, files["server/"+a.Name+".global/goroutine-debug2_0000.txt"], "goroutine 1 ")
	harness.Contains(t, files["interval/0000/waiting.json"], `"JobID":"huge"`)
	t.Log(files["summary.txt"])
	harness.Contains(t, files["summary.txt"], "default/huge:", gone.Name, "client "+goneID, "it was interrupted",
		"default/crash has", "Exit Code: 7", "cluster/vault.json: Vault is sealed", "no such token: <redacted>", "out of order")
}
