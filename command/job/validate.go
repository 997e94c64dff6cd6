package job

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/jobspec/connect"
)

var validate = cli.Command{
	Name:    "job validate",
	Aliases: []string{"validate"},
	Args:    "<file>",
	Summary: "Check a job file",
	Help:    fileHelp + "\n\nThe agent checks it if one answers. Otherwise it is checked here.",
	Example: "nomad job validate web.nomad.hcl",
	Setup: func(f *cli.Flags) cli.Run {
		file := fileFlags(f)
		return func(ctx context.Context, c *cli.Call) error {
			job, _, err := file.read(c)
			if err != nil {
				return err
			}
			file.addTokens(job)
			reply, err := c.API.ValidateJob(ctx, job)
			if _, unreachable := errors.AsType[*url.Error](err); unreachable {
				c.Notef("No agent answers at %s, so the job was checked without one.", c.API.Address())
				reply, err = validateHere(job)
			}
			c.Warn(reply.Warnings)
			if err != nil {
				return err
			}
			if reply.Error != "" {
				return errors.New(reply.Error)
			}
			c.Printf("%s", cli.Green("Job validation successful"))
			return nil
		}
	},
}

func validateHere(job *model.Job) (model.JobValidateResponse, error) {
	jobspec.SetDefaults(job)
	connect.Expand(job)
	warnings, err := jobspec.Validate(job)
	for _, field := range jobspec.Unsupported(job) {
		warnings = append(warnings, "not supported, and refused at submission: "+field)
	}
	return model.JobValidateResponse{Warnings: strings.Join(warnings, "\n")}, err
}
