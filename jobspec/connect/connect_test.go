package connect_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/fixture"
	"github.com/caravan-scheduler/nomad/internal/format/codec"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/jobspec/connect"
)

// lines lets a test write HCL on one line, with ";" between its arguments.
var lines = strings.NewReplacer("{ ", "{\n", " }", "\n}\n", ";", "\n")

// expanded returns a job whose group has one task of its own beside this text.
func expanded(t *testing.T, group string) *model.Job {
	t.Helper()
	text := `job "j" { meta { tier = "gold" } group "g" { task "main" { driver = "exec"; config { command = "true" } } ` + group + ` } }`
	job, err := jobspec.Parse(jobspec.Source{Text: []byte(lines.Replace(text))})
	fixture.Check(t, err)
	jobspec.SetDefaults(job)
	connect.Expand(job)
	return job
}

const bridge = `network { mode = "bridge"; port "http" { to = 80 } } `

func service(rest, connect string) string {
	return fmt.Sprintf(`service { name = "api"; port = "http"; %s; connect { %s } } `, rest, connect)
}

func proxy(text string) string { return `sidecar_service { proxy { ` + text + ` } } ` }

func upstream(port int) string {
	return fmt.Sprintf(`upstreams { destination_name = "db"; local_bind_port = %d } `, port)
}

func ingress(listener string) string {
	return bridge + service("", `gateway { ingress { listener { port = 80; `+listener+` } } }`)
}

const (
	sidecar = `sidecar_service {};`
	exposed = `check { type = "http"; path = "/up?deep=1"; expose = true; interval = "1s"; timeout = "1s" }`
)

func outline(job *model.Job) string {
	var parts []string
	g := job.TaskGroups[0]
	for _, t := range g.Tasks {
		parts = append(parts, fmt.Sprintf("%s(%s %s %dMHz, %d constraints)", t.Name, t.Kind, t.Driver, *t.Resources.CPU, len(t.Constraints)))
	}
	for _, p := range g.Networks[0].DynamicPorts[1:] {
		parts = append(parts, p.Label)
	}
	for _, p := range model.Value(g.Services[0].SidecarProxy().Expose).Paths {
		parts = append(parts, fmt.Sprint(*p))
	}
	return strings.Join(parts, " ")
}

func TestTasksAndPortsAreAddedOnce(t *testing.T) {
	const own = "main( exec 100MHz, 0 constraints) "
	for _, c := range []struct{ group, want string }{
		{bridge + service("", sidecar), own + "connect-proxy-api(connect-proxy:api docker 250MHz, 2 constraints) connect-proxy-api"},
		{bridge + service(exposed, `sidecar_service { port = "mesh" }`),
			own + "connect-proxy-api(connect-proxy:api docker 250MHz, 2 constraints) mesh svc_api_ck_LABEL {/up  80 svc_api_ck_LABEL}"},
		{bridge + service("", sidecar+`sidecar_task { name = "p"; driver = "exec"; config { command = "proxy" } identity { name = "x"; aud = ["x"]; env = true } }`),
			own + "p(connect-proxy:api exec 100MHz, 0 constraints) connect-proxy-api"},
		{bridge + service("", sidecar) + `task "connect-proxy-api" { driver = "exec"; config { command = "true" } }`,
			own + "connect-proxy-api( exec 100MHz, 0 constraints) connect-proxy-api-2(connect-proxy:api docker 250MHz, 2 constraints) connect-proxy-api"},
		{bridge + `service { name = "${NOMAD_JOB_NAME}-${NOMAD_META_tier}"; connect { native = true } }`, "main(connect-native:j-gold exec 100MHz, 0 constraints)"},
		{ingress(`service { name = "db" }`), own + "connect-ingress-api(connect-ingress:api docker 250MHz, 2 constraints)"},
		{bridge + `service { name = "out"; connect { gateway { terminating { service { name = "db" } } } } }`,
			own + "connect-terminating-out(connect-terminating:out docker 250MHz, 2 constraints) connect-terminating-out"},
		{bridge + service("", `gateway { mesh {} }`), own + "connect-mesh-api(connect-mesh:api docker 250MHz, 2 constraints) connect-mesh-api-lan"},
	} {
		job := expanded(t, c.group)
		if got := outline(job); got != strings.ReplaceAll(c.want, "LABEL", fmt.Sprintf("%.3x", sha256.Sum256([]byte("/up")))) {
			t.Errorf("%s\nbecame %s\nwant   %s", c.group, got, c.want)
		}
		if warnings, err := jobspec.Validate(job); err != nil || len(warnings) > 0 {
			t.Errorf("%s\ngets %q and %v", c.group, warnings, err)
		}

		// The job is stored, read back as JSON and run again.
		stored, again := new(model.Job), new(model.Job)
		data, err := codec.Encoding.Marshal(job)
		fixture.Check(t, errors.Join(err, codec.Decoding.Unmarshal(data, stored)))
		data, err = json.Marshal(stored)
		fixture.Check(t, errors.Join(err, json.Unmarshal(data, again)))
		jobspec.SetDefaults(again)
		connect.Expand(again)
		if diff := jobspec.Diff(job, again); diff.Type != model.DiffNone || !jobspec.Equal(job, again) {
			t.Errorf("%s\nchanged when it was run again: %s", c.group, outline(again))
		}
	}
}

func TestWhatTasksLearnAtTheirStartReplacesThem(t *testing.T) {
	http := func(hosts string) string {
		return ingress(`protocol = "http"; service { name = "db"; hosts = ["` + hosts + `"] }`)
	}
	native := func(name, port string) string {
		return fmt.Sprintf(`service { name = %q; port = %q; connect { native = true } } `, name, port)
	}
	for _, c := range []struct {
		before, after string
		replaces      bool
	}{
		{bridge + service("", sidecar), bridge + service(`tags = ["a"]`, `sidecar_service { tags = ["b"]; proxy { local_service_port = 9 } }`), false},
		{http("a"), http("b"), false},
		{http("a"), ingress(`protocol = "http"; service { name = "db"; hosts = ["a"] } service { name = "shop" }`), false},
		{bridge + native("a", "http"), bridge + native("a", "81"), false},
		{bridge + native("a", "http"), bridge + native("b", "81") + native("a", "http"), true}, // its token would lack b
		{bridge + service("", proxy(upstream(1)+upstream(2))), bridge + service("", proxy(upstream(2)+upstream(1))), false},
		{bridge + service("", proxy(upstream(1))), bridge + service("", proxy(upstream(2))), true},
		{bridge + service("", sidecar), bridge + service("", proxy(`config { envoy_statsd_url = "udp://x" }`)), true},
		{bridge + service("", sidecar), strings.Replace(bridge+service("", sidecar), `port = "http"`, `port = "81"`, 1), true},
		{bridge + service("", sidecar), bridge + service("", sidecar+`sidecar_task { env { A = "b" } }`), true},
		{bridge + service("", sidecar), bridge + `service { name = "api"; port = "http" }`, true},
	} {
		before, after := expanded(t, c.before), expanded(t, c.after)
		if got := jobspec.NeedsRestart(before, after, "g"); got != c.replaces {
			t.Errorf("from %s\nto   %s\nreplaces: %v, want %v", c.before, c.after, got, c.replaces)
		}
	}
}

func TestATaskThatLogsInIsNativeForOneService(t *testing.T) {
	const first = bridge + `service { name = "first"; connect { native = true } } `
	if _, err := jobspec.Validate(expanded(t, first+service("", "native = true"))); err != nil {
		t.Errorf("with a token from the servers: %v", err)
	}
	_, err := jobspec.Validate(expanded(t, first+service(`identity { aud = ["consul.io"] }`, "native = true")))
	if !strings.Contains(fmt.Sprint(err), "covers one service") {
		t.Errorf("with a login: got %v, want a refusal", err)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	const other = `task "other" { driver = "exec"; config { command = "true" } `
	terminating := func(text string) string {
		return bridge + service("", `gateway { terminating { service { name = "db"; `+text+` } } }`)
	}
	for group, want := range map[string]string{
		`service { name = "api"; connect { sidecar_service {} } }`:                          `mode = "bridge"`,
		`service { name = "api"; connect { gateway { mesh {} } } }`:                         "network block",
		bridge + service("", ""):                                                            "exactly one of native",
		bridge + service("", sidecar+"native = true"):                                       "exactly one of native",
		bridge + service("", "gateway {}"):                                                  "exactly one of ingress",
		bridge + service(`provider = "nomad"`, sidecar):                                     `needs provider = "consul"`,
		bridge + service("", "native = true") + other + " }":                                "must name its task",
		bridge + other + `kind = "connect-proxy:payroll" }`:                                 `kind "connect-proxy:payroll" names no service`,
		bridge + other + service("", sidecar) + " }":                                        "belongs in the group",
		bridge + `service { name = "${meta.x}"; connect { native = true } }`:                "cannot depend on the node",
		bridge + `service { name = "API"; connect { native = true } }`:                      "lower case",
		bridge + service("", proxy(upstream(1)+upstream(1))):                                "listens on 127.0.0.1:1",
		bridge + service("", proxy(upstream(0))):                                            "local_bind_port must be",
		bridge + service("", proxy(`expose { path { path = "/"; listener_port = "no" } }`)): `port "no" is not declared`,
		bridge + service(exposed, "native = true"):                                          "expose needs",
		bridge + service(strings.Replace(exposed, `"http"`, `"tcp"`, 1), sidecar):           "only http and grpc",
		bridge + service("", sidecar+`sidecar_task { config { typo = 1 } }`):                "typo",
		bridge + service("", proxy("transparent_proxy {}")):                                 "transparent_proxy",
		bridge + service("", proxy(`upstreams { destination_partition = "p" }`)):            "destination_partition",
		ingress(`protocol = "udp"; service { name = "db" }`):                                `"tcp", "http", "http2", "grpc"`,
		ingress(`service { name = "a" } service { name = "b" }`):                            "only one",
		ingress(`service { name = "a"; hosts = ["x"] }`):                                    "hosts and headers need",
		ingress(`service { name = "${meta.x}" }`):                                           "run-time variable",
		terminating(`sni = "x"`):                                                            "need ca_file",
	} {
		job := expanded(t, group)
		_, err := jobspec.Validate(job)
		if got := fmt.Sprint(err, jobspec.Unsupported(job)); !strings.Contains(got, want) {
			t.Errorf("%s\ngets %s\nwant %s", group, got, want)
		}
	}
}
