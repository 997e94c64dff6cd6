package job

import (
	"context"
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
	"github.com/caravan-scheduler/nomad/internal/format/describe"
)

var why = cli.Command{
	Name:    "job why",
	Args:    "<job>",
	Summary: "Explain what a job is waiting for",
	Help:    "It gives the job's place in line, which rule removed how many nodes, by how much\nthe closest node falls short, and who holds the room.",
	Example: "nomad job why train",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			why, err := c.API.Why(id).Get(ctx)
			if err != nil {
				return err
			}
			return c.Show(why, func() error {
				printWhy(c, why)
				return nil
			})
		})
	},
}

func printWhy(c *cli.Call, why *model.Why) {
	verdict := cli.Green("is not waiting")
	if why.Waiting {
		verdict = cli.Yellow("is waiting")
	}
	c.Printf("Job %q %s.\n%s", why.JobID, verdict, why.Reason)
	for _, detail := range why.Details {
		c.Printf("  * %s", detail)
	}
	if why.Position > 0 {
		c.Printf("Place in line: %d of %d", why.Position, why.InLine)
	}
	if !why.ExpectedStart.IsZero() {
		c.Printf("Expected start: by %s", cli.Text(why.ExpectedStart))
	}
	for _, g := range why.Groups {
		c.Section(fmt.Sprintf("Task group %q: %s waiting", g.Name, view.Count(g.Waiting, "allocation")))
		view.Metrics(c, g.Nodes)
		if len(g.Shortfalls) > 0 {
			c.Printf("\nThe node that comes closest is %s:", g.ClosestNode)
			cli.Table(c, g.Shortfalls, "Resource|Needed|Free|Short By", func(s model.Shortfall) cli.Row {
				return cli.Row{s.Resource, s.Need, s.Free, s.Need - s.Free}
			})
		}
		if g.TooLarge {
			c.Printf("\n%s", describe.TooLarge(g))
		}
		if len(g.Holders) > 0 {
			c.Printf("\nThe room is held by:")
			cli.Table(c, g.Holders, "Job ID|Namespace|Priority|Allocations|CPU|Memory|Devices", func(h model.Holder) cli.Row {
				return cli.Row{h.JobID, h.Namespace, h.Priority, h.Allocations, fmt.Sprint(h.CPU, " MHz"), view.MiB(h.MemoryMB), h.Devices}
			})
		}
	}
}
