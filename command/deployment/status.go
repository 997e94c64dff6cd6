package deployment

import (
	"context"
	"errors"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/follow"
	"github.com/caravan-scheduler/nomad/command/view"
)

var list = cli.Command{
	Name:    "deployment list",
	Summary: "List deployments",
	Example: `nomad deployment list -filter 'Status == "running"'`,
	Setup: func(f *cli.Flags) cli.Run {
		f.Verbose()
		f.Format()
		f.Paging()
		return listAll
	},
}

func listAll(ctx context.Context, c *cli.Call) error {
	return cli.List(ctx, c, c.API.Deployments(), "No deployments", view.DeploymentHeader,
		func(d *model.Deployment) cli.Row { return view.DeploymentRow(c, d) })
}

// Status is "deployment status".
var Status = cli.Command{
	Name:    "deployment status",
	Args:    "[deployment]",
	Summary: "Show a deployment, or follow it",
	Example: "nomad deployment status -monitor 5c1e",
	Setup: func(f *cli.Flags) cli.Run {
		monitor := f.Bool("monitor", false, "Follow it to its end, and exit with 1 unless it succeeds.")
		pace := f.Duration("wait", 0, "With -monitor, the least `time` between updates.")
		f.Verbose()
		f.Format()
		one := onDeployment(func(ctx context.Context, c *cli.Call, d *model.Deployment) error {
			if *monitor {
				return follow.Deployment(ctx, c, d.ID, *pace)
			}
			return c.Show(d, func() error {
				view.Deployment(c, d)
				if !c.Verbose {
					return nil
				}
				allocs, err := c.API.DeploymentAllocs(d.ID).Get(ctx)
				if err == nil {
					view.Allocs(c, allocs)
				}
				return err
			})
		})
		return func(ctx context.Context, c *cli.Call) error {
			switch {
			case *monitor && c.Formatted():
				return errors.New("-monitor cannot be used with -json or -t")
			case len(c.Args) == 0 && !*monitor:
				return listAll(ctx, c)
			}
			return one(ctx, c)
		}
	},
}
