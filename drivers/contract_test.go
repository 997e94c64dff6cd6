//go:build linux

package drivers_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/drivers"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// testContract checks what every built-in driver promises.
func testContract(t *testing.T, name string, settings object) {
	for title, check := range map[string]func(*testing.T, *node){
		"exit code and output":        exitCodeAndOutput,
		"signals":                     signals,
		"stop ends every process":     stopEndsEveryProcess,
		"exit ends every process":     exitEndsEveryProcess,
		"outlives the agent":          outlivesTheAgent,
		"outlives the supervisor":     outlivesTheSupervisor,
		"environment is not on disk":  environmentIsNotOnDisk,
		"ends with nobody watching":   endsWithNobodyWatching,
		"orphans":                     orphans,
		"rotation":                    rotation,
		"unwritable logs":             unwritableLogs,
		"commands":                    commands,
		"terminal":                    terminal,
		"stats until a quiet end":     statsUntilAQuietEnd,
		"failed start leaves nothing": failedStartLeavesNothing,
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			check(t, newNode(t, name, settings))
		})
	}
}

func exitCodeAndOutput(t *testing.T, n *node) {
	equal(t, "healthy", n.Fingerprint(t.Context()).Healthy, true)
	task := n.task(`echo "$GREETING"; echo oops >/dev/stderr; exit 7`)
	task.Env["GREETING"] = "two words"
	r := n.start(task)
	exit := r.wait()
	equal(t, "exit", exit, driver.Exit{Code: 7, At: exit.At})
	equal(t, "output", []string{r.log("stdout"), r.log("stderr")}, []string{"two words\n", "oops\n"})
	equal(t, "a second wait", r.wait(), exit)
	must(t, n.Stop(t.Context(), r.h, "", time.Hour))
	equal(t, "signalling it", errors.Is(n.Signal(t.Context(), r.h, "SIGHUP"), driver.ErrNotRunning), true)

	must(t, n.Destroy(t.Context(), r.h))
	equal(t, "recovering it after Destroy", errors.Is(n.Recover(t.Context(), r.h), driver.ErrNotFound), true)
}

func signals(t *testing.T, n *node) {
	r := n.start(n.task(`trap 'echo usr1' USR1; trap 'exit 9' QUIT; echo ready; ` + pause("never")))
	r.awaitLine("ready")
	failsWith(t, n.Signal(t.Context(), r.h, "SIGNOPE"), `unknown signal "SIGNOPE"`)
	must(t, n.Signal(t.Context(), r.h, "SIGUSR1"))
	r.awaitLine("usr1")
	must(t, n.Stop(t.Context(), r.h, "SIGQUIT", time.Hour))
	equal(t, "code", r.wait().Code, 9)
}

func stopEndsEveryProcess(t *testing.T, n *node) {
	mark := newMark()
	r := n.start(n.task(`trap '' INT TERM; (setsid sleep ` + mark + ` &); sleep ` + mark + ` & wait`))
	eventually(t, "the processes to start", func() bool { return sleepers(mark) == 2 })
	must(t, n.Stop(t.Context(), r.h, "", 50*time.Millisecond))
	equal(t, "code", r.wait().Code, 137)
	equal(t, "survivors", sleepers(mark), 0)
}

func exitEndsEveryProcess(t *testing.T, n *node) {
	mark := newMark()
	r := n.start(n.task("(setsid sleep " + mark + " >/dev/null 2>&1 &); (env -i sleep " + mark + " &); " + pause("go")))
	eventually(t, "the processes to start", func() bool { return sleepers(mark) == 2 })
	r.resume("go")
	equal(t, "code", r.wait().Code, 0)
	equal(t, "survivors", sleepers(mark), 0)
}

func outlivesTheAgent(t *testing.T, n *node) {
	ending := n.start(n.task(pause("go") + "echo unattended; exit 3"))
	staying := n.start(n.task(pause("go") + "exit 4"))
	n.set.Close()
	ending.resume("go")
	ending.awaitLine("unattended")

	n.open()
	must(t, n.Recover(t.Context(), ending.h))
	equal(t, "code of the task that ended meanwhile", ending.wait().Code, 3)
	staying.h = driver.Handle{ID: staying.ID} // all that an agent has that died during Start
	must(t, n.Recover(t.Context(), staying.h))
	staying.resume("go")
	equal(t, "code of the task that ran on", staying.wait().Code, 4)

	// With nothing to do the supervisor leaves, and the next one reads the results from disk.
	pid := n.supervisorPID()
	n.set.Close()
	eventually(t, "the supervisor to exit", func() bool { return !alive(pid) })
	n.open()
	equal(t, "code after that", ending.wait().Code, 3)
}

func outlivesTheSupervisor(t *testing.T, n *node) {
	r := n.start(n.task("echo before; " + pause("go") + "echo between; touch $SHARED/written; " + pause("end") + "echo after; exit 5"))
	r.awaitLine("before")
	if n.name == "docker" { // killed between writing a line and noting so, it would leave that line to be repeated
		eventually(t, "the cursor to be saved", func() bool {
			cursor, _ := os.ReadFile(filepath.Join(n.supervisorDir(), "cursors", r.ID))
			return len(cursor) > 0
		})
	}
	n.killSupervisor()
	r.resume("go")
	eventually(t, "the task to write with nobody reading", func() bool {
		_, err := os.Stat(filepath.Join(r.AllocDir, "written"))
		return err == nil
	})
	code, err := n.Exec(t.Context(), r.h, driver.Command{Args: []string{"/bin/true"}, Stdout: io.Discard, Stderr: io.Discard})
	must(t, err)
	equal(t, "a command's code", code, 0)
	r.resume("end")
	exit := r.wait()
	equal(t, "exit", exit, driver.Exit{Code: 5, At: exit.At})
	equal(t, "output", r.log("stdout"), "before\nbetween\nafter\n")
}

func environmentIsNotOnDisk(t *testing.T, n *node) {
	task := n.task("echo started; " + pause("never"))
	task.Env["PASSWORD"] = "hunter2"
	r := n.start(task)
	r.awaitLine("started")
	record, err := os.ReadFile(filepath.Join(n.supervisorDir(), "tasks", r.ID))
	must(t, err)
	equal(t, "whether the record has the password", strings.Contains(string(record), "hunter2"), false)

	n.killSupervisor()
	var stdout strings.Builder
	_, err = n.Exec(t.Context(), r.h, driver.Command{Args: []string{"sh", "-c", "echo $PASSWORD"}, Stdout: &stdout, Stderr: io.Discard})
	must(t, err)
	equal(t, "what a command gets from the next supervisor", stdout.String(), "hunter2\n")
}

func endsWithNobodyWatching(t *testing.T, n *node) {
	mark := newMark()
	r := n.start(n.task("(exec sleep " + mark + ") & " + pause("go") + "echo done; kill $!; wait; exit 0"))
	eventually(t, "the task to start", func() bool { return sleepers(mark) == 1 })
	n.set.Close()
	n.killSupervisor()
	r.resume("go")
	eventually(t, "the task to end", func() bool { return sleepers(mark) == 0 })

	n.open()
	must(t, n.Recover(t.Context(), r.h))
	exit := r.wait()
	equal(t, "exit", exit, driver.Exit{At: exit.At})
	equal(t, "output", r.log("stdout"), "done\n")
}

// orphans are stopped whether the client lost only its database, or the drivers' folders too.
func orphans(t *testing.T, n *node) {
	neighbour := newNode(t, n.name, nil)
	foreign := neighbour.start(neighbour.task(pause("never")))
	for _, wiped := range []bool{false, true} {
		mark := newMark()
		task := n.task(`trap 'sleep 0.2; echo $NAME >$SHARED/saved; exit' USR1 INT TERM; trap 'NAME=own; kill -USR1 $$' USR2; ` +
			`NAME=default; (trap '' INT TERM; exec setsid sleep ` + mark + `) & ` + pause("never"))
		task.KillSignal, task.KillTimeout = "SIGUSR2", patience
		orphan, kept := n.start(task), n.start(n.task(pause("never")))
		eventually(t, "the task to start", func() bool { return sleepers(mark) == 1 })
		known := drivers.Known{Runs: map[string]bool{kept.ID: true}, AllocDir: filepath.Join(n.config.DataDir, "alloc"), KillTimeout: patience}
		want := "own\n"
		if wiped {
			must(t, n.Destroy(t.Context(), kept.h))
			n.killSupervisor()
			must(t, os.RemoveAll(n.config.StateDir))
			must(t, os.Mkdir(n.config.StateDir, 0o700))
			want = "default\n"
		}
		n.set.Close()
		n.open()

		must(t, n.set.StopOrphans(t.Context(), known))
		saved, _ := os.ReadFile(filepath.Join(orphan.AllocDir, "saved"))
		equal(t, "the signal that it saved its work on", string(saved), want)
		equal(t, "survivors", sleepers(mark), 0)
		equal(t, "forgotten", errors.Is(n.Recover(t.Context(), orphan.h), driver.ErrNotFound), true)
		if !wiped {
			must(t, n.Signal(t.Context(), kept.h, "SIGCONT"))
			must(t, n.Destroy(t.Context(), kept.h))
		}
		must(t, neighbour.Signal(t.Context(), foreign.h, "SIGCONT"))
	}
}

func rotation(t *testing.T, n *node) {
	task := n.task("seq 1000 1999")
	task.Logs.MaxFileBytes = 500
	n.start(task).wait()
	files, _ := filepath.Glob(filepath.Join(task.Logs.Dir, "main.stdout.*"))
	var kept []string
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		kept = append(kept, filepath.Base(file)+" "+string(text[:4])+" "+string(text[len(text)-5:len(text)-1]))
	}
	equal(t, "files", kept, []string{"main.stdout.7 1700 1799", "main.stdout.8 1800 1899", "main.stdout.9 1900 1999"})
}

func unwritableLogs(t *testing.T, n *node) {
	task := n.task(pause("go") + "seq 30000") // more than a pipe holds
	task.Logs.MaxFileBytes = 500
	r := n.start(task)
	must(t, os.RemoveAll(task.Logs.Dir))
	r.resume("go")
	if exit := r.wait(); !exit.Successful() || !strings.Contains(exit.OutputError, "no such file") {
		t.Errorf("exit = %+v, want a success that names why output was dropped", exit)
	}
}

func commands(t *testing.T, n *node) {
	task := n.task(pause("never"))
	task.Env["WHO"] = "task"
	r := n.start(task)
	var stdout, stderr strings.Builder
	input := strings.Repeat("0123456789", 30_000)
	code, err := n.Exec(t.Context(), r.h, driver.Command{
		Args: []string{"sh", "-c", "cat; echo $WHO >&2; exit 6"}, Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr,
	})
	must(t, err)
	equal(t, "result", []any{code, stdout.String() == input, stderr.String()}, []any{6, true, "task\n"})

	mark := newMark()
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		_, err := n.Exec(ctx, r.h, driver.Command{Args: []string{"sleep", mark}, Stdout: io.Discard, Stderr: io.Discard})
		result <- err
	}()
	eventually(t, "the command to start", func() bool { return sleepers(mark) == 1 })
	cancel()
	equal(t, "cancelled", errors.Is(<-result, context.Canceled), true)
	eventually(t, "the command to be killed", func() bool { return sleepers(mark) == 0 })
}

func terminal(t *testing.T, n *node) {
	r := n.start(n.task(pause("never")))
	resize := make(chan driver.TerminalSize, 1)
	resize <- driver.TerminalSize{Height: 33, Width: 101}
	keyboard, typing := io.Pipe()
	defer typing.Close()
	go func() { _, _ = io.WriteString(typing, "typed\n") }()
	var screen strings.Builder
	code, err := n.Exec(t.Context(), r.h, driver.Command{
		Args: []string{"/bin/sh", "-c", `until [ "$(stty size)" = "33 101" ]; do sleep 0.05; done; read word; echo "got $word" >/dev/tty; exit 2`},
		TTY:  true, Stdin: keyboard, Stdout: &screen, Stderr: io.Discard, Resize: resize,
	})
	must(t, err)
	if code != 2 || !strings.Contains(screen.String(), "got typed\r\n") {
		t.Errorf("code %d, screen %q", code, screen.String())
	}
}

func statsUntilAQuietEnd(t *testing.T, n *node) {
	r := n.start(n.task("until [ -e $SHARED/go ]; do :; done"))
	eventually(t, "the task to use memory and time", func() bool {
		usage, err := n.Stats(t.Context(), r.h)
		must(t, err)
		return usage.MemoryBytes > 0 && usage.UserTime+usage.SystemTime > 0
	})
	r.resume("go")
	var err error
	for err == nil {
		_, err = n.Stats(t.Context(), r.h)
	}
	equal(t, "the end of "+err.Error(), errors.Is(err, driver.ErrNotRunning), true)
	r.wait()
	equal(t, "warnings", n.warnings.String()+n.supervisorLog(), "")
}

func failedStartLeavesNothing(t *testing.T, n *node) {
	task := n.task("")
	task.Config["command"] = "no-such-program"
	_, err := n.tryStart(task)
	failsWith(t, err, "no-such-program")
	equal(t, "for good", errors.Is(err, driver.ErrInvalid), true)
	equal(t, "unknown afterwards", errors.Is(n.Recover(t.Context(), driver.Handle{ID: task.ID}), driver.ErrNotFound), true)
	left, _ := filepath.Glob(filepath.Join(n.supervisorDir(), "*", "*"))
	equal(t, "the supervisor's files", len(left), 0)

	task.Config["comand"] = "x"
	_, err = n.tryStart(task)
	failsWith(t, err, `unknown key "comand"`)
}
