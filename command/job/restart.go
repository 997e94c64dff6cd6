package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
)

// restarter is what "job restart" does to each allocation.
type restarter struct {
	groups, tasks                         *[]string
	allTasks, reschedule, noShutdownDelay bool
}

var restart = cli.Command{
	Name:    "job restart",
	Args:    "<job>",
	Summary: "Restart a job's running allocations, a few at a time",
	Help: `Tasks restart where they are, unless -reschedule is given. This command does the
work, so interrupting it leaves the other allocations alone. It ends at the first
batch that has an error, unless -on-error says otherwise.`,
	Example: "nomad job restart -batch-size 25% -batch-wait 30s web",
	Setup: func(f *cli.Flags) cli.Run {
		r := restarter{groups: f.Strings("group", "Restart only this `group`."), tasks: f.Strings("task", "Restart only this `task`.")}
		f.BoolVar(&r.allTasks, "all-tasks", false, "Also run again the tasks that have finished.")
		f.BoolVar(&r.reschedule, "reschedule", false, "Stop each allocation, and wait until a new one runs.")
		f.BoolVar(&r.noShutdownDelay, "no-shutdown-delay", false, "With -reschedule, skip the shutdown_delay.")
		size := f.String("batch-size", "1", "How many at a time, as a `number` or a percentage.")
		var pause time.Duration
		var askBetween bool
		f.Func("batch-wait", "The `time` between batches, or \"ask\".", func(text string) (err error) {
			if askBetween = text == "ask"; !askBetween {
				pause, err = time.ParseDuration(text)
			}
			return err
		})
		onError := f.Choice("on-error", "Whether to end after a batch that has an error", "fail", "ask")
		yes := f.Bool("yes", false, "Answer yes to every question, such as that before restarting a job that was named by a prefix.")
		f.Verbose()
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			allocs, err := r.choose(ctx, c, id)
			if err != nil {
				return err
			}
			n, err := batchSize(*size, len(allocs))
			if err == nil && id != c.Arg(0) && !*yes {
				err = c.Confirm("Restart job %q?", id)
			}
			if err != nil {
				return err
			}
			var failures error
			for batch := range slices.Chunk(allocs, n) {
				if batch[0] != allocs[0] {
					if (askBetween || err != nil) && !*yes && c.Confirm("Restart the next batch?") != nil {
						return errors.Join(failures, errors.New("the other allocations were left alone"))
					}
					time.Sleep(pause)
				}
				var g errgroup.Group
				for _, a := range batch {
					c.Printf("Restarting allocation %s (%s)", c.ID(a.ID), a.Name)
					g.Go(func() error { return r.restart(ctx, c.API, a) })
				}
				if err = g.Wait(); err != nil && *onError != "ask" {
					return err
				} else if err != nil {
					c.Warn(err.Error())
					failures = errors.Join(failures, err)
				}
			}
			return c.Done(failures, "Restarted %s", view.Count(len(allocs), "allocation"))
		})
	},
}

func batchSize(text string, total int) (int, error) {
	digits, percent := strings.CutSuffix(text, "%")
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || percent && n > 100 {
		return 0, fmt.Errorf("the batch size %q is neither a positive number nor a percentage", text)
	}
	if percent {
		n = (total*n + 99) / 100
	}
	return n, nil
}

// choose checks the flags against the job, and returns the allocations that they select.
func (r restarter) choose(ctx context.Context, c *cli.Call, id string) ([]*model.AllocListStub, error) {
	job, err := c.API.Job(id).Get(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(*r.tasks) > 0 && r.allTasks, r.reschedule && (len(*r.tasks) > 0 || r.allTasks):
		return nil, errors.New("give only one of -task, -all-tasks and -reschedule")
	case r.noShutdownDelay && !r.reschedule:
		return nil, errors.New("-no-shutdown-delay needs -reschedule")
	case r.reschedule && job.Type.PerNode():
		return nil, fmt.Errorf("a %s job stays on its nodes; leave out -reschedule", job.Type)
	}
	for _, name := range *r.groups {
		if job.Group(name) == nil {
			return nil, fmt.Errorf("job %q has no group %q", id, name)
		}
	}
	for _, name := range *r.tasks {
		if !slices.ContainsFunc(job.TaskGroups, func(g *model.TaskGroup) bool { return g.Task(name) != nil }) {
			return nil, fmt.Errorf("job %q has no task %q", id, name)
		}
	}
	allocs, err := c.JobAllocs(ctx, id)
	allocs = slices.DeleteFunc(allocs, func(a *model.AllocListStub) bool {
		return a.ClientStatus != model.ClientRunning || a.DesiredStatus != model.DesiredRun ||
			len(*r.groups) > 0 && !slices.Contains(*r.groups, a.TaskGroup) ||
			len(*r.tasks) > 0 && !slices.ContainsFunc(*r.tasks, func(task string) bool { return a.TaskStates[task] != nil })
	})
	if err == nil && len(allocs) == 0 {
		err = fmt.Errorf("job %q has no such running allocations", id)
	}
	slices.SortFunc(allocs, func(a, b *model.AllocListStub) int { return cmp.Compare(a.Name, b.Name) })
	return allocs, err
}

// restart returns once the allocation, or the one that replaces it, runs again.
func (r restarter) restart(ctx context.Context, client *api.Client, a *model.AllocListStub) error {
	if r.reschedule {
		return r.replace(ctx, client, a)
	}
	var restarted []string
	for task, state := range a.TaskStates {
		if state.State == model.TaskRunning && (len(*r.tasks) == 0 || slices.Contains(*r.tasks, task)) {
			restarted = append(restarted, task)
		}
	}
	names := restarted
	if len(*r.tasks) == 0 {
		names = []string{""}
	}
	before, err := client.Alloc(a.ID).Get(ctx)
	for _, task := range names {
		if err == nil {
			err = client.RestartAlloc(ctx, a.ID, model.AllocRestartRequest{TaskName: task, AllTasks: r.allTasks})
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", a.Name, err)
	}
	return awaitAlloc(ctx, client, a.ID, func(now *model.Allocation) bool {
		return !slices.ContainsFunc(restarted, func(task string) bool {
			state := model.Value(now.TaskStates[task])
			return state.State == model.TaskPending || state.State == model.TaskRunning && state.Restarts == model.Value(before.TaskStates[task]).Restarts
		})
	})
}

func (r restarter) replace(ctx context.Context, client *api.Client, a *model.AllocListStub) error {
	if _, err := client.StopAlloc(ctx, a.ID, r.noShutdownDelay); err != nil {
		return fmt.Errorf("%s: %w", a.Name, err)
	}
	running := func(b *model.AllocListStub) bool {
		return b.Name == a.Name && b.CreateIndex > a.CreateIndex && b.DesiredStatus == model.DesiredRun && b.ClientStatus != model.ClientPending
	}
	allocs, err := client.JobAllocs(a.JobID).Filter("Name == "+strconv.Quote(a.Name)).Until(ctx, func(allocs []*model.AllocListStub) bool {
		return len(allocs) == 0 || slices.ContainsFunc(allocs, running)
	})
	if i := slices.IndexFunc(allocs, running); err == nil && (i < 0 || allocs[i].ClientStatus == model.ClientFailed) {
		return fmt.Errorf("%s was stopped, and its replacement does not run", a.Name)
	}
	return err
}

// awaitAlloc waits until done accepts an allocation, and fails if it fails first.
func awaitAlloc(ctx context.Context, client *api.Client, id string, done func(*model.Allocation) bool) error {
	a, err := client.Alloc(id).Until(ctx, func(a *model.Allocation) bool { return a.Ended() || done(a) })
	if err == nil && a.Ended() && !a.Succeeded() {
		return fmt.Errorf("%s is %s after its restart", a.Name, a.ClientStatus)
	}
	return err
}
