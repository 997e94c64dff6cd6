// Nomad is Caravan's one binary: server, node agent and command line.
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
