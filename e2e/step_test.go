//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// The job is not of the host driver, so its node's agent holds the step. testdata/slurm.sh restarts the agents under one that is.
func TestAStepOutlastsTheLossOfTheLeader(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1, harness.Config{})
	c.Submit(harness.Job{ID: "train", Type: "batch"})
	alloc := c.AwaitAllocs("train", model.ClientRunning, 1)[0]
	number := harness.Get(t, c.API.Job("train")).Number
	node, login := c.Clients[0], c.AddClient(harness.Config{})

	script := fmt.Sprintf("echo before; printf started >%s; until [ -e %s ]; do sleep 0.05; done; echo after; exit 7", node.Out("step"), node.Out("finish"))
	srun := login.Command("--jobid", fmt.Sprint(number), "-n1", "sh", "-c", script)
	srun.Args[0] = "srun"
	var output, notices strings.Builder
	srun.Stdout, srun.Stderr = &output, &notices
	harness.Must(0, srun.Start())(t)
	node.AwaitOut("step", "started")

	c.Leader().Stop(syscall.SIGKILL)
	harness.Must(0, os.WriteFile(node.Out("finish"), nil, 0o644))(t)
	_ = srun.Wait() // the exit code is checked below
	if code := srun.ProcessState.ExitCode(); code != 7 || output.String() != "before\nafter\n" {
		t.Errorf("srun exited with %d, and printed %q and %q", code, output.String(), notices.String())
	}
	steps := harness.Get(t, login.API.Progress("train").With("alloc", alloc.ID)).Runs[0].Steps
	if len(steps) != 1 || steps[0].Outcome != model.RunFailed || steps[0].ExitCode != 7 {
		t.Errorf("the steps are recorded as %+v", steps)
	}
}
