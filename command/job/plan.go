package job

import (
	"context"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
)

var plan = cli.Command{
	Name:    "job plan",
	Aliases: []string{"plan"},
	Args:    "<file>",
	Summary: "Show what submitting a job would change",
	Help: fileHelp + `

The exit code is 0 if no allocation would be created or destroyed, 1 if some
would, and 255 after an error. A mistake in a task's config is only a warning
here, although "job validate" and "job run" refuse the job for it.`,
	Example:     "nomad job plan web.nomad.hcl",
	FailureCode: 255,
	Setup: func(f *cli.Flags) cli.Run {
		file := fileFlags(f)
		diff := f.Bool("diff", true, "Show how the job differs from the stored one.")
		f.Verbose()
		f.FormatAs("json-output")
		return func(ctx context.Context, c *cli.Call) error {
			job, _, err := file.read(c)
			if err != nil {
				return err
			}
			file.addTokens(job)
			reply, err := c.API.PlanJob(ctx, job, *diff)
			if err != nil {
				return err
			}
			if err := c.Show(reply, func() error { return printPlan(c, reply, file) }); err != nil {
				return err
			}
			for _, u := range model.Value(reply.Annotations).DesiredTGUpdates {
				if u.Place+u.Stop+u.Migrate+u.DestructiveUpdate+u.Canary > 0 {
					return cli.Exit(1)
				}
			}
			return nil
		}
	},
}

func printPlan(c *cli.Call, reply model.JobPlanResponse, file *file) error {
	if reply.Diff != nil {
		printDiff(c, reply.Diff, c.Verbose)
		c.Printf("")
	}
	printDryRun(c, reply)
	c.Warn(reply.Warnings)
	c.Printf("\nJob Modify Index: %d\nTo submit it only if nobody has changed the job since:\n", reply.JobModifyIndex)
	c.Printf("nomad job run -check-index %d %s", reply.JobModifyIndex, file.arguments(c))
	return nil
}

func printDryRun(c *cli.Call, reply model.JobPlanResponse) {
	c.Printf("%s", cli.Bold("Scheduler dry-run:"))
	if len(reply.FailedTGAllocs) == 0 {
		c.Printf("%s", cli.Green("- All tasks successfully allocated."))
	}
	view.Failures(c, reply.FailedTGAllocs)
	if !reply.NextPeriodicLaunch.IsZero() {
		c.Printf("- The next launch would be at %s.", launchText(reply.NextPeriodicLaunch))
	}
	if victims := model.Value(reply.Annotations).PreemptedAllocs; len(victims) > 0 {
		c.Section("Preemptions")
		cli.Table(c, victims, "Alloc ID|Namespace|Job ID|Task Group", func(a *model.AllocListStub) cli.Row {
			return cli.Row{c.ID(a.ID), a.Namespace, a.JobID, a.TaskGroup}
		})
	}
}
