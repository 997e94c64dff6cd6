package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/follow"
	"github.com/caravan-scheduler/nomad/jobspec"
)

var run = cli.Command{
	Name:    "job run",
	Aliases: []string{"run"},
	Args:    "<file>",
	Summary: "Submit a job, or a new version of one",
	Help: fileHelp + `

It follows the job until it is placed, and a service until its deployment ends.
The exit code is 0 then, 2 if some of the job found no room, and 1 after an error
or a failed deployment. With -wait it follows a batch job to its end, and exits
with 0 if it succeeded, the code of the task that failed, or else 1.`,
	Example: "nomad job run web.nomad.hcl\nnomad job run -wait -var epochs=3 train.nomad.hcl",
	Setup: func(f *cli.Flags) cli.Run {
		var req model.JobRegisterRequest
		var checkIndex *uint64
		file, followEval := fileFlags(f), follow.Flags(f)
		output := f.Bool("output", false, "Print the job as JSON, and do not submit it.")
		wait := f.Bool("wait", false, "Follow a batch job to its end, and exit with its result.")
		owner := f.String("owner", "", "Change the job of this `user`, who can read the new version. For administrators.")
		f.Index(&checkIndex, "check-index", "Submit only if the job's modify `index` is this; 0 means that it must be new.")
		f.BoolVar(&req.PreserveCounts, "preserve-counts", false, "Keep the counts of the groups that already exist.")
		f.IntVar(&req.EvalPriority, "eval-priority", 0, "The `priority` of the evaluation, if not the job's.")
		return func(ctx context.Context, c *cli.Call) (err error) {
			if *output {
				return file.print(c)
			}
			if req.Job, req.Submission, err = file.read(c); err != nil {
				return err
			}
			if *wait {
				if err := checkWait(c, req.Job); err != nil {
					return err
				}
			}
			if *owner != "" {
				if err := nameOwner(ctx, c, req.Job, *owner); err != nil {
					return err
				}
			}
			file.addTokens(req.Job)
			req.EnforceIndex, req.JobModifyIndex = checkIndex != nil, model.Value(checkIndex)
			reply, err := c.API.RegisterJob(ctx, req)
			if err != nil {
				return err
			}
			c.Warn(reply.Warnings)
			if *wait {
				return follow.Result(ctx, c, reply.EvalID, req.Job.ID)
			}
			if reply.EvalID == "" || c.Given("detach") {
				c.Printf("Job registration successful")
			}
			jobspec.SetDefaults(req.Job)
			if next := nextLaunch(req.Job); next != "" {
				c.Printf("Next launch: %s", next)
			}
			return followEval(ctx, c, reply.EvalID)
		}
	},
}

// nameOwner says whose job is meant. The servers check that again, in case the job is purged meanwhile.
func nameOwner(ctx context.Context, c *cli.Call, job *model.Job, owner string) error {
	stored, err := c.API.Job(cmp.Or(job.ID, job.Name)).Get(ctx)
	if err != nil {
		return fmt.Errorf("-owner is for a job that exists: %w", err)
	}
	if stored.Owner != owner {
		return fmt.Errorf("job %q does not belong to %s", stored.ID, owner)
	}
	job.Owner = owner
	return nil
}

var errWaitDetach = errors.New("-wait and -detach cannot be used together")

func checkWait(c *cli.Call, job *model.Job) error {
	switch {
	case c.Given("detach"):
		return errWaitDetach
	case !job.Type.RunsOnce():
		return fmt.Errorf("-wait is for batch and sysbatch jobs; a %s job has no end", cmp.Or(job.Type, model.JobService))
	case job.IsParent():
		return errors.New("-wait cannot follow a job that only launches others; use it with \"job dispatch\" or \"job periodic force\"")
	}
	return nil
}
