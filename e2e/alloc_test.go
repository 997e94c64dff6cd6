//go:build linux

package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestLookingIntoAnAllocation(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.Submit(harness.Job{ID: "app", Group: "network {\n port \"http\" {}\n}", Script: `
		trap 'echo hup; echo late >> local/file' HUP
		seq 30; echo oops >&2; seq 3 > local/file; echo run >> $OUT/runs
		while :; do sleep 0.05; done`})
	alloc := a.AwaitAllocs("app", model.ClientRunning, 1)[0]
	id := alloc.ID[:8]
	a.AwaitOut("runs", "run\n")
	harness.Contains(t, a.CLI("alloc", "status", "-stats", id), "Client Status = running", "http 127.0.0.1:", `Task "main" is "running"`, "/20 MHz", "Memory Stats")
	harness.Contains(t, a.CLI("alloc", "fs", id, "main/local"), "6 B", "file")
	harness.Contains(t, a.Fails(1, "alloc", "logs", id, "mian"), "its tasks are main")
	for line, want := range map[string]string{
		"logs -tail -n 2 " + id:              "29\n30\n",
		"logs -c 3 -job app":                 "30\n",
		"logs -stderr " + id + " main":       "oops\n",
		"fs -n 1 " + id + " main/local/file": "3\n",
		"fs -c 4 " + id + " main/local/file": "2\n3\n",
	} {
		harness.Eventually(t, line, func() error {
			if got := a.CLI(strings.Fields(line)...); got != want {
				return fmt.Errorf("printed %q, want %q", got, want)
			}
			return nil
		})
	}

	logs, file := lineReader(t, a.Command("logs", "-f", "-n", "1", id)), lineReader(t, a.Command("fs", "-f", "-n", "1", id, "main/local/file"))
	logs("30")
	file("3")
	a.CLI("alloc", "signal", "-s", "SIGHUP", id)
	logs("hup")
	file("late")

	a.CLI("alloc", "restart", id)
	a.AwaitOut("runs", "run\nrun\n")
	a.CLI("alloc", "stop", "-detach", id)
	a.AwaitOut("runs", "run\nrun\nrun\n")
	harness.Contains(t, a.CLI("alloc", "status", id), "Desired Status = stop", "Replacement Alloc ID")
}

// lineReader starts a command, and returns what checks its next line of output.
func lineReader(t *testing.T, cmd *exec.Cmd) func(want string) {
	lines := bufio.NewScanner(harness.Must(cmd.StdoutPipe())(t))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	return func(want string) {
		t.Helper()
		if !lines.Scan() || lines.Text() != want {
			t.Fatalf("%q printed %q, want %q", cmd.Args[1:], lines.Text(), want)
		}
	}
}

func TestExecInATask(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.Submit(harness.Job{ID: "app"})
	id := a.AwaitAllocs("app", model.ClientRunning, 1)[0].ID

	input := strings.Repeat("0123456789", 50_000)
	if r := a.Try(input, "exec", "-job", "app", "sh", "-c", `cat; echo $0 >&2; exit 5`, "-h"); r.Code != 5 || r.Stdout != input || r.Stderr != "-h\n" {
		t.Errorf("exit code %d, %d of %d bytes came back, stderr %q", r.Code, len(r.Stdout), len(input), r.Stderr)
	}
	harness.Contains(t, a.Fails(1, "exec", id, "/no/such/program"), "/no/such/program")

	cmd := a.Command("alloc", "exec", id, "sh", "-c", `until [ "$(stty size)" = "33 111" ]; do sleep 0.05; done; echo sized; cat`)
	terminal := harness.Must(pty.StartWithSize(cmd, &pty.Winsize{Rows: 33, Cols: 111}))(t)
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	harness.Contains(t, harness.Must(screen.ReadString('\n'))(t), "sized")
	harness.Must(terminal.WriteString("~."))(t)
	harness.Contains(t, harness.Must(screen.ReadString('\n'))(t), "ended from the keyboard")
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("the session ended with %v", err)
	}
}

func TestServicesAndChecks(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.Submit(harness.Job{ID: "app", Group: fmt.Sprintf(`
		network {
		  port "api" { static = %d }
		}
		service {
		  name     = "api"
		  provider = "nomad"
		  port     = "api"
		  tags     = ["v1"]
		  check {
		    name     = "open"
		    type     = "tcp"
		    interval = "1s"
		    timeout  = "1s"
		  }
		}`, a.HTTPPort)}) // something that listens
	instance := harness.Await(t, "the service", a.API.Service("api"), func(s []*model.ServiceRegistration) bool { return len(s) == 1 })[0]
	harness.Contains(t, a.CLI("service", "list"), "api default v1")
	harness.Contains(t, a.CLI("service", "info", "api"), "app "+harness.Loopback(a.HTTPPort))
	harness.Eventually(t, "the check to pass", func() error {
		if out := a.CLI("alloc", "checks", instance.AllocID); !strings.Contains(out, "success") {
			return errors.New(out)
		}
		return nil
	})
	a.CLI("service", "delete", "api", instance.ID)
}
