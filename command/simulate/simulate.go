// Package simulate is "nomad operator simulate".
package simulate

import (
	"context"
	"errors"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/jobspec/kueue"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
)

// Command replays a scenario.
var Command = cli.Command{
	Name:    "operator simulate",
	Args:    "<file>",
	Summary: "Replay a queueing scenario through the scheduler, on a virtual clock",
	Example: "nomad operator simulate examples/queues/scenario.json\nnomad operator simulate -snapshot backup.snap queues.hcl",
	Local:   true,
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		var units kueue.Units
		f.Int64Var(&units.MHzPerCPU, "mhz-per-cpu", kueue.DefaultMHzPerCPU, "What one CPU of the scenario is worth")
		snapshot := f.String("snapshot", "", "Apply the queue file to the state in this `file`, and say which jobs would start or be evicted.")
		return func(ctx context.Context, c *cli.Call) error {
			if units.MHzPerCPU < 1 {
				return errors.New("-mhz-per-cpu must be at least 1")
			} else if *snapshot != "" {
				return whatIf(c, *snapshot, units)
			}
			text, err := c.ReadText(c.Args[0])
			if err != nil {
				return err
			}
			scenario, err := simulate.ReadScenario(c.Args[0], text)
			if err != nil {
				return err
			}
			states := []simulate.Settled{}
			err = scenario.Play(units, func(_ *simulate.Cluster, settled simulate.Settled) error {
				states = append(states, settled)
				return ctx.Err()
			})
			if err != nil {
				return err
			}
			return c.Show(states, func() error {
				for i, settled := range states {
					c.Printf("%d. %s", i+1, settled.Step)
					for _, event := range settled.Events {
						c.Printf("     %s", event)
					}
					c.Printf("     => %d admitted, %d pending", len(settled.Admitted), len(settled.Pending))
				}
				return nil
			})
		}
	},
}
