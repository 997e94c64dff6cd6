// Nomad is Caravan's one binary: server, node agent and command line. Under the name of one of
// Slurm's commands it is that command, which runs before main: see command/slurm/start.go.
package main

import (
	"context"
	"os"

	"github.com/caravan-scheduler/nomad/command"
	"github.com/caravan-scheduler/nomad/command/cli"
	_ "github.com/caravan-scheduler/nomad/command/slurm" // takes over if the program has such a name
)

func main() {
	streams := cli.Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(cli.Main(context.Background(), command.All(), os.Args[1:], streams))
}
