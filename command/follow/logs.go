package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
)

// Logs prints what the main tasks of a job's members have written, each to the stream that it was
// written to. Where there are several members, each line starts with its member's index.
type Logs struct {
	JobID string
	// Index, unless it is nil, chooses one member.
	Index *int
	// Follow goes on until the job has ended, also with members that start later.
	Follow bool
}

// membersPace keeps an array of short members from having its list fetched without a pause.
const membersPace = 100 * time.Millisecond

// logPrinter is one run of [Logs.Print].
type logPrinter struct {
	Logs
	c      *cli.Call
	client *api.Client
	// seen has the logs that have been opened, by allocation and task.
	seen    map[[2]string]bool
	streams sync.WaitGroup

	// mu keeps lines whole, and guards incomplete.
	mu         sync.Mutex
	incomplete bool
}

// Print returns an [api.ErrNotFound] if neither the servers nor the nodes know the job.
func (l Logs) Print(ctx context.Context, c *cli.Call) error {
	p := &logPrinter{Logs: l, c: c, client: c.API, seen: map[[2]string]bool{}}
	job, err := c.API.Job(l.JobID).Get(ctx)
	if errors.Is(err, api.ErrNotFound) {
		err = p.printKept(ctx)
	} else if err == nil {
		err = p.printJob(ctx, job)
	}
	if err == nil && p.incomplete {
		return cli.Exit(1)
	}
	return err
}

func (p *logPrinter) printJob(ctx context.Context, job *model.Job) (err error) {
	if p.Index != nil && !slices.ContainsFunc(job.TaskGroups, func(g *model.TaskGroup) bool { return indexset.OfGroup(g).Has(*p.Index) }) {
		return fmt.Errorf("job %s has no member %d", job.ID, *p.Index)
	}
	if p.client, err = p.c.API.WhereJobRuns(ctx, job.ID); err != nil {
		return err
	}
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if file, redirected := task.Config["stdout"]; redirected {
				p.c.Notef("The job writes its output to the file %s", file)
			}
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer p.streams.Wait()
	defer cancel()
	if p.Follow && job.Result == "" {
		if err := p.followMembers(ctx, job); err != nil {
			return err
		}
	}
	allocs, err := p.client.JobAllocs(job.ID).Get(ctx)
	if err != nil {
		return err
	}
	p.printMembers(ctx, job, allocs)
	p.streams.Wait()
	switch {
	case len(allocs) == 0 && job.Result != "":
		if err := p.printKept(ctx); !errors.Is(err, api.ErrNotFound) {
			return err
		}
	case len(p.seen) == 0 && job.Result == "" && !p.Follow:
		p.c.Notef("Nothing has started yet; -f waits for it")
	}
	return nil
}

// followMembers returns once the job has ended. Its last members may have yet to be printed.
func (p *logPrinter) followMembers(ctx context.Context, job *model.Job) (err error) {
	unfinished, finish := context.WithCancel(ctx)
	var waiting sync.WaitGroup
	waiting.Go(func() {
		defer finish()
		_, err = untilResult(ctx, p.c, job.ID)
	})
	waiting.Go(func() { Waiting(unfinished, p.c, job.ID) })
	// The wait for the job decides how long an outage may last, so errors here only start the watch again.
	for ; unfinished.Err() == nil; pace.Sleep(unfinished, time.Second) {
		for allocs := range p.client.JobAllocs(job.ID).Watch(unfinished) {
			p.printMembers(ctx, job, allocs)
			pace.Sleep(unfinished, membersPace)
		}
	}
	waiting.Wait()
	return err
}

// printMembers prints the logs that are new, in order, and leaves those that go on to goroutines.
func (p *logPrinter) printMembers(ctx context.Context, job *model.Job, allocs []*model.AllocListStub) {
	slices.SortFunc(allocs, func(a, b *model.AllocListStub) int {
		return cmp.Or(cmp.Compare(a.TaskGroup, b.TaskGroup), indexOf(a.Name)-indexOf(b.Name), cmp.Compare(a.CreateIndex, b.CreateIndex))
	})
	for _, a := range allocs {
		group := model.Value(job.Group(a.TaskGroup))
		tasks := slices.DeleteFunc(slices.Clone(group.Tasks), func(t *model.Task) bool { return t.Lifecycle != nil || t.LogConfig.Disabled })
		for _, task := range tasks {
			state, key := a.TaskStates[task.Name], [2]string{a.ID, task.Name}
			if state == nil || state.StartedAt.IsZero() || p.seen[key] || !p.wants(a.Name) {
				continue
			}
			p.seen[key] = true
			live := p.Follow && !a.ClientStatus.Ended()
			label := p.label(a.Name, task.Name, len(job.TaskGroups) > 1, *group.Count > 1, len(tasks) > 1)
			open := func(stream api.LogStream) (io.ReadCloser, error) {
				return p.client.Logs(ctx, a.ID, task.Name, stream, api.Window{Follow: live})
			}
			for _, stream := range []api.LogStream{api.Stdout, api.Stderr} {
				if live {
					p.streams.Go(func() { p.print(a.Name, label, stream, open) })
				} else {
					p.print(a.Name, label, stream, open)
				}
			}
		}
	}
}

// printKept prints what the nodes have kept of a job whose allocations have been collected.
func (p *logPrinter) printKept(ctx context.Context) error {
	found, err := p.client.KeptLogs().With("job", p.JobID).Get(ctx)
	if err != nil {
		return err
	}
	if found.UnreachedNodes > 0 {
		p.c.Notef("%d of the nodes could not be asked for their kept logs", found.UnreachedNodes)
	}
	if found.Truncated {
		p.c.Notef("The job has more logs than one search finds; these are the newest")
	}
	members, groups := map[string]bool{}, map[string]bool{}
	for _, logs := range found.Logs {
		members[logs.AllocName], groups[groupOf(logs.AllocName, p.JobID)] = true, true
	}
	wanted := slices.DeleteFunc(found.Logs, func(logs *model.KeptLogs) bool { return !p.wants(logs.AllocName) })
	if len(wanted) == 0 {
		return fmt.Errorf("%w: no node has kept such logs of a job %q", api.ErrNotFound, p.JobID)
	}
	slices.SortFunc(wanted, func(a, b *model.KeptLogs) int {
		return cmp.Or(indexOf(a.AllocName)-indexOf(b.AllocName), a.EndedAt.Compare(b.EndedAt))
	})
	for _, logs := range wanted {
		for _, task := range logs.MainTasks {
			label := p.label(logs.AllocName, task, len(groups) > 1, len(members) > 1, len(logs.MainTasks) > 1)
			for _, stream := range []api.LogStream{api.Stdout, api.Stderr} {
				p.print(logs.AllocName, label, stream, func(stream api.LogStream) (io.ReadCloser, error) {
					return p.client.ReadKeptLogs(ctx, logs, task, stream, api.Window{})
				})
			}
		}
	}
	return nil
}

func indexOf(allocName string) int { return (&model.Allocation{Name: allocName}).Index() }

func groupOf(allocName, jobID string) string {
	return strings.TrimSuffix(strings.TrimPrefix(allocName, jobID+"."), "["+strconv.Itoa(indexOf(allocName))+"]")
}

func (p *logPrinter) wants(allocName string) bool {
	return p.Index == nil || *p.Index == indexOf(allocName)
}

// label returns as much of a log's group, index and task as tells it from the job's others.
func (p *logPrinter) label(allocName, task string, manyGroups, manyMembers, manyTasks bool) string {
	var parts []string
	if manyGroups {
		parts = append(parts, groupOf(allocName, p.JobID))
	}
	if manyMembers && p.Index == nil {
		parts = append(parts, strconv.Itoa(indexOf(allocName)))
	}
	if manyTasks {
		parts = append(parts, task)
	}
	if len(parts) == 0 {
		return ""
	}
	return "[" + strings.Join(parts, " ") + "] "
}

// print goes on past a log that cannot be read, since the other members' are still worth having.
func (p *logPrinter) print(member, label string, stream api.LogStream, open func(api.LogStream) (io.ReadCloser, error)) {
	to := p.c.Stdout
	if stream == api.Stderr {
		to = p.c.Stderr
	}
	log, err := open(stream)
	if err == nil {
		err = errors.Join(copyLabelled(&p.mu, to, log, label), log.Close())
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.incomplete = true
		p.c.Notef("The %s of %s could not be read to its end: %v", stream, member, err)
	}
}
