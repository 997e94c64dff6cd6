//go:build linux

package e2e

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// These commands show no data. Any other must take -json and -t.
var (
	actingVerbs = strings.Fields(`action apply bootstrap create debug delete deregister detach dispatch drain eligibility eval exec extend
		fail fmt force force-leave gc generate hold init install join link lock login logout pause port-forward promote purge put register
		remove remove-peer rerun reset restart restore resume revert rotate run save scale set-config shell signal start stop stop-members
		submit summaries suspend transfer-leadership unset update use`)
	withoutData = []string{
		"agent", "ui",
		"check", "config validate", "job validate", // the exit code is the answer
		"alloc logs", "job logs", "operator api", // they pass bytes through
		"operator raft logs", "operator snapshot state", // they print only JSON
		"volume snapshot list", // it needs a CSI plugin, and is tested with one
		"monitor",              // it never ends, and has a test of its own
	}
)

func gossiping() harness.Config {
	return harness.Config{Server: true, Client: true, ServerHCL: fmt.Sprintf("encrypt = %q", base64.StdEncoding.EncodeToString(make([]byte, 32)))}
}

// stock gives a cluster one of everything, with control codes in all the text that takes them, and
// returns the arguments that the reading commands need.
func stock(t *testing.T, a *harness.Agent) map[string][]string {
	const hostile, escaped = "\x1b[2J\a", `\u001b[2J\u0007`
	field := func(template string, args ...string) string {
		return strings.TrimSpace(a.CLI(append(args, "-t", template)...))
	}
	a.Try(`node { policy = "read" }`, "acl", "policy", "apply", "-description", hostile, "nodes", "-").Exits(0)
	role := field("{{.ID}}", "acl", "role", "create", "-name=dev", "-description", hostile, "-policy=nodes")
	accessor := field("{{.AccessorID}}", "acl", "token", "create", "-name", hostile, "-policy=nodes")
	a.CLI("acl", "auth-method", "create", "-name=accounts", "-type=unix", "-config", `{"TrustedCertificateNames": ["login"]}`)
	rule := field("{{.ID}}", "acl", "binding-rule", "create", "-auth-method=accounts", "-description", hostile, "-bind-type=policy", "-bind-name=nodes")
	a.CLI("namespace", "apply", "-description", hostile, "lab")
	a.CLI("var", "put", "app", "key="+hostile)
	queues := harness.WriteFile(t, "queues.hcl", oneAtATime)
	a.CLI("queue", "apply", queues)
	node := a.NodeID()
	a.CLI("node", "meta", "apply", "note="+hostile)
	job := a.JobFile(harness.Job{
		ID: "web", Script: "touch local/$(printf '\\033[2J'); exec sleep 600",
		Job: fmt.Sprintf(`meta { note = "%s" }`, escaped),
		Group: quickUpdate + "\nscaling { max = 2 }\nnetwork {\n port \"http\" {}\n}\n" +
			fmt.Sprintf("service {\n provider = \"nomad\"\n name = \"web\"\n port = \"http\"\n tags = [\"%s\"]\n}", escaped),
	})
	a.CLI("job", "run", job)
	alloc := a.AwaitAllocs("web", model.ClientRunning, 1)[0]
	harness.Await(t, "the service", a.API.Services(), func(all []*model.ServiceList) bool { return len(all) > 0 && len(all[0].Services) > 0 })
	harness.Must(api.Put[any](t.Context(), a.API, api.V1("job", "web", "scale"), map[string]any{"Target": map[string]string{"Group": "app"}, "Message": hostile}))(t)
	snapshot := filepath.Join(t.TempDir(), "state.snap")
	a.CLI("operator", "snapshot", "save", snapshot)
	a.CLI("tls", "ca", "create", "-common-name", hostile)

	arguments := map[string][]string{}
	for names, args := range map[string][]string{
		"acl policy info": {"nodes"}, "acl role info": {role}, "acl token info": {accessor},
		"acl auth-method info": {"accounts"}, "acl binding-rule info": {rule},
		"alloc checks,alloc status": {alloc.ID}, "alloc fs": {alloc.ID, "main/local"},
		"deployment status": {field("{{(index . 0).ID}}", "deployment", "list")}, "eval status": {alloc.EvalID},
		"job allocs,job deployments,job history,job inspect,job scaling-events,job status,job step list,job why,service info,status": {"web"},
		"job plan": {job}, "namespace inspect,namespace status": {"lab"},
		"node config": {"-servers"}, "node health,node status,node taint": {node}, "node pool info,node pool jobs,node pool nodes": {"default"},
		"operator keyring": {"-list"}, "operator simulate": {"-snapshot", snapshot, queues}, "operator snapshot inspect": {snapshot},
		"queue pending,queue status": {"team"}, "scaling policy info": {field("{{(index . 0).ID}}", "scaling", "policy", "list")},
		"tls ca info,tls cert info": {filepath.Join(a.Dir, "nomad-agent-ca.pem")}, "var get": {"app"},
	} {
		for name := range strings.SplitSeq(names, ",") {
			arguments[name] = args
		}
	}
	return arguments
}

func TestEveryReadingCommandPrintsJSONATemplateAndHarmlessText(t *testing.T) {
	t.Parallel()
	config := gossiping()
	config.HCL = "acl { enabled = true }"
	a := harness.Start(t, config)
	token := strings.TrimSpace(a.CLI("acl", "bootstrap", "-t", "{{.SecretID}}"))
	a.UseToken(token)
	arguments, commands := stock(t, a), command.All()

	for _, cmd := range commands {
		words := strings.Fields(cmd.Name)
		if cmd.Setup == nil || slices.Contains(actingVerbs, words[len(words)-1]) || slices.Contains(withoutData, cmd.Name) {
			continue
		}
		if !cmd.Local {
			words = append(words, "-address", a.URL, "-token", token)
		}
		// With arguments, and without if it then lists.
		forms := [][]string{arguments[cmd.Name]}
		if delete(arguments, cmd.Name); strings.HasPrefix(cmd.Args, "[") && len(forms[0]) > 0 && !strings.HasPrefix(forms[0][0], "-") {
			forms = append(forms, nil)
		}
		for _, args := range forms {
			run := func(flags ...string) string {
				var out, errs strings.Builder
				line := slices.Concat(words, flags, args)
				if code := cli.Main(t.Context(), commands, line, cli.Streams{Stdin: strings.NewReader(""), Stdout: &out, Stderr: &errs}); code != 0 {
					t.Errorf("%s %q %q exited with %d: %s", cmd.Name, flags, args, code, &errs)
				}
				return out.String()
			}
			asJSON := map[bool]string{false: "-json", true: "-json-output"}[cmd.Name == "job plan"]
			if out := run(asJSON); !json.Valid([]byte(out)) || strings.TrimSpace(out) == "null" {
				t.Errorf("%s %s %q printed %.200q", cmd.Name, asJSON, args, out)
			}
			if out, marked := strings.CutPrefix(run("-t", "=>{{toJson .}}"), "=>"); !marked || !json.Valid([]byte(out)) {
				t.Errorf("%s -t %q printed %.200q", cmd.Name, args, out)
			}
			if cmd.Name == "job inspect" && args == nil {
				continue // as in Nomad, it lists only for scripts
			}
			if out := run(); strings.ContainsAny(out, "\x1b\a") {
				t.Errorf("%s %q printed a control code: %q", cmd.Name, args, out)
			}
		}
	}
	if len(arguments) > 0 {
		t.Errorf("there are no reading commands %q", slices.Sorted(maps.Keys(arguments)))
	}
	harness.Contains(t, a.CLI("namespace", "status", "lab"), `Description = \x1b[2J\a`)
}

func TestMonitorPrintsEachLineWithATemplate(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true})
	monitor := a.Command("monitor", "-t", `{{index . "@level"}}: {{index . "@message"}}`)
	lines := bufio.NewScanner(harness.Must(monitor.StdoutPipe())(t))
	harness.Must(0, monitor.Start())(t)
	seen := make(chan bool, 1)
	go func() {
		for lines.Scan() && !strings.HasPrefix(lines.Text(), "info: reloaded log_level") {
		}
		seen <- lines.Text() != ""
	}()
	harness.Eventually(t, "a line", func() error {
		if a.Signal(syscall.SIGHUP); len(seen) == 0 {
			return errors.New("none yet")
		}
		return nil
	})
	if !<-seen {
		t.Error("the monitor ended without the line")
	}
	_ = monitor.Process.Kill() // it may have ended
	_ = monitor.Wait()
}

func TestTheNamesOfNomadOnePointTwoStillWork(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, gossiping())
	harness.Contains(t, a.CLI("server-members"), a.Name)
	harness.Contains(t, a.CLI("client-config", "-servers"), harness.Loopback(a.RPCPort))
	key := strings.TrimSpace(a.CLI("keygen"))
	a.CLI("operator", "keyring", "-install="+key)
	harness.Contains(t, a.CLI("keyring", "-list"), key)
	harness.Contains(t, a.Fails(1, "keyring", "-list", "-use="+key), "give one of")

	a.CLI("check")
	harness.Contains(t, a.Fails(2, "check", "-min-peers=2"), "knows 1 servers, and should know 3")
	a.Stop(syscall.SIGKILL)
	a.Fails(2, "check")
}
