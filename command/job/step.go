package job

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var stepRun = cli.Command{
	Name:     "job step run",
	Args:     "<job> <command> [argument...]",
	Summary:  "Run a command inside every running member of a job",
	Help:     "Each line of output starts with its member's name. It exits with the highest code.",
	Example:  "nomad job step run train nvidia-smi -L",
	Verbatim: true,
	Setup: func(f *cli.Flags) cli.Run {
		group := f.String("group", "", "Only the members of this `group`.")
		task := f.String("task", "", "The `task` to run it in, if it is not the first of its group.")
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			job, jobErr := c.API.Job(id).Get(ctx)
			progress, progressErr := c.API.Progress(id).Get(ctx)
			if err := cmp.Or(jobErr, progressErr); err != nil {
				return err
			}
			members := slices.DeleteFunc(progress.Runs, func(run model.MemberRun) bool {
				return !isUp(run) || job.Group(run.Group) == nil || cmp.Or(*group, run.Group) != run.Group
			})
			if len(members) == 0 {
				return fmt.Errorf("job %q has no such member running", id)
			}
			request := model.StepRequest{Name: path.Base(c.Arg(1)), Processes: len(members)}
			for _, member := range members {
				request.AllocIDs = append(request.AllocIDs, member.AllocID)
			}
			code, err := c.API.RunStep(ctx, members[0].AllocID, request, func(ctx context.Context, _ int) (int, error) {
				return runOnEach(ctx, c, job, members, *task)
			})
			return cmp.Or[error](err, cli.Exit(code))
		})
	},
}

func isUp(run model.MemberRun) bool { return run.Outcome == model.RunRunning && !run.Start.IsZero() }

// runOnEach returns the highest exit code. If one session fails, the others are ended.
func runOnEach(ctx context.Context, c *cli.Call, job *model.Job, members []model.MemberRun, task string) (int, error) {
	sessions, running := errgroup.WithContext(ctx)
	codes, writing := make([]int, len(members)), new(sync.Mutex)
	for i, member := range members {
		sessions.Go(func() (err error) {
			label := fmt.Sprintf("%s[%d]", member.Group, member.Index)
			stdout, flushStdout := labelled(c.Stdout, label, writing)
			defer flushStdout()
			stderr, flushStderr := labelled(c.Stderr, label, writing)
			defer flushStderr()
			codes[i], err = c.API.Exec(running, api.Exec{
				AllocID: member.AllocID, Task: cmp.Or(task, job.Group(member.Group).Tasks[0].Name), Command: c.Args[1:], Stdout: stdout, Stderr: stderr,
			})
			if err != nil {
				return fmt.Errorf("%s: %w", label, err)
			}
			return nil
		})
	}
	if err := sessions.Wait(); err != nil {
		return 0, cmp.Or(context.Cause(ctx), err)
	}
	return slices.Max(codes), nil
}

// labelled returns a writer that starts each line with a label. A line of more than 64 KB is broken.
func labelled(to io.Writer, label string, writing *sync.Mutex) (_ io.Writer, flush func()) {
	from, pipe := io.Pipe()
	var copying sync.WaitGroup
	copying.Go(func() {
		lines := bufio.NewReaderSize(from, 64<<10)
		for {
			line, _, err := lines.ReadLine()
			if err != nil {
				return
			}
			writing.Lock()
			_, err = fmt.Fprintf(to, "%s: %s\n", label, line)
			writing.Unlock()
			if err != nil {
				from.CloseWithError(err)
			}
		}
	})
	return pipe, func() {
		pipe.Close()
		copying.Wait()
	}
}

// listedStep is a step with the allocation that it is recorded on.
type listedStep struct {
	*model.Step
	AllocID string
}

func stepsOf(ctx context.Context, c *cli.Call, id string) ([]listedStep, error) {
	progress, err := c.API.Progress(id).Get(ctx)
	steps := []listedStep{}
	for _, run := range model.Value(progress).Runs {
		for _, step := range run.Steps {
			steps = append(steps, listedStep{step, run.AllocID})
		}
	}
	return steps, err
}

var stepList = cli.Command{
	Name:    "job step list",
	Args:    "<job>",
	Summary: "List a job's steps",
	Example: "nomad job step list train",
	Setup: func(f *cli.Flags) cli.Run {
		f.Verbose()
		f.Format()
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			steps, err := stepsOf(ctx, c, id)
			if err != nil {
				return err
			}
			return c.Show(steps, func() error {
				if len(steps) == 0 {
					c.Printf("No steps")
					return nil
				}
				cli.Table(c, steps, "Step|Alloc ID|Name|Processes|Nodes|Started|Outcome|Exit Code", func(s listedStep) cli.Row {
					return cli.Row{s.Number, c.ID(s.AllocID), s.Name, s.Processes, len(s.Nodes), s.Start, cli.Status(s.Outcome), s.ExitCode}
				})
				return nil
			})
		})
	},
}

var stepStop = cli.Command{
	Name:    "job step stop",
	Args:    "<job> <step>",
	Summary: "Kill a step's processes, and let its job run on",
	Example: "nomad job step stop train 3",
	Setup: func(f *cli.Flags) cli.Run {
		alloc := f.String("alloc", "", "A `prefix` of the allocation's ID, if several have a step of that number.")
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			steps, err := stepsOf(ctx, c, id)
			steps = slices.DeleteFunc(steps, func(s listedStep) bool {
				return strconv.Itoa(s.Number) != c.Arg(1) || s.Outcome != model.RunRunning || !strings.HasPrefix(s.AllocID, *alloc)
			})
			switch {
			case err != nil:
				return err
			case len(steps) == 0:
				return fmt.Errorf("job %q is running no step %q", id, c.Arg(1))
			case len(steps) > 1:
				return errors.New("several members have a step of that number; name one with -alloc")
			}
			err = c.API.EndStep(ctx, steps[0].AllocID, steps[0].Number, model.StepEnd{Outcome: model.RunStopped})
			return c.Done(err, "Step %s of job %q was stopped", c.Arg(1), id)
		})
	},
}
