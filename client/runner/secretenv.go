package runner

import (
	"context"
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// fetchSecretEnv has the servers decrypt the job's secret variables for this run.
func (t *task) fetchSecretEnv(_, wanted context.Context, run *runSetup) error {
	if run.record.Alloc.Job.SecretEnvID == "" {
		return nil
	}
	query := &nodeproto.TaskQuery{AllocID: t.alloc.ID, Task: t.name}
	for retry := new(pace.Backoff); ; {
		reply, err := nodeproto.ReadSecretEnv.Call(wanted, t.alloc.host.Servers, query)
		switch {
		case err == nil:
			run.secret = reply.Env
			return nil
		case nodeproto.Refused(err):
			return fmt.Errorf("reading the job's secret environment: %w", err)
		case !retry.Failing() && wanted.Err() == nil:
			t.tell(model.EventSetup, "Waiting for the job's secret environment: "+err.Error())
		}
		if !retry.Wait(wanted) {
			return wanted.Err()
		}
	}
}
