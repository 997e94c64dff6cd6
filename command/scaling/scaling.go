// Package scaling is the "nomad scaling" family.
package scaling

import (
	"context"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// Commands are the verbs of the family.
var Commands = []cli.Command{
	{Name: "scaling", Summary: "Inspect what autoscalers act on"},
	{Name: "scaling policy", Summary: "Inspect the scaling blocks of jobs"},
	list, info,
}

var list = cli.Command{
	Name:    "scaling policy list",
	Summary: "List scaling policies",
	Example: "nomad scaling policy list -job web",
	Setup: func(f *cli.Flags) cli.Run {
		job := f.String("job", "", "List only those of this `job`.")
		kind := f.String("type", "", "List only those of this `type`.")
		f.Verbose()
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			return cli.List(ctx, c, c.API.ScalingPolicies().With("job", *job).With("type", *kind), "No scaling policies", "ID|Enabled|Type|Target",
				func(p *model.ScalingPolicy) cli.Row { return cli.Row{c.ID(p.ID), p.Enabled, p.Type, p.Target} })
		}
	},
}

var info = cli.Command{
	Name:    "scaling policy info",
	Args:    "<policy-id>",
	Summary: "Show a scaling policy",
	Example: "nomad scaling policy info 31a5",
	Setup: func(f *cli.Flags) cli.Run {
		f.Verbose()
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			p, err := cli.Find(ctx, "scaling policy", c.Arg(0), c.Anywhere().ScalingPolicies(),
				func(p *model.ScalingPolicy) (string, string) { return p.ID, cli.Text(p.Target) })
			if err == nil {
				p, err = c.API.InNamespace(p.Target[model.TargetNamespace]).ScalingPolicy(p.ID).Get(ctx)
			}
			if err != nil {
				return err
			}
			return c.Show(p, func() error {
				c.Fields("ID", c.ID(p.ID), "Enabled", p.Enabled, "Type", p.Type, "Target", p.Target, "Min", p.Min, "Max", p.Max)
				if len(p.Policy) == 0 {
					return nil
				}
				c.Section("Policy")
				return c.Format(p.Policy)
			})
		}
	},
}
