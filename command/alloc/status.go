package alloc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
)

// Status is "alloc status".
var Status = cli.Command{
	Name:    "alloc status",
	Aliases: []string{"alloc-status"},
	Args:    "[allocation]",
	Summary: "Show an allocation and its tasks, or list allocations",
	Example: "nomad alloc status 0af3",
	Setup: func(f *cli.Flags) cli.Run {
		short := f.Bool("short", false, "Show one line for each task.")
		stats := f.Bool("stats", false, "Show in detail what the tasks use.")
		f.Verbose()
		f.Format()
		f.Paging()
		one := onAlloc(func(ctx context.Context, c *cli.Call, a *model.Allocation) error {
			return c.Show(a, func() error {
				printFields(c, a)
				if *short {
					printTaskTable(c, a)
					return nil
				}
				usage := fetchUsage(ctx, c, a, *stats)
				for _, task := range a.Group().Tasks {
					printTask(c, a, task, model.Value(usage[task.Name]).ResourceUsage, *stats)
				}
				return nil
			})
		})
		return func(ctx context.Context, c *cli.Call) error {
			if len(c.Args) > 0 {
				return one(ctx, c)
			}
			return cli.List(ctx, c, c.API.Allocs(), "No allocations", view.AllocHeader,
				func(a *model.AllocListStub) cli.Row { return view.AllocRow(c, a) })
		}
	},
}

// nodePatience keeps a node that has died from holding up what the servers know.
const nodePatience = 3 * time.Second

func fetchUsage(ctx context.Context, c *cli.Call, a *model.Allocation, wanted bool) map[string]*model.TaskResourceUsage {
	if a.ClientStatus != model.ClientRunning {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, nodePatience)
	defer cancel()
	usage, err := c.API.AllocStats(a.ID).Get(ctx)
	if err != nil && (wanted || !errors.Is(err, api.ErrPermission)) {
		c.Warn("the node did not say what the tasks use: " + err.Error())
	}
	return model.Value(usage).Tasks
}

func printFields(c *cli.Call, a *model.Allocation) {
	health := ""
	if healthy, known := a.Health(); known {
		health = map[bool]string{true: "healthy", false: "unhealthy"}[healthy]
	} else if a.DeploymentID != "" {
		health = "unset"
	}
	var canary, reschedules any
	if a.Canary() {
		canary = true
	}
	if n := len(model.Value(a.RescheduleTracker).Events); n > 0 {
		reschedules = n
	}
	c.Fields(
		"ID", a.ID,
		"Eval ID", c.ID(a.EvalID),
		"Name", a.Name,
		"Node ID", c.ID(a.NodeID),
		"Node Name", a.NodeName,
		"Namespace", a.Namespace,
		"Job ID", a.JobID,
		"Job Version", a.Job.Version,
		"Client Status", view.AllocStatus(a.Stub()),
		"Client Description", cli.Optional(a.ClientDescription),
		"Desired Status", a.DesiredStatus,
		"Desired Description", cli.Optional(a.DesiredDescription),
		"Waiting For Allocs", cli.Optional(model.Value(a.Hold).Allocs),
		"Created", c.Ago(a.CreateTime),
		"Modified", c.Ago(a.ModifyTime),
		"Deployment ID", cli.Optional(c.ID(a.DeploymentID)),
		"Deployment Health", cli.Optional(cli.Status(health)),
		"Canary", cli.Optional(canary),
		"Reschedule Attempts", cli.Optional(reschedules),
		"Previous Alloc ID", cli.Optional(c.ID(a.PreviousAllocation)),
		"Replacement Alloc ID", cli.Optional(c.ID(a.NextAllocation)),
		"Follow-up Eval ID", cli.Optional(c.ID(a.FollowupEvalID)),
		"Preempted By", cli.Optional(c.ID(a.PreemptedByAllocation)),
	)
	if ports := model.Value(a.AllocatedResources).Shared.Ports; len(ports) > 0 {
		c.Section("Allocation Addresses")
		cli.Table(c, ports, "Label|Address", func(p model.PortMapping) cli.Row {
			address := net.JoinHostPort(p.HostIP, strconv.Itoa(p.Value))
			if p.To > 0 && p.To != p.Value {
				address += fmt.Sprint(" -> ", p.To)
			}
			return cli.Row{p.Label, address}
		})
	}
	if m := a.Metrics; c.Verbose && m != nil {
		c.Section("Placement Metrics")
		c.Fields("Nodes Evaluated", m.NodesEvaluated, "Nodes Filtered", m.NodesFiltered, "Nodes Exhausted", m.NodesExhausted)
	}
}
