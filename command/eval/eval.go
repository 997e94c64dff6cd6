// Package eval is the "nomad eval" family.
package eval

import (
	"context"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
)

// Commands are the verbs of the family.
var Commands = []cli.Command{
	{Name: "eval", Summary: "Inspect the scheduler's evaluations"},
	list, Status, remove,
}

var list = cli.Command{
	Name:    "eval list",
	Summary: "List evaluations",
	Example: "nomad eval list -job web -status blocked",
	Setup: func(f *cli.Flags) cli.Run {
		job := f.String("job", "", "List only those of this `job`.")
		status := f.String("status", "", "List only those with this `status`.")
		f.Verbose()
		f.Format()
		f.Paging()
		return func(ctx context.Context, c *cli.Call) error {
			return printList(ctx, c, c.API.Evals().With("job", *job).With("status", *status))
		}
	},
}

func printList(ctx context.Context, c *cli.Call, evals api.Query[[]*model.Evaluation]) error {
	return cli.List(ctx, c, evals, "No evaluations", view.EvalHeader, func(e *model.Evaluation) cli.Row { return view.EvalRow(c, e) })
}
