package command

import (
	"context"
	"errors"
	"io"

	"github.com/caravan-scheduler/nomad/command/cli"
)

var operatorMetrics = cli.Command{
	Name:    "operator metrics",
	Summary: "Print an agent's metrics",
	Help:    "Those of jobs, queues and scheduling come only from the leader.",
	Example: "nomad operator metrics -format prometheus",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		format := f.Choice("format", "What to print", "json", "prometheus")
		pretty := f.Bool("pretty", false, "The same as -json.")
		return func(ctx context.Context, c *cli.Call) error {
			if *format != "prometheus" {
				metrics, err := c.API.Metrics().Get(ctx)
				if err != nil {
					return err
				}
				return c.Format(metrics)
			} else if c.Formatted() || *pretty {
				return errors.New("-json, -pretty and -t do not apply to -format prometheus")
			}
			text, err := c.API.PrometheusMetrics(ctx)
			if err != nil {
				return err
			}
			defer text.Close()
			_, err = io.Copy(c.Stdout, text)
			return err
		}
	},
}
