// Nomad is Caravan's one binary: server, node agent and command line. Under the name of one of
// Slurm's commands, it is that command, which package command/slurm runs before main.
package main

import (
	"context"
	"os"

	"github.com/caravan-scheduler/nomad/command"
	"github.com/caravan-scheduler/nomad/command/cli"
)

func main() {
	streams := cli.Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(cli.Main(context.Background(), command.All(), os.Args[1:], streams))
}
