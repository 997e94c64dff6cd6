package slurm

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

const (
	// submitPatience is for one attempt, and submitAttempts of them outlast an election.
	submitPatience = 20 * time.Second
	submitAttempts = 6
)

// register submits the job once, however often it must be sent: every attempt has the same ID, and none may replace a job.
func (s *submission) register(ctx context.Context) (id string, number uint64, _ error) {
	job, err := s.job()
	if err != nil {
		return "", 0, err
	}
	if !strings.HasPrefix(s.Config().Address, api.SocketScheme) {
		s.nameAccount(ctx, job)
	}
	request := model.JobRegisterRequest{Job: job, EnforceIndex: true, MustFit: true, CoresAsShares: true}
	for attempt, retry := 1, new(pace.Backoff); ; attempt++ {
		once, cancel := context.WithTimeout(ctx, submitPatience)
		reply, err := s.client.RegisterJob(once, request)
		cancel()
		if err != nil && attempt > 1 { // an earlier attempt may have got through
			if stored, readErr := s.client.Job(job.ID).Get(ctx); readErr == nil {
				return job.ID, stored.Number, nil
			}
		}
		if !isPassing(err) || attempt == submitAttempts || !retry.Wait(ctx) {
			s.Warn(reply.Warnings)
			return job.ID, reply.JobNumber, err
		}
	}
}

// isPassing reports whether a request failed on the way or in the server, and was not refused.
func isPassing(err error) bool {
	if refusal, answered := errors.AsType[*api.Error](err); answered {
		return refusal.StatusCode >= 500
	}
	_, lost := errors.AsType[*url.Error](err)
	return lost
}

// nameAccount has the tasks run as the local user if the cluster knows the caller by no account, as
// on a -dev agent. For everybody else the cluster decides.
func (s *submission) nameAccount(ctx context.Context, job *model.Job) {
	if me, err := s.client.WhoAmI().Get(ctx); err != nil || !me.Administrator || me.Account != "" {
		return // the submission meets the same error
	}
	for _, group := range job.TaskGroups {
		group.Tasks[0].User = localUser()
	}
}
