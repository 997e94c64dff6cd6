//go:build linux

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

const (
	noReschedule = "reschedule {\n attempts = 0\n unlimited = false\n}"
	quickUpdate  = "update { min_healthy_time = \"50ms\" }"
)

func TestTheDemoRunsAndCleansUp(t *testing.T) {
	port := harness.FreePort(t)
	for range 6 {
		harness.FreePort(t) // the demo takes seven in a row, so this test is not parallel
	}
	a := harness.New(t, harness.Config{}) // never launched: its folder marks the demo's processes
	tmp, nomad := a.Out(""), filepath.Join(t.TempDir(), "nomad")
	if err := os.Symlink(harness.Binary(t), nomad); err != nil {
		t.Fatal(err)
	}
	harness.Finish(t, exec.Command("go", "build", "-o", nomad+"-device-fakegpu", "../plugins/fakegpu")).Exits(0)
	cmd := exec.CommandContext(t.Context(), "sh", "../examples/demo.sh", nomad)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + tmp, fmt.Sprint("DEMO_PORT=", port), harness.RaceOptions}
	harness.Contains(t, harness.Finish(t, cmd).Exits(0),
		`Job "hello" succeeded`, "Hello, world! This is hello.greeter[0]", `Job "finetune" is waiting`, "The web UI is at")
	harness.Eventually(t, "the demo to leave nothing", func() error {
		if pids, files := a.Processes(), harness.Must(os.ReadDir(tmp))(t); len(pids)+len(files) > 0 {
			return fmt.Errorf("processes %v, files %v", pids, files)
		}
		return nil
	})
}

func TestANewcomersFirstJob(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.CLI("job", "init")
	harness.Contains(t, a.Fails(1, "job", "plan", "-var", "greeting=Hi there", "example.nomad.hcl"),
		`+ Job: "example"`, "1 create", "nomad job run -check-index 0 '-var=greeting=Hi there' example.nomad.hcl")
	harness.Contains(t, a.CLI("run", "-check-index", "0", "-var", "greeting=Hi there", "example.nomad.hcl"),
		"created: example.clock[0]", "1 of 1 placed, 1 healthy", "successful")
	harness.Contains(t, a.CLI("status", "exa"), "Status = running", "Latest Deployment", a.Name)
	harness.Contains(t, a.CLI("logs", "-job", "example"), "Hi there from example.clock[0]")

	if got, want := a.CLI("job", "inspect", "-hcl", "example"), harness.Must(os.ReadFile(a.Dir+"/example.nomad.hcl"))(t); got != string(want) {
		t.Errorf("the stored file is:\n%s", got)
	}
	// What inspect prints is the same job when it is submitted again.
	harness.Contains(t, a.Try(a.CLI("job", "inspect", "example"), "job", "plan", "-").Exits(0), "1 ignore")

	harness.Contains(t, a.Try("n\n", "job", "stop", "exa").Exits(1), `Stop job "example"?`, "nothing was changed")
	a.Try("y\n", "job", "stop", "exa").Exits(0)
	a.AwaitAllocs("example", model.ClientComplete, 1)
	harness.Contains(t, a.CLI("job", "status"), "example service 50 dead (stopped)")
}

func TestWaitExitsWithTheJobsResult(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	good := a.JobFile(harness.Job{ID: "good", Type: model.JobBatch, Count: 3, Group: "parallelism = 2", Script: "true"})
	harness.Contains(t, a.CLI("job", "run", "-wait", good), "app: 3 complete", `Job "good" succeeded`)

	harness.Contains(t, a.Try("", "job", "run", "-wait", good).Exits(0), "has already run")

	bad := a.JobFile(harness.Job{ID: "bad", Type: model.JobBatch, Group: noReschedule, Script: "exit 7"})
	harness.Contains(t, a.Fails(7, "job", "run", "-wait", bad), `Job "bad" failed`, "nomad alloc logs -stderr")
	harness.Contains(t, a.CLI("job", "status"), "bad batch 50 dead (failed)", "good batch 50 dead (succeeded)")

	waiter := a.Command("job", "run", "-wait", a.JobFile(harness.Job{ID: "stopped", Type: model.JobBatch}))
	if err := waiter.Start(); err != nil {
		t.Fatal(err)
	}
	a.AwaitAllocs("stopped", model.ClientRunning, 1)
	a.CLI("job", "stop", "stopped")
	if err := waiter.Wait(); waiter.ProcessState.ExitCode() != 1 {
		t.Errorf("the wait for a job that was stopped ended with %v", err)
	}
	a.AwaitAllocs("stopped", model.ClientComplete, 1)
	harness.Contains(t, a.CLI("job", "allocs", "stopped"), "interrupted")

	a.CLI("system", "gc")
	a.Fails(1, "job", "status", "good")
	harness.Contains(t, a.CLI("job", "finished"), "bad default 0 failed 0/1 7=1", "good default 0 succeeded 3/3 0=3")
}

func TestAJobThatDoesNotFitSaysWhy(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.Submit(harness.Job{ID: "holder", MemoryMB: 3000})
	a.AwaitAllocs("holder", model.ClientRunning, 1)
	file := a.JobFile(harness.Job{ID: "waiter", Type: model.JobBatch, MemoryMB: 2000, Script: "true"})
	harness.Contains(t, a.Fails(1, "job", "plan", file), `Dimension "memory" is exhausted on 1 node`)
	harness.Contains(t, a.Fails(2, "job", "run", file), "failed to place 1 allocation", "nomad job why waiter")
	harness.Contains(t, a.CLI("job", "status", "waiter"), "Waiting =", "Placement Failure")
	harness.Contains(t, a.CLI("job", "why", "waiter"), "is waiting", "1 of 1", "2000 1096 904", "holder default 50 1")
	blocked := a.CLI("eval", "list", "-job", "waiter", "-status", "blocked", "-t", "{{range .}}{{.ID}}{{end}}")
	harness.Contains(t, a.CLI("eval", "status", blocked[:7]), "Status = blocked", "Job ID = waiter")

	a.CLI("job", "stop", "holder")
	a.AwaitAllocs("waiter", model.ClientComplete, 1)
}

func TestCanariesHistoryAndRevert(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	version := func(word string) string {
		return a.JobFile(harness.Job{ID: "web", Count: 2, Group: "update {\n canary = 1\n min_healthy_time = \"50ms\"\n}",
			Task: "template {\n destination = \"local/conf\"\n data = \"listen 80\\ngreet " + word + "\\nlog on\\n\"\n}"})
	}
	a.CLI("job", "run", version("hello"))
	harness.Contains(t, a.Fails(1, "job", "plan", version("bonjour")), "1 canary", "| listen 80 - | greet hello + | greet bonjour | log on")

	a.CLI("job", "run", "-detach", version("bonjour"))
	d := harness.Await(t, "a healthy canary", a.API.LatestDeployment("web"), func(d *model.Deployment) bool {
		return d.JobVersion == 1 && d.TaskGroups["app"].HealthyAllocs == 1
	})
	a.CLI("deployment", "pause", d.ID[:8])
	harness.Contains(t, a.CLI("deployment", "list"), d.ID[:8]+" web 1 paused")
	a.CLI("deployment", "resume", "-detach", d.ID[:8])
	harness.Contains(t, a.CLI("job", "promote", "web"), "2 of 2 placed, 2 healthy", "successful")
	harness.Contains(t, a.CLI("job", "history", "-p", "-version", "1", "web"), "Stable = true", "+ | greet bonjour")

	a.CLI("job", "revert", "-detach", "web", "0")
	d = harness.Await(t, "the revert's deployment", a.API.LatestDeployment("web"), func(d *model.Deployment) bool { return d.JobVersion == 2 })
	a.CLI("deployment", "fail", d.ID)
	harness.Contains(t, a.Fails(1, "deployment", "status", "-monitor", d.ID), "failed")
	harness.Contains(t, a.CLI("job", "deployments", "web"), "web 2 failed", "web 1 successful")
	harness.Contains(t, a.Fails(1, "job", "inspect", "-version", "9", "web"), "those kept are 2,1,0")
}

func TestAFailedDeploymentNamesTheTask(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	file := a.JobFile(harness.Job{ID: "broken", Script: "exit 3", Group: "update {\n progress_deadline = \"0s\"\n}\n" + noReschedule})
	harness.Contains(t, a.Fails(1, "job", "run", file), "1 unhealthy", `Task "main" of broken.app[0] failed`, "Exit Code: 3")
}

func TestScaling(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.CLI("job", "run", a.JobFile(harness.Job{ID: "web", Group: quickUpdate + "\nscaling {\n min = 1\n max = 3\n}"}))
	harness.Contains(t, a.CLI("job", "scale", "web", "3"), "3 of 3 placed, 3 healthy")
	harness.Contains(t, a.Fails(1, "job", "scale", "web", "app", "4"), "3")
	harness.Contains(t, a.CLI("job", "scaling-events", "web"), "app 3 1 false")
	id := a.CLI("scaling", "policy", "list", "-job", "web", "-t", "{{(index . 0).ID}}")
	harness.Contains(t, a.CLI("scaling", "policy", "info", id[:8]), "Min = 1 Max = 3")
}

func TestDispatchAndPeriodicExamples(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	examples := harness.Must(filepath.Abs("../examples"))(t)
	a.CLI("job", "run", examples+"/count-words.nomad.hcl")
	harness.Contains(t, a.Try("x", "job", "dispatch", "count-words", "-").Exits(1), "title")
	dispatch := func() string {
		out := a.Try("one two three", "job", "dispatch", "-wait", "-idempotency-token", "once", "-meta", "title=a=b", "count", "-").Exits(0)
		return strings.Fields(out)[4]
	}
	child := dispatch()
	harness.Contains(t, a.CLI("alloc", "logs", "-job", child), "a=b: 3 words")
	harness.Contains(t, a.CLI("job", "status", "count-words"), "Required Metadata = title", child+" dead (succeeded)")
	if again := dispatch(); again != child {
		t.Errorf("the same token launched %s after %s", again, child)
	}

	harness.Contains(t, a.CLI("job", "run", examples+"/nightly.nomad.hcl"), "Next launch:", "T02:30:00+0")
	harness.Contains(t, a.CLI("job", "periodic", "force", "-wait", "nightly"), `Job "nightly/periodic-`, "succeeded")
}

func TestRestartingAJobInBatches(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.CLI("job", "run", a.JobFile(harness.Job{ID: "web", Count: 3, Group: quickUpdate}))
	harness.Contains(t, a.Fails(1, "job", "restart", "-task", "mian", "web"), `no task "mian"`)
	harness.Contains(t, a.CLI("job", "restart", "-batch-size", "50%", "web"), "Restarted 3 allocations")
	const states = `{{range .}}{{if eq .DesiredStatus "run"}}{{.TaskStates.main.State}}:{{.TaskStates.main.Restarts}} {{end}}{{end}}`
	harness.Contains(t, a.CLI("job", "allocs", "-t", states, "web"), "running:1 running:1 running:1")
	a.CLI("job", "restart", "-reschedule", "web")
	harness.Contains(t, a.CLI("job", "allocs", "-t", states, "web"), "running:0 running:0 running:0")
	harness.Contains(t, a.Try("y\nn\n", "job", "restart", "-batch-wait=ask", "-on-error=fail", "web").Exits(1), "left alone")
	if got := a.CLI("job", "allocs", "-t", states, "web"); strings.Count(got, "running:1") != 2 {
		t.Errorf("after one yes and one no, the tasks are %s", got)
	}
}

func TestProgressIsRedrawnOnATerminal(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	cmd := a.Command("job", "run", a.JobFile(harness.Job{ID: "web", Count: 12, Group: `update { min_healthy_time = "1s" }`}))
	terminal := harness.Must(pty.Start(cmd))(t)
	defer terminal.Close()
	screen, _ := io.ReadAll(terminal) // a terminal ends with an error when its program does
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v\n%q", err, screen)
	}
	harness.Contains(t, string(screen), "and more", "\x1b[1A\x1b[J", "12 of 12 placed, 12 healthy", "\x1b[32msuccessful")
}

func TestWaitOutlastsARestartOfTheAgent(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	cmd := a.Command("job", "run", "-wait", a.JobFile(harness.Job{ID: "long", Type: model.JobBatch, Group: noReschedule,
		Script: "until [ -e $OUT/go ]; do sleep 0.05; done; exit 9"}))
	lines := bufio.NewScanner(harness.Must(cmd.StdoutPipe())(t))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for running := false; !running && lines.Scan(); {
		running = strings.Contains(lines.Text(), "1 running")
	}
	a.Restart(syscall.SIGKILL)
	if err := os.WriteFile(a.Out("go"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 9 {
		t.Errorf("the wait ended with %v, want exit status 9", err)
	}
}
