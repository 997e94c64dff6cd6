//go:build linux && system

package browser

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestAResearcherSubmitsAScriptAndEntersItWhileAnOperatorWatches(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: "acl { enabled = true }", ClientHCL: harness.SystemAccounts})
	management := harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID
	a.UseToken(management)
	node := a.NodeID()
	harness.Must(0, a.API.ApplyPolicy(t.Context(), &model.ACLPolicy{Name: "own", Rules: `namespace "default" { policy = "own" }`}))(t)
	ada := harness.Must(a.API.ApplyToken(t.Context(), &model.ACLToken{Type: model.ClientToken, Policies: []string{"own"}, User: "ada", Account: "daemon"}))(t)
	b := openBrowser(t, a.URL+"/ui/")
	signIn := func(secret, firstPage string) {
		b.open("sign-in")
		b.fill("[name=token]", secret)
		b.click("#sign-in button")
		b.see("h1", firstPage)
	}

	signIn(ada.SecretID, "My jobs")
	b.click("#submit")
	for field, text := range map[string]string{"script": "echo \"$GREETING, $(id -un)\"\nexec sleep 600", "dir": "/", "memory": "128M", "time": "1h"} {
		b.fill("[name="+field+"]", text)
	}
	b.click("#script-form summary")
	b.fill("[name=env]", "GREETING=hello")
	b.click("#submit-script")
	b.see("#owner", "ada")
	b.click("#tab-logs")
	b.see("#log", "hello, daemon")

	b.open("exec/" + harness.Get(t, a.API.Jobs())[0].ID)
	b.click("#terminal-start")
	b.see("#terminal-status", "Connected")
	b.fill("#terminal textarea", "echo $(id -un)-$((6*7)); exit 3") // chromedp's keys would each arrive twice
	b.do(chromedp.KeyEvent("\r"))
	b.see("#terminal", "daemon-42")
	b.see("#terminal-status", "exit code 3")

	b.open("sign-in")
	b.click("#sign-out button")
	b.see("h1", "Sign in")
	signIn(management, "Overview")
	b.open("clients/" + node)
	b.click("#monitor")
	// The log starts with what is written once the page has asked for it, so the agent is made to write until then.
	harness.Eventually(t, "a line of the log", func() error {
		a.Signal(syscall.SIGHUP)
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.getElementById("log")?.textContent ?? ""`))
		if err == nil && !strings.Contains(text, "reloaded") {
			return fmt.Errorf("the log is %q", text)
		}
		return err
	})

	b.open("variables/new")
	b.click("#add-item")
	b.do(chromedp.KeyEvent("user\tada"))
	// A refusal brings the form back with its rows as they were typed.
	b.fill("[name=path]", "team/d b")
	b.expectStatus(http.StatusBadRequest)
	b.click("#save")
	b.see("#problem", "letters, digits")
	b.fill("[name=path]", "team/db")
	b.click("#save")
	b.click(".secret summary")
	b.see("#items", "ada")
}
