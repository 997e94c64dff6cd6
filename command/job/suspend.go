package job

import (
	"context"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/follow"
)

var suspend = cli.Command{
	Name:    "job suspend",
	Args:    "<job>",
	Summary: "Stop a queued job or a gang, and keep it out of line",
	Help:    `Its quota is released once its members have stopped. "job resume" undoes this.`,
	Example: "nomad job suspend train",
	Setup: func(*cli.Flags) cli.Run {
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			_, err := c.API.SuspendJob(ctx, id)
			if err == nil {
				c.Printf("Job %q is suspended; any running members are stopping", id)
			}
			return err
		})
	},
}

var resume = cli.Command{
	Name:    "job resume",
	Args:    "<job>",
	Summary: "Put a suspended job back in its place in line",
	Example: "nomad job resume train",
	Setup: func(f *cli.Flags) cli.Run {
		followEval := follow.Flags(f)
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			reply, err := c.API.ResumeJob(ctx, id)
			if err != nil {
				return err
			}
			return followEval(ctx, c, reply.EvalID)
		})
	},
}
