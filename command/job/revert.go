package job

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/follow"
)

var revert = cli.Command{
	Name:    "job revert",
	Args:    "<job> <version>",
	Summary: "Submit an earlier version of a job again",
	Example: "nomad job revert web 3",
	Setup: func(f *cli.Flags) cli.Run {
		followEval := follow.Flags(f)
		vaultToken := f.String("vault-token", "", "The `secret` of a Vault token that has the version's policies (VAULT_TOKEN).")
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			version, err := strconv.ParseUint(c.Arg(1), 10, 64)
			if err != nil {
				return fmt.Errorf("the version %q is not a whole number; \"nomad job history\" lists them", c.Arg(1))
			}
			reply, err := c.API.RevertJob(ctx, id, model.JobRevertRequest{JobVersion: version, VaultToken: cmp.Or(*vaultToken, os.Getenv("VAULT_TOKEN"))})
			if err != nil {
				return err
			}
			c.Printf("Reverting job %q to version %d", id, version)
			c.Warn(reply.Warnings)
			return followEval(ctx, c, reply.EvalID)
		})
	},
}
