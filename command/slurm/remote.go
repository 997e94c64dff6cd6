package slurm

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/resume"
)

const (
	// killPatience is how long a program that is giving up waits to hear that a command was killed. Its shepherd then takes over.
	killPatience = 5 * time.Second
	// checkPatience bounds a question to the servers, which may be what is down, between two attempts to reach a node.
	checkPatience = 2 * time.Second
)

// remote is one command in a job's task, which runs on while the agents between here and there restart.
type remote struct {
	job *allocation
	id  string
	// patient is for a command that may have to start during a restart, as a signal may. No refusal is then final.
	patient bool
}

func (a *allocation) newRemote() remote { return remote{job: a, id: rand.Text()} }

// Exec runs the command, once. If it returns an error, the command is killed.
func (r remote) Exec(ctx context.Context, e api.Exec) (int, error) {
	caller := r.caller(e)
	code, err := caller.Run(ctx, resume.Streams{Stdin: e.Stdin, Stdout: e.Stdout, Stderr: e.Stderr, Resize: e.Resize})
	if err != nil && !isRefusal(err) {
		killing, cancel := context.WithTimeout(context.WithoutCancel(ctx), killPatience)
		defer cancel()
		if caller.End(killing) != nil {
			r.job.strays.Store(true)
		}
	}
	return code, err
}

func (r remote) caller(e api.Exec) resume.Caller {
	return resume.Caller{
		ID:   r.id,
		Dial: func(ctx context.Context) (io.ReadWriteCloser, error) { return r.job.client.DialResumable(ctx, e) },
		Hopeless: func(ctx context.Context, failure error, reached bool) error {
			// A later refusal may come from a server that has just started, and does not know the token yet.
			if !reached && !r.patient && isRefusal(failure) {
				return failure
			}
			if r.job.hasLost(ctx, e.AllocID) {
				return errJobEnded
			}
			return nil
		},
	}
}

// isRefusal leaves out "not found", which a server says of every allocation until it has read its log.
func isRefusal(err error) bool {
	return errors.Is(err, api.ErrPermission) || errors.Is(err, api.ErrInvalid)
}

// hasLost reports whether the servers say that a member no longer runs.
func (a *allocation) hasLost(ctx context.Context, allocID string) bool {
	ctx, cancel := context.WithTimeout(ctx, checkPatience)
	defer cancel()
	progress, err := a.client.Progress(a.jobID).With("alloc", allocID).Get(ctx)
	if err != nil {
		return errors.Is(err, api.ErrNotFound)
	}
	return !slices.ContainsFunc(progress.Runs, func(run model.MemberRun) bool {
		return run.AllocID == allocID && run.Outcome == model.RunRunning
	})
}
