package queue

import (
	"context"
	"errors"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var pendingCommand = cli.Command{
	Name:    "queue pending",
	Args:    "[queue]",
	Summary: "List the jobs that wait, in the order in which they are tried",
	Help:    "Without a name it shows each queue in which something waits. Jobs of\nnamespaces that the token cannot read keep their place, but not their name.",
	Example: "nomad queue pending research",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		f.Verbose()
		limit := f.Int("limit", 100, "Show at most this `number` of jobs from each queue.")
		return func(ctx context.Context, c *cli.Call) error {
			if *limit < 1 {
				return errors.New("-limit must be 1 or more")
			}
			names, err := queuesToShow(ctx, c)
			if err != nil {
				return err
			}
			all := []model.PendingWorkload{}
			for _, name := range names {
				line, err := c.API.PendingWorkloads(name, *limit).Get(ctx)
				if err != nil {
					return err
				}
				all = append(all, line...)
				if !c.Formatted() && len(line) > 0 {
					if len(c.Args) == 0 {
						c.Section(name)
					}
					printLine(c, line)
					if len(line) == *limit {
						c.Notef("More may be waiting; raise -limit to see them.")
					}
				}
			}
			return c.Show(all, func() error {
				if len(all) == 0 {
					c.Printf("No jobs are waiting")
				}
				return nil
			})
		}
	},
}

func queuesToShow(ctx context.Context, c *cli.Call) (names []string, _ error) {
	if len(c.Args) > 0 {
		return c.Args, nil
	}
	queues, err := c.API.QueueStatuses().Get(ctx)
	for _, q := range queues {
		if q.Pending > 0 {
			names = append(names, q.Name)
		}
	}
	return names, err
}

func printLine(c *cli.Call, line []model.PendingWorkload) {
	cli.Table(c, line, "Position|Job|Namespace|Local Queue|Priority|Queued|Requests|Expected Start|Reason", func(w model.PendingWorkload) cli.Row {
		return cli.Row{w.Position, w.JobID, w.Namespace, w.LocalQueue, w.Priority, c.Ago(w.QueuedAt.UnixNano()), w.Requests, w.ExpectedStart, w.Reason}
	})
}
