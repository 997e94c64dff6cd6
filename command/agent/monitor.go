package agent

import (
	"context"
	"encoding/json"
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
		format := f.String("t", "", "Print each line's fields with a Go `template`, such as '{{index . \"@message\"}}'.")
		f.StringVar(&watch.NodeID, "node-id", "", "Follow this `node`.")
		f.StringVar(&watch.ServerID, "server-id", "", "Follow the server with this `name`, or \"leader\".")
		return func(ctx context.Context, c *cli.Call) error {
			watch.JSON = watch.JSON || *format != ""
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
					if err := printLogLine(c, line, *format); err != nil {
						return err
					}
				}
			}
			return nil
		}
	},
}

func printLogLine(c *cli.Call, line, format string) error {
	if format == "" {
		c.Printf("%s", strings.TrimSuffix(line, "\n"))
		return nil
	}
	var fields map[string]any
	if err := json.Unmarshal([]byte(line), &fields); err != nil {
		return err
	}
	return c.Template(format, fields)
}
