package slurm

import (
	"context"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/caravan-scheduler/nomad/command/cli"
)

// Scripts run these commands once for each job, and most of such a run is the initializing of packages
// that only an agent uses, such as those for Vault, Docker and gRPC. Go initializes them after this
// package, so a command that runs here, and never returns to main, starts in half the time.
func init() {
	streams := cli.Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if isShepherd(os.Args) {
		os.Exit(runShepherd(context.Background(), streams))
	}
	name := filepath.Base(os.Args[0])
	if _, isProgram := programs[name]; isProgram {
		debug.SetGCPercent(400) // a collection would take longer than the rest of most commands
		os.Exit(runProgram(context.Background(), name, os.Args[1:], streams))
	}
}
