//go:build linux

package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/agentlog"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
)

// configure reads settings, whose lines end in semicolons, over those of a development server.
func configure(t *testing.T, settings string) *Config {
	t.Helper()
	base := fmt.Sprintf("ports { http = %d; rpc = %d; serf = %d }; client { enabled = false }", harness.FreePort(t), harness.FreePort(t), harness.FreePort(t))
	text := strings.ReplaceAll(base+";"+settings, ";", "\n")
	return harness.Must(sources{dev: true, paths: []string{harness.WriteFile(t, "agent.hcl", text)}}.load())(t)
}

// prepare opens an agent that has those settings.
func prepare(t *testing.T, settings string) *agent {
	t.Helper()
	cfg := configure(t, settings)
	return harness.Must(newAgent(cfg, harness.Must(agentlog.Open(cfg.Config, io.Discard))(t)))(t)
}

// launch runs one until the test ends.
func launch(t *testing.T, settings string) *agent {
	t.Helper()
	a, stopped := prepare(t, settings), make(chan error)
	go func() { stopped <- a.run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	return a
}

// ask returns the status, headers and body of a reply.
func (a *agent) ask(t *testing.T, line, token, body string) string {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	req := harness.Must(http.NewRequestWithContext(t.Context(), method, "http://"+a.http.local()+path, strings.NewReader(body)))(t)
	req.Header.Set("X-Nomad-Token", token)
	resp := harness.Must(http.DefaultClient.Do(req))(t)
	defer resp.Body.Close()
	return fmt.Sprintln(resp.Status, resp.Header, string(harness.Must(io.ReadAll(resp.Body))(t)))
}

func awaitText(t *testing.T, read func() string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		harness.Eventually(t, want, func() error {
			if got := read(); !strings.Contains(got, want) {
				return fmt.Errorf("got %.3000s", got)
			}
			return nil
		})
	}
}

func TestSettingsThatShowInAReply(t *testing.T) {
	for _, c := range []struct{ settings, request, want string }{
		{`http_api_response_headers { X-Team = "a" }`, "/v1/regions", "X-Team:[a]"},
		{`telemetry { prometheus_metrics = false }`, "/v1/metrics?format=prometheus", "415"},
		{`ui { enabled = false }`, "/ui/jobs", "404"},
		{`ui { label { text = "Staging" } }`, "/ui/jobs", "Staging"},
		{`addresses { rpc = "127.0.0.2" }`, "/v1/status/leader", "127.0.0.2:"},
		{`addresses { serf = "127.0.0.3" }`, "/v1/agent/members", `"Addr":"127.0.0.3"`},
		{`addresses { http = "127.0.0.4" }`, "/v1/agent/self", `"AdvertiseAddrs":{"HTTP":"127.0.0.4:`},
		{`autopilot { last_contact_threshold = "7s" }`, "/v1/operator/autopilot/configuration", `"LastContactThreshold":"7s"`},
		{`server { raft_snapshot_interval = "10ms"; raft_snapshot_threshold = 1 }`, "/v1/agent/self", `"last_snapshot_term":"2"`},
		{
			`server { default_scheduler_config { scheduler_algorithm = "spread"; preemption_config { sysbatch_scheduler_enabled = true } } }`,
			"/v1/operator/scheduler/configuration", `"spread","PreemptionConfig":{"SystemSchedulerEnabled":true,"SysBatchSchedulerEnabled":true`,
		},
	} {
		t.Run(c.settings, func(t *testing.T) {
			t.Parallel()
			a := launch(t, c.settings)
			awaitText(t, func() string { return a.ask(t, "GET "+c.request, "", "") }, c.want)
		})
	}
}

func TestATokensLifeIsBounded(t *testing.T) {
	t.Parallel()
	const root = "5b1c3d1e-7a0f-4c52-9d7e-2f6a8b9c0d1e"
	a := launch(t, `acl { enabled = true; token_min_expiration_ttl = "2m"; token_max_expiration_ttl = "3m" }`)
	a.ask(t, "PUT /v1/acl/bootstrap", "", `{"BootstrapSecret": "`+root+`"}`)
	harness.Contains(t, a.ask(t, "PUT /v1/acl/token", root, `{"Type": "management", "ExpirationTTL": "4m"}`), "between 2m0s and 3m0s")
}

func TestLimitsCloseConnections(t *testing.T) {
	for _, limits := range []string{
		`https_handshake_timeout = "1ms"`, `https_handshake_timeout = "1h"; http_max_conns_per_client = 1`,
		`rpc_handshake_timeout = "1ms"`, `rpc_handshake_timeout = "1h"; rpc_max_conns_per_client = 1`,
	} {
		t.Run(limits, func(t *testing.T) {
			t.Parallel()
			a := launch(t, "limits { "+limits+" }")
			port, patience := a.http, harness.Patience
			if strings.HasPrefix(limits, "rpc") {
				port = a.rpc
			}
			if strings.HasSuffix(limits, `"1ms"`) {
				patience = defaultConfig(false).Limits.RPCHandshakeTimeout * 9 / 10
			}
			var last net.Conn
			for range 2 {
				last = harness.Must(net.Dial("tcp", port.local()))(t)
				defer last.Close()
			}
			_ = last.SetReadDeadline(time.Now().Add(patience))
			if _, err := io.ReadAll(last); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Error("the connection stays open")
			}
		})
	}
}

func TestAServerGivesUpJoiningAfterRetryMax(t *testing.T) {
	t.Parallel()
	for _, form := range []string{"%s", "server_join { %s }"} {
		join := fmt.Sprintf(`start_join = [%q]; retry_max = 2; retry_interval = "1ms"`, harness.Loopback(harness.FreePort(t)))
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()
		if err := prepare(t, "server { bootstrap_expect = 3; "+fmt.Sprintf(form, join)+" }").run(ctx); err == nil || !strings.Contains(err.Error(), "join") {
			t.Errorf("%s: the agent ended with %v", form, err)
		}
	}
}

func TestTheClientBlockDescribesTheNode(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a := launch(t, strings.ReplaceAll(`server { data_dir = "DIR/raft" }; client { enabled = true; options { "driver.allowlist" = "raw_exec" }
		state_dir = "DIR/state"; alloc_dir = "DIR/allocs"; node_class = "big"; node_pool = "lab"; taint "gpu" { value = "old" }
		cpu_total_compute = 900; memory_total_mb = 800; disk_total_mb = 2; disk_free_mb = 1; reservable_cores = "5-6"
		reserved { cpu = 11; cores = "5"; memory = 12; disk = 13; reserved_ports = "22" }
		network_speed = 77; min_dynamic_port = 100; max_dynamic_port = 200
		host_network "near" { cidr = "127.0.0.0/8"; reserved_ports = "23" }
		host_network "named" { interface = "lo" }
		host_volume "v" { path = "DIR"; read_only = true }
	}`, "DIR", dir))
	harness.Contains(t, string(harness.Must(json.Marshal(a.client.Node()))(t)),
		`"NodeClass":"big"`, `"NodePool":"lab"`, `"Key":"gpu","Value":"old","Effect":"NoSchedule"`, `"Path":"`+dir+`","ReadOnly":true`,
		`"CpuShares":900`, `"MemoryMB":800`, `"unique.storage.bytestotal":"2097152"`, `"DiskMB":1}`, `[5,6]`,
		`"CpuShares":11`, `[5]`, `"MemoryMB":12`, `"DiskMB":13`, `"ReservedHostPorts":"22"`,
		`"Speed":77`, `"MinDynamicPort":100,"MaxDynamicPort":200`, `"Alias":"near","Address":"127.0.0.1","ReservedPorts":"23"`, `"Alias":"named"`)
	for _, made := range []string{"raft/node-id", "state/state.db", "allocs"} {
		harness.Must(os.Stat(filepath.Join(dir, made)))(t)
	}
}

// peer is a service behind TLS that wants a certificate, and notes what it is asked.
type peer struct {
	// fill replaces ADDRESS, and the paths CERT, KEY and FOLDER. The certificate is its own authority.
	fill func(string) string

	mu    sync.Mutex
	asked strings.Builder
}

func startPeer(t *testing.T) *peer {
	p := new(peer)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.mu.Lock()
		fmt.Fprintln(&p.asked, "name="+r.TLS.ServerName, r.URL, r.Header, string(body))
		p.mu.Unlock()
		fmt.Fprint(w, "{}")
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	write := func(kind string, data []byte) string {
		return harness.WriteFile(t, "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})))
	}
	cert, key := write("CERTIFICATE", server.Certificate().Raw), write("PRIVATE KEY", harness.Must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))(t))
	p.fill = strings.NewReplacer("ADDRESS", server.Listener.Addr().String(), "CERT", cert, "KEY", key, "FOLDER", filepath.Dir(cert)).Replace
	return p
}

func (p *peer) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.asked.String()
}

func TestHowConsulAndVaultAreCalled(t *testing.T) {
	t.Parallel()
	const own = `cert_file = "CERT"; key_file = "KEY";`
	const toConsul, toVault = `consul { address = "ADDRESS"; ssl = true;` + own, `vault { enabled = true; address = "https://ADDRESS";` + own
	for settings, want := range map[string]string{
		toConsul:                        "unknown authority",
		toConsul + `verify_ssl = false`: "/v1/agent/self",
		toConsul + `ca_file = "CERT"; token = "t"`:        "X-Consul-Token:[t]",
		toConsul + `ca_file = "CERT"; auth = "a:b"`:       "Basic YTpi",
		toConsul + `ca_file = "CERT"; namespace = "team"`: "ns=team",
		toConsul + `ca_file = "CERT"; timeout = "1ns"`:    "deadline exceeded",
		toVault:                            "unknown authority",
		toVault + `tls_skip_verify = true`: "renew-self",
		toVault + `ca_file = "CERT"; tls_server_name = "example.com"`: "name=example.com",
		toVault + `ca_path = "FOLDER"; namespace = "team"`:            "X-Vault-Namespace:[team]",
	} {
		p := startPeer(t)
		cfg := configure(t, p.fill(settings+"}"))
		var err error
		if client := harness.Must(consul.New(cfg.Consul))(t); client != nil {
			_, err = client.Fingerprint(t.Context())
		} else {
			_, err = harness.Must(vault.New(cfg.Vault))(t).Renew(t.Context())
		}
		harness.Contains(t, fmt.Sprint(err, p.log()), want)
	}
}

func TestHowAnAgentListsItselfInConsulAndCallsDocker(t *testing.T) {
	t.Parallel()
	p := startPeer(t)
	launch(t, p.fill(`advertise { http = "agent.example" }; client { enabled = true; options { "driver.allowlist" = "docker" } }
		plugin "docker" { config { endpoint = "tcp://ADDRESS"; tls { ca = "CERT"; cert = "CERT"; key = "KEY" } } }
		consul {
			address = "ADDRESS"; ssl = true; ca_file = "CERT"; cert_file = "CERT"; key_file = "KEY"
			tags = ["own"]; checks_use_advertise = true; server_service_name = "brains"; client_service_name = "hands"
			server_http_check_name = "c1"; server_rpc_check_name = "c2"; server_serf_check_name = "c3"; client_http_check_name = "c4"
		}`))
	awaitText(t, p.log, "/info", `"Name":"brains","Tags":["rpc","own"]`, `"Name":"hands"`, `"HTTP":"http://agent.example:`,
		`"Name":"c1"`, `"Name":"c2"`, `"Name":"c3"`, `"Name":"c4"`)
}

func TestConsulsAddressAndTheAgentsOwnChecks(t *testing.T) {
	registered := make(chan string, 1)
	catalog := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.HasSuffix(r.URL.Path, "/register") { // a body that is cut short fails the test
			select {
			case registered <- string(body):
			default:
			}
		}
		fmt.Fprint(w, "{}")
	}))
	t.Cleanup(catalog.Close)
	launch(t, fmt.Sprintf(`consul { address = "{{ \"%s\" }}"; server_failures_before_warning = 2; server_failures_before_critical = 3; client_failures_before_critical = 9 }`,
		catalog.Listener.Addr()))
	harness.Contains(t, <-registered, `"FailuresBeforeWarning":2`, `"FailuresBeforeCritical":3`)
}
