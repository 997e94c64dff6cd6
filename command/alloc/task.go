package alloc

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
)

func stateOf(a *model.Allocation, task *model.Task) *model.TaskState {
	return cmp.Or(a.TaskStates[task.Name], &model.TaskState{State: model.TaskPending})
}

func lifecycle(task *model.Task) string {
	switch l := task.Lifecycle; {
	case l == nil:
		return "main"
	case l.Sidecar:
		return l.Hook + " sidecar"
	default:
		return l.Hook
	}
}

func printTaskTable(c *cli.Call, a *model.Allocation) {
	c.Section("Tasks")
	cli.Table(c, a.Group().Tasks, "Name|State|Last Event|Time|Lifecycle", func(task *model.Task) cli.Row {
		state, last := stateOf(a, task), &model.TaskEvent{}
		if n := len(state.Events); n > 0 {
			last = state.Events[n-1]
		}
		return cli.Row{task.Name, cli.Status(state.State), last.Type, time.Unix(0, last.Time), lifecycle(task)}
	})
}

// printTask shows a task's resources and events. usage is nil unless it runs.
func printTask(c *cli.Call, a *model.Allocation, task *model.Task, usage *model.ResourceUsage, stats bool) {
	state := stateOf(a, task)
	title := fmt.Sprintf("Task %q is %q", task.Name, state.State)
	if task.Lifecycle != nil {
		title = fmt.Sprintf("Task %q (%s) is %q", task.Name, lifecycle(task), state.State)
	}
	if state.Failed {
		title += " (failed)"
	}
	c.Section(title)

	held := model.Value(model.Value(a.AllocatedResources).Tasks[task.Name])
	cpu, memory := fmt.Sprint(held.CPU.Shares, " MHz"), view.MiB(held.Memory.MemoryMB)
	if held.Memory.MemoryMaxMB > 0 {
		memory += " (max " + view.MiB(held.Memory.MemoryMaxMB) + ")"
	}
	if usage != nil {
		cpu = fmt.Sprintf("%.0f/%s", usage.CPUStats.TotalTicks, cpu)
		memory = humanize.IBytes(cmp.Or(usage.MemoryStats.RSS, usage.MemoryStats.Usage)) + "/" + memory
	}
	var devices []string
	for _, d := range held.Devices {
		devices = append(devices, fmt.Sprintf("%s/%s/%s%s", d.Vendor, d.Type, d.Name, d.DeviceIDs))
	}
	var exitCode any
	if code, exited := state.ExitCode(); exited && state.State == model.TaskDead {
		exitCode = code
	}
	c.Fields(
		"Driver", task.Driver,
		"CPU", cpu,
		"Reserved Cores", cli.Optional(held.CPU.ReservedCores),
		"Memory", memory,
		"Devices", cli.Optional(devices),
		"Started At", cli.Optional(state.StartedAt),
		"Finished At", cli.Optional(state.FinishedAt),
		"Exit Code", cli.Optional(exitCode),
		"Total Restarts", state.Restarts,
		"Last Restart", cli.Optional(state.LastRestart),
	)
	if usage != nil {
		if stats {
			printUsage(c, usage)
		}
		view.DeviceStats(c, usage.DeviceStats, stats)
	}
	if events := slices.Clone(state.Events); len(events) > 0 {
		slices.Reverse(events)
		c.Printf("\nRecent Events:")
		cli.Table(c, events, "Time|Type|Description", func(e *model.TaskEvent) cli.Row {
			return cli.Row{time.Unix(0, e.Time), e.Type, e.DisplayMessage}
		})
	}
}

func printUsage(c *cli.Call, usage *model.ResourceUsage) {
	m, cpu := usage.MemoryStats, usage.CPUStats
	measured := func(all map[string]any, names []string) map[string]any {
		maps.DeleteFunc(all, func(name string, _ any) bool { return !slices.Contains(names, name) })
		return all
	}
	percent := func(p float64) string { return fmt.Sprintf("%.2f%%", p) }
	cli.MapSection(c, "Memory Stats", measured(map[string]any{
		"RSS": humanize.IBytes(m.RSS), "Cache": humanize.IBytes(m.Cache), "Swap": humanize.IBytes(m.Swap),
		"Usage": humanize.IBytes(m.Usage), "Max Usage": humanize.IBytes(m.MaxUsage),
	}, m.Measured))
	cli.MapSection(c, "CPU Stats", measured(map[string]any{
		"Percent": percent(cpu.Percent), "System Mode": percent(cpu.SystemMode), "User Mode": percent(cpu.UserMode),
		"Throttled Periods": cpu.ThrottledPeriods, "Throttled Time": time.Duration(cpu.ThrottledTime),
	}, cpu.Measured))
}
