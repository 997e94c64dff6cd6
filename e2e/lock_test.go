//go:build linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestTwoContendersNeverHoldALockWhileLeadersChange(t *testing.T) {
	t.Parallel()
	const contenders = 20
	c := harness.StartCluster(t, 3, 1, harness.Config{})
	dir := t.TempDir()
	turns, gate := filepath.Join(dir, "turns"), filepath.Join(dir, "gate")
	// A holder notes its start and its end. It ends only once the gate is open, so an election falls within a turn.
	script := fmt.Sprintf(`echo "in $$" >>%[1]s; sleep 0.1; while [ ! -e %[2]s ]; do sleep 0.05; done; echo "out $$" >>%[1]s`, turns, gate)
	noted := func() []string {
		text, _ := os.ReadFile(turns) // there is none before the first turn
		return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	}
	open := func() { harness.Must(0, os.WriteFile(gate, nil, 0o644))(t) }

	var running sync.WaitGroup
	defer running.Wait()
	defer open()
	for range contenders {
		running.Go(func() {
			cmd := c.Clients[0].Command("var", "lock", "-ttl=30s", "-delay=1s", "-max-retry=60", "-shell=false", "election", "/bin/sh", "-c", script)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("a contender ended with %v: %s", err, out)
			}
		})
	}
	for round := range 3 {
		harness.Eventually(t, "a holder", func() error {
			if lines := len(noted()); lines <= round*8 {
				return fmt.Errorf("%d lines so far", lines)
			}
			return nil
		})
		if round == 1 { // this election falls among quick turns, and the others within one
			c.Leader().Restart(syscall.SIGKILL)
			continue
		}
		harness.Must(0, os.RemoveAll(gate))(t)
		c.Leader().Restart(syscall.SIGKILL)
		awaitHealthy(t, c.Leader())
		open()
	}
	running.Wait()

	lines := noted()
	if len(lines) != 2*contenders {
		t.Fatalf("%d contenders noted %q", contenders, lines)
	}
	for i := 0; i < len(lines); i += 2 {
		if holder, began := strings.CutPrefix(lines[i], "in "); !began || lines[i+1] != "out "+holder {
			t.Fatalf("two held the lock at line %d of %q", i, lines)
		}
	}
}

func TestACommandEndsWhenItsLockIsLost(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.Fails(7, "var", "lock", "election", "exit 7")

	holder := a.Command("var", "lock", "-ttl=5s", "-delay=2s", "election", "echo held >"+a.Out("held")+"; sleep 600")
	var said strings.Builder
	holder.Stderr = &said
	harness.Must(0, holder.Start())(t)
	a.AwaitOut("held", "held\n")
	if out := a.CLI("var", "lock", "-early-return", "election", "echo second holder"); strings.Contains(out, "second holder") {
		t.Error("-early-return ran the command under another's lock")
	}
	harness.Contains(t, a.Fails(1, "var", "put", "-force", "election", "a=b"), "locked")

	a.Signal(syscall.SIGSTOP)
	err := holder.Wait() // it returns once the shell's child has let go of the pipe too
	a.Signal(syscall.SIGCONT)
	harness.Contains(t, fmt.Sprint(err, said.String()), "exit status 1", "the lock was lost")
}

func TestKillingALocksHolderEndsAllItsWork(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	// The work is a grandchild, which shrugs off SIGTERM.
	holder := a.Command("var", "lock", "election", `sh -c 'trap "" TERM; echo held >`+a.Out("held")+`; sleep 600'; true`)
	output := harness.Must(holder.StdoutPipe())(t).(*os.File)
	harness.Must(0, holder.Start())(t)
	a.AwaitOut("held", "held\n")
	harness.Must(0, holder.Process.Kill())(t)
	harness.Must(0, output.SetReadDeadline(time.Now().Add(time.Minute)))(t)
	if _, err := io.ReadAll(output); err != nil { // its end means that every process has let go of the pipe
		t.Errorf("the work has outlived its lock's holder: %v", err)
	}
	_ = holder.Wait() // it reports the kill
}
