package agent

import (
	"flag"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/drivers"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
	"github.com/caravan-scheduler/nomad/internal/outside/autojoin"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/nomad"
)

const minimal = "data_dir = \"/data\"\nserver { enabled = true }\n"

// load reads a folder that holds files, with the agent's flags.
func load(t *testing.T, files map[string]string, args ...string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	flags := &cli.Flags{FlagSet: flag.NewFlagSet("agent", flag.ContinueOnError)}
	parsed := declareFlags(flags)
	if err := flags.Parse(append(args, "-config", dir)); err != nil {
		t.Fatal(err)
	}
	return parsed().load()
}

func TestFilesAndFlagsMerge(t *testing.T) {
	cfg, err := load(t, map[string]string{
		"a.hcl": "\uFEFF" + strings.ReplaceAll(`data_dir = "/data"
			region = "first"
			ports { http = 1 }
			server {
			  enabled = true
			  heartbeat_grace = "1m"
			}
			autopilot { cleanup_dead_servers = false }
			client {
			  meta { a = "file", b = "file" }
			  host_volume "one" { path = "/one" }
			}`, "\n", "\r\n"),
		"b.json": `{"region": "second", "ports": {"rpc": 2}, "limits": {"http_max_conns_per_client": 0},
			"client": [{"server_join": {"retry_join": ["z"]}, "host_volume": {"two": {"path": "/two"}}}]}`,
		"notes.txt": "not read", ".#a.hcl": "not read",
	}, "-dc", "flag", "-meta", "b=flag", "-retry-join", "peer", "-log-json", "-servers", "x,y")
	if err != nil {
		t.Fatal(err)
	}
	got := []any{
		cfg.Region, cfg.Datacenter, cfg.Ports, cfg.Limits.HTTPMaxConnsPerClient, cfg.Server.Grace, cfg.Autopilot.CleanupDeadServers,
		cfg.Autopilot.MaxTrailingLogs, cfg.Client.Meta, len(cfg.Client.HostVolumes), cfg.Server.JoinAddrs(), cfg.LogJSON, cfg.clientServers(),
	}
	want := []any{
		"second", "flag", Ports{1, 2, 4648}, 0, time.Minute, false,
		uint64(250), map[string]string{"a": "file", "b": "flag"}, 2, autojoin.List{"peer"}, true, autojoin.List{"x", "y", "z"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"server {\n bootstrap_expct = 3\n}":                        `b.hcl:2: unknown key "bootstrap_expct" in server; did you mean "bootstrap_expect"?`,
		"ports {\n http = \"many\"\n}":                             "b.hcl:2: http: want a whole number",
		"ports {":                                                  "b.hcl:1",
		"ports { rpc = 70000 }":                                    "ports.rpc must be from 1 to 65535",
		`data_dir = "relative"`:                                    "data_dir must be an absolute path",
		`log_level = "loud"`:                                       "log_level must be",
		`log_rotate_bytes = -1`:                                    "log_rotate_bytes must not be negative",
		`server { heartbeat_grace = "-1s" }`:                       "server.heartbeat_grace must not be negative",
		`client { reserved { cpu = -1 } }`:                         "client.reserved.cpu must not be negative",
		`client { gc_disk_usage_threshold = -1 }`:                  "client.gc_disk_usage_threshold must not be negative",
		`consul { allow_unauthenticated = false }`:                 "consul.allow_unauthenticated = false is not supported",
		`server { enabled = false }`:                               "nothing to do",
		`server { encrypt = "short" }`:                             "server.encrypt",
		`server { server_join { retry_join = ["provider=aws"] } }`: "provider=aws: tag_key is required",
		`client { servers = ["provider=k8s"] }`:                    `the provider "k8s" is not supported`,
		`client { enabled = true, cloud = "moon" }`:                `cloud: must be "aws", "gce" or "azure"`,
		`telemetry { prefix_filter = [""] }`:                       `must start with "+" or "-"`,
		`tls { rpc = true }`:                                       "cert_file",
		"a = " + strings.Repeat("[", 200_000):                      "nest",
	} {
		if _, err := load(t, map[string]string{"a.hcl": minimal, "b.hcl": text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestSettingWithoutMeaningGetsOneWarning(t *testing.T) {
	cfg, err := load(t, map[string]string{
		"a.hcl":  minimal + "server { num_schedulers = 2 }\nclient { options { \"driver.java.enable\" = 1, \"driver.allowlist\" = \"exec\" } }",
		"b.json": `{"server": [{"num_schedulers": 4}]}`,
	}, "-raft-protocol", "3")
	if err != nil {
		t.Fatal(err)
	}
	for i := range cfg.Warnings {
		cfg.Warnings[i] = filepath.Base(cfg.Warnings[i])
	}
	if diff := cmp.Diff([]string{
		"a.hcl:4: client.options.driver.java.enable has no effect in Caravan",
		"a.hcl:3: server.num_schedulers has no effect in Caravan",
		"server.raft_protocol has no effect in Caravan",
	}, cfg.Warnings); diff != "" {
		t.Error(diff)
	}
}

// A setting that is implemented and still listed as unused would be dropped.
func TestUnusedSettingsHaveNoField(t *testing.T) {
	for _, block := range slices.Sorted(maps.Keys(unused)) {
		for key := range strings.FieldsSeq(unused[block]) {
			err := new(hclfile.Decoder).Decode(hclfile.Body{setting("1", strings.Split(block+key, ".")...)}, new(Config))
			if block == "plugin.docker.config." && runtime.GOOS == "linux" {
				err = drivers.Check(drivers.Config{Plugins: []drivers.Plugin{{Name: "docker", Config: map[string]any{key: "1"}}}})
			}
			if err == nil || !strings.Contains(err.Error(), "unknown key \""+key) {
				t.Errorf("%s%s is listed as unused, yet decoding it gives %v", block, key, err)
			}
		}
	}
}

func TestAddresses(t *testing.T) {
	cfg := &Config{BindAddr: "127.0.0.1"}
	for _, c := range []struct{ address, advertise, want string }{
		{"", "", "127.0.0.1:80"},
		{"::1", "", "[::1]:80"},
		{`{{ "127.0.0.2" }}`, "", "127.0.0.2:80"},
		{"0.0.0.0", "gateway.example", "gateway.example:80"},
		{"", "192.0.2.1:8080", "192.0.2.1:8080"},
		{"", "0.0.0.0", "advertise.rpc: no one can dial 0.0.0.0:80"},
		{"127.0.0.1 127.0.0.2", "", `the rpc bind address must be one address, and "127.0.0.1 127.0.0.2" gives 2`},
	} {
		e, err := cfg.resolve("rpc", c.address, c.advertise, 80)
		got := e.advertise
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%q, %q: got %q, want %q", c.address, c.advertise, got, c.want)
		}
	}
}

func TestExposedAgentSaysWhatItLacks(t *testing.T) {
	open := endpoint{binds: []netip.AddrPort{netip.MustParseAddrPort("0.0.0.0:1")}}
	closed := endpoint{binds: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:1")}}
	secured := &Config{ACL: nomad.ACLConfig{Enabled: true}, TLSConfig: transport.TLSConfig{HTTP: true}}
	for want, a := range map[string]*agent{
		"":         {cfg: &Config{}, http: closed, rpc: closed},
		"ACLs TLS": {cfg: &Config{}, http: open},
		"TLS":      {cfg: secured, http: open, rpc: open},
	} {
		if got := strings.Join(a.missingDefences(), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
