// Package deployment is the "nomad deployment" family.
package deployment

import (
	"context"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// Commands are the verbs of the family.
var Commands = []cli.Command{
	{Name: "deployment", Summary: "Follow and steer the roll-out of services"},
	list, Status, promote, pause, resume, fail,
}

// onDeployment makes a command whose first argument is a prefix of a deployment's ID.
func onDeployment(run func(ctx context.Context, c *cli.Call, d *model.Deployment) error) cli.Run {
	return func(ctx context.Context, c *cli.Call) error {
		d, err := c.FindDeployment(ctx, c.Arg(0))
		if err != nil {
			return err
		}
		return run(ctx, c, d)
	}
}
