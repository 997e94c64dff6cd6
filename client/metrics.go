package client

import (
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/devices"
	"github.com/caravan-scheduler/nomad/internal/metrics"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// maxReadings bounds how many allocations' drivers are asked for their usage at once.
const maxReadings = 16

// CollectNode adds the machine, and how much of it is allocated, to a scrape.
func (c *Client) CollectNode(r *httpapi.Request, s *metrics.Scrape) {
	node := c.Node()
	labels := metrics.Labels{"node_id": node.ID, "datacenter": node.Datacenter, "node_class": node.NodeClass, "node_pool": node.NodePool}
	var cpu, memoryMB, diskMB int
	counts := map[string]int{"pending": 0, "running": 0, "terminal": 0}
	for _, e := range c.entries() {
		if e.ended() {
			counts["terminal"]++
			continue
		} else if e.Status().ClientStatus == model.ClientPending {
			counts["pending"]++
		} else {
			counts["running"]++
		}
		held := e.Spec().AllocatedResources
		diskMB += held.Shared.DiskMB
		cpu += held.CPU()
		memoryMB += held.MemoryMB()
	}
	for status, n := range counts {
		metrics.Gauge(s, "nomad.client.allocations."+status, "Allocations of the node that have this status.", n, labels)
	}
	allot := func(resource, unit string, taken, all, reserved int) {
		metrics.Gauge(s, "nomad.client.allocated."+resource, "What allocations hold, in "+unit+".", taken, labels)
		metrics.Gauge(s, "nomad.client.unallocated."+resource, "What is left for more, in "+unit+".", all-reserved-taken, labels)
	}
	has, kept := node.NodeResources, node.ReservedResources
	allot("cpu", "MHz", cpu, has.CPU.Shares, kept.CPU.Shares)
	allot("memory", "MB", memoryMB, has.Memory.MemoryMB, kept.Memory.MemoryMB)
	allot("disk", "MB", diskMB, has.Disk.DiskMB, kept.Disk.DiskMB)

	if stats, err := c.hostStats(r); err != nil {
		c.logger.Warn("could not measure the machine for its metrics", "error", err)
	} else {
		collectHost(s, stats, labels)
		devices.Collect(s, labels, has.Devices, stats.DeviceStats, c.deviceHolders())
	}
}

// deviceHolders lists the tasks that hold devices. Running ones come first, since a task that
// waits for its turn, or has had it, can hold the same device.
func (c *Client) deviceHolders() []devices.Holder {
	var running, others []devices.Holder
	for _, e := range slices.DeleteFunc(c.entries(), (*entry).ended) {
		alloc, states := e.Spec(), e.Status().TaskStates
		for _, task := range slices.Sorted(maps.Keys(alloc.AllocatedResources.Tasks)) {
			holder := devices.Holder{Alloc: alloc, Task: task}
			switch {
			case len(alloc.AllocatedResources.Tasks[task].Devices) == 0:
			case model.Value(states[task]).State == model.TaskRunning:
				running = append(running, holder)
			default:
				others = append(others, holder)
			}
		}
	}
	return append(running, others...)
}

func collectHost(s *metrics.Scrape, stats *model.HostStats, node metrics.Labels) {
	with := func(name, value string) metrics.Labels {
		labels := maps.Clone(node)
		labels[name] = value
		return labels
	}
	metrics.Gauge(s, "nomad.client.uptime", "Seconds since the machine started.", stats.Uptime, node)
	m := stats.Memory
	for name, bytes := range map[string]uint64{"total": m.Total, "available": m.Available, "used": m.Used, "free": m.Free} {
		metrics.Gauge(s, "nomad.client.host.memory."+name, "The machine's memory, in bytes.", bytes, node)
	}
	for _, core := range stats.CPU {
		for name, percent := range map[string]float64{"total": core.Total, "user": core.User, "system": core.System, "idle": core.Idle} {
			metrics.Gauge(s, "nomad.client.host.cpu."+name, "One core's time, in percent.", percent, with("cpu", core.CPU))
		}
	}
	disks := map[string]*model.HostDiskStats{} // a device may be mounted many times
	for _, d := range slices.Backward(stats.DiskStats) {
		disks[d.Device] = d
	}
	for device, d := range disks {
		labels := with("disk", device)
		for name, bytes := range map[string]uint64{"size": d.Size, "used": d.Used, "available": d.Available} {
			metrics.Gauge(s, "nomad.client.host.disk."+name, "One file system's space, in bytes.", bytes, labels)
		}
		metrics.Gauge(s, "nomad.client.host.disk.used_percent", "How full its space is.", d.UsedPercent, labels)
		metrics.Gauge(s, "nomad.client.host.disk.inodes_percent", "How many of its inodes are taken.", d.InodesUsedPercent, labels)
	}
}

// CollectAllocs adds what each running task uses to a scrape.
func (c *Client) CollectAllocs(r *httpapi.Request, s *metrics.Scrape) {
	running := slices.DeleteFunc(c.entries(), (*entry).ended)
	if len(running) == 0 {
		return
	}
	read := func() []map[string]driver.Usage {
		usage := make([]map[string]driver.Usage, len(running))
		var readings errgroup.Group
		readings.SetLimit(maxReadings)
		for i, e := range running {
			readings.Go(func() (err error) {
				usage[i], err = e.Usage(r.Context())
				return err
			})
		}
		if err := readings.Wait(); err != nil {
			c.logger.Debug("could not measure a task for its metrics", "error", err)
		}
		return usage
	}
	before := read()
	pace.Sleep(r.Context(), sampleTime)
	for i, tasks := range read() {
		for name, now := range tasks {
			if earlier, ran := before[i][name]; ran {
				var used model.ResourceUsage
				c.addUsage(&used, earlier, now)
				collectTask(s, running[i].Spec(), name, &used)
			}
		}
	}
}

func collectTask(s *metrics.Scrape, a *model.Allocation, task string, used *model.ResourceUsage) {
	labels := metrics.Labels{"namespace": a.Namespace, "job": a.JobID, "task_group": a.TaskGroup, "task": task, "alloc_id": a.ID}
	held, memory, cpu := model.Value(a.AllocatedResources.Tasks[task]), used.MemoryStats, used.CPUStats
	bytes := map[string]uint64{"allocated": uint64(held.Memory.MemoryMB) << 20, "rss": memory.RSS, "swap": memory.Swap}
	if slices.Contains(memory.Measured, "Usage") {
		bytes["cache"], bytes["usage"], bytes["max_usage"] = memory.Cache, memory.Usage, memory.MaxUsage
	}
	for name, n := range bytes {
		metrics.Gauge(s, "nomad.client.allocs.memory."+name, "A task's memory, in bytes.", n, labels)
	}
	for name, percent := range map[string]float64{"total_percent": cpu.Percent, "user": cpu.UserMode, "system": cpu.SystemMode} {
		metrics.Gauge(s, "nomad.client.allocs.cpu."+name, "A task's CPU time, in percent of one core.", percent, labels)
	}
	metrics.Gauge(s, "nomad.client.allocs.cpu.allocated", "The MHz that a task holds.", held.CPU.Shares, labels)
	metrics.Gauge(s, "nomad.client.allocs.cpu.total_ticks", "The MHz that a task uses.", cpu.TotalTicks, labels)
	metrics.Gauge(s, "nomad.client.allocs.cpu.throttled_periods", "Periods in which a task was throttled.", cpu.ThrottledPeriods, labels)
	metrics.Gauge(s, "nomad.client.allocs.cpu.throttled_time", "Nanoseconds for which a task was throttled.", cpu.ThrottledTime, labels)
}
