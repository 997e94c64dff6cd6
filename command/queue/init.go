package queue

import (
	"cmp"
	"context"
	_ "embed"

	"github.com/caravan-scheduler/nomad/command/cli"
)

//go:embed queues.hcl
var example string

var initCommand = cli.Command{
	Name:    "queue init",
	Args:    "[file]",
	Summary: "Write an example queue file",
	Help:    "The file is queues.hcl unless another is named.",
	Example: "nomad queue init\nnomad queue apply queues.hcl",
	Local:   true,
	Setup: func(*cli.Flags) cli.Run {
		return func(_ context.Context, c *cli.Call) error {
			return c.CreateFile(cmp.Or(c.Arg(0), "queues.hcl"), example)
		}
	},
}
