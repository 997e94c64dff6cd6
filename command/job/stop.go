package job

import (
	"context"
	"errors"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/follow"
)

var stop = cli.Command{
	Name:    "job stop",
	Aliases: []string{"stop"},
	Args:    "<job>...",
	Summary: "Stop jobs",
	Help:    "A job that is named by a prefix is stopped only after a question.",
	Example: "nomad job stop web\nnomad job stop -purge web worker",
	Setup: func(f *cli.Flags) cli.Run {
		var options api.StopOptions
		f.BoolVar(&options.Purge, "purge", false, "Also forget the job now, and not at the next garbage collection.")
		f.BoolVar(&options.NoShutdownDelay, "no-shutdown-delay", false, "Skip the shutdown_delay of its groups and tasks.")
		f.IntVar(&options.EvalPriority, "eval-priority", 0, "The `priority` of the evaluation, if not the job's.")
		yes := f.Bool("yes", false, "Ask no question.")
		followEval := follow.Flags(f)
		stopOne := func(ctx context.Context, c cli.Call, prefix string) error {
			id, err := c.FindJob(ctx, prefix)
			if err == nil && id != prefix && !*yes {
				err = c.Confirm("Stop job %q?", id)
			}
			if err != nil {
				return err
			}
			reply, err := c.API.StopJob(ctx, id, options)
			if err != nil {
				return err
			}
			c.Printf("Stopping job %q", id)
			return followEval(ctx, &c, reply.EvalID)
		}
		return func(ctx context.Context, c *cli.Call) error {
			var errs []error
			for _, prefix := range c.Args {
				errs = append(errs, stopOne(ctx, *c, prefix)) // a copy, since each job has its own namespace
			}
			return errors.Join(errs...)
		}
	},
}
