// Package job is the "nomad job" family.
package job

import (
	"context"

	"github.com/caravan-scheduler/nomad/command/cli"
)

// Commands are the verbs of the family.
var Commands = []cli.Command{
	{Name: "job", Summary: "Run, inspect and stop jobs"},
	initCommand, validate, plan, run, Status, inspect, start, stop, stopMembers, restart, why, finished,
	logs, rerun, extend, portForward,
	allocs, deployments, history, revert, promote, evaluate,
	scale, scalingEvents, dispatch, suspend, resume,
	{Name: "job periodic", Summary: "Act on periodic jobs"},
	periodicForce,
	{Name: "job step", Summary: "Run and list commands inside a job's members"},
	stepRun, stepList, stepStop,
	{Name: "job tag", Summary: "Name versions of a job"},
	tagApply, tagUnset,
}

// onJob makes a command whose first argument is a prefix of a job's ID.
func onJob(run jobRun) cli.Run { return on((*cli.Call).FindJob, run) }

// onParent is onJob for the commands that launch children.
func onParent(run jobRun) cli.Run { return on((*cli.Call).FindParentJob, run) }

type jobRun func(ctx context.Context, c *cli.Call, id string) error

func on(find func(*cli.Call, context.Context, string) (string, error), run jobRun) cli.Run {
	return func(ctx context.Context, c *cli.Call) error {
		id, err := find(c, ctx, c.Arg(0))
		if err != nil {
			return err
		}
		return run(ctx, c, id)
	}
}
