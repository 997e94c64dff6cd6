//go:build linux

package web

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/bench/fleet"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
)

func TestUsersTextStaysTextOnEveryPage(t *testing.T) {
	t.Parallel()
	markup := fmt.Sprintf("%q", harness.Markup)
	a := harness.Start(t, harness.Config{
		Server: true, Client: true, Datacenter: harness.Markup, HCL: "acl { enabled = true }",
		ClientHCL: "node_class = " + markup + "\nmeta { note = " + markup + " }",
	})
	a.UseToken(harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID)
	v := harness.NewVisitor(t, a)
	v.Post("sign-in", "token", harness.Must(a.API.ApplyToken(t.Context(), &model.ACLToken{Type: model.ManagementToken, Name: harness.Markup}))(t).SecretID)
	applyQueueFile(t, a, queueBlock("team", "fake/gpu/"+harness.Markup, 1, "description = "+markup))

	named := "name = " + markup + "\nmeta { note = " + markup + " }\nui { description = " + markup + " }\n"
	withGroup := func(job harness.Job) string {
		return strings.Replace(a.JobText(job), `group "app"`, "group "+markup, 1)
	}
	registerText(t, a, withGroup(harness.Job{ID: "web", Job: named}))
	registerText(t, a, withGroup(harness.Job{ID: "web", Job: named + "priority = 60"}))
	registerText(t, a, withGroup(harness.Job{ID: "waits", Job: named, MemoryMB: 9000}))
	registerText(t, a, withGroup(harness.Job{ID: "gang", Type: model.JobBatch, Job: named + "gang {}"}))
	registerText(t, a, withGroup(harness.Job{ID: "parent", Type: model.JobBatch, Job: named + "parameterized {}"}))
	registerText(t, a, a.JobText(harness.Job{
		ID: "fails", Type: model.JobBatch, Group: "reschedule { attempts = 0 }", Script: "cat <<'END' | tee ../alloc/page.html\n" + harness.Markup + "\nEND\nexit 1",
	}))
	alloc := "allocations/" + a.AwaitAllocs("web", model.ClientRunning, 1)[0].ID
	failed := "allocations/" + a.AwaitAllocs("fails", model.ClientFailed, 1)[0].ID
	awaitText(t, v, "jobs/fails", "failures", "exit code 1")

	for _, path := range []string{
		"", "jobs", "jobs/web", "jobs/waits", "jobs/gang", "jobs/parent", "jobs/fails",
		"jobs/web/events", "jobs/web/versions", "jobs/web/definition", "jobs/web/edit",
		"allocations", alloc, alloc + "/logs", alloc + "/files", failed + "/files?path=alloc/page.html",
		"clients", "clients/" + a.NodeID(), "servers", "topology", "queues", "queues/team", "sign-in",
	} {
		v.SeeMarkupAsText(path)
	}
	// A variable's path may hold no markup, so its list can get some only from a search.
	variables := v.Page("variables?q=" + url.QueryEscape(harness.Markup))
	search, _ := v.Ask(http.StatusOK, "jobs?q="+url.QueryEscape(harness.Markup), nil)
	plan, _ := v.Ask(http.StatusOK, "jobs/run", url.Values{"source": {withGroup(harness.Job{ID: "new", Job: named})}})
	refusal, _ := v.Ask(http.StatusBadRequest, "clients/"+a.NodeID()+"/drain", url.Values{"deadline": {harness.Markup}})
	for _, page := range []string{search, variables, plan, refusal} {
		harness.Contains(t, page, "&lt;img")
		mustLack(t, page, "<img src=x", "<imgsrc=x")
	}
}

func TestAPluginsOwnWordsStayText(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true})
	node := simulate.NewNode("node", 4000, 8192)
	node.ID, node.SecretID = uuid.NewString(), uuid.NewString()
	node.CSINodePlugins = map[string]*model.CSIInfo{"disk": {PluginID: "disk", Provider: harness.Markup, HealthDescription: harness.Markup}}
	connected := func(_ int, n *fleet.Node) { t.Cleanup(n.Close) }
	harness.Must(0, fleet.Register(t.Context(), harness.Loopback(a.RPCPort), []*model.Node{node}, connected))(t)

	v := harness.NewVisitor(t, a)
	v.SeeMarkupAsText("plugins")
	v.SeeMarkupAsText("plugins/disk")
	harness.Contains(t, v.Text("plugins/disk", "instances"), harness.Markup, "unhealthy")
}
