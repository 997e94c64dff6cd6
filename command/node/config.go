package node

import (
	"context"
	"errors"

	"github.com/caravan-scheduler/nomad/command/cli"
)

var config = cli.Command{
	Name:    "node config",
	Aliases: []string{"client-config"},
	Args:    "[host:port...]",
	Summary: "List or replace the servers that the agent's node calls",
	Example: "nomad node config -servers\nnomad node config -update-servers 10.0.0.1:4647 10.0.0.2:4647",
	Setup: func(f *cli.Flags) cli.Run {
		list := f.Bool("servers", false, "List them.")
		update := f.Bool("update-servers", false, "Replace them with the arguments.")
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			if *list == *update || *update != (len(c.Args) > 0) {
				return errors.New("give either -servers, or -update-servers and some addresses")
			}
			if *update {
				return c.Done(c.API.SetAgentServers(ctx, c.Args), "Updated the list of servers")
			}
			return cli.List(ctx, c, c.API.AgentServers(), "No servers", "Server", func(address string) cli.Row { return cli.Row{address} })
		}
	},
}
