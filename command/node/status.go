package node

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
)

// Status is "node status".
var Status = cli.Command{
	Name:    "node status",
	Aliases: []string{"node-status"},
	Args:    "[node]",
	Summary: "Show a node, or list nodes",
	Help:    "Here and in the other node commands, a node is a prefix of its ID, or its name.",
	Example: "nomad node status\nnomad node status -stats -self",
	Setup: func(f *cli.Flags) cli.Run {
		short := f.Bool("short", false, "Show only the node's own fields.")
		stats := f.Bool("stats", false, "Show in detail what the node and its devices use.")
		var l listing
		f.BoolVar(&l.allocs, "allocs", false, "In the list, count each node's running allocations.")
		f.BoolVar(&l.os, "os", false, "In the list, show each node's operating system.")
		f.BoolVar(&l.quiet, "quiet", false, "List only IDs.")
		f.Verbose()
		f.Format()
		f.Paging()
		one := onNode(f, func(ctx context.Context, c *cli.Call, n *model.Node) error {
			return c.Show(n, func() error {
				printFields(c, n)
				if *short {
					return nil
				}
				return printDetail(ctx, c, n, *stats)
			})
		})
		return func(ctx context.Context, c *cli.Call) error {
			if len(c.Args) == 0 && !c.Given("self") {
				return l.print(ctx, c, c.API.Nodes())
			}
			return one(ctx, c)
		}
	},
}

// listing is what a list of nodes shows beside the usual columns.
type listing struct{ allocs, os, quiet bool }

func (l listing) print(ctx context.Context, c *cli.Call, query api.Query[[]*model.NodeListStub]) error {
	if l.quiet && !c.Formatted() {
		nodes, err := cli.Page(ctx, c, query)
		for _, n := range nodes {
			c.Printf("%s", n.ID)
		}
		return err
	}
	header, running := view.NodeHeader, map[string]int{}
	if c.Verbose {
		header += "|Address|Version"
	}
	if l.os {
		header += "|OS"
	}
	if l.allocs {
		header += "|Running Allocs"
		allocs, err := c.API.InNamespace(model.AllNamespaces).Allocs().With("task_states", new(false)).Filter(`ClientStatus == "running"`).Get(ctx)
		if err != nil {
			return err
		}
		for _, a := range allocs {
			running[a.NodeID]++
		}
	}
	return cli.List(ctx, c, query.With("os", l.os), "No nodes", header, func(n *model.NodeListStub) cli.Row {
		row := view.NodeRow(c, n)
		if c.Verbose {
			row = append(row, n.Address, n.Version)
		}
		if l.os {
			row = append(row, n.Attributes["os.name"])
		}
		if l.allocs {
			row = append(row, running[n.ID])
		}
		return row
	})
}

func printFields(c *cli.Call, n *model.Node) {
	var drivers []string
	for _, name := range slices.Sorted(maps.Keys(n.Drivers)) {
		if d := n.Drivers[name]; d.Healthy {
			drivers = append(drivers, name)
		} else if d.Detected {
			drivers = append(drivers, name+" (unhealthy)")
		}
	}
	draining := strconv.FormatBool(n.Drain)
	if s := n.DrainStrategy; s != nil {
		draining += "; deadline: " + cmp.Or(cli.Text(s.ForceDeadline), "none")
	}
	var unwell []string
	for _, a := range n.HealthProblems() {
		verdict := a.Resource + "=" + string(a.State)
		if a.Source == "agent" { // nobody else knows why
			verdict += " (" + a.Reason + ")"
		}
		unwell = append(unwell, verdict)
	}
	c.Fields(
		"ID", n.ID,
		"Name", n.Name,
		"Node Pool", n.NodePool,
		"Class", n.NodeClass,
		"DC", n.Datacenter,
		"Drain", draining,
		"Eligibility", n.SchedulingEligibility,
		"Status", cli.Status(n.Status),
		"Description", cli.Optional(n.StatusDescription),
		"Unhealthy", cli.Optional(unwell),
		"Taints", cli.Optional(slices.Concat(n.Taints, n.AddedTaints)),
		"Host Volumes", slices.Sorted(maps.Keys(n.HostVolumes)),
		"Host Networks", slices.Sorted(maps.Keys(n.HostNetworks)),
		"Drivers", drivers,
	)
}
