package node

import (
	"context"
	"errors"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var health = cli.Command{
	Name:    "node health",
	Args:    "<node> [resource] [state]",
	Summary: "Show or set the health of a node's resources",
	Help: `A resource is cpu, memory, disk, or a device as jobs name it. Its state concerns
only the work that asks for it: prefer-avoid sends new work elsewhere if it can
go, avoid takes none, and evict also moves what runs. healthy withdraws your
verdict, and leaves that of a device plugin.`,
	Example: "nomad node health gpu-7\nnomad node health -reason \"XID 79\" gpu-7 nvidia/gpu evict",
	Setup: func(f *cli.Flags) cli.Run {
		reason := f.String("reason", "", "Say why, for the events of the jobs that must move.")
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			if len(c.Args) == 2 || len(c.Args) == 1 && *reason != "" {
				return errors.New("give a resource and a state: healthy, prefer-avoid, avoid or evict")
			}
			stub, err := c.FindNode(ctx, c.Arg(0))
			if err == nil && len(c.Args) > 1 {
				_, err = c.API.SetNodeHealth(ctx, stub.ID, model.ResourceHealth{Resource: c.Arg(1), State: model.HealthState(c.Arg(2)), Reason: *reason})
			}
			if err != nil {
				return err
			}
			n, err := c.API.Node(stub.ID).Get(ctx)
			if err != nil {
				return err
			}
			problems := n.HealthProblems()
			return c.Show(problems, func() error {
				if len(problems) == 0 {
					c.Printf("Node %s is healthy", n.Name)
				} else {
					printHealthProblems(c, problems)
				}
				return nil
			})
		}
	},
}

func printHealthProblems(c *cli.Call, problems []model.HealthProblem) {
	cli.Table(c, problems, "Resource|State|Source|Since|Reason", func(a model.HealthProblem) cli.Row {
		return cli.Row{a.Resource, a.State, a.Source, a.UpdatedAt, a.Reason}
	})
}
