package eval

import (
	"context"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/follow"
	"github.com/caravan-scheduler/nomad/command/view"
)

// Status is "eval status".
var Status = cli.Command{
	Name:    "eval status",
	Aliases: []string{"eval-status"},
	Args:    "[evaluation]",
	Summary: "Show an evaluation, and why it could not place work",
	Example: "nomad eval status 8f02",
	Setup: func(f *cli.Flags) cli.Run {
		monitor := f.Bool("monitor", false, "Follow it as \"job run\" does.")
		f.Verbose()
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			if len(c.Args) == 0 && !*monitor {
				return printList(ctx, c, c.API.Evals())
			}
			e, err := c.FindEval(ctx, c.Arg(0))
			if err != nil {
				return err
			}
			if *monitor {
				return follow.Eval(ctx, c, e.ID)
			}
			return c.Show(e, func() error {
				c.Fields(
					"ID", c.ID(e.ID),
					"Created", c.Ago(e.CreateTime),
					"Modified", c.Ago(e.ModifyTime),
					"Status", cli.Status(e.Status),
					"Status Description", cli.Optional(e.StatusDescription),
					"Type", e.Type,
					"Triggered By", e.TriggeredBy,
					"Job ID", e.JobID,
					"Namespace", e.Namespace,
					"Node ID", cli.Optional(c.ID(e.NodeID)),
					"Deployment ID", cli.Optional(c.ID(e.DeploymentID)),
					"Priority", e.Priority,
					"Wait Until", cli.Optional(e.WaitUntil),
					"Previous Eval", cli.Optional(c.ID(e.PreviousEval)),
					"Blocked Eval", cli.Optional(c.ID(e.BlockedEval)),
					"Placement Failures", len(e.FailedTGAllocs) > 0,
				)
				if len(e.FailedTGAllocs) > 0 {
					c.Section("Failed Placements")
					view.Failures(c, e.FailedTGAllocs)
				}
				return nil
			})
		}
	},
}
