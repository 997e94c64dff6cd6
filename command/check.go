package command

import (
	"context"
	"fmt"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var checkCommand = cli.Command{
	Name:        "check",
	Summary:     "Tell by the exit code whether an agent is well",
	Help:        "As for Nagios, the code is 0 if it is, and 2 if it does not answer, is out of touch or knows too few servers.",
	Example:     "nomad check -min-peers 2",
	FailureCode: 2,
	Setup: func(f *cli.Flags) cli.Run {
		peers := f.Int("min-peers", 0, "The `number` of other servers that a server must have in Raft.")
		servers := f.Int("min-servers", 1, "The `number` of servers that a client must know.")
		return func(ctx context.Context, c *cli.Call) error {
			health, err := api.NewQuery[model.AgentHealth](c.API, api.V1("agent", "health")).Get(ctx)
			if err != nil {
				return err
			}
			list, least := c.API.AgentServers(), *servers
			if health.Server != nil {
				list, least = api.NewQuery[[]string](c.API, api.V1("status", "peers")).Stale(), *peers+1
			}
			known, err := list.Get(ctx)
			if err == nil && len(known) < least {
				err = fmt.Errorf("the agent knows %d servers, and should know %d", len(known), least)
			}
			return err
		}
	},
}
