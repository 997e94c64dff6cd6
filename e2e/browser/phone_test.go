//go:build linux && system

package browser

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

const serviceBlock = `
	network {
	  port "http" {}
	}
	service {
	  name     = "shop"
	  provider = "nomad"
	  port     = "http"
	}`

func TestEveryPageFitsAPhone(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: "acl { enabled = true }"})
	a.UseToken(harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID)
	token := harness.Must(a.API.ApplyToken(t.Context(), &model.ACLToken{Type: model.ManagementToken, User: "ada"}))(t)
	a.UseToken(token.SecretID)
	client := "clients/" + a.NodeID()
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", queues))
	const name = "a-job-whose-name-is-rather-longer-than-a-phone-is-wide"
	a.Submit(harness.Job{
		ID: name, Type: model.JobBatch, Count: 2, Job: `queue = "team"`, Group: serviceBlock, Task: `action "date" { command = "/bin/date" }`,
	})
	harness.Must(a.API.PutVariable(t.Context(), &model.Variable{Path: name, Items: map[string]string{name: name}}, nil))(t)
	harness.Await(t, "the service", a.API.Service("shop"), func(all []*model.ServiceRegistration) bool { return len(all) > 0 })
	running := a.AwaitAllocs(name, model.ClientRunning, 2)[0]
	job, alloc, variable := "jobs/"+name, "allocations/"+running.ID, "variables/var/"+name+"@default"

	b := openBrowser(t, a.URL+"/ui/")
	b.do(chromedp.EmulateViewport(360, 640))
	b.open("sign-in")
	b.fill("[name=token]", token.SecretID)
	b.click("#sign-in button")
	b.see("h1", "Overview")

	// The menu has every section in view, by name.
	b.until(`!document.querySelector("#sections").checkVisibility()`)
	b.click("#menu")
	b.see("#sections", "Access")
	b.until(`[...document.querySelectorAll("#sections a")].map((link) => link.getBoundingClientRect())
		.every((box) => box.width > 0 && box.right <= innerWidth && box.bottom <= innerHeight)`)
	b.click("#sections [data-key=u]")
	b.see("h1", "Usage")

	// An address with the session's key saves each page a detour by the sign-in.
	b.root = harness.Must(chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.baseURI`)))(t)
	for _, page := range []string{
		"", "mine", "submit", "jobs", "jobs/run", job, job + "/events", job + "/versions", job + "/definition",
		job + "/members", job + "/logs", job + "/services", job + "/actions", job + "/evaluations",
		"allocations", alloc, alloc + "/logs", alloc + "/files", alloc + "/exec",
		"queues", "queues/team", "queues/team/edit", "topology", "timeline", "clients", client, client + "/monitor", "servers",
		"usage", "usage/budgets", "usage/idle", "evaluations", "evaluations/" + running.EvalID,
		"variables", variable, variable + "/edit", "services", "services/shop", "volumes", "plugins",
		"administration/tokens", "administration/tokens/new", "administration/roles", "administration/roles/new",
		"administration/policies", "administration/policies/new",
	} {
		b.open(page)
		b.until(`[document.documentElement, ...document.querySelectorAll(".scroll")].every((box) => box.scrollWidth <= box.clientWidth)`)
	}

	// A tap beside the menu closes it, and reaches nothing behind it.
	b.open("queues/team")
	b.click("#menu")
	b.until(`!document.body.hasAttribute("data-settling") && document.elementFromPoint(180, 620).id == "sections"`)
	b.do(chromedp.MouseClickXY(180, 620))
	b.miss(":popover-open")
}
