package follow

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/format/describe"
)

// Exit is [Result] for a command whose standard output is not its own. It waits in silence, and says
// on standard error why a job did not succeed.
func Exit(ctx context.Context, c *cli.Call, jobID string) error {
	job, err := untilResult(ctx, c, jobID)
	if err != nil || job.Result == model.JobSucceeded {
		return err
	}
	if job.Result != model.JobFailed {
		c.Notef("Job %s was stopped", jobID)
		return cli.Exit(1)
	}
	allocs, err := c.JobAllocs(ctx, jobID)
	if err != nil {
		return err
	}
	// Of a gang's members, the first to fail has the cause. One that was replaced was not the last word.
	slices.SortFunc(allocs, func(a, b *model.AllocListStub) int {
		return cmp.Or(cmp.Compare(b.JobVersion, a.JobVersion), cmp.Compare(a.ModifyIndex, b.ModifyIndex))
	})
	for _, a := range allocs {
		for _, task := range slices.Sorted(maps.Keys(a.TaskStates)) {
			if state := a.TaskStates[task]; state.Failed && a.NextAllocation == "" {
				c.Notef("Job %s failed%s on %s: %s", jobID, inMember(job, a), a.NodeName, describe.Cause(state))
				if exit := state.LastExit(); exit != nil && exit.Details["oom_killed"] == "true" {
					c.Notef("It ran out of memory; ask for more with -memory")
				}
				code, _ := state.ExitCode()
				return cli.Exit(cmp.Or(code&0xff, 1)) // 256 must not pass for success
			}
		}
	}
	c.Notef("Job %s failed: %s", jobID, job.StatusDescription)
	return cli.Exit(1)
}

// inMember says which index or rank an allocation has, if its group has several.
func inMember(job *model.Job, a *model.AllocListStub) string {
	if group := job.Group(a.TaskGroup); group == nil || *group.Count == 1 {
		return ""
	}
	return fmt.Sprint(" in member ", indexOf(a.Name))
}
