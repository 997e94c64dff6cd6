//go:build linux

package web

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestWebUIShowsAndChangesJobs(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 1, 1, harness.Config{})
	a := cluster.Agent
	v := harness.NewVisitor(t, cluster.Clients[0]) // a client serves it too
	const canary = "update {\n canary = 1\n min_healthy_time = \"1ms\"\n health_check = \"task_states\"\n}"
	deployed := func(version uint64, done func(*model.Deployment) bool) *model.Deployment {
		return harness.Await(t, "the deployment", a.API.LatestDeployment("web"), func(d *model.Deployment) bool {
			return d != nil && d.JobVersion == version && done(d)
		})
	}
	successful := func(d *model.Deployment) bool { return d.Status == model.DeploymentSuccessful }
	a.Submit(harness.Job{ID: "web", Group: canary})
	deployed(0, successful)
	a.Submit(harness.Job{ID: "web", Group: canary, MemoryMB: 24})
	deployment := deployed(1, func(d *model.Deployment) bool { return d.TaskGroups["app"].HealthyAllocs == 1 })
	v.See("jobs/web", "Promote canaries")
	v.Post("jobs/web@default/promote", "deployment", deployment.ID)
	deployed(1, successful)
	v.See("jobs/web/versions", "<del>16</del> <ins>24</ins>")
	v.Post("jobs/web@default/scale", "group", "app", "count", "2")
	alloc := a.AwaitAllocs("web", model.ClientRunning, 2)[0]
	v.See("jobs/web/events", "From 1 to 2.")
	v.Post("allocations/"+alloc.ID+"/restart", "task", "main")
	harness.Await(t, "the restart", a.API.Alloc(alloc.ID), func(a *model.Allocation) bool { return a.TaskStates["main"].Restarts == 1 })
	v.Post("jobs/web@default/revert", "version", "0")
	v.Post("jobs/web@default/stop")
	if job := harness.Get(t, a.API.Job("web")); !job.Stop || *job.TaskGroups[0].Tasks[0].Resources.MemoryMB != 16 {
		t.Errorf("after a revert and a stop, the job is %+v", job)
	}
	v.Post("jobs/web@default/start")
	a.AwaitAllocs("web", model.ClientRunning, 1)
	v.See("jobs/web/edit", "exec sleep 600")
	v.See("jobs/web/definition", "exec sleep 600")

	a.Submit(harness.Job{ID: "report", Type: model.JobBatch, Job: `parameterized { meta_required = ["day"] }`})
	child := v.Post("jobs/report@default/dispatch", "meta.day", "monday")
	v.See(child, "monday")
	v.See("jobs/report", strings.TrimPrefix(child, "jobs/"))

	a.Submit(harness.Job{ID: "gang", Type: model.JobBatch, Count: 2, Job: "gang {}"})
	a.AwaitAllocs("gang", model.ClientRunning, 2)
	v.See("jobs/gang", "rank 1")
	v.See("topology?gang=gang@default", "2 members of the gang")
	v.Post("jobs/gang@default/suspend")
	a.AwaitAllocs("gang", model.ClientRunning, 0)
	v.Post("jobs/gang@default/resume")
	a.AwaitAllocs("gang", model.ClientRunning, 2)

	a.Submit(harness.Job{ID: "everywhere", Type: model.JobSystem})
	a.Submit(harness.Job{ID: "then", Type: model.JobBatch, Job: `after "gang" {}`})
	v.See("jobs/everywhere", "Status on each client", cluster.Clients[0].Name)
	v.See("jobs/then", "Runs after", "jobs/gang@default")
	v.See("", "Waiting longest", "jobs/then@default")
	v.See("servers", a.Name, `<span class="tag">leader</span>`)
	v.See("allocations?q=gang&order=-node", "gang.app[1]")
	v.See("queues", "No queues yet")

	for nomads, ours := range map[string]string{
		"jobs/web@default/allocations":           "jobs/web@default",
		"jobs/web/deployments?namespace=default": "jobs/web@default/events",
		"allocations/" + alloc.ID + "/main/logs": "allocations/" + alloc.ID + "/logs?task=main",
		"allocations/" + alloc.ID + "/fs/alloc":  "allocations/" + alloc.ID + "/files?path=alloc",
		"settings/tokens":                        "sign-in",
	} {
		if _, at := v.Ask(http.StatusOK, nomads, nil); at != ours {
			t.Errorf("%s leads to %s, want %s", nomads, at, ours)
		}
	}
	v.Ask(http.StatusNotFound, "jobs/none", nil)
	v.Ask(http.StatusNotFound, "jobs?region=mars", nil)
	page, _ := v.Ask(http.StatusBadRequest, "jobs/run", url.Values{"source": {`job "half" {`}})
	harness.Contains(t, page, "input.hcl:1", "job &#34;half&#34; {")
}

func TestWebUINamesLenders(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	for _, team := range []string{"owner", "guest"} {
		a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", `flavor "any" {}
			queue "`+team+`" {
			  cohort = "lab"
			  quota "any" {
			    resource "memory" { nominal = 32 }
			  }
			  preemption { reclaim_within_cohort = "any" }
			}`))
	}
	v := harness.NewVisitor(t, a)
	a.Submit(harness.Job{ID: "borrower", Job: `queue = "guest"`, MemoryMB: 48})
	a.AwaitAllocs("borrower", model.ClientRunning, 1)
	v.See("queues", "16 MiB borrowed", "16 MiB lent")
	a.Submit(harness.Job{ID: "reclaimer", Job: `queue = "owner"`, MemoryMB: 32})
	a.AwaitAllocs("reclaimer", model.ClientRunning, 1)
	v.See("jobs/borrower", `href="./queues/guest"`)
}

func TestWebUIEditsAJobThatHasNoSourceAndRefusesAStalePlan(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true})
	v := harness.NewVisitor(t, a)
	a.Submit(harness.Job{ID: "web"})
	job := harness.Get(t, a.API.Job("web"))
	job.Priority = 60
	stored := harness.Must(a.API.RegisterJob(t.Context(), model.JobRegisterRequest{Job: job}))(t)
	page, _ := v.Ask(http.StatusOK, "jobs/web/edit", nil)
	source := html.UnescapeString(regexp.MustCompile(`(?s)<textarea name="source".*?>(.*?)</textarea>`).FindStringSubmatch(page)[1])
	form := url.Values{"source": {strings.Replace(source, `"Priority": 60`, `"Priority": 70`, 1)}}
	page, _ = v.Ask(http.StatusOK, "jobs/run", form)
	harness.Contains(t, page, "<del>60</del> <ins>70</ins>", fmt.Sprintf(`name="index" value="%d"`, stored.JobModifyIndex))
	form.Set("index", fmt.Sprint(job.JobModifyIndex))
	v.Ask(http.StatusConflict, "jobs/run", form)
	form.Set("index", fmt.Sprint(stored.JobModifyIndex))
	if v.Ask(http.StatusOK, "jobs/run", form); harness.Get(t, a.API.Job("web")).Priority != 70 {
		t.Error("the edited job was not stored")
	}
}

func TestWebUIKeepsToTheTokenAndItsOwnSite(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, HCL: "acl { enabled = true }\nui { allowed_origins = [\"https://portal.example\"] }"})
	root := harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID
	a.UseToken(root)
	a.CLI("namespace", "apply", "private")
	a.Submit(harness.Job{ID: "shared"})
	a.Submit(harness.Job{ID: "hidden", Job: `namespace = "private"`})
	a.CLI("acl", "policy", "apply", "read", harness.WriteFile(t, "read.hcl", `namespace "default" { policy = "read" }`))
	reader := harness.Must(a.API.ApplyToken(t.Context(), &model.ACLToken{Type: model.ClientToken, Policies: []string{"read"}}))(t)

	v := harness.NewVisitor(t, a)
	v.See("jobs/shared", "The secret ID of an ACL token")
	v.Ask(http.StatusForbidden, "sign-in", url.Values{"token": {reader.AccessorID}})
	if at := v.Post("sign-in?next=//jobs", "token", " "+reader.SecretID+"\r\n"); at != "jobs" {
		t.Errorf("signing in leads to %s", at)
	}
	for _, path := range []string{"", "jobs", "jobs/shared", "sign-in"} {
		page, _ := v.Ask(http.StatusOK, path, nil)
		for _, unwanted := range []string{"hidden@private", reader.SecretID, "jobs/run", "/stop"} {
			if strings.Contains(page, unwanted) {
				t.Errorf("/ui/%s has %q", path, unwanted)
			}
		}
	}
	v.Ask(http.StatusForbidden, "jobs/hidden@private", nil)
	v.Ask(http.StatusForbidden, "clients", nil)
	v.Ask(http.StatusForbidden, "jobs/shared/stop", url.Values{})
	a.CLI("acl", "token", "delete", reader.AccessorID)
	v.See("jobs", "The secret ID of an ACL token")

	v.Post("sign-in", "token", root)
	v.Header.Set("Origin", "https://elsewhere.example")
	v.Ask(http.StatusBadRequest, "jobs/shared/stop", url.Values{})
	v.See("jobs/shared/stop", "shared")
	if harness.Get(t, a.API.Job("shared")).Stop {
		t.Fatal("another site, or a link, stopped the job")
	}
	v.Header.Set("Origin", "https://portal.example")
	if v.Post("jobs/shared/stop"); !harness.Get(t, a.API.Job("shared")).Stop {
		t.Error("an allowed origin did not stop the job")
	}
}

func TestWebUIStaysInTheChosenRegion(t *testing.T) {
	t.Parallel()
	home := harness.Start(t, harness.Config{Server: true})
	west := harness.Start(t, harness.Config{Server: true, Region: "west", Join: []*harness.Agent{home}, HCL: "ui { enabled = false }"})
	west.Submit(harness.Job{ID: "far"})
	harness.Await(t, "both regions", home.API.Regions(), func(regions []string) bool { return len(regions) == 2 })
	v := harness.NewVisitor(t, home)
	v.See("jobs", "No jobs yet", "<option>west</option>")
	v.See("jobs?region=west", `href="./jobs/far@default?region=west"`)
	if at := v.Post("jobs/far@default/stop?region=west"); at != "jobs/far@default?region=west" || !harness.Get(t, west.API.Job("far")).Stop {
		t.Errorf("stopping the job led to %s, or did not stop it", at)
	}

	reply := harness.Must(http.Get(west.URL + "/ui/"))(t)
	if reply.Body.Close(); reply.StatusCode != http.StatusNotFound {
		t.Errorf("a UI that is turned off answers %d", reply.StatusCode)
	}
}

func applyTeamQueue(t *testing.T, a *harness.Agent, memoryMB int, rest string) {
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", fmt.Sprintf(
		"flavor \"any\" {}\nqueue \"team\" {\nquota \"any\" {\nresource \"memory\" { nominal = %d }\n}\n%s\n}", memoryMB, rest)))
}

func TestWebUIFollowsADispatchedJob(t *testing.T) {
	t.Parallel()
	hub := harness.Start(t, harness.Config{Server: true})
	west := harness.Start(t, harness.Config{Server: true, Client: true, Region: "west", Join: []*harness.Agent{hub}})
	applyTeamQueue(t, west, 1000, "")
	applyTeamQueue(t, hub, 1000, `dispatch { regions = ["west"] }`)
	west.Submit(harness.Job{ID: "native"})
	hub.Submit(harness.Job{ID: "train", Type: model.JobBatch, Count: 2, Job: "queue = \"team\"\ngang {}", Script: "echo epoch 1; exec sleep 600"})
	alloc, v := west.AwaitAllocs("train", model.ClientRunning, 2)[0], harness.NewVisitor(t, hub)
	there := "allocations/" + alloc.ID + "?region=west"
	v.See("jobs/train", "jobs/train@default?region=west", there, "clients/"+alloc.NodeID+"?region=west", "rank 1", "gang=train%40default&amp;region=west")
	v.See("jobs/train/events", "Chosen to run the job", there)
	v.See("jobs/train?region=west", "sent this job here", there)
	v.See("queues/team", "Sends jobs to", "in west")
	v.See(there, `href="./jobs/train@default"`)

	// An address that names no region finds the allocations of this region's jobs, and no others.
	v.See("allocations/"+alloc.ID+"/files?path=alloc/logs/main.stdout.0", "epoch 1")
	v.See("allocations/"+alloc.ID+"/logs", "/stream?region=west")
	v.Ask(http.StatusNotFound, "allocations/"+west.AwaitAllocs("native", model.ClientRunning, 1)[0].ID, nil)

	hub.Submit(harness.Job{ID: "report", Type: model.JobBatch, Job: "queue = \"team\"\nparameterized {}"})
	child := v.Post("jobs/report@default/dispatch")
	harness.Await(t, "the launch to arrive", west.API.Jobs().Prefix("report/"), func(jobs []*model.JobListStub) bool { return len(jobs) == 1 })
	v.See(child+"?region=west", `href="./jobs/report@default"`)

	web := harness.Job{ID: "web", Job: `queue = "team"`, Group: "update {\n canary = 1\n min_healthy_time = \"1ms\"\n health_check = \"task_states\"\n}"}
	deployed := func(version uint64, status model.DeploymentStatus) *model.Deployment {
		return harness.Await(t, "the deployment", west.API.LatestDeployment("web"), func(d *model.Deployment) bool {
			return d != nil && d.JobVersion == version && d.Status == status && d.TaskGroups["app"].HealthyAllocs == 1
		})
	}
	hub.Submit(web)
	deployed(0, model.DeploymentSuccessful)
	web.MemoryMB = 24
	hub.Submit(web)
	deployment := deployed(1, model.DeploymentRunning)
	v.See("jobs/web", "Promote canaries")
	v.Post("jobs/web@default/promote", "deployment", deployment.ID)
	deployed(1, model.DeploymentSuccessful)

	west.Stop(syscall.SIGKILL)
	v.See("jobs/train", "did not list them")
	v.See("jobs/train/events", "did not list them", "Chosen to run the job")
}
