//go:build linux && system

package browser

import (
	"net/http"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

const hostJob = `job "train" {
  group "g" {
    task "t" {
      driver = "host"
      config {
        command  = "sh"
        args     = ["-c", "echo I am $(id -un); exec sleep 600"]
        work_dir = "/"
      }
    }
  }
}`

func TestTwoUsersSignInAndKeepToTheirOwnJobs(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: "acl { enabled = true }", ClientHCL: harness.SystemAccounts})
	a.UseToken(harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID)
	a.NodeID()
	provider := a.UseProvider(a.URL + "/ui/settings/tokens")
	b := openBrowser(t, a.URL+"/ui/")
	signIn := func(name, account string) {
		provider.Expect(name, account, "lab")
		b.open("jobs")
		b.click("#with-campus")
		b.confirmSignIn(name + "@lab.example")
		b.see("h1", "Jobs")
		b.see("aside", name+"@lab.example")
	}
	plan := func() {
		b.open("jobs/run")
		b.fill("[name=source]", hostJob)
		b.click("#make-plan")
	}

	signIn("ada", "daemon")
	plan()
	b.click("#run-plan")
	b.see("#owner", "ada@lab.example")
	alloc := a.AwaitAllocs("train", model.ClientRunning, 1)[0].ID
	b.open("allocations/" + alloc + "/logs")
	b.see("main", "I am daemon")
	b.open("sign-in")
	b.click("#sign-out button")
	b.see("h1", "Sign in")

	signIn("bob", "bin")
	b.see("main table", "ada@lab.example")
	for _, page := range []string{"jobs/train", "allocations/" + alloc + "/logs", "allocations/" + alloc + "/files"} {
		b.expectStatus(http.StatusForbidden)
		b.open(page)
		b.see("main", "belongs to ada@lab.example")
	}
	b.expectStatus(http.StatusForbidden)
	plan()
	b.see("main", "belongs to ada@lab.example")
	b.expectStatus(http.StatusForbidden)
	b.until(`(window.stopping ??= fetch("jobs/train/stop", {method: "POST"}).then(reply => window.stopStatus = reply.status), window.stopStatus == 403)`)
	if harness.Get(t, a.API.Job("train")).Stop {
		t.Error("bob stopped ada's job")
	}
}
