//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestFindingThingsAcrossNamespaces(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.Try("\uFEFFname = \"lab\"\r\nmeta { owner = \"ml\" }\r\n", "namespace", "apply", "-").Exits(0)
	a.CLI("namespace", "apply", "-description", "The lab", "lab")
	harness.Contains(t, a.CLI("namespace", "status", "la"), "Description = The lab", "owner = ml")
	a.Submit(harness.Job{ID: "train", Job: `namespace = "lab"`})
	a.Submit(harness.Job{ID: "train"})
	a.Submit(harness.Job{ID: "trainer"})
	alloc := harness.Await(t, "an allocation in lab", a.API.InNamespace("lab").JobAllocs("train"), func(a []*model.AllocListStub) bool { return len(a) == 1 })[0]

	harness.Contains(t, a.CLI("job", "status", "-short", "train"), "Namespace = default")
	harness.Contains(t, a.Fails(1, "job", "status", "tr"), "more than one job", "trainer")
	harness.Contains(t, a.Fails(1, "job", "stop", "-namespace", "*", "train"), "in namespace default", "in namespace lab")
	harness.Contains(t, a.CLI("alloc", "status", alloc.ID[:7]), "Namespace = lab")
	harness.Contains(t, a.CLI("status", alloc.ID[:7]), "Namespace = lab")
	harness.Contains(t, a.CLI("status", "-json", a.NodeID()[:8]), `"Datacenter": "dc1"`)
	harness.Contains(t, a.Fails(1, "status", "ainer"), `did you mean the job "trainer"?`)
	harness.Contains(t, a.CLI("ui", "-show-url", "-namespace", "lab", "tr"), a.URL+"/ui/jobs/train?namespace=lab")
	a.Fails(1, "namespace", "delete", "lab")

	first := a.Try("", "job", "status", "-per-page", "1", "-t", "{{range .}}{{.ID}}{{end}}")
	_, token, _ := strings.Cut(strings.TrimSpace(first.Stderr), "-page-token=")
	second := a.CLI("job", "status", "-page-token", strings.Trim(token, `"`), "-t", "{{range .}}{{.ID}}{{end}}")
	if got := first.Stdout + second; got != "train\ntrainer\n" {
		t.Errorf("two pages gave %q", got)
	}

	a.Try(`queue "team" {}`, "queue", "apply", "-").Exits(0)
	for line, want := range map[string]string{
		"nomad logs " + alloc.ID[:7]:      alloc.ID,
		"nomad job sca":                   "scale scaling-events",
		"nomad job stop -pu":              "-purge",
		"nomad stop traine":               "trainer",
		"nomad queue hold te":             "team",
		"nomad job status traine":         "trainer",
		"nomad job status -namespace l":   "lab",
		"nomad job why -namespace lab tr": "train",
	} {
		cmd := a.Command()
		cmd.Env = append(cmd.Env, "COMP_LINE="+line)
		got := strings.Fields(harness.Finish(t, cmd).Exits(0))
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
}

func TestOperatingTheScheduler(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.CLI("operator", "scheduler", "set-config", "-pause-eval-broker=true", "-preempt-system-scheduler=false")
	a.CLI("operator", "scheduler", "set-config", "-scheduler-algorithm=spread")
	a.Fails(1, "operator", "scheduler", "set-config", "-check-index=1", "-scheduler-algorithm=binpack")
	harness.Contains(t, a.CLI("operator", "scheduler", "get-config"), "Algorithm = spread", "Pause Eval Broker = true", "System Scheduler = false")

	job := a.CLI("job", "run", "-output", a.JobFile(harness.Job{ID: "runaway"}))
	harness.Contains(t, a.Try(job, "operator", "api", "/v1/jobs").Exits(0), "EvalID")
	harness.Contains(t, a.CLI("operator", "api", "-filter", `ID == "runaway"`, "v1/jobs?meta=true"), `"runaway"`)
	harness.Contains(t, a.Fails(1, "operator", "api", "/v1/job/absent"), "status 404")
	harness.Contains(t, a.CLI("operator", "api", "-dryrun", "-token", "hunter2", "/v1/jobs"), `curl -X GET -H "X-Nomad-Token: $NOMAD_TOKEN" `+a.URL+"/v1/jobs")

	a.CLI("operator", "scheduler", "set-config", "-pause-eval-broker=false")
	a.AwaitAllocs("runaway", model.ClientRunning, 1)
	eval := strings.Fields(a.CLI("job", "eval", "-detach", "runaway"))[2]
	harness.Await(t, "the evaluation", a.API.Eval(eval), func(e *model.Evaluation) bool { return !e.Open() })
	harness.Contains(t, a.Try("yes\n", "eval", "delete", "-filter", `ID == "`+eval+`"`).Exits(0), "matches 1 evaluation", "Deleted 1 evaluation")
	a.CLI("system", "reconcile", "summaries")
	harness.Contains(t, a.CLI("job", "status", "runaway"), "app 0 0 1 0 0 0 0")
	harness.Contains(t, a.CLI("agent-info"), "node_id = "+a.NodeID())
}

func TestTokensRolesAndVariables(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, HCL: "acl { enabled = true }"})
	harness.Contains(t, a.Fails(1, "job", "status"), "No ACL token was sent")
	field := func(name string, args ...string) string {
		return strings.TrimSpace(a.CLI(append(args, "-t", "{{."+name+"}}")...))
	}
	a.UseToken(field("SecretID", "acl", "bootstrap"))

	a.Try("line 1\n\"${x}\" ü\n", "var", "put", "app/db", "user=app", "key=-").Exits(0)
	if out := a.Fails(1, "var", "put", "app/db", "user=other"); !strings.Contains(out, "-force") || strings.Contains(out, "line 1") {
		t.Errorf("a conflict printed %q", out)
	}
	for _, form := range []string{"hcl", "json"} {
		a.Try(a.CLI("var", "get", "-out", form, "app/db"), "var", "put", "-in", form, "-", "via="+form).Exits(0)
	}
	harness.Contains(t, a.CLI("var", "get", "-out", "table", "app/db"), "user = app", "via = json")
	if got := a.CLI("var", "get", "-item", "key", "app/db"); got != "line 1\n\"${x}\" ü\n" {
		t.Errorf("after a trip through both formats the item is %q", got)
	}
	a.CLI("var", "init")
	a.CLI("var", "put", "@spec.nv.hcl")

	a.Try(`namespace "default" { variables { path "app/*" { capabilities = ["read", "list"] } } }`, "acl", "policy", "apply", "app", "-").Exits(0)
	a.Try(`node { policy = "read" }`, "acl", "policy", "apply", "nodes", "-").Exits(0)
	role := field("ID", "acl", "role", "create", "-name", "dev", "-policy", "app")
	accessor := field("AccessorID", "acl", "token", "create", "-name", "ci", "-role-name", "dev", "-ttl", "1h")
	token := "-token=" + field("SecretID", "acl", "token", "info", accessor)
	if got := a.CLI("var", "list", "-out", "terse", token); got != "app/db\n" {
		t.Errorf("the token lists %q", got)
	}
	a.Fails(1, "var", "purge", token, "app/db")
	a.Fails(1, "node", "status", token)
	harness.Contains(t, a.CLI("acl", "role", "update", "-policy", "nodes", role), "Name = dev", "Policies = app,nodes")
	a.CLI("node", "status", token)
	a.CLI("acl", "token", "update", "-name", "deploy", accessor)
	harness.Contains(t, a.CLI("acl", "token", "self", token), "Name = deploy", "Roles = dev")
	harness.Contains(t, a.CLI("ui", "-show-url", "-authenticate", token), "/ui/?ott=")
	harness.Contains(t, a.CLI("acl", "policy", "info", "nodes"), `node { policy = "read" }`)

	a.CLI("acl", "token", "delete", accessor)
	a.Fails(1, "node", "status", token)
	a.CLI("acl", "role", "delete", role)
	a.CLI("acl", "policy", "delete", "nodes")
	harness.Contains(t, a.CLI("acl", "policy", "list")+a.CLI("acl", "role", "list")+a.CLI("acl", "token", "list"), "app", "No roles", "management")
	a.CLI("var", "purge", "app/db")
	a.Fails(1, "var", "get", "app/db")
}
