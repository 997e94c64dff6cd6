package deployment

import (
	"context"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/follow"
)

var promote = cli.Command{
	Name:    "deployment promote",
	Args:    "<deployment>",
	Summary: "Promote a deployment's canaries, so that the rest is replaced",
	Example: "nomad deployment promote 5c1e",
	Setup: func(f *cli.Flags) cli.Run {
		groups := f.Strings("group", "Promote only this `group`.")
		followEval := follow.Flags(f)
		return onDeployment(func(ctx context.Context, c *cli.Call, d *model.Deployment) error {
			reply, err := c.API.PromoteDeployment(ctx, d.ID, *groups...)
			if err != nil {
				return err
			}
			c.Printf("Deployment %s promoted", c.ID(d.ID))
			return followEval(ctx, c, reply.EvalID)
		})
	},
}

var pause = cli.Command{
	Name:    "deployment pause",
	Args:    "<deployment>",
	Summary: "Stop a deployment from replacing any more allocations",
	Example: "nomad deployment pause 5c1e",
	Setup: func(f *cli.Flags) cli.Run {
		f.Verbose()
		return onDeployment(func(ctx context.Context, c *cli.Call, d *model.Deployment) error {
			_, err := c.API.PauseDeployment(ctx, d.ID, true)
			return c.Done(err, "Deployment %s paused", c.ID(d.ID))
		})
	},
}

var resume = cli.Command{
	Name:    "deployment resume",
	Args:    "<deployment>",
	Summary: "Let a paused deployment go on",
	Example: "nomad deployment resume 5c1e",
	Setup: func(f *cli.Flags) cli.Run {
		followEval := follow.Flags(f)
		return onDeployment(func(ctx context.Context, c *cli.Call, d *model.Deployment) error {
			reply, err := c.API.PauseDeployment(ctx, d.ID, false)
			if err != nil {
				return err
			}
			c.Printf("Deployment %s resumed", c.ID(d.ID))
			return followEval(ctx, c, reply.EvalID)
		})
	},
}

var fail = cli.Command{
	Name:    "deployment fail",
	Args:    "<deployment>",
	Summary: "Fail a deployment, and revert its job if auto_revert is set",
	Example: "nomad deployment fail 5c1e",
	Setup: func(f *cli.Flags) cli.Run {
		followEval := follow.Flags(f)
		return onDeployment(func(ctx context.Context, c *cli.Call, d *model.Deployment) error {
			reply, err := c.API.FailDeployment(ctx, d.ID)
			if err != nil {
				return err
			}
			c.Printf("Deployment %s failed", c.ID(d.ID))
			if reply.RevertedJobVersion == nil {
				return nil // to follow it would be to report the failure that was asked for
			}
			c.Printf("Reverting job %q to version %d", d.JobID, *reply.RevertedJobVersion)
			return followEval(ctx, c, reply.EvalID)
		})
	},
}
