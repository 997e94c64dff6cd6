//go:build linux

package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func awaitLogged(t *testing.T, a *harness.Agent, text string) {
	t.Helper()
	harness.Eventually(t, "the log to say "+text, func() error {
		if !strings.Contains(a.Log(), text) {
			return errors.New("it does not")
		}
		return nil
	})
}

func TestEveryLogLineIsJSON(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: "log_json = true\ndisable_update_check = true"})
	// Serf, memberlist and net/http log through the standard library.
	harness.Must(a.API.Join(t.Context(), harness.Loopback(a.SerfPort)))(t)
	second := harness.Finish(t, a.Command("agent", "-config", a.WriteConfig())).Exits(1)
	typo := harness.Finish(t, a.Command("agent", "-config", harness.WriteFile(t, "typo.hcl", "log_json = true\nregon = 1"))).Exits(1)
	a.Stop(syscall.SIGTERM)

	harness.Contains(t, a.Log(), "disable_update_check has no effect", "memberlist:", "the agent has stopped")
	harness.Contains(t, second, "address already in use")
	harness.Contains(t, typo, "typo.hcl:2", "region")
	for line := range strings.Lines(a.Log() + second + typo) {
		if strings.TrimSpace(line) != "" && !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestHangupReloadsTheLogLevel(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true})
	a.HCL = `log_level = "loud"`
	a.WriteConfig()
	a.Signal(syscall.SIGHUP)
	awaitLogged(t, a, "keeping the old configuration")

	a.HCL = `log_level = "info"`
	a.WriteConfig()
	a.Signal(syscall.SIGHUP)
	awaitLogged(t, a, "reloaded")
	if level := harness.Get(t, a.API.AgentSelf()).Config["LogLevel"]; level != "info" {
		t.Errorf("level = %v", level)
	}
}

func TestAnyAgentReachesAnother(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2, 2, harness.Config{})
	near, far := c.Clients[0], c.Clients[1]
	for target, param := range map[*harness.Agent]string{far: "node_id", c.Servers[1]: "server_id"} {
		name := target.Name
		if target.Client {
			name = target.NodeID()
		}
		log := harness.Must(near.API.Open(t.Context(), api.V1("agent", "monitor").With(param, name).With("plain", true)))(t)
		defer log.Close()
		target.Signal(syscall.SIGHUP)
		for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "reloaded"); {
			if !lines.Scan() {
				t.Fatalf("the log of %s ended: %v", target.Name, lines.Err())
			}
		}
	}
	body := map[string]any{"NodeID": far.NodeID(), "Meta": map[string]string{"rack": "r9"}}
	harness.Must(0, near.API.Write(t.Context(), http.MethodPut, api.V1("client", "metadata"), body))(t)
	harness.Await(t, "the metadata", near.API.Node(far.NodeID()), func(n *model.Node) bool { return n.Meta["rack"] == "r9" })
}

func TestAgentRoutesNeedATokenAndHideKeys(t *testing.T) {
	t.Parallel()
	const key = "AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE="
	config := harness.Config{Server: true, HCL: "enable_debug = true\nacl { enabled = true }", ServerHCL: fmt.Sprintf("encrypt = %q", key)}
	server := harness.Start(t, config)
	client := harness.Start(t, harness.Config{Client: true, Join: []*harness.Agent{server}, HCL: config.HCL})
	harness.Await(t, "the client to register", api.NewQuery[model.AgentHealth](client.API, api.V1("agent", "health")),
		func(h model.AgentHealth) bool { return h.Client.OK })
	for _, route := range []string{
		"GET /debug/pprof/heap", "GET /v1/agent/self", "GET /v1/agent/servers", "PUT /v1/agent/servers", "GET /v1/agent/monitor",
		"GET /v1/agent/pprof/heap", "GET /v1/agent/members", "GET /v1/operator/snapshot",
	} {
		method, path, _ := strings.Cut(route, " ")
		if err := client.API.Write(t.Context(), method, api.Route{Path: path}, nil); !errors.Is(err, api.ErrPermission) {
			t.Errorf("%s on a client: %v", route, err)
		}
	}
	server.UseToken(strings.TrimSpace(server.CLI("acl", "bootstrap", "-t", "{{.SecretID}}")))
	if self := server.CLI("agent-info", "-json"); strings.Contains(self, key) || !strings.Contains(self, "EncryptKey") {
		t.Errorf("agent-info: %s", self)
	}
}

func TestCertificatesForAnotherRegionAndDomainWork(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, args := range []string{"ca create -name-constraint", "cert create -region eu -server", "cert create -region eu -client", "cert create -region eu -cli"} {
		cmd := exec.Command(harness.Binary(t), strings.Fields("tls "+args+" -domain acme")...)
		cmd.Dir = dir
		harness.Finish(t, cmd).Exits(0)
	}
	file := func(name string) string { return filepath.Join(dir, name+".pem") }
	config := func(role string) harness.Config {
		return harness.Config{
			Region: "eu", Server: role == "server", Client: role == "client",
			TLS: api.TLSConfig{CACert: file("acme-agent-ca"), ClientCert: file("eu-cli-acme"), ClientKey: file("eu-cli-acme-key")},
			HCL: fmt.Sprintf("tls {\nhttp = true\nrpc = true\nverify_server_hostname = true\nverify_https_client = true\n"+
				"ca_file = %q\ncert_file = %q\nkey_file = %q\n}", file("acme-agent-ca"), file("eu-"+role+"-acme"), file("eu-"+role+"-acme-key")),
		}
	}
	server, clientConfig := harness.Start(t, config("server")), config("client")
	clientConfig.Join = []*harness.Agent{server}
	client := harness.Start(t, clientConfig)
	harness.Contains(t, server.CLI("tls", "cert", "info", file("eu-server-acme")), "server.eu.acme")

	// Nothing here has a default name or port, and the job names no region.
	job := harness.Job{ID: "hello", Type: model.JobBatch, Script: "echo $NOMAD_REGION"}
	client.CLI("job", "validate", client.JobFile(job))
	client.Submit(job)
	alloc := server.AwaitAllocs("hello", model.ClientComplete, 1)[0]
	harness.Contains(t, server.CLI("alloc", "logs", alloc.ID), "eu")
}

func TestDevAgentLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	a := harness.New(t, harness.Config{Client: true})
	scratch := a.Out("")
	ports := fmt.Sprintf("name = %q\nports {\nhttp = %d\nrpc = %d\nserf = %d\n}", a.Name, a.HTTPPort, a.RPCPort, a.SerfPort)
	dev := a.Command("agent", "-dev", "-config", harness.WriteFile(t, "ports.hcl", ports))
	dev.Env, dev.Stdout = append(dev.Env, "TMPDIR="+scratch, "E2E_OWNER="+a.Dir+"/"), t.Output()
	harness.Must(0, dev.Start())(t)
	a.AwaitReady()
	a.Submit(harness.Job{ID: "web"})
	a.AwaitAllocs("web", model.ClientRunning, 1)

	harness.Must(0, errors.Join(dev.Process.Signal(os.Interrupt), dev.Wait()))(t)
	if left := harness.Must(os.ReadDir(scratch))(t); len(left) > 0 {
		t.Errorf("files are left: %v", left)
	}
	harness.Eventually(t, "its processes to end", func() error {
		if pids := a.Processes(); len(pids) > 0 {
			return fmt.Errorf("%v are left", pids)
		}
		return nil
	})
}
