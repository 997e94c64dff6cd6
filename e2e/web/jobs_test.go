//go:build linux

package web

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestTheJobPage(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	const yearly = "periodic {\ncrons = [\"0 0 1 7 *\"]\nenabled = %t\n}"

	t.Run("says what stopping a periodic job stops", func(t *testing.T) {
		v := harness.NewVisitor(t, a)
		registerText(t, a, a.JobText(harness.Job{ID: "backup", Type: model.JobBatch, Job: fmt.Sprintf(yearly, true)}))
		harness.Contains(t, v.Text("jobs/backup", "stop-form"), "It launches no more jobs. None of its launches is running.")
		v.Post("jobs/backup/launch")
		launch := harness.Get(t, a.API.Jobs().Prefix("backup/"))[0].ID
		a.AwaitAllocs(launch, model.ClientRunning, 1)
		dialog := v.Text("jobs/backup", "stop-form")
		harness.Contains(t, dialog, "1 job that has not ended", "Stop its running and waiting launches too")
		mustLack(t, dialog, "All its allocations stop")

		v.Post("jobs/backup/stop")
		if harness.Get(t, a.API.Job(launch)).Stop {
			t.Fatal("the launch was stopped although the box was not ticked")
		}
		v.See("jobs/backup", "Stop its launches")
		harness.Contains(t, v.Text("jobs/backup/versions", "revert-0"), "the job launches again")
		v.Post("jobs/backup/start")
		harness.Contains(t, v.Text("jobs/backup/versions", "revert-1"), "this stops the job", "Stop its running and waiting launches too")
		v.Post("jobs/backup/revert", "version", "1", "current", "2", "launches", "on")
		a.AwaitAllocs(launch, model.ClientRunning, 0)
	})

	t.Run("says that reverting to a stopped version stops a service", func(t *testing.T) {
		v := harness.NewVisitor(t, a)
		registerText(t, a, a.JobText(harness.Job{ID: "web"}))
		v.Post("jobs/web/stop")
		v.Post("jobs/web/start")
		harness.Contains(t, v.Text("jobs/web/versions", "revert-1"), "this stops the job", "All its allocations stop")
		harness.Contains(t, v.Text("jobs/web/versions", "revert-0"), "rolled out like any other")
	})

	t.Run("has the next launch, or that the schedule is disabled", func(t *testing.T) {
		v := harness.NewVisitor(t, a)
		registerText(t, a, a.JobText(harness.Job{ID: "on", Type: model.JobBatch, Job: fmt.Sprintf(yearly, true)}))
		registerText(t, a, a.JobText(harness.Job{ID: "off", Type: model.JobBatch, Job: fmt.Sprintf(yearly, false)}))
		next := time.Date(time.Now().UTC().AddDate(0, 6, 0).Year(), time.July, 1, 0, 0, 0, 0, time.UTC).Format(time.RFC3339)
		v.See("jobs/on", next)
		v.See("jobs?q=on", next)
		harness.Contains(t, a.CLI("job", "status", "on"), next)
		harness.Contains(t, v.Text("jobs/off", "main"), "off disabled", "None: the schedule is disabled")
		harness.Contains(t, v.Text("jobs", "job-default/off"), "disabled")
	})

	t.Run("shows what failed, and runs it again", func(t *testing.T) {
		v := harness.NewVisitor(t, a)
		const setUp = `reschedule { attempts = 0 }
			task "fetch" {
			  driver = "raw_exec"
			  lifecycle { hook = "prestart" }
			  config { command = "/bin/true" }
			}`
		script := `echo ran >> $OUT/train; seq 100 >&2; printf '10%%\r\033[31m99%%\033[0m\r\nout of luck\n' >&2; exit 42`
		registerText(t, a, a.JobText(harness.Job{ID: "train", Type: model.JobBatch, Group: setUp, Script: script}))
		awaitText(t, v, "jobs/train", "failures", "Task main", "exit code 42", "99 100 99% out of luck")
		mustLack(t, v.Text("jobs/train", "failures"), "fetch", "10%", " 50 ")
		mustLack(t, v.Text("jobs/train", "main")+v.Text("", "main"), "Failed tasks")
		alloc := a.AwaitAllocs("train", model.ClientFailed, 1)[0].ID
		v.See("jobs/train", "/logs?task=main&amp;type=stderr", "Run again")
		v.See("allocations/"+alloc+"/logs", "/stream?task=main")
		v.Post("jobs/train/rerun")
		a.AwaitOut("train", "ran\nran\n")
	})

	t.Run("blames nobody when no client is big enough", func(t *testing.T) {
		v := harness.NewVisitor(t, a)
		applyQueueFile(t, a, queueBlock("team", "memory", 1<<20, ""))
		registerText(t, a, a.JobText(harness.Job{ID: "bystander"}))
		a.AwaitAllocs("bystander", model.ClientRunning, 1)
		for id, queue := range map[string]string{"huge": "", "huge-queued": `queue = "team"`} {
			registerText(t, a, a.JobText(harness.Job{ID: id, Job: queue, MemoryMB: 9000}))
			awaitText(t, v, "jobs/"+id, "why", "No client is big enough")
			awaitText(t, v, "", "waiting-default/"+id, "No client is big enough")
			cli := a.CLI("job", "why", id)
			harness.Contains(t, cli, "No client is big enough")
			mustLack(t, v.Text("jobs/"+id, "why")+cli, "held by", "bystander")
		}
		registerText(t, a, a.JobText(harness.Job{ID: "crowded", MemoryMB: 4090}))
		awaitText(t, v, "jobs/crowded", "why", "The room is held by", "bystander")
	})

	t.Run("offers no promotion of a canary that failed", func(t *testing.T) {
		v := harness.NewVisitor(t, a)
		job := harness.Job{ID: "api", Group: "update {\ncanary = 1\nmin_healthy_time = \"1ms\"\nhealth_check = \"task_states\"\n}"}
		registerText(t, a, a.JobText(job))
		awaitText(t, v, "jobs/api", "deployment", "successful")
		job.Script = "until [ -e $OUT/crash ]; do sleep 0.1; done; exit 1"
		registerText(t, a, a.JobText(job))
		awaitText(t, v, "jobs/api", "deployment", "Promote canaries")
		harness.Must(0, os.WriteFile(a.Out("crash"), nil, 0o644))(t)
		awaitText(t, v, "jobs/api", "deployment", "It cannot be promoted", "0 of 1 canaries healthy")
		mustLack(t, v.Page("jobs/api"), "Promote canaries")
	})

	t.Run("clears the namespace with the other filters", func(t *testing.T) {
		v := harness.NewVisitor(t, a)
		a.CLI("namespace", "apply", "empty")
		for _, query := range []string{"namespace=empty", "namespace=empty&q=x&user=ada&waiting=true&type=batch"} {
			v.See("jobs?"+query, `<a href="./jobs">Clear the search and filters</a>`)
		}
		v.See("jobs/web?namespace=default&q=nothing", `<a href="./jobs/web?namespace=default">Clear`)
	})
}

func TestADrainLeavesAClientAsItFoundIt(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	v, client := harness.NewVisitor(t, a), "clients/"+a.NodeID()
	// A batch job is left to finish, so a drain without a deadline lasts.
	registerText(t, a, a.JobText(harness.Job{ID: "long", Type: model.JobBatch}))
	a.AwaitAllocs("long", model.ClientRunning, 1)
	for _, before := range []model.Eligibility{model.Ineligible, model.Eligible} {
		v.Post(client + "/" + string(before))
		v.Post(client+"/drain", "deadline", "", "keep-system", "on")
		v.See(client, `name="deadline" value=""`, `name="keep-system" checked`)
		v.Post(client+"/drain", "deadline", "3h")
		if page := v.Page(client); !regexp.MustCompile(`name="deadline" value="(3h0m0s|2h5\dm\d+s)"`).MatchString(page) {
			t.Errorf("the dialog does not start from the time that is left:\n%s", page)
		}
		v.Post(client + "/cancel-drain")
		if node := harness.Get(t, a.API.Node(a.NodeID())); node.Drain || node.SchedulingEligibility != before {
			t.Errorf("a client that was %s is %s after a cancelled drain", before, node.SchedulingEligibility)
		}
	}
	page, _ := v.Ask(http.StatusBadRequest, client+"/drain", url.Values{"deadline": {"1d"}})
	harness.Contains(t, page, `data-field="deadline"`, "24h")
}
