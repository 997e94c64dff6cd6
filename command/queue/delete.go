package queue

import (
	"context"

	"github.com/caravan-scheduler/nomad/command/cli"
)

var deleteCommand = cli.Command{
	Name:    "queue delete",
	Args:    "<name>",
	Summary: "Delete a queue, or an object of another kind",
	Help:    "A queue that has running jobs goes once they have ended. Anything else that\nis in use is refused, with the name of what uses it.",
	Example: "nomad queue delete research\nnomad queue delete -kind=flavor h100",
	Setup: func(f *cli.Flags) cli.Run {
		kind := kindFlag(f)
		return func(ctx context.Context, c *cli.Call) error {
			reply, err := c.API.DeleteQueueObject(ctx, *kind, c.Arg(0))
			printChanges(c, reply)
			return err
		}
	},
}
