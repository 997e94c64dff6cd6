//go:build linux && system

package browser

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

const (
	markup = `<img src=x onerror=alert(1)>`
	queues = `flavor "any" {}
		queue "team" {
		  quota "any" {
		    resource "memory" { nominal = 32 }
		  }
		}`
)

// mainFlows submits a job, watches it start, reads its logs, sees why another waits, holds a queue and drains a node.
func mainFlows(b *tab, a *harness.Agent) {
	t := b.t
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", queues))
	job := a.JobFile(harness.Job{
		ID: "first", Job: "queue = \"team\"\nname = \"" + markup + "\"\nmeta { note = \"" + markup + "\" }", MemoryMB: 32,
		Script: "echo '" + markup + "'; until [ -e $OUT/more ]; do sleep 0.1; done; printf '\\033[31mlater\\033[0m line\\n'; exec sleep 600",
	})
	b.open("jobs")
	b.see(".empty", "No jobs yet")
	b.click("#run")
	b.fill("[name=source]", string(harness.Must(os.ReadFile(job))(t)))
	b.click("#make-plan")
	b.see("#plan", "1 to start")
	b.click("#run-plan")
	b.see("h1", markup)
	b.see("#meta", markup)
	b.see("#allocations .badge", "running")
	b.miss("main img")

	b.click("#allocations a.name")
	b.until(`document.querySelector("#chart-memory .line")?.hasAttribute("d")`)
	b.see("#events", "Started")
	b.click("#tab-logs")
	b.see("#log", markup)
	if err := os.WriteFile(a.Out("more"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	b.see("#log", "later line")
	b.miss("main img")
	b.click("#tab-files")
	for _, name := range []string{"alloc", "logs", "main.stdout.0"} {
		b.click(`[id="file-` + name + `"] a`)
	}
	b.see("pre", markup)
	b.miss("main img")

	a.Submit(harness.Job{ID: "second", Job: `queue = "team"`})
	b.open("jobs/second")
	b.see("#why", "memory")
	b.click(".facts a")
	b.see("#line", "second")
	b.click("#hold button")
	b.see("h1", "on hold")
	if policy := harness.Get(t, a.API.Queue("team")).StopPolicy; policy != model.StopHold {
		t.Errorf("the queue's stop policy is %q", policy)
	}
	b.click("#resume button")
	b.see("h1", "active")

	b.open("clients")
	b.click("tbody a.name")
	b.click("#drain")
	b.fill("[name=deadline]", "45m")
	b.click("#drain-form .danger")
	b.see(".facts", "Last drain")
	a.AwaitAllocs("first", model.ClientComplete, 1)
	b.do(chromedp.Reload())
	b.click("#drain")
	b.until(`document.querySelector("[name=deadline]").value == "45m"`)
}

func TestMainFlowsWithoutACLs(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	mainFlows(openBrowser(t, a.URL+"/ui/"), a)
}

func TestMainFlowsWithACLsBehindAnHTTPSProxy(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: "acl { enabled = true }"})
	a.UseToken(harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID)
	a.NodeID()
	target := harness.Must(url.Parse(a.URL))(t)
	proxy := httptest.NewTLSServer(http.StripPrefix("/tools/cluster", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.SetXForwarded()
	}}))
	t.Cleanup(proxy.Close)
	b := openBrowser(t, proxy.URL+"/tools/cluster/ui/")

	_, link, _ := strings.Cut(strings.TrimSpace(a.CLI("ui", "-authenticate", "-show-url")), "/ui/")
	b.open(link)
	b.confirmSignIn("Bootstrap Token")
	b.see("h1", "Overview")
	b.until(`!location.href.includes("ott") && document.cookie == ""`)
	mainFlows(b, a)

	a.CLI("acl", "policy", "apply", "read", harness.WriteFile(t, "read.hcl", `
		namespace "default" { policy = "read" }
		queue "*" { policy = "read" }`))
	reader := harness.Must(a.API.ApplyToken(t.Context(), &model.ACLToken{Type: model.ClientToken, Policies: []string{"read"}}))(t)
	b.open("sign-in")
	b.click("#sign-out button")
	b.see("h1", "Sign in")
	b.open("jobs/second")
	b.fill("[name=token]", reader.SecretID)
	b.click("#sign-in button")
	b.see("h1", "second")
	b.miss("main button, #edit, [data-key=c]")
	b.open("queues/team")
	b.see("h1", "team")
	b.miss("main button")
}

func TestUpdatesKeepTheReadersPlace(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.Submit(harness.Job{ID: "web-1"})
	a.Submit(harness.Job{ID: "other"})
	b := openBrowser(t, a.URL+"/ui/")
	b.do(chromedp.EmulateViewport(1280, 160))
	b.open("")
	b.do(chromedp.KeyEvent("gj"))
	b.see("tbody", "other")
	b.do(chromedp.KeyEvent("/"))
	b.until(`document.activeElement.name == "q"`)
	b.fill("[name=q]", "web")
	b.until(`location.search == "?q=web" && document.querySelectorAll("tbody tr").length == 1`)
	b.until(`scrollTo(0, 60), window.row = document.querySelector("tbody tr"), scrollY == 60`)
	a.Submit(harness.Job{ID: "web-2"})
	b.see("tbody", "web-2")
	b.until(`row.isConnected && scrollY >= 60 && document.activeElement.value == "web" && document.activeElement.selectionStart == 3`)
	b.until(`getSelection().selectAllChildren(row.cells[0]), true`)
	b.see("#pulse", "Paused")
	b.until(`getSelection().toString().trim() == "web-1"`)

	b.open("clients/" + a.NodeID())
	b.click("#drain")
	b.fill("[name=deadline]", "soon")
	a.Submit(harness.Job{ID: "web-3"})
	b.see("#allocations", "web-3")
	b.expectStatus(http.StatusBadRequest)
	b.click("#drain-form .danger")
	b.see("#drain-form .refusal", `not "soon"`)
}
