//go:build linux

package web

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestUsageBudgetsAndIdleGPUsAreShownAndDownloaded(t *testing.T) {
	t.Parallel()
	plugins := t.TempDir()
	if out, err := exec.Command("go", "build", "-o", plugins+"/", "../../plugins/fakegpu").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	a, v := startGuarded(t, harness.Config{Client: true, ClientHCL: `gpu_sample_interval = "50ms"`,
		HCL: fmt.Sprintf("plugin_dir = %q\nplugin \"fakegpu\" {\n config {\n count = 2\n id_prefix = %q\n}\n}", plugins, harness.Markup)})
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", `
		flavor "fake" { prices = { gpu = 36000 } }
		queue "lab" {
		  budget "gpu" {
		    hours    = 0.0001
		    per_user = true
		  }
		  quota "fake" {
		    resource "gpu" { nominal = 2 }
		  }
		}`))
	const user = `a"'><img/src=x/onerror=alert(1)>` // a name has no spaces
	harness.Must(0, a.API.ApplyPolicy(t.Context(), &model.ACLPolicy{Name: "write", Rules: `namespace "default" { policy = "write" }`}))(t)
	owner := a.API.WithToken(harness.Must(a.API.ApplyToken(t.Context(), &model.ACLToken{Type: model.ClientToken, Policies: []string{"write"}, User: user}))(t).SecretID)
	text := strings.Replace(a.JobText(harness.Job{ID: "train", Type: model.JobBatch, Job: `queue = "lab"`}), "resources {", "resources {\ndevice \"gpu\" { count = 2 }", 1)
	job := harness.Must(owner.ParseJob(t.Context(), model.JobParseRequest{JobHCL: text}))(t)
	harness.Must(owner.RegisterJob(t.Context(), model.JobRegisterRequest{Job: job}))(t)
	harness.Await(t, "idle GPUs", a.API.IdleGPUs(api.UsageFilter{}), func(idle []model.IdleGPU) bool { return len(idle) == 2 })

	v.SeeMarkupAsText("usage/idle")
	harness.Contains(t, v.Text("usage/idle", "idle-users"), user, "2 GPUs")
	sameAsCLI := func(page, link string, flags ...string) {
		t.Helper()
		if got, want := v.Page(addressIn(t, v.Page(page), link, "href")), a.CLI(append([]string{"usage", "-csv"}, flags...)...); got != want {
			t.Errorf("%s of %s is\n%s\nwant\n%s", link, page, got, want)
		}
	}
	sameAsCLI("usage/idle", "idle-csv", "-idle")

	// Once nothing runs, the figures stand still.
	a.CLI("job", "stop", "-detach", "train")
	a.AwaitAllocs("train", model.ClientComplete, 1)
	report := harness.Await(t, "the run's record", a.API.UsageRecords(api.UsageFilter{}), func(runs []*model.UsageRecord) bool {
		return len(runs) == 1 && runs[0].Outcome == model.RunStopped
	})
	cost := fmt.Sprintf("%.2f", report[0].HourlyCost*report[0].End.Sub(report[0].Start).Hours())
	harness.Contains(t, strings.ReplaceAll(v.Text("usage", "usage-"+user), ",", ""), user, cost)
	harness.Contains(t, v.Text("usage?by=queue&weeks=13&measure=cost", "chart"), "Cost in each week", "lab: ")
	harness.Contains(t, v.Text("usage?queue=other", "chart"), "Nothing ran")
	sameAsCLI("usage?by=queue", "usage-csv", "-by", "queue,day")
	sameAsCLI("usage", "runs-csv", "-runs")
	harness.Contains(t, v.Text("usage/budgets", "budgets"), "lab spent", "For "+user, "new work waits")
	harness.Contains(t, v.Page("usage/budgets.csv"), "queue,resource,per_user", `lab,gpu,true,"a""'><img`, ",month,0.0001,")
	for _, path := range []string{"usage", "usage/budgets", "usage/idle"} {
		mustLack(t, v.Page(path), "<img/src")
	}
	v.Ask(http.StatusBadRequest, "usage?weeks=9999", nil)

	other := visitWith(t, a, tokenFor(t, a, "bob", "bin", `namespace "default" { policy = "own" }`))
	for _, path := range []string{"usage", "usage/usage.csv", "usage/runs.csv"} {
		mustLack(t, other.Page(path), "onerror")
	}
	other.Ask(http.StatusForbidden, "usage/budgets.csv", nil)
}

func TestTheTimelineHasWorkStartsAndReservations(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	v, node := harness.NewVisitor(t, a), a.NodeID()
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", oneAtATime))
	a.Submit(harness.Job{ID: "first", Type: model.JobBatch, Job: namedMarkup + `queue = "lab"`, Group: `max_run_duration = "2h0m50s"`})
	a.Submit(harness.Job{ID: "web", Count: 2})
	a.AwaitAllocs("first", model.ClientRunning, 1)
	a.AwaitAllocs("web", model.ClientRunning, 2)
	harness.Must(a.API.ExtendJob(t.Context(), "first", time.Hour))(t)
	harness.Await(t, "the longer limit", a.API.JobAllocs("first"), func(allocs []*model.AllocListStub) bool { return allocs[0].JobVersion == 1 })
	a.Submit(harness.Job{ID: "next", Type: model.JobBatch, Job: `queue = "lab"`, Group: `max_run_duration = "3h"`})
	why := harness.Await(t, "its expected start", a.API.Why("next"), func(why *model.Why) bool { return !why.Start().IsZero() })
	for _, path := range []string{"queues/lab", "jobs/next"} {
		v.See(path, why.Start().UTC().Format(time.RFC3339), "within 3h0m")
	}
	harness.Must(a.API.ReserveNodes(t.Context(), model.NodeReservationRequest{
		Name: "repair", Description: harness.Markup, Nodes: []string{node}, Maintenance: true, Start: time.Now().Add(12*time.Hour + 50*time.Second), Duration: 3 * time.Hour,
	}))(t)

	v.SeeMarkupAsText("timeline")
	page := v.Page("timeline")
	harness.Contains(t, harness.TextOf(t, page, "row-"+node), "3h0m left", "web no limit · 2 allocations", "repair in 12h0m, for 3h0m · maintenance")
	harness.Contains(t, harness.TextOf(t, page, "starts"), "next starts within 3h0m")
	// The page is 24 hours wide, and the present is at a quarter.
	harness.Contains(t, page, `<rect x="37.5`, `<rect x="75.0`, `width="12.5%"`)
	harness.Contains(t, v.Text("timeline?q=nothing", "nodes"), "Nothing matches")
}

func TestAQueueIsPreviewedBeforeItIsChanged(t *testing.T) {
	t.Parallel()
	a, v := startGuarded(t, harness.Config{Client: true})
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", strings.Replace(oneAtATime, `"lab" {`, fmt.Sprintf("\"lab\" {\ndescription = %q", "a"+harness.Markup), 1)))
	a.Submit(harness.Job{ID: "web", Job: `queue = "lab"`})
	a.AwaitAllocs("web", model.ClientRunning, 1)
	nominal := func() int64 { return harness.Get(t, a.API.Queue("lab")).Quotas[0].Resources[0].Nominal }

	page := v.Page("queues/lab/edit")
	mustLack(t, page, "<img src=x")
	form := readForm(t, page, "editor")
	edited := func(old, updated string) filledForm {
		return form.with("source", strings.Replace(form.Get("source"), old, updated, 1))
	}
	page, _ = form.send(v, http.StatusOK)
	harness.Contains(t, harness.TextOf(t, page, "plan"), "Nothing.")

	page, _ = edited("nominal = 1", "nominal = 0").send(v, http.StatusOK)
	harness.Contains(t, harness.TextOf(t, page, "plan"), "− nominal = 1", "allocations on any 1 1 0", "1 more of allocations on any than it owns")
	page, _ = edited(`quota "any" {`, "stop_policy = \"drain\"\nquota \"nay\" {").send(v, http.StatusOK)
	harness.Contains(t, harness.TextOf(t, page, "consequences"), "evict the 1 job", `no flavor "nay"`)
	mustLack(t, page, "<img src=x")
	for wrong, problem := range map[string]string{`queue "other"`: "and nothing else", "flavor \"x\" {}\nqueue \"lab\"": "and nothing else", "queue": "queue.hcl:1"} {
		page, _ = edited(`queue "lab"`, wrong).with("apply", "true").send(v, http.StatusBadRequest)
		harness.Contains(t, harness.TextOf(t, page, "problem"), problem)
	}
	raised := edited("nominal = 1", "nominal = 5").with("apply", "true")
	operator := visitWith(t, a, tokenFor(t, a, "bob", "", `queue "lab" { capabilities = ["read", "operate"] }`))
	operator.Ask(http.StatusForbidden, "queues/lab/edit", nil)
	raised.send(operator, http.StatusForbidden)

	// What someone else did meanwhile is shown before it can be undone.
	a.CLI("queue", "hold", "lab")
	page, _ = raised.send(v, http.StatusConflict)
	harness.Contains(t, harness.TextOf(t, page, "plan"), `− stop_policy = "hold"`, "would admit again")
	if nominal() != 1 {
		t.Fatal("the queue changed before it was applied")
	}
	if _, at := readForm(t, page, "editor").with("apply", "true").send(v, http.StatusOK); at != "queues/lab" || nominal() != 5 {
		t.Errorf("applying led to %s, and a quota of %d", at, nominal())
	}
}

func TestServicesAndEvaluationsAreListed(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	v := harness.NewVisitor(t, a)
	a.Submit(harness.Job{ID: "web", Job: namedMarkup, Group: fmt.Sprintf(`
		network {
		  port "http" {}
		}
		service {
		  name     = "shop"
		  provider = "nomad"
		  port     = "http"
		  tags     = [%q]
		  check {
		    name     = "listens"
		    type     = "tcp"
		    interval = "1s"
		    timeout  = "1s"
		  }
		}`, harness.Markup)})
	instance := harness.Await(t, "the service", a.API.Service("shop"), func(all []*model.ServiceRegistration) bool { return len(all) == 1 })[0]
	harness.Await(t, "its check to fail", a.API.AllocChecks(instance.AllocID), func(checks map[string]*model.CheckResult) bool {
		for _, check := range checks {
			return check.Status == model.CheckFailure
		}
		return false
	})
	v.SeeMarkupAsText("services")
	for _, path := range []string{"services/shop@default", "jobs/web/services"} {
		v.SeeMarkupAsText(path)
		harness.Contains(t, v.Text(path, "instances"), fmt.Sprint(":", instance.Port), "unhealthy", "listens: ")
	}
	harness.Contains(t, v.Text("services?q=other", "services"), "Nothing matches")
	v.Ask(http.StatusNotFound, "services/other@default", nil)

	id := strings.ReplaceAll(harness.Markup, " ", "")
	a.Submit(harness.Job{ID: id, Group: fmt.Sprintf("constraint {\n attribute = \"${node.class}\"\n value = %q\n}", harness.Markup)})
	evals := harness.Await(t, "a blocked evaluation", a.API.JobEvals(id), func(all []*model.Evaluation) bool { return len(all) == 2 })
	v.SeeMarkupAsText("evaluations/" + evals[0].ID)
	leadsTo(t, v, "evaluations?currentEval="+evals[0].ID, "evaluations/"+evals[0].ID)
	blocked := v.Page("evaluations?status=blocked")
	harness.Contains(t, harness.TextOf(t, blocked, "evaluations"), evals[1].ID[:8], id)
	mustLack(t, blocked, "<imgsrc", "evaluation-"+evals[0].ID)
	placing := harness.Get(t, a.API.Alloc(instance.AllocID)).EvalID
	v.SeeMarkupAsText("jobs/web/evaluations")
	harness.Contains(t, v.Text("jobs/web/evaluations", "evaluations"), placing[:8], "job-register")
	harness.Contains(t, v.Text("evaluations/"+placing, "allocations"), "web.app[0]")
}
