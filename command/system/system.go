// Package system is the commands that act on the whole cluster's scheduling:
// "nomad system" and "nomad operator scheduler".
package system

import (
	"context"

	"github.com/caravan-scheduler/nomad/command/cli"
)

// Commands are the verbs of both families.
var Commands = []cli.Command{
	{Name: "system", Summary: "Run the cluster's housekeeping now"},
	gc,
	{Name: "system reconcile", Summary: "Work out derived state afresh"},
	reconcileSummaries,
	{Name: "operator scheduler", Summary: "Read and change the scheduler's settings"},
	getConfig, setConfig,
}

var gc = cli.Command{
	Name:    "system gc",
	Summary: "Collect all that has ended, however recently",
	Help:    "\"job finished\" still lists the batch jobs that are collected.",
	Example: "nomad system gc",
	Setup: func(*cli.Flags) cli.Run {
		return func(ctx context.Context, c *cli.Call) error { return c.API.CollectGarbage(ctx) }
	},
}

var reconcileSummaries = cli.Command{
	Name:    "system reconcile summaries",
	Summary: "Count every job's allocations afresh",
	Example: "nomad system reconcile summaries",
	Setup: func(*cli.Flags) cli.Run {
		return func(ctx context.Context, c *cli.Call) error { return c.API.ReconcileSummaries(ctx) }
	},
}
