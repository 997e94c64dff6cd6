package ui

import (
	"context"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/describe"
)

// The page of a job that has failed shows this many of a task's last lines, from this many of its log's last bytes.
const lastLines, lastBytes = 12, 16 << 10

// failedTask is a task that failed, with the end of what it printed.
type failedTask struct {
	describe.Failure
	AllocLink, LogLink string
	// Lines are from Stream. NoLines says why there are none, unless the task printed nothing.
	Stream         api.LogStream
	Lines, NoLines string
}

// loadFailures returns the tasks that failed last in the latest version of a job in which any did.
func (v *visit) loadFailures(job *model.Job) ([]failedTask, error) {
	failed := v.api.JobAllocs(job.ID).Filter(`ClientStatus == "failed"`).With("reverse", true).Page(describe.ShownFailures, "")
	allocs, err := optional(failed.Get(v.ctx))
	if err != nil || len(allocs) == 0 {
		return nil, err
	}
	latest := allocs[0].JobVersion
	failures := describe.Failures(slices.DeleteFunc(allocs, func(a *model.AllocListStub) bool { return a.JobVersion != latest }))
	tasks := make([]failedTask, min(len(failures), describe.ShownFailures))
	ctx, cancel := v.briefly()
	defer cancel()
	f := &fetches{visit: v}
	for i := range tasks {
		task := &tasks[i]
		task.Failure, task.AllocLink = failures[i], v.links.alloc(failures[i].Alloc.ID)
		f.Go(func() error {
			task.readLastLines(ctx, v.api)
			task.LogLink = v.links.to("allocations/"+segment(task.Alloc.ID)+"/logs", "task", task.Task, "type", string(task.Stream))
			return nil
		})
	}
	return tasks, f.Wait()
}

// readLastLines prefers standard error, where a program that fails mostly says why.
func (t *failedTask) readLastLines(ctx context.Context, client *api.Client) {
	if t.Alloc.TaskStates[t.Task].StartedAt.IsZero() {
		t.NoLines = "it never started"
		return
	}
	for _, t.Stream = range []api.LogStream{api.Stderr, api.Stdout} {
		log, err := client.Logs(ctx, t.Alloc.ID, t.Task, t.Stream, api.Window{Last: lastBytes})
		var text []byte
		if err == nil {
			text, err = io.ReadAll(io.LimitReader(log, lastBytes))
			log.Close()
		}
		if err != nil {
			t.NoLines = err.Error()
			return
		}
		t.Lines = lastLinesOf(string(text))
		if t.Lines != "" {
			return
		}
	}
}

// escapes matches a terminal's colours and cursor movements.
var escapes = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]`)

// lastLinesOf returns the end of a log as a terminal would have left it. static/logs.js does the same to a stream.
func lastLinesOf(log string) string {
	log = escapes.ReplaceAllString(strings.ToValidUTF8(log, "\ufffd"), "")
	lines := strings.Split(strings.TrimRight(log, " \r\n"), "\n")
	lines = lines[max(0, len(lines)-lastLines):]
	for i, line := range lines {
		line = strings.TrimRight(line, "\r")
		lines[i] = line[strings.LastIndexByte(line, '\r')+1:] // a progress bar draws over itself
	}
	return strings.Join(lines, "\n")
}
