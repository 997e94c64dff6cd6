package job

import (
	"context"
	"errors"
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// fetchRemote fills in what only the worker region knows. The rest is worth showing
// without it, so a failure is a warning.
func (s *status) fetchRemote(ctx context.Context, c *cli.Call, allAllocs bool) {
	ctx, cancel := context.WithTimeout(ctx, cli.RegionPatience)
	defer cancel()
	worker := c.API.InRegion(s.Remote.Region)
	var w *model.Workload
	err := errors.Join(
		into(ctx, &s.Allocations, worker.JobAllocs(s.ID).With("all", allAllocs))(),
		into(ctx, &s.LatestDeployment, worker.LatestDeployment(s.ID))(),
	)
	if err != nil {
		c.Warn(fmt.Sprintf("region %q has the job's allocations, and did not list them: %v", s.Remote.Region, err))
	} else if s.Gang != nil && into(ctx, &w, worker.Workload(s.ID))() == nil {
		s.GangStatus = w.Gang
	}
}

// runsIn names the region that a job was sent to, if it was.
func runsIn(run *model.RemoteRun) string {
	switch {
	case run == nil || run.Region == "":
		return ""
	case run.Live() && !run.UnreachableSince.IsZero():
		return fmt.Sprintf("%s (out of reach since %s)", run.Region, cli.Text(run.UnreachableSince))
	}
	return run.Region
}

func printRemoteEvents(c *cli.Call, events []model.RemoteEvent) {
	if len(events) > 0 {
		c.Section("Dispatch Events")
		cli.Table(c, events, "Time|Generation|Region|Description", func(e model.RemoteEvent) cli.Row {
			return cli.Row{e.Time, e.Generation, e.Region, e.Message}
		})
	}
}
