package api

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Progress reads where one job's members stand, with their steps.
func (c *Client) Progress(jobID string) Query[*model.JobProgress] {
	return NewQuery[*model.JobProgress](c, V1("job", jobID, "progress"))
}

// EndStep records how a step ended, or stops one that runs. A step keeps the first end that it is given.
func (c *Client) EndStep(ctx context.Context, allocID string, number int, end model.StepEnd) error {
	return c.Write(ctx, http.MethodPut, V1("allocation", allocID, "step", strconv.Itoa(number), "end"), end)
}

// ErrStepStopped is the cause with which a step's context ends when somebody stops the step.
var ErrStepStopped = errors.New("the step was stopped")

const (
	// stepEndPatience is for recording a step's end, even if the caller has given up.
	stepEndPatience = 20 * time.Second
	// stepRetryPause follows a request that failed, as during an election.
	stepRetryPause = time.Second
)

// RunStep records a step on an allocation while work runs it, which it does with [Client.Exec].
// It returns work's results. Work that returns [context.DeadlineExceeded] has reached a time limit.
func (c *Client) RunStep(ctx context.Context, allocID string, req model.StepRequest, work func(ctx context.Context, number int) (int, error)) (int, error) {
	return c.runStep(ctx, allocID, req, false, work)
}

// RunResumableStep is [Client.RunStep] for work that uses [Client.DialResumable]. If the caller
// loses touch with the servers, the step runs on and keeps its claims for [model.ResumeWindow].
func (c *Client) RunResumableStep(ctx context.Context, allocID string, req model.StepRequest, work func(ctx context.Context, number int) (int, error)) (int, error) {
	return c.runStep(ctx, allocID, req, true, work)
}

func (c *Client) runStep(ctx context.Context, allocID string, req model.StepRequest, resumable bool, work func(context.Context, int) (int, error)) (int, error) {
	step, err := Put[model.Step](ctx, c, V1("allocation", allocID, "steps"), req)
	if err != nil {
		return 0, err
	}
	var attending sync.WaitGroup
	defer attending.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	attend, patience := V1("allocation", allocID, "step", strconv.Itoa(step.Number), "attend"), stepEndPatience
	if resumable {
		attend, patience = attend.With("resumable", true), model.ResumeWindow
	}
	attending.Go(func() { c.attendStep(ctx, attend, stop) })

	code, err := work(ctx, step.Number)
	end := model.StepEnd{Outcome: model.RunSucceeded, ExitCode: code}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		end.Outcome = model.RunTimedOut
	case err != nil:
		end.Outcome = model.RunStopped
	case code != 0:
		end.Outcome = model.RunFailed
	}
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	// If this fails for good, the work's result still stands. Until then, the step's claims keep others waiting.
	for isPassing(c.EndStep(ending, allocID, step.Number, end)) && ending.Err() == nil {
		pause(ending)
	}
	return code, err
}

// isPassing reports whether a request failed without being refused.
func isPassing(err error) bool {
	refusal, answered := errors.AsType[*Error](err)
	return err != nil && (!answered || refusal.StatusCode >= http.StatusInternalServerError)
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(stepRetryPause):
	}
}

// attendStep keeps a request open, by which the servers know that the step's runner lives, until the step has ended.
func (c *Client) attendStep(ctx context.Context, attend Route, stop context.CancelCauseFunc) {
	for ctx.Err() == nil {
		step, err := Put[model.Step](ctx, c, attend, nil)
		switch {
		case err != nil, step.Outcome == model.RunLost: // the next request shows that it is not
			pause(ctx)
		case step.Outcome == model.RunStopped:
			stop(ErrStepStopped)
		case step.Outcome != model.RunRunning:
			return
		}
	}
}
