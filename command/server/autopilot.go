package server

import (
	"context"
	"errors"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var getConfig = cli.Command{
	Name:    "operator autopilot get-config",
	Summary: "Show autopilot's settings",
	Example: "nomad operator autopilot get-config",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			config, err := c.API.AutopilotConfig().Get(ctx)
			if err != nil {
				return err
			}
			return c.Show(config, func() error {
				c.Fields(
					"CleanupDeadServers", config.CleanupDeadServers,
					"LastContactThreshold", config.LastContactThreshold.String(),
					"MaxTrailingLogs", config.MaxTrailingLogs,
					"MinQuorum", config.MinQuorum,
					"ServerStabilizationTime", config.ServerStabilizationTime.String(),
				)
				return nil
			})
		}
	},
}

var setConfig = cli.Command{
	Name:    "operator autopilot set-config",
	Summary: "Change autopilot's settings",
	Help:    "Settings that no flag names stay as they are. From then on the servers' autopilot blocks no longer apply.",
	Example: "nomad operator autopilot set-config -min-quorum 3",
	Setup: func(f *cli.Flags) cli.Run {
		var given model.AutopilotConfig
		f.BoolVar(&given.CleanupDeadServers, "cleanup-dead-servers", false, "Remove failed servers from Raft.")
		f.TextVar(&given.LastContactThreshold, "last-contact-threshold", given.LastContactThreshold, "The `duration` without the leader that makes a server unhealthy.")
		f.Uint64Var(&given.MaxTrailingLogs, "max-trailing-logs", 0, "The `number` of entries that a healthy server may lag.")
		f.UintVar(&given.MinQuorum, "min-quorum", 0, "The `number` of voters below which none is removed.")
		f.TextVar(&given.ServerStabilizationTime, "server-stabilization-time", given.ServerStabilizationTime, "The `duration` for which a new server is healthy before it votes.")
		return func(ctx context.Context, c *cli.Call) error {
			config, err := c.API.AutopilotConfig().Get(ctx)
			if err != nil {
				return err
			}
			take(c, "cleanup-dead-servers", &config.CleanupDeadServers, given.CleanupDeadServers)
			take(c, "last-contact-threshold", &config.LastContactThreshold, given.LastContactThreshold)
			take(c, "max-trailing-logs", &config.MaxTrailingLogs, given.MaxTrailingLogs)
			take(c, "min-quorum", &config.MinQuorum, given.MinQuorum)
			take(c, "server-stabilization-time", &config.ServerStabilizationTime, given.ServerStabilizationTime)
			stored, err := c.API.SetAutopilotConfig(ctx, config)
			if err != nil {
				return err
			}
			if !stored {
				return errors.New("someone else changed the settings meanwhile; nothing was changed")
			}
			c.Printf("Configuration updated!")
			return nil
		}
	},
}

func take[T any](c *cli.Call, flag string, setting *T, value T) {
	if c.Given(flag) {
		*setting = value
	}
}

var health = cli.Command{
	Name:    "operator autopilot health",
	Summary: "Show whether each server is healthy",
	Help:    "Exits with 2 if one is not, so a rolling restart can wait on it.",
	Example: "until nomad operator autopilot health; do sleep 2; done",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			health, err := c.API.ClusterHealth(ctx)
			if err != nil {
				return err
			}
			err = c.Show(health, func() error {
				c.Fields("Healthy", health.Healthy, "Failure Tolerance", health.FailureTolerance)
				c.Section("Servers")
				cli.Table(c, health.Servers, "Name|Address|Status|Version|Leader|Voter|Healthy|Last Index", func(s model.ServerHealth) cli.Row {
					return cli.Row{s.Name, s.Address, cli.Status(s.SerfStatus), s.Version, s.Leader, s.Voter, s.Healthy, s.LastIndex}
				})
				return nil
			})
			if err == nil && !health.Healthy {
				return cli.Exit(2)
			}
			return err
		}
	},
}
