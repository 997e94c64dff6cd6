package job

import (
	"context"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
)

var allocs = cli.Command{
	Name:    "job allocs",
	Args:    "<job>",
	Summary: "List a job's allocations",
	Example: "nomad job allocs -t '{{range .}}{{.ID}} {{end}}' web",
	Setup: func(f *cli.Flags) cli.Run {
		all := f.Bool("all", false, "Also list those of a purged job of the same ID.")
		f.Verbose()
		f.Format()
		f.Paging()
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			if err := c.FollowJob(ctx, id); err != nil {
				return err
			}
			return cli.List(ctx, c, c.API.JobAllocs(id).With("all", *all), "No allocations placed", view.AllocHeader,
				func(a *model.AllocListStub) cli.Row { return view.AllocRow(c, a) })
		})
	},
}
