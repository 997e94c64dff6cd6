package job

import (
	"context"
	"fmt"
	"io"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
)

var inspect = cli.Command{
	Name:    "job inspect",
	Aliases: []string{"inspect"},
	Args:    "[job]",
	Summary: "Print a stored job",
	Help:    "The JSON can be given to \"job run -json\". With -json or -t and no job, it prints the list of jobs.",
	Example: "nomad job inspect web\nnomad job inspect -hcl -version 3 web",
	Setup: func(f *cli.Flags) cli.Run {
		var version *uint64
		f.Index(&version, "version", "Print this `version`, and not the current one.")
		source := f.Bool("hcl", false, "Print the file that was submitted.")
		f.Format()
		one := onJob(func(ctx context.Context, c *cli.Call, id string) error {
			job, err := jobVersion(ctx, c, id, version)
			if err != nil {
				return err
			}
			if *source {
				submission, err := c.API.JobSubmission(id, job.Version).Get(ctx)
				if err == nil {
					_, err = io.WriteString(c.Stdout, submission.Source)
				}
				return err
			}
			return c.Show(job, func() error { return c.Format(model.JobRegisterRequest{Job: job}) })
		})
		return func(ctx context.Context, c *cli.Call) error {
			if len(c.Args) == 0 && c.Formatted() {
				return view.Jobs(ctx, c, c.API.Jobs())
			}
			return one(ctx, c)
		}
	},
}

// jobVersion returns a version of a job, or for nil the current one.
func jobVersion(ctx context.Context, c *cli.Call, id string, version *uint64) (*model.Job, error) {
	if version == nil {
		return c.API.Job(id).Get(ctx)
	}
	kept, err := c.API.JobVersions(id, false).Get(ctx)
	if err != nil {
		return nil, err
	}
	i, err := versionIndex(kept.Versions, *version)
	if err != nil {
		return nil, err
	}
	return kept.Versions[i], nil
}

func versionIndex(jobs []*model.Job, version uint64) (int, error) {
	var kept []uint64
	for i, job := range jobs {
		if job.Version == version {
			return i, nil
		}
		kept = append(kept, job.Version)
	}
	return 0, fmt.Errorf("the job has no version %d; those kept are %s", version, cli.Text(kept))
}
