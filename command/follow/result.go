package follow

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/format/describe"
)

// resultPace keeps a job of thousands of short tasks from flooding a log.
const resultPace = 250 * time.Millisecond

// Result follows the evaluation of a batch job, if there is one, and then the job
// to its end. Its error is an [cli.Exit] with the code of the task that failed
// last, or 1 if the job failed in another way or was stopped.
func Result(ctx context.Context, c *cli.Call, evalID, jobID string) error {
	if evalID != "" {
		if _, err := Placements(ctx, c, evalID); err != nil {
			return err
		}
	}
	step(c, "Waiting for job %q", jobID)
	job, err := awaitEnd(ctx, c, jobID)
	if err != nil {
		return err
	}
	step(c, "Job %q %s", jobID, cli.Status(job.Result))
	if job.Result == model.JobSucceeded {
		return nil
	}
	if job.StatusDescription != "" {
		c.Printf("    %s", job.StatusDescription)
	}
	allocs, err := c.JobAllocs(ctx, jobID)
	if err != nil || job.Result != model.JobFailed {
		return cmp.Or[error](err, cli.Exit(1))
	}
	// An exit code is one byte, and 256 must not pass for success.
	return cli.Exit(cmp.Or(explainFailures(c, allocs)&0xff, 1))
}

// awaitEnd shows a job's counts until it has a result, which a dead job gets once its
// last member has stopped.
func awaitEnd(ctx context.Context, c *cli.Call, jobID string) (*model.Job, error) {
	p := progress{c: c}
	counting, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		for summary, err := range c.API.JobSummary(jobID).Watch(counting) {
			if err == nil { // the watch of the job reports what is wrong
				p.show(summaryLines(summary))
			}
			select {
			case <-counting.Done():
			case <-time.After(resultPace):
			}
		}
	})
	job, err := untilResult(ctx, c, jobID)
	stop()
	wg.Wait()
	if err != nil {
		return nil, err
	}
	summary, err := c.API.JobSummary(jobID).Get(ctx)
	if err == nil {
		p.show(summaryLines(summary))
	}
	return job, err
}

// outagePatience is how long a wait of hours survives a restarting agent or an election.
const outagePatience = 2 * time.Minute

func untilResult(ctx context.Context, c *cli.Call, jobID string) (*model.Job, error) {
	for lastHeard := time.Now(); ; time.Sleep(time.Second) {
		job, err := c.API.Job(jobID).Until(ctx, func(j *model.Job) bool { return j.Result != "" })
		if job != nil { // the watch worked until a moment ago
			lastHeard = time.Now()
		}
		refusal, refused := errors.AsType[*api.Error](err)
		if err == nil || refused && refusal.StatusCode < http.StatusInternalServerError || ctx.Err() != nil || time.Since(lastHeard) > outagePatience {
			return job, err
		}
	}
}

func summaryLines(summary *model.JobSummary) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(summary.Summary)) {
		g := summary.Summary[name]
		if counts := counted("queued starting running complete failed lost unknown",
			g.Queued, g.Starting, g.Running, g.Complete, g.Failed, g.Lost, g.Unknown); counts != "" {
			lines = append(lines, name+": "+counts)
		}
	}
	return lines
}

// explainFailures names the tasks that failed last, and returns the latest exit code that is not zero.
func explainFailures(c *cli.Call, allocs []*model.AllocListStub) (exitCode int) {
	for i, failure := range describe.Failures(allocs) {
		exitCode = cmp.Or(exitCode, failure.ExitCode)
		if i < describe.ShownFailures {
			c.Printf("    Task %q of %s failed: %s", failure.Task, failure.Alloc.Name, failure.Cause)
			c.Printf("      nomad alloc logs -stderr %s %s", c.ID(failure.Alloc.ID), cli.ShellJoin(failure.Task))
		}
	}
	return exitCode
}
