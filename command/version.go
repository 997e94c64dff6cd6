package command

import (
	"context"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/version"
)

var versionCommand = cli.Command{
	Name:    "version",
	Summary: "Print the version",
	Example: "nomad version",
	Local:   true,
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return func(_ context.Context, c *cli.Call) error {
			return c.Show(struct{ Version, Commit, Nomad string }{version.Number, version.Commit(), version.Nomad}, func() error {
				c.Printf("%s", version.String())
				return nil
			})
		}
	},
}
