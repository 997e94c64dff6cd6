package alloc

import (
	"context"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var logs = cli.Command{
	Name:    "alloc logs",
	Aliases: []string{"logs"},
	Args:    "<allocation> [task]",
	Summary: "Print what a task has written",
	Help:    "It prints the task's standard output, and with -f its standard error too, unless\n-stdout or -stderr chooses.",
	Example: "nomad alloc logs -stderr 0af3\nnomad alloc logs -f -tail -job web",
	Setup: func(f *cli.Flags) cli.Run {
		stdout := f.Bool("stdout", false, "Print its standard output.")
		stderr := f.Bool("stderr", false, "Print its standard error.")
		taskFlag := f.String("task", "", "The `task`, if the allocation has several.")
		part := tailFlags(f)
		return onAllocOrJob(f, func(ctx context.Context, c *cli.Call, a *model.Allocation) error {
			task, err := oneTask(a, *taskFlag, c.Arg(1))
			if err != nil {
				return err
			}
			if part.follow {
				if _, err := c.API.Alloc(a.ID).Until(ctx, func(a *model.Allocation) bool {
					return a.Ended() || stateOf(a, a.Group().Task(task)).State != model.TaskPending || a.TaskStates[task] != nil && a.TaskStates[task].Restarts > 0
				}); err != nil {
					return err
				}
			}
			g, ctx := errgroup.WithContext(ctx)
			show := func(stream api.LogStream, w io.Writer) {
				g.Go(func() error {
					return part.copy(c, w, func(window api.Window) (io.ReadCloser, error) { return c.API.Logs(ctx, a.ID, task, stream, window) })
				})
			}
			switch {
			case *stdout && *stderr, part.follow && !c.Given("stdout") && !c.Given("stderr"):
				show(api.Stdout, c.Stdout)
				show(api.Stderr, c.Stderr)
			case *stderr, !*stdout && c.Given("stdout"):
				show(api.Stderr, c.Stdout)
			default:
				show(api.Stdout, c.Stdout)
			}
			return g.Wait()
		})
	},
}
