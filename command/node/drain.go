package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// drainFlags is what "node drain" was asked to do.
type drainFlags struct {
	enable, disable, monitor, force, noDeadline, keepIneligible bool

	spec model.DrainSpec
}

var drain = cli.Command{
	Name:    "node drain",
	Aliases: []string{"node-drain"},
	Args:    "[node]",
	Summary: "Move all work off a node",
	Help: `Services move at the pace of their migrate blocks, batch work may finish until
the deadline, and system jobs stop last. The node stays ineligible afterwards.
The command follows the drain to its end; interrupting it does not stop the drain.`,
	Example: "nomad node drain -enable -deadline 30m -m 'new fans' gpu-17\nnomad node drain -disable gpu-17",
	Setup: func(f *cli.Flags) cli.Run {
		var d drainFlags
		f.BoolVar(&d.enable, "enable", false, "Start a drain, or change its deadline.")
		f.BoolVar(&d.disable, "disable", false, "End a drain, and make the node eligible.")
		f.BoolVar(&d.monitor, "monitor", false, "Only follow a drain that has begun.")
		f.DurationVar(&d.spec.Deadline, "deadline", time.Hour, "Stop whatever is left after this `time`.")
		f.BoolVar(&d.force, "force", false, "Stop everything now.")
		f.BoolVar(&d.noDeadline, "no-deadline", false, "Wait for as long as it takes.")
		f.BoolVar(&d.spec.IgnoreSystemJobs, "ignore-system", false, "Leave system jobs running.")
		f.BoolVar(&d.keepIneligible, "keep-ineligible", false, "With -disable, keep the node closed to new work.")
		detach := f.Bool("detach", false, "Do not follow the drain.")
		yes := f.Bool("yes", false, "Do not ask before acting on a node that was named by a prefix.")
		message := f.String("m", "", "A `message` to keep with the drain.")
		meta := f.Pairs("meta", "Keep this `key=value` with the drain.")
		return onNode(f, func(ctx context.Context, c *cli.Call, n *model.Node) error {
			req, err := d.request(c)
			if err != nil {
				return err
			}
			if d.monitor {
				return followDrain(ctx, c, n)
			}
			if !*yes && !slices.Contains([]string{"", n.ID, n.Name}, c.Arg(0)) {
				if err := c.Confirm("Change the drain of node %q (%s)?", n.Name, n.ID); err != nil {
					return err
				}
			}
			req.Meta = meta
			if *message != "" {
				meta[map[bool]string{true: "message", false: "cancel_message"}[d.enable]] = *message
			}
			if _, err := c.API.DrainNode(ctx, n.ID, req); err != nil || d.disable {
				return c.Done(err, "Node %q is not draining", n.Name)
			}
			c.Printf("Node %q is draining", n.Name)
			if *detach {
				return nil
			}
			return followDrain(ctx, c, n)
		})
	},
}

func (d drainFlags) request(c *cli.Call) (req model.NodeDrainRequest, _ error) {
	deadlines := slices.DeleteFunc([]bool{d.force, d.noDeadline, c.Given("deadline")}, func(given bool) bool { return !given })
	switch {
	case d.monitor && (d.enable || d.disable):
		return req, errors.New("-monitor cannot be used with -enable or -disable")
	case !d.monitor && d.enable == d.disable:
		return req, errEnableOrDisable
	case !d.enable && (len(deadlines) > 0 || d.spec.IgnoreSystemJobs):
		return req, errors.New("-deadline, -force, -no-deadline and -ignore-system need -enable")
	case len(deadlines) > 1:
		return req, errors.New("give only one of -deadline, -force and -no-deadline")
	case d.spec.Deadline <= 0:
		return req, errors.New("-deadline must be positive; -force stops everything now")
	case !d.enable:
		return model.NodeDrainRequest{MarkEligible: !d.keepIneligible}, nil
	case d.force:
		d.spec.Deadline = -time.Second
	case d.noDeadline:
		d.spec.Deadline = 0
	}
	return model.NodeDrainRequest{DrainSpec: &d.spec}, nil
}

// followDrain reports allocations as they leave, until the drain is over and the last has stopped.
func followDrain(ctx context.Context, c *cli.Call, n *model.Node) error {
	shown := map[string]string{}
	report := func(allocs []*model.Allocation) (settled bool) {
		settled = true
		for _, a := range allocs {
			stage := "stays"
			switch {
			case a.Ended():
				stage = "stopped"
			case a.Stopping() || a.DesiredTransition.Migrate:
				stage, settled = "is stopping", false
			}
			if was, seen := shown[a.ID]; stage != "stays" && stage != was && (seen || !a.Ended()) {
				c.Printf("    Allocation %s (%s) %s", c.ID(a.ID), a.Name, stage)
			}
			shown[a.ID] = stage
		}
		return settled
	}
	allocs := c.API.NodeAllocs(n.ID)
	draining, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		_, _ = allocs.Until(draining, func(a []*model.Allocation) bool { report(a); return false }) // the watches below report errors
	})
	n, err := c.API.Node(n.ID).Until(ctx, func(n *model.Node) bool { return n.DrainStrategy == nil })
	stop()
	wg.Wait()
	if err != nil {
		return err
	}
	switch model.Value(n.LastDrain).Status {
	case "":
		return c.Done(nil, "Node %q has not been drained", n.Name)
	case model.DrainCanceled:
		return fmt.Errorf("the drain of node %q was cancelled", n.Name)
	}
	_, err = allocs.Until(ctx, report)
	return c.Done(err, "Drain complete for node %q", n.Name)
}
