package job

import (
	"context"
	"fmt"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/follow"
	"github.com/caravan-scheduler/nomad/internal/pure/cron"
)

var periodicForce = cli.Command{
	Name:    "job periodic force",
	Args:    "<job>",
	Summary: "Launch a child of a periodic job now",
	Example: "nomad job periodic force backup",
	Setup: func(f *cli.Flags) cli.Run {
		wait := f.Bool("wait", false, "Follow the child to its end, and exit with its result.")
		followEval := follow.Flags(f)
		return onParent(func(ctx context.Context, c *cli.Call, id string) error {
			if *wait && c.Given("detach") {
				return errWaitDetach
			}
			reply, err := c.API.ForcePeriodic(ctx, id)
			if err != nil {
				return err
			}
			if !*wait {
				return followEval(ctx, c, reply.EvalID)
			}
			eval, err := c.API.Eval(reply.EvalID).Get(ctx)
			if err != nil {
				return err
			}
			return follow.Result(ctx, c, eval.ID, eval.JobID)
		})
	},
}

// nextLaunch says when a job with its defaults launches next, or returns "" if it will not.
func nextLaunch(job *model.Job) string {
	next := cron.NextLaunch(job, time.Now())
	if job.Stop || next.IsZero() {
		return ""
	}
	return launchText(next)
}

func launchText(at time.Time) string {
	return fmt.Sprintf("%s (in %s)", at.Format(time.RFC3339), cli.Span(time.Until(at)))
}
