package job

import (
	"context"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
)

var deployments = cli.Command{
	Name:    "job deployments",
	Args:    "<job>",
	Summary: "List a job's deployments",
	Example: "nomad job deployments -latest web",
	Setup: func(f *cli.Flags) cli.Run {
		latest := f.Bool("latest", false, "Show only the newest, in full.")
		all := f.Bool("all", false, "Also list those of a purged job of the same ID.")
		f.Verbose()
		f.Format()
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			if err := c.FollowJob(ctx, id); err != nil {
				return err
			}
			if !*latest {
				return cli.List(ctx, c, c.API.JobDeployments(id).With("all", *all), "No deployments", view.DeploymentHeader,
					func(d *model.Deployment) cli.Row { return view.DeploymentRow(c, d) })
			}
			d, err := c.API.LatestDeployment(id).Get(ctx)
			if err != nil {
				return err
			}
			return c.Show(d, func() error {
				if d == nil {
					c.Printf("No deployments")
				} else {
					view.Deployment(c, d)
				}
				return nil
			})
		})
	},
}
