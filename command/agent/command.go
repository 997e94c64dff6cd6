// Package agent is "nomad agent": it reads the configuration, wires a server, a
// client or both to the HTTP port, and handles signals.
//
// Invariants:
//   - A setting takes effect, gets one warning that names it, or is an error.
//   - Once the flags are parsed, everything that the agent prints is a log line.
//   - Stopping an agent leaves its tasks running, except with -dev.
package agent

import (
	"cmp"
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/agentlog"
)

// Commands are "agent" and the commands about an agent's configuration.
var Commands = []cli.Command{
	{
		Name:    "agent",
		Summary: "Run a server, a client or both",
		Help: `Runs until it is interrupted. Files are merged in the order given, and flags
override them. SIGHUP reloads the log level and the tls block.`,
		Example: "nomad agent -dev\nnomad agent -config /etc/nomad.d",
		Local:   true,
		Setup: func(f *cli.Flags) cli.Run {
			parsed := declareFlags(f)
			return func(ctx context.Context, c *cli.Call) error { return run(ctx, parsed(), c) }
		},
	},
	monitorCommand,
	{Name: "config", Summary: "Work with agent configuration"},
	validateCommand,
}

func run(ctx context.Context, from sources, c *cli.Call) error {
	// Signals are caught first, so that an early one waits its turn. So is SIGPIPE:
	// losing the reader of the log is no reason to die.
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	defer signal.Stop(signals)

	cfg, err := from.load()
	logger, logErr := agentlog.Open(cfg.Config, c.Stdout)
	if logErr == nil {
		defer logger.Close()
	}
	log.SetFlags(0)
	log.SetOutput(logger.StandardWriter(&hclog.StandardLoggerOptions{InferLevels: true}))
	for _, warning := range cfg.Warnings {
		logger.Warn(warning)
	}
	var a *agent
	if err = cmp.Or(err, logErr); err == nil {
		a, err = newAgent(cfg, logger)
	}
	if err != nil {
		logger.Error("the agent cannot start: " + err.Error())
		return cli.Exit(1)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- a.run(ctx) }()
	for stopping := false; ; {
		select {
		case err := <-done:
			if err != nil {
				logger.Error("the agent has failed: " + err.Error())
				return cli.Exit(1)
			}
			logger.Info("the agent has stopped")
			return nil
		case sig := <-signals:
			switch {
			case sig == syscall.SIGHUP:
				a.reload(from)
			case stopping:
				logger.Warn("stopping at once on a second signal")
				return cli.Exit(1)
			default:
				stopping = true
				logger.Info("stopping", "signal", sig.String())
				go func() {
					if sig == os.Interrupt && cfg.LeaveOnInt || sig == syscall.SIGTERM && cfg.LeaveOnTerm {
						a.leave()
					}
					stop()
				}()
			}
		}
	}
}

// reload applies what can change in a running agent. After an error nothing has changed.
func (a *agent) reload(from sources) {
	cfg, err := from.load()
	if err == nil {
		err = a.tls.Reload(cfg.TLSConfig)
	}
	if err != nil {
		a.log.Error("keeping the old configuration: " + err.Error())
		return
	}
	level, _ := agentlog.ParseLevel(cfg.LogLevel) // load has checked it
	a.log.SetLevel(level)
	a.log.Info("reloaded log_level and the tls block; other settings need a restart")
}

func (a *agent) leave() {
	if a.server == nil {
		return
	}
	if err := a.server.Cluster.Leave(); err != nil {
		a.log.Warn("could not leave the cluster", "error", err)
	}
}
