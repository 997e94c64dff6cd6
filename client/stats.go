package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/devices"
	"github.com/caravan-scheduler/nomad/client/fingerprint"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// sampleTime separates the two readings from which a rate comes. Nothing is measured
// until someone asks, so that a node of a thousand idle tasks is idle too.
const sampleTime = 200 * time.Millisecond

// A page that follows an allocation asks every few seconds, so its last reading is the first of the next
// two. Only a first request waits, for one period of the kernel's CPU bandwidth control.
const (
	shortestAllocSample = 100 * time.Millisecond
	longestAllocSample  = 15 * time.Second
)

// usageReading is what an allocation's running tasks had used by a time.
type usageReading struct {
	at    time.Time
	tasks map[string]driver.Usage
}

// sampleUsage returns two readings of an allocation's tasks, of which the second is new.
func (e *entry) sampleUsage(ctx context.Context) (before, after map[string]driver.Usage, err error) {
	last := e.lastUsage.Load()
	if last == nil || len(last.tasks) == 0 || time.Since(last.at) > longestAllocSample {
		last = &usageReading{at: time.Now()}
		last.tasks, err = e.Usage(ctx)
		if err != nil || len(last.tasks) == 0 {
			return nil, nil, err
		}
	}
	pace.Sleep(ctx, shortestAllocSample-time.Since(last.at))
	after, err = e.Usage(ctx)
	if err != nil {
		return nil, nil, err
	}
	e.lastUsage.Store(&usageReading{at: time.Now(), tasks: after})
	return last.tasks, after, nil
}

func (c *Client) coreMHz() float64 {
	has := c.machine.NodeResources.CPU
	return float64(has.Shares) / float64(has.TotalCores)
}

func (c *Client) allocStats(r *httpapi.Request) (*model.AllocResourceUsage, error) {
	e, err := c.permitted(r)
	if err != nil {
		return nil, err
	}
	ctx := r.Context()
	before, after, err := e.sampleUsage(ctx)
	if err != nil {
		return nil, err
	}

	total := new(model.ResourceUsage)
	reply := &model.AllocResourceUsage{ResourceUsage: total, Tasks: map[string]*model.TaskResourceUsage{}, Timestamp: time.Now().UnixNano()}
	for name, usage := range after {
		if only := r.Param("task"); only != "" && only != name {
			continue
		}
		own := new(model.ResourceUsage)
		if held := model.Value(e.Spec().AllocatedResources.Tasks[name]).Devices; len(held) > 0 {
			own.DeviceStats = devices.Held(c.host.Devices.Stats(ctx), held)
			total.DeviceStats = append(total.DeviceStats, own.DeviceStats...)
		}
		c.addUsage(own, before[name], usage)
		c.addUsage(total, before[name], usage)
		reply.Tasks[name] = &model.TaskResourceUsage{ResourceUsage: own, Timestamp: usage.At.UnixNano()}
	}
	return reply, nil
}

func (c *Client) addUsage(sum *model.ResourceUsage, before, now driver.Usage) {
	memory := &sum.MemoryStats
	memory.RSS += now.RSSBytes
	memory.Cache += now.CacheBytes
	memory.Swap += now.SwapBytes
	memory.Usage += now.MemoryBytes
	memory.MaxUsage += now.MaxMemoryBytes
	memory.Measured = []string{"RSS", "Swap"}
	if memory.MaxUsage > 0 { // only a cgroup knows these
		memory.Measured = []string{"RSS", "Cache", "Swap", "Usage", "Max Usage"}
	}

	// A task that has restarted between the readings counts from zero again.
	percent := func(spent time.Duration) float64 {
		return 100 * max(spent, 0).Seconds() / max(now.At.Sub(before.At), shortestAllocSample).Seconds()
	}
	processor := &sum.CPUStats
	processor.UserMode += percent(now.UserTime - before.UserTime)
	processor.SystemMode += percent(now.SystemTime - before.SystemTime)
	processor.Percent = processor.UserMode + processor.SystemMode
	processor.TotalTicks = processor.Percent / 100 * c.coreMHz()
	processor.ThrottledPeriods += now.ThrottledPeriods
	processor.ThrottledTime += uint64(now.ThrottledTime)
	processor.Measured = []string{"System Mode", "User Mode", "Percent", "Throttled Periods", "Throttled Time"}
}

func (c *Client) hostStats(r *httpapi.Request) (*model.HostStats, error) {
	ctx := r.Context()
	before, beforeErr := cpu.TimesWithContext(ctx, true)
	pace.Sleep(ctx, sampleTime)
	after, afterErr := cpu.TimesWithContext(ctx, true)
	memory, memoryErr := mem.VirtualMemoryWithContext(ctx)
	uptime, uptimeErr := host.UptimeWithContext(ctx)
	if err := errors.Join(beforeErr, afterErr, memoryErr, uptimeErr); err != nil {
		return nil, err
	}
	stats := &model.HostStats{
		Memory:      &model.HostMemoryStats{Total: memory.Total, Available: memory.Available, Used: memory.Used, Free: memory.Free},
		DeviceStats: c.host.Devices.Stats(ctx), Uptime: uptime, Timestamp: time.Now().UnixNano(),
	}
	for i := range min(len(before), len(after)) {
		core := coreStats(before[i], after[i])
		core.TotalTicks = core.Total / 100 * c.coreMHz()
		stats.CPU = append(stats.CPU, core)
		stats.CPUTicksConsumed += core.TotalTicks
	}

	own := fingerprint.PartitionOf(ctx, c.cfg.AllocDir)
	partitions, _ := disk.PartitionsWithContext(ctx, false) // a container may hide them
	if !slices.ContainsFunc(partitions, func(p disk.PartitionStat) bool { return p.Mountpoint == own.Mountpoint }) {
		partitions = append(partitions, own)
	}
	for _, p := range partitions {
		if usage := diskStats(ctx, p, p.Mountpoint); usage != nil {
			stats.DiskStats = append(stats.DiskStats, usage)
		}
	}
	stats.AllocDirStats = diskStats(ctx, own, c.cfg.AllocDir)
	return stats, nil
}

func coreStats(before, after cpu.TimesStat) *model.HostCPUStats {
	user := after.User + after.Nice - before.User - before.Nice
	system := after.System + after.Irq + after.Softirq - before.System - before.Irq - before.Softirq
	idle := after.Idle + after.Iowait + after.Steal - before.Idle - before.Iowait - before.Steal
	all := user + system + idle
	if all <= 0 {
		return &model.HostCPUStats{CPU: after.CPU, Idle: 100}
	}
	busy := 100 * (user + system) / all
	return &model.HostCPUStats{CPU: after.CPU, User: 100 * user / all, System: 100 * system / all, Idle: 100 * idle / all, Total: busy, TotalPercent: busy}
}

func diskStats(ctx context.Context, p disk.PartitionStat, path string) *model.HostDiskStats {
	usage, err := disk.UsageWithContext(ctx, path)
	if err != nil {
		return nil
	}
	return &model.HostDiskStats{
		Device: p.Device, Mountpoint: p.Mountpoint, Size: usage.Total, Used: usage.Used, Available: usage.Free,
		UsedPercent: usage.UsedPercent, InodesUsedPercent: usage.InodesUsedPercent,
	}
}
