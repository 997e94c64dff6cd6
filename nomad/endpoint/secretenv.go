package endpoint

import (
	"fmt"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// sealEnv gives a job whose owner is settled its secret variables: those that came with it, or those
// of the stored version if it names them. Only the owner or an administrator gets this far with either.
func (s *Server) sealEnv(r *request, job *model.Job, env map[string]string) (err error) {
	if len(env) == 0 && job.SecretEnvID == "" {
		return nil
	}
	tx := s.Store.Read()
	if s.dispatches(tx, job) {
		return httpapi.BadRequest("the job's queue sends it to another region, which cannot read its secret environment; submit it there with -region")
	}
	if len(env) > 0 && job.Confined() && !r.ACL.Owns(job) { // anybody may take a name, and wait for an administrator to use it
		return fmt.Errorf("%w: job %q belongs to %s, who could read your secret environment; choose another name, or purge it first", acl.ErrDenied, job.ID, job.Owner)
	}
	if len(env) > 0 {
		job.SealedEnv, job.SecretEnvID, err = s.Keys.SealEnv(r.Context(), job, env)
		return err
	}
	stored := model.Value(specOf(tx, job.Key()))
	if stored.SecretEnvID != job.SecretEnvID {
		return httpapi.BadRequest("SecretEnvID is not that of the stored job %q; leave it out, or send SecretEnv", job.ID)
	}
	job.SealedEnv = stored.SealedEnv
	return nil
}

// readSecretEnv answers the node of a task that is about to start.
func (s *Server) readSecretEnv(r *request, node *model.Node, q *nodeproto.TaskQuery) (*nodeproto.SecretEnvReply, error) {
	t, err := s.findTask(knowing(r.Context(), s, state.Allocs, q.AllocID), node, q)
	if err != nil {
		return nil, err
	}
	env, err := s.Keys.OpenEnv(r.Context(), t.alloc.Job)
	return &nodeproto.SecretEnvReply{Env: env}, err
}
