package node

import (
	"context"
	"errors"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var errEnableOrDisable = errors.New("give either -enable or -disable")

var eligibility = cli.Command{
	Name:    "node eligibility",
	Args:    "[node]",
	Summary: "Open or close a node to new work, and leave what runs on it",
	Example: "nomad node eligibility -disable gpu-17",
	Setup: func(f *cli.Flags) cli.Run {
		enable := f.Bool("enable", false, "Let it take new work.")
		disable := f.Bool("disable", false, "Give it no new work.")
		return onNode(f, func(ctx context.Context, c *cli.Call, n *model.Node) error {
			if *enable == *disable {
				return errEnableOrDisable
			}
			to := model.Ineligible
			if *enable {
				to = model.Eligible
			}
			_, err := c.API.SetEligibility(ctx, n.ID, to)
			return c.Done(err, "Node %q (%s) is %s for scheduling", n.Name, c.ID(n.ID), to)
		})
	},
}
