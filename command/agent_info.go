package command

import (
	"context"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var agentInfo = cli.Command{
	Name:    "agent-info",
	Summary: "Show the agent's own statistics",
	Help:    "With -json or -t it gives all that the agent says of itself, its configuration included.",
	Example: "nomad agent-info",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			if c.Formatted() {
				self, err := api.NewQuery[map[string]any](c.API, api.V1("agent", "self")).Get(ctx)
				if err != nil {
					return err
				}
				return c.Format(self)
			}
			stats, err := c.API.AgentStats(ctx)
			for _, part := range slices.Sorted(maps.Keys(stats)) {
				c.Printf("%s", cli.Bold(part))
				for _, name := range slices.Sorted(maps.Keys(stats[part])) {
					c.Printf("  %s = %s", name, stats[part][name])
				}
			}
			return err
		}
	},
}
