package agent

import (
	"context"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var monitorCommand = cli.Command{
	Name:    "monitor",
	Summary: "Follow an agent's log",
	Help:    "Shows any level, whatever the agent's own log_level is.",
	Example: "nomad monitor -log-level debug -server-id leader",
	Setup: func(f *cli.Flags) cli.Run {
		var watch api.Monitor
		f.StringVar(&watch.Level, "log-level", "info", "The least `level` to show.")
		f.BoolVar(&watch.JSON, "json", false, "Show each line as JSON.")
		f.StringVar(&watch.NodeID, "node-id", "", "Follow this `node`.")
		f.StringVar(&watch.ServerID, "server-id", "", "Follow the server with this `name`, or \"leader\".")
		return func(ctx context.Context, c *cli.Call) error {
			if watch.NodeID != "" {
				node, err := c.FindNode(ctx, watch.NodeID)
				if err != nil {
					return err
				}
				watch.NodeID = node.ID
			}
			for frame, err := range c.API.AgentLog(ctx, watch) {
				if err != nil {
					return err
				}
				for line := range strings.Lines(string(frame.Data)) {
					c.Printf("%s", strings.TrimSuffix(line, "\n"))
				}
			}
			return nil
		}
	},
}
