//go:build linux

package web

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// namedMarkup is a job's name that looks like markup.
var namedMarkup = fmt.Sprintf("name = %q\n", harness.Markup)

const oneAtATime = `
	flavor "any" {}
	queue "lab" {
	  quota "any" {
	    resource "allocations" { nominal = 1 }
	  }
	}`

func awaitResult(t *testing.T, a *harness.Agent, id string, version uint64) {
	t.Helper()
	harness.Await(t, "the job's end", a.API.Job(id), func(job *model.Job) bool { return job.Version == version && job.Result != "" })
}

func TestMyJobsComeFirstWithTheirPlacesAndTimes(t *testing.T) {
	t.Parallel()
	a, admin := startGuarded(t, harness.Config{Client: true})
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", oneAtATime))
	a.Submit(harness.Job{ID: "theirs"})
	secret := tokenFor(t, a, "ada", "", `namespace "default" { policy = "write" }`)
	a.UseToken(secret)
	a.Submit(harness.Job{ID: "done", Type: model.JobBatch, Script: "exit 3", Group: "reschedule { attempts = 0 }"})
	a.Submit(harness.Job{ID: "first", Type: model.JobBatch, Job: namedMarkup + `queue = "lab"`, Group: `max_run_duration = "2h30m50s"`})
	a.AwaitAllocs("first", model.ClientRunning, 1)
	a.Submit(harness.Job{ID: "first-too", Type: model.JobBatch, Job: `queue = "lab"`})
	a.Submit(harness.Job{ID: "third", Type: model.JobBatch, Job: `queue = "lab"`})
	why := harness.Await(t, "its place", a.API.Why("third"), func(why *model.Why) bool { return why.Position == 2 })
	awaitResult(t, a, "done", 0)

	v := visitWith(t, a, secret)
	leadsTo(t, v, "", "mine")
	leadsTo(t, v, "overview", "overview")
	leadsTo(t, admin, "", "")
	admin.Ask(http.StatusForbidden, "mine", nil)
	v.SeeMarkupAsText("mine")
	page := v.Page("mine")
	harness.Contains(t, harness.TextOf(t, page, "job-default/first"), "running", "2h30m")
	harness.Contains(t, harness.TextOf(t, page, "job-default/first-too"), "1 of 2", "within 2h30m")
	harness.Contains(t, harness.TextOf(t, page, "job-default/third"), "2 of 2", "unknown", why.Reason)
	harness.Contains(t, harness.TextOf(t, page, "finished"), "done", "failed")
	mustLack(t, page, "Failed tasks")
	mustLack(t, harness.TextOf(t, page, "unfinished"), "done", "theirs", "failed")
	mustLack(t, v.Text("mine?status=running", "unfinished"), "third")

	// Jobs that get no whole explanation have the same positions as those that do.
	for i := range 4 {
		a.Submit(harness.Job{ID: fmt.Sprint("more-", i), Type: model.JobBatch, Job: `queue = "lab"`})
	}
	a.Submit(harness.Job{ID: "large", Type: model.JobBatch, MemoryMB: 1 << 24})
	harness.Await(t, "its position", a.API.Why("large"), func(why *model.Why) bool { return why.Position > 0 })
	harness.Await(t, "its position", a.API.Why("more-3"), func(why *model.Why) bool { return why.Position == 6 })
	page = v.Page("mine")
	for _, id := range []string{"first-too", "third", "more-0", "more-1", "more-2", "more-3", "large"} {
		why := harness.Get(t, a.API.Why(id))
		harness.Contains(t, harness.TextOf(t, page, "job-default/"+id), fmt.Sprint(why.Position, " of ", why.InLine))
	}
	harness.Contains(t, harness.TextOf(t, page, "job-default/first-too"), "within 2h")

	a.CLI("job", "suspend", "third")
	harness.Await(t, "the suspension", a.API.Workload("third"), func(w *model.Workload) bool { return w.Phase == model.WorkloadSuspended })
	harness.Contains(t, v.Text("mine", "job-default/third"), "suspended")
}

func TestTwoRunsOfOneScriptCanBeToldApart(t *testing.T) {
	t.Parallel()
	a, _ := startGuarded(t, harness.Config{})
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", oneAtATime))
	v := visitWith(t, a, tokenFor(t, a, "ada", "daemon", `namespace "default" { policy = "own" }`))
	page := v.Page("submit")
	harness.Contains(t, page, "<option>lab</option>")

	form := readForm(t, page, "script-form").with("script", "true", "name", "train", "queue", "lab")
	form.send(v, http.StatusOK)
	form.send(v, http.StatusOK)
	jobs := harness.Get(t, a.API.Jobs())
	if len(jobs) != 2 {
		t.Fatalf("there are %d jobs, want 2", len(jobs))
	}
	for _, job := range jobs {
		harness.Contains(t, v.Text("mine", "job-default/"+job.ID), "train "+job.ID, "lab")
		awaitText(t, v, "overview", "waiting", "train "+job.ID)
	}
}

func TestTheScriptFormBuildsTheJobOfTheCommandLine(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true})
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", oneAtATime))
	a.Submit(harness.Job{ID: "prepare"})
	v := harness.NewVisitor(t, a)
	script := "echo '" + harness.Markup + "' ${HOME}\necho two\n"
	fields := []string{
		"name", "train", "image", "lab/torch", "queue", "lab", "gpus", "h100:2", "cpus", "4", "memory", "16G", "time", "1d", "array", "0-9%2",
		"retries", "2", "warn", "USR1@2m", "output", "%j.log", "after", "prepare:end", "notify", "end", "env", "A=b c",
	}
	flags := []string{"submit", "-dry-run", "-namespace", "default", "-requeue"}
	for i := 0; i < len(fields); i += 2 {
		flags = append(flags, "-"+fields[i], fields[i+1])
	}
	command := a.Command(append(flags, harness.WriteFile(t, "train.sh", script), "--epochs", "a b")...)
	command.Dir = "/"
	want := harness.Finish(t, command).Exits(0)

	form := readForm(t, v.Page("submit"), "script-form").with(fields...).
		with("script", strings.ReplaceAll(script, "\n", "\r\n"), "dir", "/", "args", "--epochs\r\na b\r\n", "requeue", "on")
	page, _ := form.with("dry-run", "true").send(v, http.StatusOK)
	mustLack(t, page, "<img src=x")
	parse := func(text string) *model.Job {
		job := harness.Must(jobspec.Parse(jobspec.Source{Text: []byte(text)}))(t)
		job.ID = ""
		return job
	}
	if got := elementOf(t, page, "job-file").LastChild.FirstChild.Data; !jobspec.Equal(parse(got), parse(want)) {
		t.Errorf("the form's job is\n%s\nand the command line's\n%s", got, want)
	}

	wrong := form.with("memory", "16", "after", "prepar", "time", "1m", "env", "A", "command", "python")
	page, _ = wrong.send(v, http.StatusBadRequest)
	for field, problem := range map[string]string{"memory": "with a unit", "after": `no job "prepar"`, "warn": "only 1m0s", "env": "NAME=value", "command": "either"} {
		harness.Contains(t, harness.TextOf(t, page, "problem-"+field), problem)
	}
	if again := readForm(t, page, "script-form"); again.Encode() != wrong.Encode() {
		t.Errorf("the form came back as\n%s\nwant\n%s", again.Encode(), wrong.Encode())
	}
	if jobs := harness.Get(t, a.API.Jobs()); len(jobs) != 1 {
		t.Errorf("there are %d jobs, though none was submitted", len(jobs))
	}
}

func TestAnArrayIsAGridAndItsLogsOutliveIt(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	v := harness.NewVisitor(t, a)
	a.Submit(harness.Job{
		ID: "sweep", Type: model.JobBatch, Count: 3, Job: namedMarkup, Group: "reschedule { attempts = 0 }",
		Script: `echo "trial $NOMAD_ALLOC_INDEX"; test $NOMAD_ALLOC_INDEX != 1 || exit 7`,
	})
	awaitResult(t, a, "sweep", 0)
	v.SeeMarkupAsText("jobs/sweep/members")
	harness.Contains(t, v.Text("jobs/sweep/members", "members"), "all 3", "failed 1", "succeeded 2", "0 1 2")
	harness.Contains(t, v.Text("jobs/sweep/members", "failures"), "app[1] exit code 7")
	if got := v.Text("jobs/sweep/members?status=succeeded", "grid"); got != "0 2" {
		t.Errorf("the members that succeeded are %q", got)
	}

	// The members that a rerun leaves out have no allocation in it, and have still succeeded.
	harness.Must(a.API.RerunJob(t.Context(), model.JobRerunRequest{JobID: "sweep", OnlyFailed: true}))(t)
	awaitResult(t, a, "sweep", 1)
	harness.Contains(t, v.Text("jobs/sweep/members", "members"), "failed 1", "succeeded 2")

	readLog := func(want string) {
		t.Helper()
		page := v.Page("jobs/sweep/logs")
		harness.Contains(t, harness.TextOf(t, page, "runs"), "app[1]", "failed exit code 7")
		for _, address := range []string{addressIn(t, page, "log", "data-source"), addressIn(t, page, "download", "href")} {
			if got := v.Page(address); got != want {
				t.Errorf("%s is %q, want %q", address, got, want)
			}
		}
	}
	harness.Await(t, "four runs on record", a.API.UsageRecords(api.UsageFilter{JobID: "sweep"}), func(runs []*model.UsageRecord) bool { return len(runs) == 4 })
	v.SeeMarkupAsText("jobs/sweep/logs")
	readLog("trial 1\n")
	harness.Eventually(t, "the job to be collected", func() error {
		a.CLI("system", "gc")
		if allocs := harness.Get(t, a.API.Allocs()); len(allocs) > 0 {
			return fmt.Errorf("%d allocations are left", len(allocs))
		}
		return nil
	})
	leadsTo(t, v, "jobs/sweep", "jobs/sweep@default/logs")
	harness.Contains(t, v.Text("jobs/sweep", "main"), "sweep failed", "collected")
	mustLack(t, v.Text("jobs/sweep", "main"), "Failed tasks")
	readLog("trial 1\n")
	v.Ask(http.StatusNotFound, "jobs/swee/logs", nil)
	if _, at := readForm(t, v.Page("jobs/sweep"), "rerun").send(v, http.StatusOK); at != "jobs/sweep@default" {
		t.Errorf("running a collected job again leads to %s", at)
	}
	a.AwaitAllocs("sweep", model.ClientComplete, 2)

	// A large array has pages, and members that were stopped for good do not wait.
	a.Submit(harness.Job{ID: "large", Type: model.JobBatch, Count: 1002, Group: "constraint {\n attribute = \"${node.class}\"\n value = \"none\"\n}"})
	harness.Must(a.API.StopMembers(t.Context(), "large", model.StopMembersRequest{Indexes: "5-7"}))(t)
	harness.Contains(t, v.Text("jobs/large/members", "members"), "stopped 3", "waiting 999")
	if got := v.Text("jobs/large/members?page=2", "grid"); got != "1000 1001" {
		t.Errorf("the second page has %q", got)
	}
}
