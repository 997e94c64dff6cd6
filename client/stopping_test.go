//go:build linux

package client

import (
	"strconv"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

var poststop = lifecycle("poststop", false)

func TestNoPoststopTaskKeepsAStoppedAllocation(t *testing.T) {
	t.Parallel()
	const retried = "\nrestart {\nattempts = 1\ndelay = \"1ms\"\ninterval = \"1ms\"\nmode = \"delay\"\n}"
	for name, c := range map[string]struct {
		script, blocks, event string
		status                model.ClientStatus
	}{
		"template": {"true", poststop + "\ntemplate {\ndata = \"{{ nomadVar `absent` }}\"\ndestination = \"local/f\"\n}",
			"Gave up waiting for its templates", model.ClientComplete},
		"sidecar": {"true", lifecycle("poststop", true), "Exit Code: 0", model.ClientComplete},
		"endless": {idle, poststop, "max_poststop_duration of 3s", model.ClientComplete},
		"failing": {"false", poststop + retried, "Exceeded allowed attempts 1", model.ClientFailed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, func(r *rig) { r.cfg.MaxKillTimeout, r.cfg.MaxPoststopDuration = 500*time.Millisecond, 3*time.Second })
			id := r.run(model.JobService, r.task("main", idle, "")+r.task("after", c.script, c.blocks))
			r.await(id, model.ClientRunning)
			r.tellToStop(id)
			harness.Contains(t, story(r.await(id, c.status)), c.event)
		})
	}
}

// serveChangingVariable gives every variable the item n, which changes with each edit of the server's state.
func (r *rig) serveChangingVariable() {
	serve(r, nodeproto.ReadVariable, func(in *nodeproto.TaskQuery) (*nodeproto.VariablesReply, bool) {
		variable := &nodeproto.Variable{Path: in.Name, Items: map[string]string{"n": strconv.FormatUint(r.index, 10)}}
		return &nodeproto.VariablesReply{Index: r.index, Variables: []*nodeproto.Variable{variable}}, r.index > in.Index
	})
}

func TestPoststopTaskIsNotRestartedByItsTemplate(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serveChangingVariable()
	watched := "\ntemplate {\ndata = \"{{ with nomadVar `v` }}{{ .n }}{{ end }}\"\ndestination = \"local/out\"\nsplay = \"0s\"\n}"
	id := r.run(model.JobBatch, r.task("main", "true", "")+r.task("after", "echo ran >> runs; "+awaitGo, poststop+watched))
	r.awaitFile("runs", "ran\n")
	r.edit(func() {})
	r.awaitEvent(id, "A poststop task is not restarted")
	r.touch("go")
	r.await(id, model.ClientComplete)
	r.awaitFile("runs", "ran\n")
}

func TestPoststopTaskIsToldHowTheMainTasksEnded(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	report := r.task("after", "echo $NOMAD_ALLOC_OUTCOME $NOMAD_EXIT_CODE_my_main > told", poststop)
	r.run(model.JobBatch, r.task("my-main", "true", "")+report)
	r.awaitFile("told", "succeeded 0\n")
	r.run(model.JobBatch, r.task("my-main", "exit 7", "")+report)
	r.awaitFile("told", "failed 7\n")
	stopped := r.run(model.JobBatch, r.task("my-main", politely, "")+report)
	r.awaitFile("ready", "up\n")
	r.tellToStop(stopped)
	r.awaitFile("told", "interrupted 0\n")
}

func TestRestartWithdrawsTheGroupsServicesForItsShutdownDelay(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const delay = 2 * time.Second
	id := r.run(model.JobService, "shutdown_delay = \"2s\"\nservice {\nname = \"web\"\nprovider = \"nomad\"\n}\n"+r.task("main", politely, ""))
	r.awaitFile("ready", "up\n")
	r.await(id, model.ClientRunning)
	r.until("the service", func() bool { return len(r.listed) == 1 })

	asked := time.Now()
	r.call("PUT", "allocation/"+id+"/restart", "{}", "")
	r.until("the service to go", func() bool { return len(r.listed) == 0 })
	r.awaitFile("stopped", "main\n")
	if waited := time.Since(asked); waited < delay {
		t.Errorf("the task was signalled after %v, want at least %v", waited, delay)
	}
	r.awaitFile("ready", "up\nup\n")
	r.until("the service to return", func() bool { return len(r.listed) == 1 })
}

func TestBatchWorkMayAskForALongerKillTimeout(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for kind, want := range map[model.JobType]string{model.JobService: "Waiting 30s", model.JobBatch: "Waiting 5m0s"} {
		id := r.run(kind, r.task("main", idle, `kill_timeout = "1h"`))
		r.await(id, model.ClientRunning)
		r.tellToStop(id)
		harness.Contains(t, story(r.await(id, model.ClientComplete)), want)
	}
}

func TestRestartOfAllTasksRunsPrestartOnlyOnceMainHasStopped(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	slowToStop := "trap '" + awaitGo + "echo stopped >> order; exit' INT; echo main >> order; while :; do sleep 0.02; done"
	id := r.run(model.JobService, r.task("main", slowToStop, `kill_timeout = "30s"`)+r.task("init", "echo init >> order", lifecycle("prestart", false)))
	r.awaitFile("order", "init\nmain\n")
	r.await(id, model.ClientRunning)
	r.call("PUT", "allocation/"+id+"/restart", `{"AllTasks": true}`, "")
	r.awaitEvent(id, "User requested all tasks to restart")
	r.stop()
	r.start()
	r.touch("go")
	r.awaitFile("order", "init\nmain\nstopped\ninit\nmain\n")
}
