package queue

import (
	"context"
	"errors"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var inspectCommand = cli.Command{
	Name:    "queue inspect",
	Args:    "[name]",
	Summary: "Print a queue or another object as it was applied",
	Help:    `Without a name it prints every object and the settings, as "queue apply" reads them.`,
	Example: "nomad queue inspect -kind=cohort lab\nnomad queue inspect > queues.json",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		kind := kindFlag(f)
		return func(ctx context.Context, c *cli.Call) error {
			route := api.V1(strings.ReplaceAll(string(*kind), "_", "-"), c.Arg(0))
			if len(c.Args) == 0 && c.Given("kind") {
				return errors.New(`-kind needs a name; "queue list -json" prints all of one kind`)
			} else if len(c.Args) == 0 {
				route = api.V1("queue-set")
			}
			object, err := api.NewQuery[any](c.API, route).Get(ctx)
			if err != nil {
				return err
			}
			return c.Format(object)
		}
	},
}
