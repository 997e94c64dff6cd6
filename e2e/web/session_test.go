//go:build linux

package web

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestAnExpiredTokenIsNamedAndKeepsWhatWasTyped(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, HCL: "acl {\nenabled = true\ntoken_min_expiration_ttl = \"1s\"\n}"})
	a.UseToken(harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID)
	a.CLI("namespace", "apply", "open")
	// With this policy the anonymous user has pages to see, on which the jobs are missing.
	a.CLI("acl", "policy", "apply", "anonymous", harness.WriteFile(t, "anonymous.hcl", `namespace "open" { policy = "read" }`))
	text := a.JobText(harness.Job{ID: "web"})
	registerText(t, a, text)

	v, expires := harness.NewVisitor(t, a), time.Now().Add(4*time.Second)
	token := harness.Must(a.API.ApplyToken(t.Context(), &model.ACLToken{Type: model.ManagementToken, ExpirationTime: &expires}))(t)
	v.Post("sign-in", "token", token.SecretID)
	harness.Eventually(t, "the token to expire", func() error {
		if _, err := a.API.WithToken(token.SecretID).Job("web").Get(t.Context()); !errors.Is(err, api.ErrPermission) {
			return errors.New("it still works")
		}
		return nil
	})

	const said = "Your session has ended: its token has expired"
	for _, path := range []string{"", "jobs", "jobs/web", "jobs/run"} {
		page, at := v.Ask(http.StatusOK, path, nil)
		if harness.Contains(t, harness.TextOf(t, page, "ended"), said); !strings.HasPrefix(at, "sign-in?next=") {
			t.Errorf("/ui/%s leads to %s", path, at)
		}
	}
	page, _ := v.Ask(http.StatusForbidden, "jobs/run", url.Values{"source": {text}, "variables": {"a = 1"}})
	if harness.Contains(t, page, said); textAreaOf(page, "source") != text || textAreaOf(page, "variables") != "a = 1" {
		t.Errorf("the pasted job is lost:\n%s", page)
	}
	page, _ = v.Ask(http.StatusForbidden, "jobs/web/stop", url.Values{})
	harness.Contains(t, page, said)
	mustLack(t, harness.NewVisitor(t, a).Text("jobs", "main"), "No jobs yet", said)
}

func TestJobsThatMayNotBeSeenAreNoLinks(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: "acl { enabled = true }"})
	a.UseToken(harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID)
	a.NodeID()
	a.CLI("namespace", "apply", "private")
	applyQueueFile(t, a, queueBlock("team", "memory", 4000, "namespaces = [\"default\", \"private\"]\npreemption { within_queue = \"lower_priority\" }"))
	registerText(t, a, a.JobText(harness.Job{ID: "victim", Job: `queue = "team"`, MemoryMB: 3000}))
	a.AwaitAllocs("victim", model.ClientRunning, 1)
	registerText(t, a, a.JobText(harness.Job{ID: "secret", Job: "namespace = \"private\"\nqueue = \"team\"\npriority = 90", MemoryMB: 3000}))
	awaitPhase(t, a, "victim", model.WorkloadQueued)
	registerText(t, a, a.JobText(harness.Job{ID: "crowded", MemoryMB: 3000}))

	readerOf := func(namespace string) *harness.Visitor {
		rules := "namespace \"" + namespace + "\" { policy = \"read\" }\nqueue \"*\" { policy = \"read\" }"
		a.CLI("acl", "policy", "apply", namespace, harness.WriteFile(t, "read.hcl", rules))
		token := harness.Must(a.API.ApplyToken(t.Context(), &model.ACLToken{Type: model.ClientToken, Policies: []string{namespace}}))(t)
		v := harness.NewVisitor(t, a)
		v.Post("sign-in", "token", token.SecretID)
		return v
	}
	v := readerOf("default")
	awaitText(t, v, "jobs/crowded", "why", "held by another team's job")
	harness.Contains(t, v.Text("jobs/victim", "main"), "Last evicted for Another team's job")
	mustBeInOrder(t, v.Text("queues/team", "evictions"), "victim", "Another team's job")
	for _, path := range []string{"jobs/crowded", "jobs/victim", "jobs/victim/events", "queues/team"} {
		mustLack(t, v.Page(path), "secret", "(hidden)", "%28hidden", `jobs/@`)
	}
	evictions := readerOf("private").Text("queues/team", "evictions")
	mustBeInOrder(t, evictions, "Another team's job", "secret")
	mustLack(t, evictions, "victim")
}
