package job

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var scalingEvents = cli.Command{
	Name:    "job scaling-events",
	Args:    "<job>",
	Summary: "List the latest changes to a job's counts",
	Example: "nomad job scaling-events web",
	Setup: func(f *cli.Flags) cli.Run {
		f.Verbose()
		f.Format()
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			status, err := c.API.JobScale(id).Get(ctx)
			if err != nil {
				return err
			}
			type event struct {
				Group string
				model.ScalingEvent
			}
			events := []event{}
			for name, group := range status.TaskGroups {
				for _, e := range group.Events {
					events = append(events, event{name, e})
				}
			}
			slices.SortFunc(events, func(a, b event) int { return cmp.Compare(b.Time, a.Time) })
			return c.Show(events, func() error {
				cli.Table(c, events, "Task Group|Count|Previous|Error|Eval ID|Date|Message", func(e event) cli.Row {
					return cli.Row{e.Group, e.Count, e.PreviousCount, e.Error, c.ID(model.Value(e.EvalID)), time.Unix(0, e.Time), e.Message}
				})
				return nil
			})
		})
	},
}
