package job

import (
	"context"
	"fmt"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/follow"
)

var promote = cli.Command{
	Name:    "job promote",
	Args:    "<job>",
	Summary: "Promote the canaries of a job's latest deployment",
	Example: "nomad job promote web",
	Setup: func(f *cli.Flags) cli.Run {
		groups := f.Strings("group", "Promote only this `group`.")
		followEval := follow.Flags(f)
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			d, err := c.API.LatestDeployment(id).Get(ctx)
			if err != nil {
				return err
			}
			if d == nil {
				return fmt.Errorf("job %q has no deployment to promote", id)
			}
			reply, err := c.API.PromoteDeployment(ctx, d.ID, *groups...)
			if err != nil {
				return err
			}
			return followEval(ctx, c, reply.EvalID)
		})
	},
}
