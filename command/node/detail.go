package node

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
	"github.com/caravan-scheduler/nomad/internal/format/describe"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

// nodePatience keeps a node that has died from holding up what the servers know.
const nodePatience = 3 * time.Second

func printDetail(ctx context.Context, c *cli.Call, n *model.Node, stats bool) error {
	allocs, err := c.API.NodeAllocs(n.ID).Get(ctx)
	if err != nil {
		return err
	}
	if c.Verbose || stats {
		printHostResources(c, n)
	}
	if events := slices.Clone(n.Events); len(events) > 0 {
		slices.Reverse(events)
		c.Section("Node Events")
		cli.Table(c, events, "Time|Subsystem|Message", func(e *model.NodeEvent) cli.Row {
			if c.Verbose && len(e.Details) > 0 {
				return cli.Row{e.Timestamp, e.Subsystem, e.Message + " (" + cli.Text(e.Details) + ")"}
			}
			return cli.Row{e.Timestamp, e.Subsystem, e.Message}
		})
	}
	load, err := api.NewQuery[dashboard.NodeSurvey](c.API, api.V1("survey", "nodes")).With("node", n.ID).Get(ctx)
	if err != nil {
		return err
	}
	printAllocated(c, n, allocs, load)
	if n.Status == model.NodeReady {
		ctx, cancel := context.WithTimeout(ctx, nodePatience)
		defer cancel()
		if usage, err := c.API.NodeStats(n.ID).Get(ctx); err != nil {
			c.Warn("the node did not say what it uses: " + err.Error())
		} else {
			printUsage(c, n, usage, stats)
		}
	}
	stubs := make([]*model.AllocListStub, len(allocs))
	for i, a := range allocs {
		stubs[i] = a.Stub()
	}
	view.Allocs(c, stubs)
	if c.Verbose {
		cli.MapSection(c, "Attributes", n.Attributes)
		cli.MapSection(c, "Meta", n.Meta)
	}
	return nil
}

func printHostResources(c *cli.Call, n *model.Node) {
	if len(n.HostVolumes) > 0 {
		c.Section("Host Volumes")
		cli.MapTable(c, n.HostVolumes, "Name|Read Only|Source", func(name string, v *model.HostVolume) cli.Row { return cli.Row{name, v.ReadOnly, v.Path} })
	}
	if len(n.CSINodePlugins) > 0 {
		c.Section("CSI Plugins")
		cli.MapTable(c, n.CSINodePlugins, "ID|Healthy|Message", func(id string, p *model.CSIInfo) cli.Row { return cli.Row{id, p.Healthy, p.HealthDescription} })
	}
	if len(n.HostNetworks) > 0 {
		c.Section("Host Networks")
		cli.MapTable(c, n.HostNetworks, "Name|CIDR|Interface|Reserved Ports", func(name string, h *model.HostNetwork) cli.Row {
			return cli.Row{name, h.CIDR, h.Interface, h.ReservedPorts}
		})
	}
	c.Section("Drivers")
	cli.MapTable(c, n.Drivers, "Driver|Detected|Healthy|Message", func(name string, d *model.DriverInfo) cli.Row {
		return cli.Row{name, d.Detected, d.Healthy, d.HealthDescription}
	})
}

// printAllocated compares what allocations hold with what the node offers them. The survey of the
// node counts those of all namespaces, while allocs has only those that the caller may read.
func printAllocated(c *cli.Call, n *model.Node, allocs []*model.Allocation, survey dashboard.NodeSurvey) {
	var load dashboard.NodeLoad
	if len(survey.Rows) > 0 {
		load = survey.Rows[0].NodeLoad
	}
	var disk int
	holders := map[string]string{} // by device ID
	for _, a := range allocs {
		if a.Ended() || a.Hold != nil || a.AllocatedResources == nil {
			continue
		}
		disk += a.AllocatedResources.Shared.DiskMB
		for _, task := range a.AllocatedResources.Tasks {
			for _, devices := range task.Devices {
				for _, id := range devices.DeviceIDs {
					holders[id] = a.ID
				}
			}
		}
	}
	has, kept := n.NodeResources, n.ReservedResources
	deviceUse := ""
	if load.Devices.Total > 0 {
		deviceUse = describe.Fill(load.Devices, strconv.Itoa)
	}
	c.Section("Allocated Resources")
	c.Fields(
		"CPU", fmt.Sprintf("%d/%d MHz", load.CPU.Used, load.CPU.Total),
		"Memory", view.MiB(load.MemoryMB.Used)+"/"+view.MiB(load.MemoryMB.Total),
		"Disk", view.MiB(disk)+"/"+view.MiB(has.Disk.DiskMB-kept.Disk.DiskMB),
		"Devices", cli.Optional(deviceUse),
	)
	for _, group := range has.Devices {
		c.Section("Devices " + group.ID())
		cli.Table(c, group.Instances, "ID|Healthy|Allocation|Description", func(d *model.Device) cli.Row {
			return cli.Row{d.ID, d.Healthy, c.ID(holders[d.ID]), d.HealthDescription}
		})
		if c.Verbose {
			attributes := map[string]string{}
			for name, a := range group.Attributes {
				attributes[name] = strings.TrimSpace(cli.Text(a.Float) + cli.Text(a.Int) + cli.Text(a.String) + cli.Text(a.Bool) + " " + a.Unit)
			}
			cli.MapSection(c, "Attributes of "+group.ID(), attributes)
		}
	}
}

func printUsage(c *cli.Call, n *model.Node, usage *model.HostStats, all bool) {
	memory, disk := model.Value(usage.Memory), model.Value(usage.AllocDirStats)
	c.Section("Host Resource Utilization")
	c.Fields(
		"CPU", fmt.Sprintf("%.0f/%d MHz", usage.CPUTicksConsumed, n.NodeResources.CPU.Shares),
		"Memory", humanize.IBytes(memory.Used)+"/"+humanize.IBytes(memory.Total),
		"Disk", humanize.IBytes(disk.Used)+"/"+humanize.IBytes(disk.Size),
		"Uptime", cli.Span(time.Duration(usage.Uptime)*time.Second),
	)
	view.DeviceStats(c, usage.DeviceStats, all)
	if !all {
		return
	}
	percent := func(p float64) string { return fmt.Sprintf("%.1f%%", max(p, 0)) }
	c.Section("CPU Stats")
	cli.Table(c, usage.CPU, "CPU|User|System|Idle", func(s *model.HostCPUStats) cli.Row {
		return cli.Row{s.CPU, percent(s.User), percent(s.System), percent(s.Idle)}
	})
	c.Section("Memory Stats")
	c.Fields("Total", humanize.IBytes(memory.Total), "Available", humanize.IBytes(memory.Available),
		"Used", humanize.IBytes(memory.Used), "Free", humanize.IBytes(memory.Free))
	c.Section("Disk Stats")
	cli.Table(c, usage.DiskStats, "Device|Mount Point|Size|Used|Available|Inodes Used", func(s *model.HostDiskStats) cli.Row {
		return cli.Row{s.Device, s.Mountpoint, humanize.IBytes(s.Size), humanize.IBytes(s.Used), humanize.IBytes(s.Available), percent(s.InodesUsedPercent)}
	})
}
