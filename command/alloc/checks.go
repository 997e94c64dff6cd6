package alloc

import (
	"context"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var checks = cli.Command{
	Name:    "alloc checks",
	Args:    "<allocation>",
	Summary: "Show the latest results of an allocation's service checks",
	Example: "nomad alloc checks 0af3",
	Setup: func(f *cli.Flags) cli.Run {
		f.Verbose()
		f.Format()
		return onAlloc(func(ctx context.Context, c *cli.Call, a *model.Allocation) error {
			results, err := c.API.AllocChecks(a.ID).Get(ctx)
			if err != nil {
				return err
			}
			return c.Show(results, func() error {
				if len(results) == 0 {
					c.Printf("No checks")
					return nil
				}
				cli.MapTable(c, results, "ID|Service|Task|Name|Mode|Status|Checked|Output", func(id string, r *model.CheckResult) cli.Row {
					return cli.Row{c.ID(id), r.Service, r.Task, r.Check, r.Mode, cli.Status(r.Status), c.Ago(r.Timestamp * int64(time.Second)), r.Output}
				})
				return nil
			})
		})
	},
}
