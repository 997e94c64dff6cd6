//go:build linux && system

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// daemon is a server of someone else's, such as Consul, that a test can kill and start again.
type daemon struct {
	t    *testing.T
	dir  string
	args []string
	cmd  *exec.Cmd
}

func newDaemon(t *testing.T) *daemon {
	d := &daemon{t: t, dir: t.TempDir()}
	t.Cleanup(func() {
		if d.kill(); t.Failed() {
			log, _ := os.ReadFile(filepath.Join(d.dir, "log"))
			t.Logf("%s said:\n%s", d.args[0], log[max(0, len(log)-4000):])
		}
	})
	return d
}

func (d *daemon) launch() {
	d.t.Helper()
	log := harness.Must(os.OpenFile(filepath.Join(d.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))(d.t)
	defer log.Close()
	cmd := exec.Command(d.args[0], d.args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"HOME=" + d.dir, "CHECKPOINT_DISABLE=1"}, log, log
	if err := cmd.Start(); err != nil {
		d.t.Fatal(err)
	}
	d.cmd = cmd
}

func (d *daemon) kill() {
	if d.cmd != nil {
		_ = d.cmd.Process.Signal(syscall.SIGKILL) // it may have failed by itself
		_ = d.cmd.Wait()
		d.cmd = nil
	}
}

func expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// awaitTaskEvent waits until the job's task "main" has an event with a text.
func awaitTaskEvent(t *testing.T, a *harness.Agent, job, text string) {
	t.Helper()
	harness.Await(t, "the event "+text, api.NewQuery[[]*model.Allocation](a.API, api.V1("job", job, "allocations")), func(allocs []*model.Allocation) bool {
		for _, alloc := range allocs {
			for _, event := range model.Value(alloc.TaskStates["main"]).Events {
				if strings.Contains(event.DisplayMessage, text) {
					return true
				}
			}
		}
		return false
	})
}

// bundled returns the files of a debug bundle whose names match the patterns, joined.
func bundled(t *testing.T, a *harness.Agent, patterns ...string) string {
	t.Helper()
	dir := t.TempDir()
	a.CLI("operator", "debug", "-duration=1s", "-output", dir)
	return joined(t, dir, patterns...)
}

// joined is [bundled] for a bundle that has been written within dir.
func joined(t *testing.T, dir string, patterns ...string) (text string) {
	t.Helper()
	for _, pattern := range patterns {
		for _, path := range harness.Must(filepath.Glob(filepath.Join(dir, "*", pattern)))(t) {
			text += string(harness.Must(os.ReadFile(path))(t))
		}
	}
	return text
}

// rendering returns a template block whose every result the task of [copying] puts in $OUT.
func rendering(text string) string {
	return fmt.Sprintf("template {\n destination = \"local/file\"\n splay = \"0s\"\n change_mode = \"signal\"\n change_signal = \"SIGHUP\"\n data = %q\n}\n", text)
}

// copying is a script that notes each of its starts in $OUT/starts, and copies its template to $OUT/file on each signal.
const copying = `copy() { cp "$NOMAD_TASK_DIR/file" $OUT/file; }; trap copy HUP; echo started >>$OUT/starts; copy; while :; do sleep 600 & wait; done`
