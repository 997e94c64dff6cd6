// Package debug is "nomad operator debug": a bundle of logs, profiles and state over time.
//
// Invariants:
//   - What cannot be had is noted, and the rest is still captured.
//   - However a capture ends, every .json file in it is one JSON value.
//   - All text passes through the bundle's scrubber. Variables, ACL tokens and
//     keys are never asked for.
package debug

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/agentlog"
)

type options struct {
	duration, interval           time.Duration
	pprofDuration, pprofInterval time.Duration
	logLevel                     string
	servers, nodes, nodeClass    string
	maxNodes                     int
	topics                       string
	eventIndex                   uint64
	stale                        bool
	output                       string
	integrations
}

// Command captures a bundle.
var Command = cli.Command{
	Name:    "operator debug",
	Aliases: []string{"debug"},
	Summary: "Capture logs, profiles and state into an archive",
	Help: `Start with summary.txt in it. It covers every namespace unless one is named, and
leaves out secrets. Ctrl-C ends the capture early and keeps what there is.

Profiles need enable_debug on the agents, or ACLs and agent:write. Each agent tells how
its Consul and Vault are; the -consul and -vault flags also ask them from here.`,
	Example: "nomad operator debug -duration 1m -server-id leader -node-class gpu",
	Setup: func(f *cli.Flags) cli.Run {
		var o options
		f.Verbose()
		f.DurationVar(&o.duration, "duration", 2*time.Minute, "How long to capture.")
		f.DurationVar(&o.interval, "interval", 30*time.Second, "The time between captures of the state.")
		f.DurationVar(&o.pprofDuration, "pprof-duration", time.Second, "How long each CPU profile and trace lasts, in whole seconds.")
		f.DurationVar(&o.pprofInterval, "pprof-interval", 30*time.Second, "The time between captures of each agent's profiles and metrics.")
		f.StringVar(&o.logLevel, "log-level", "debug", "The least `level` of the logs.")
		f.StringVar(&o.servers, "server-id", "all", "The `names` of servers, with commas, or \"leader\" or \"all\".")
		f.StringVar(&o.nodes, "node-id", "all", "The `prefixes` of nodes' IDs, with commas, or \"all\".")
		f.StringVar(&o.nodeClass, "node-class", "", "Take only nodes of this `class`.")
		f.IntVar(&o.maxNodes, "max-nodes", 10, "Take at most this many nodes; 0 means no limit.")
		f.StringVar(&o.topics, "event-topic", "none", "Capture the events of these `topics`, with commas, such as Node,Job:web or \"all\".")
		f.Uint64Var(&o.eventIndex, "event-index", 0, "The Raft `index` of the first event.")
		f.BoolVar(&o.stale, "stale", false, "Let any server answer. That is tried anyway if the leader does not.")
		f.StringVar(&o.output, "output", "", "Write a folder within this `folder`, and no archive.")
		o.declareIntegrations(f)
		return func(ctx context.Context, c *cli.Call) error { return run(ctx, c, o) }
	},
}

func (o *options) check() error {
	switch {
	case min(o.duration, o.interval, o.pprofDuration, o.pprofInterval) <= 0:
		return errors.New("-duration, -interval, -pprof-duration and -pprof-interval must be positive")
	case o.maxNodes < 0:
		return errors.New("-max-nodes must not be negative")
	}
	_, err := agentlog.ParseLevel(o.logLevel)
	return err
}

// list splits a flag's value at its commas.
func list(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}

func run(ctx context.Context, c *cli.Call, o options) error {
	if err := o.check(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	s := &session{options: o, api: c.API.InNamespace(cmp.Or(c.API.CurrentNamespace(), model.AllNamespaces))}
	if err := s.connectIntegrations(c); err != nil {
		return err
	}
	s.bundle = &bundle{scrubber: newScrubber(c.Config().Token, s.consulConfig.Token, s.vaultConfig.Token), call: c}
	if err := s.findAgents(ctx); err != nil {
		return err
	}

	name, parent := "nomad-debug-"+time.Now().UTC().Format("2006-01-02-150405Z"), o.output
	var archive *os.File
	if parent == "" {
		// The archive is made first, so that a folder that cannot take it wastes no capture.
		var err error
		if archive, err = os.OpenFile(name+".tar.gz", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return err
		}
		defer archive.Close()
		if parent, err = os.MkdirTemp("", "nomad-debug-"); err != nil {
			return err
		}
		defer os.RemoveAll(parent)
	}
	s.dir = filepath.Join(parent, name)
	if err := cmp.Or(os.MkdirAll(parent, 0o755), os.Mkdir(s.dir, 0o700)); err != nil {
		return err
	}

	var about []any
	for _, a := range s.agents {
		about = append(about, a.kind, a.name)
	}
	c.Fields(append([]any{
		"Region", cmp.Or(s.api.CurrentRegion(), "that of the agent"), "Namespace", s.api.CurrentNamespace(),
		"Duration", o.duration.String(), "Interval", o.interval.String(),
	}, about...)...)
	s.capture(ctx)
	if ctx.Err() != nil {
		s.note("the capture", errors.New("it was interrupted"))
	}
	if err := errors.Join(s.summarize(), s.writeIndex()); err != nil {
		return err
	} else if archive == nil {
		c.Printf("Created debug directory: %s", s.dir)
		return nil
	} else if err := pack(archive, parent); err != nil {
		return fmt.Errorf("writing %s: %w", archive.Name(), err)
	}
	c.Printf("Created debug archive: %s", archive.Name())
	return nil
}
