// Package job is the "nomad job" family.
package job

import (
	"context"

	"github.com/caravan-scheduler/nomad/command/cli"
)

// Commands are the verbs of the family.
var Commands = []cli.Command{
	{Name: "job", Summary: "Run, inspect and stop jobs"},
	initCommand, validate, plan, run, Status, inspect, stop, restart, why, finished,
	allocs, deployments, history, revert, promote, evaluate,
	scale, scalingEvents, dispatch, suspend, resume,
	{Name: "job periodic", Summary: "Act on periodic jobs"},
	periodicForce,
}

// onJob makes a command whose first argument is a prefix of a job's ID.
func onJob(run func(ctx context.Context, c *cli.Call, id string) error) cli.Run {
	return func(ctx context.Context, c *cli.Call) error {
		id, err := c.FindJob(ctx, c.Arg(0))
		if err != nil {
			return err
		}
		return run(ctx, c, id)
	}
}
