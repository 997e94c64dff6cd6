//go:build linux

package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/caravan-scheduler/nomad/drivers/docker/engine"
	"github.com/caravan-scheduler/nomad/internal/wire/resume"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// recordVersion is the format of the files in tasks/.
const recordVersion = 1

// record is what a successor needs in order to take a task over.
type record struct {
	Version int
	Spec    *Spec
	Boot    string
	Main    identity
	// Reaper is the first process of the task's pid namespace, if it has one.
	Reaper identity `json:",omitzero"`
	// Shim is the parent of Main. A task has none if its supervisor was built without cgo, or was of the first release.
	Shim identity `json:",omitzero"`
	// KeepsCursor means that a container which has no file in cursors/ has had none of its output copied.
	KeepsCursor bool `json:",omitempty"`
	// ShimHoldsEnv means that Spec.Env is not stored, and can be read from the shim.
	ShimHoldsEnv bool `json:",omitempty"`
}

// sandbox is where a task's processes live: on the host or in a container.
type sandbox interface {
	// start runs the task's main process.
	start(startRequest) error
	// join runs one more process beside it.
	join(args []string, stdin, stdout, stderr *os.File) (*process, error)
	// joinWithTerminal is join with a new terminal, of which it returns our side.
	joinWithTerminal(args []string) (*process, *os.File, error)
	usage() (driver.Usage, error)
	// killAll returns once no process runs in the sandbox.
	killAll() error
	// release frees an empty sandbox, and reports whether it ever ran out of memory.
	release() (outOfMemory bool, err error)
}

// task is one run of a task. Its fields are fixed once ready is closed, and exit once ended is.
type task struct {
	*supervisor
	id string
	record

	sandbox sandbox
	// main and shim are nil if they had ended when this supervisor first looked.
	main, shim *process
	outputs    []*output
	// envLost says why this supervisor could not learn the environment of a task that it took over.
	envLost error
	// unfollow is set, in place of those above, for a Docker container's output.
	unfollow context.CancelFunc
	failure  error
	ready    chan struct{}

	// sessions has the resumable commands. They are killed with the sandbox.
	sessions resume.Keeper
	// terminal is nil until a lasting command is first run.
	terminal         *lastingTerminal
	startingTerminal sync.Once

	waiters atomic.Int32
	// outputError is the first failure to write the task's logs.
	outputError atomic.Pointer[string]
	exit        driver.Exit
	ended       chan struct{}
}

func (t *task) recordPath() string { return filepath.Join(t.dir, "tasks", t.id) }

// removeFiles removes the record last, since that leads to the rest.
func (t *task) removeFiles() error {
	return errors.Join(os.RemoveAll(t.statusPath()), os.RemoveAll(t.cursorPath()), os.RemoveAll(t.recordPath()))
}

func (t *task) running() bool { return t.main != nil && !t.main.gone() }

// kill ends the main process, and finish then sees to the rest.
func (t *task) kill() {
	if t.main != nil {
		_ = t.main.signal(syscall.SIGKILL) // fails only if it has ended
	} else if t.unfollow != nil {
		t.unfollow()
	}
}

func (t *task) chooseSandbox() {
	switch {
	case t.Spec.Container != nil:
		t.sandbox = &container{record: &t.record, dir: t.dir}
	case t.Spec.Personal != nil:
		t.sandbox = &personal{container{record: &t.record, dir: t.dir}}
	default:
		t.sandbox = &host{record: &t.record}
	}
}

func (t *task) launch(spec *Spec) {
	defer close(t.ready)
	spec.Config = nil // the driver has read it, and it may hold credentials
	t.record = record{Version: recordVersion, Spec: spec, Boot: t.boot, KeepsCursor: spec.Docker != nil}
	if spec.Docker == nil {
		t.failure = t.start()
	} else {
		t.failure = t.appendLine(t.forDisk(), false)
		if t.failure == nil {
			t.failure = t.follow(engine.Cursor{})
		}
	}
	if t.failure != nil {
		_ = t.removeFiles() // the failure to start is the one to report
		t.remove(t.id)
	}
}

func (t *task) start() (err error) {
	t.chooseSandbox()
	var ends []*os.File
	defer func() {
		closeAll(ends...)
		if err == nil {
			t.supervise(t.finish)
		} else {
			t.kill()
			t.finish()
		}
	}()
	for _, stream := range streams {
		out, end, err := t.createOutput(stream)
		if err != nil {
			return err
		}
		t.outputs, ends = append(t.outputs, out), append(ends, end)
	}
	return t.sandbox.start(startRequest{
		stdout:     ends[0],
		stderr:     ends[1],
		statusPath: t.statusPath(),
		env:        t.Spec.Env,
		adoptShim: func(shim *process) {
			t.shim, t.Shim = shim, shim.identity
			t.ShimHoldsEnv = true
		},
		recordMain: func(id identity, main *process) error {
			t.main, t.Main = main, id
			return t.appendLine(t.forDisk(), false)
		},
	})
}

// adopt takes over a task from its file.
func (t *task) adopt() {
	defer close(t.ready)
	ended, err := t.load()
	switch {
	case ended || err != nil:
	case t.Spec.Docker != nil:
		err = t.follow(t.loadCursor())
	default:
		t.resume()
	}
	if err != nil {
		t.log.Error("cannot take over a task", "task", t.id, "error", err)
		t.exit = lost()
	}
	if ended || err != nil {
		close(t.ended)
	}
}

func (t *task) resume() {
	if t.Boot != t.boot {
		t.Main, t.Reaper, t.Shim = identity{}, identity{}, identity{} // others may have these numbers now
	}
	t.chooseSandbox()
	t.main, t.shim = findProcess(t.Main), findProcess(t.Shim)
	if t.ShimHoldsEnv {
		t.envLost = t.recoverEnvironment()
	}
	for _, stream := range streams {
		if out, err := t.openOutput(stream); err == nil {
			t.outputs = append(t.outputs, out)
		} else if t.running() {
			t.log.Error("cannot collect a task's output", "task", t.id, "error", err)
		}
	}
	t.supervise(t.finish)
}

func (t *task) load() (ended bool, err error) {
	text, err := os.ReadFile(t.recordPath())
	if err != nil {
		return false, err
	}
	lines := json.NewDecoder(bytes.NewReader(text))
	if err := lines.Decode(&t.record); err != nil {
		return false, err
	}
	if t.Version != recordVersion {
		return false, fmt.Errorf("it has format %d, which this release does not know", t.Version)
	}
	if err = lines.Decode(&t.exit); errors.Is(err, io.EOF) {
		return false, nil
	}
	return true, err
}

func (t *task) appendLine(value any, durable bool) error {
	file, err := os.OpenFile(t.recordPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if err = json.NewEncoder(file).Encode(value); err == nil && durable {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// supervise records the task's end, for which run waits, in the background.
func (t *task) supervise(run func() driver.Exit) {
	t.use(+1)
	go func() {
		defer t.use(-1)
		<-t.ready
		t.fenceCores(t)
		t.exit = run()
		if text := t.outputError.Load(); text != nil {
			t.exit.OutputError = *text
		}
		// An agent that is waiting stores the result itself. Otherwise ours is the only copy.
		if err := t.appendLine(t.exit, t.waiters.Load() == 0); err != nil {
			t.log.Error("cannot record an exit status", "task", t.id, "error", err)
		}
		close(t.ended)
		if len(t.Spec.Resources.Cores) > 0 {
			t.fenceCores(t)
		}
	}()
}

// finish waits for the main process, if there is one, and clears away the rest of the task.
func (t *task) finish() driver.Exit {
	if t.main != nil {
		t.main.await()
	}
	if t.shim != nil {
		_ = t.shim.signal(syscall.SIGCONT) // says that we hold the FIFOs
		t.shim.await()
	}
	killErr := t.sandbox.killAll()
	exit := t.collectExit()
	outOfMemory, err := t.sandbox.release()
	if err = errors.Join(killErr, err); err != nil {
		t.log.Error("cleaning up after a task", "task", t.id, "error", err)
	}
	exit.OOMKilled = outOfMemory && exit.Code != 0
	for _, out := range t.outputs {
		out.drain()
	}
	return exit
}

// collectExit says how the main process ended, and frees what we hold of it and of its shim.
func (t *task) collectExit() driver.Exit {
	exit := lost()
	if t.main != nil {
		exit = t.main.reap() // known only without a shim
	}
	if t.shim != nil {
		// A shim exits with its task's code, which serves if the disk refused its write.
		if own := t.shim.reap(); own.Signal == 0 {
			exit = own
		}
	}
	if written, found := readStatus(t.statusPath()); found {
		return written
	}
	return exit
}

func lost() driver.Exit { return driver.Exit{Code: -1, Lost: true, At: time.Now()} }
