//go:build linux

package drivers_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/drivers"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func TestRawExecContract(t *testing.T) { testContract(t, "raw_exec", nil) }

// This is how an agent without root runs.
func TestRawExecContractWithoutCgroups(t *testing.T) {
	testContract(t, "raw_exec", object{"no_cgroups": true})
}

func TestRawExecIsOffUntilEnabled(t *testing.T) {
	n := newNode(t, "raw_exec", nil, func(c *drivers.Config) { c.Dev = false })
	equal(t, "detected", n.Fingerprint(t.Context()).Detected, false)
	_, err := n.tryStart(n.task("true"))
	failsWith(t, err, "enabled = true")

	older := newNode(t, "raw_exec", nil, func(c *drivers.Config) { c.Dev, c.Options["driver.raw_exec.enable"] = false, "1" })
	equal(t, "detected through the older option", older.Fingerprint(t.Context()).Detected, true)
}

func TestRawExecRunsADownloadedProgram(t *testing.T) {
	n := newNode(t, "raw_exec", nil)
	task := n.task("")
	task.Config = object{"command": "tool"}
	must(t, os.WriteFile(filepath.Join(task.Dir, "local", "tool"), []byte("#!/bin/sh\npwd -P\n"), 0o644))
	dir, err := filepath.EvalSymlinks(task.Dir)
	must(t, err)
	equal(t, "working folder", n.output(task), dir)
}

func TestTasksInheritNothingOfTheSupervisor(t *testing.T) {
	t.Setenv("AGENT_SECRET", "x")
	n := newNode(t, "raw_exec", nil)
	// The last seven digits are signals 1 to 28. The C library keeps 32 and 33 for itself, and
	// leaves them ignored in whatever it spawns, as make does.
	out := n.output(n.task(`echo "[$AGENT_SECRET$CARAVAN_PLUGIN]"; ls /proc/self/fd; grep SigIgn /proc/$$/status | tail -c 8`))
	equal(t, "variables, descriptors and ignored signals", strings.Fields(out), []string{"[]", "0", "1", "2", "3" /* that of ls */, "0000000"})
}

func TestAStrangerWithTheSamePIDIsLeftAlone(t *testing.T) {
	n := newNode(t, "raw_exec", object{"no_cgroups": true})
	mark := newMark()
	stranger := newNode(t, "raw_exec", nil)
	stranger.start(stranger.task("exec sleep " + mark))
	eventually(t, "the stranger to start", func() bool { return sleepers(mark) == 1 })

	// Its record, with another start time, is what a reused pid looks like.
	records, _ := filepath.Glob(filepath.Join(stranger.supervisorDir(), "tasks", "*"))
	text, err := os.ReadFile(records[0])
	must(t, err)
	record := strings.NewReplacer(`"Started":`, `"Started":1,"Was":`, filepath.Base(records[0]), "old").Replace(string(text))
	must(t, os.MkdirAll(filepath.Join(n.supervisorDir(), "tasks"), 0o700))
	must(t, os.WriteFile(filepath.Join(n.supervisorDir(), "tasks", "old"), []byte(record), 0o600))
	must(t, os.WriteFile(filepath.Join(n.supervisorDir(), "tasks", "torn"), []byte(record[:40]), 0o600))

	for _, id := range []string{"old", "torn"} {
		exit, err := n.Wait(t.Context(), driver.Handle{ID: id})
		must(t, err)
		equal(t, id+" is lost", exit.Lost, true)
	}
	equal(t, "the stranger", sleepers(mark), 1)
}

// A task of the first release has no shim, so this is also how that is taken over.
func TestATaskWhoseShimWasKilledIsStillOurs(t *testing.T) {
	n := newNode(t, "raw_exec", nil)
	r := n.start(n.task("kill -9 $PPID; echo alone; " + pause("go")))
	r.awaitLine("alone")
	n.killSupervisor()
	must(t, n.Signal(t.Context(), r.h, "SIGCONT"))
	_, err := n.Exec(t.Context(), r.h, driver.Command{Args: []string{"true"}})
	failsWith(t, err, "environment is lost")
	r.resume("go")
	exit := r.wait()
	equal(t, "exit", exit, driver.Exit{Code: -1, Lost: true, At: exit.At})
}

func TestAShimOutlastsEverySignalButKill(t *testing.T) {
	n := newNode(t, "raw_exec", nil)
	exit := n.start(n.task("for signal in TERM INT HUP STOP; do kill -$signal $PPID; done; kill -USR1 $$")).wait()
	equal(t, "exit", exit, driver.Exit{Code: 138, Signal: 10, At: exit.At})
}

func TestRawExecPassesArgumentsAsTheyAre(t *testing.T) {
	n := newNode(t, "raw_exec", nil)
	task := n.task("")
	long := strings.Repeat("x", 100_000)
	task.Config["args"] = []any{"-c", `printf '[%s]' "$@" "$_NOMAD_SHIM" ${#LONG}`, "sh", "", "two\nlines", long}
	task.Env["LONG"] = long
	equal(t, "output", n.output(task), "[][two\nlines]["+long+"][][100000]")

	task = n.task("true")
	task.Env["BAD"] = "a\x00b"
	_, err := n.tryStart(task)
	failsWith(t, err, "NUL")

	task = n.task("")
	task.Config = object{"command": "/dev/null"}
	_, err = n.tryStart(task)
	failsWith(t, err, "refused by the driver: running /dev/null: permission denied")
}

// churn starts, awaits and destroys tasks, several at a time.
func churn(n *node, count int) error {
	var group errgroup.Group
	group.SetLimit(16)
	template := n.task("")
	template.Config["command"], template.Config["args"] = "/bin/true", nil
	for i := range count {
		task := *template
		task.ID = fmt.Sprint(task.ID, i)
		group.Go(func() error {
			ctx := context.Background()
			h, err := n.Start(ctx, &task, nil)
			if err != nil {
				return err
			}
			if exit, err := n.Wait(ctx, h); err != nil || !exit.Successful() {
				return fmt.Errorf("exit %+v: %w", exit, err)
			}
			return n.Destroy(ctx, h)
		})
	}
	return group.Wait()
}

func testNothingLeaks(t *testing.T, name string, count int) {
	n := newNode(t, name, nil)
	must(t, churn(n, 16))
	pid := n.supervisorPID()
	held := func() [5]int {
		count := func(pattern string) int {
			files, _ := filepath.Glob(pattern)
			return len(files)
		}
		children := 0
		stats, _ := filepath.Glob("/proc/[0-9]*/status")
		for _, file := range stats {
			if text, _ := os.ReadFile(file); strings.Contains(string(text), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
				children++
			}
		}
		return [5]int{runtime.NumGoroutine(), count("/proc/self/fd/*"), count(fmt.Sprintf("/proc/%d/fd/*", pid)), children, count(n.supervisorDir() + "/*/*")}
	}
	before := held()
	before[3], before[4] = 0, 0
	must(t, churn(n, count))
	defer func() {
		t.Logf("goroutines, descriptors, supervisor's descriptors, children, files: %v, then %v", before, held())
	}()
	eventually(t, "all to be given back", func() bool {
		for i, now := range held() {
			if now > before[i] {
				return false
			}
		}
		return true
	})
}

func TestHundredsOfTasksLeakNothing(t *testing.T) { testNothingLeaks(t, "raw_exec", 300) }

func BenchmarkRawExecTask(b *testing.B) {
	n := newNode(b, "raw_exec", nil)
	must(b, churn(n, 1))
	b.ResetTimer()
	must(b, churn(n, b.N))
}
