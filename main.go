// Nomad is Caravan's one binary: server, node agent and command line. Under the name of one of
// Slurm's commands, it is that command.
package main

import (
	"context"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/caravan-scheduler/nomad/command"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/slurm"
)

func main() {
	streams := cli.Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if slurm.IsShepherd(os.Args) {
		os.Exit(slurm.Shepherd(context.Background(), streams))
	}
	if name := filepath.Base(os.Args[0]); slurm.IsProgram(name) {
		// Starting up fills most of the first heap. A collection would take longer than the rest of most commands.
		debug.SetGCPercent(400)
		os.Exit(slurm.Main(context.Background(), name, os.Args[1:], streams))
	}
	os.Exit(cli.Main(context.Background(), command.All(), os.Args[1:], streams))
}
