package eval

import (
	"context"
	"errors"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
)

var remove = cli.Command{
	Name:    "eval delete",
	Args:    "[evaluation]",
	Summary: "Delete evaluations that the scheduler has finished with",
	Help:    "It needs a management token. To end one that is pending or blocked, stop its job.",
	Example: `nomad eval delete -filter 'JobID == "runaway"'`,
	Setup: func(f *cli.Flags) cli.Run {
		var req model.EvalDeleteRequest
		f.StringVar(&req.Filter, "filter", "", "Delete all that match an `expression`.")
		yes := f.Bool("yes", false, "Ask no question.")
		return func(ctx context.Context, c *cli.Call) error {
			switch {
			case (req.Filter == "") == (len(c.Args) == 0):
				return errors.New("give either an evaluation or -filter")
			case req.Filter == "":
				e, err := c.FindEval(ctx, c.Arg(0))
				if err != nil {
					return err
				}
				req.EvalIDs = []string{e.ID}
			case !*yes:
				matching, err := c.API.EvalCount().Filter(req.Filter).Get(ctx)
				if err == nil {
					err = c.Confirm("The filter matches %s. Delete those that are finished?", view.Count(matching.Count, "evaluation"))
				}
				if err != nil {
					return err
				}
			}
			deleted, err := c.API.DeleteEvals(ctx, req)
			return c.Done(err, "Deleted %s", view.Count(deleted, "evaluation"))
		}
	},
}
