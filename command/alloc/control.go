package alloc

import (
	"context"
	"errors"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/follow"
)

var sendSignal = cli.Command{
	Name:    "alloc signal",
	Args:    "<allocation> [task]",
	Summary: "Send a signal to an allocation's tasks, or to one of them",
	Example: "nomad alloc signal -s SIGHUP 0af3 proxy",
	Setup: func(f *cli.Flags) cli.Run {
		name := f.String("s", "SIGKILL", "The `signal`.")
		taskFlag := f.String("task", "", "Signal only this `task`.")
		f.Verbose()
		return onAlloc(func(ctx context.Context, c *cli.Call, a *model.Allocation) error {
			task, err := namedTask(a, *taskFlag, c.Arg(1))
			if err != nil {
				return err
			}
			err = c.API.SignalAlloc(ctx, a.ID, model.AllocSignalRequest{Task: task, Signal: *name})
			return c.Done(err, "Sent %s to allocation %s", *name, c.ID(a.ID))
		})
	},
}

var restart = cli.Command{
	Name:    "alloc restart",
	Args:    "<allocation> [task]",
	Summary: "Restart an allocation's running tasks, or one of them, on the same node",
	Example: "nomad alloc restart 0af3",
	Setup: func(f *cli.Flags) cli.Run {
		all := f.Bool("all-tasks", false, "Also run again the tasks that have finished.")
		taskFlag := f.String("task", "", "Restart only this `task`.")
		f.Verbose()
		return onAlloc(func(ctx context.Context, c *cli.Call, a *model.Allocation) error {
			task, err := namedTask(a, *taskFlag, c.Arg(1))
			if err != nil {
				return err
			}
			if task != "" && *all {
				return errors.New("-all-tasks cannot be used with a task's name")
			}
			err = c.API.RestartAlloc(ctx, a.ID, model.AllocRestartRequest{TaskName: task, AllTasks: *all})
			return c.Done(err, "Restarted allocation %s", c.ID(a.ID))
		})
	},
}

var stop = cli.Command{
	Name:    "alloc stop",
	Args:    "<allocation>",
	Summary: "Stop an allocation, and have it replaced",
	Example: "nomad alloc stop 0af3",
	Setup: func(f *cli.Flags) cli.Run {
		noDelay := f.Bool("no-shutdown-delay", false, "Skip the shutdown_delay of its group and tasks.")
		followEval := follow.Flags(f)
		return onAlloc(func(ctx context.Context, c *cli.Call, a *model.Allocation) error {
			reply, err := c.API.StopAlloc(ctx, a.ID, *noDelay)
			if err != nil {
				return err
			}
			return followEval(ctx, c, reply.EvalID)
		})
	},
}
