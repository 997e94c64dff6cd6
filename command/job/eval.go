package job

import (
	"context"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/follow"
)

var evaluate = cli.Command{
	Name:    "job eval",
	Args:    "<job>",
	Summary: "Have the scheduler look at a job again",
	Example: "nomad job eval -force-reschedule web",
	Setup: func(f *cli.Flags) cli.Run {
		force := f.Bool("force-reschedule", false, "Replace failed allocations now, whatever the reschedule block says.")
		followEval := follow.Flags(f)
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			reply, err := c.API.EvaluateJob(ctx, id, *force)
			if err != nil {
				return err
			}
			return followEval(ctx, c, reply.EvalID)
		})
	},
}
