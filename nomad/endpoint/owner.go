package endpoint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// specOf returns the current version of a job, or nil.
func specOf(tx state.ReadTx, key model.JobKey) *model.Job {
	if job := state.Job(tx, key); job != nil {
		return job.Spec()
	}
	return nil
}

// jobOf returns the job that a row such as an evaluation belongs to. The row may be left from a
// purged job, whose name another user has since taken. That job is nobody's now.
func jobOf(tx state.ReadTx, key model.JobKey, rowCreateIndex uint64) *model.Job {
	if job := state.Job(tx, key); job != nil && job.CreateIndex <= rowCreateIndex {
		return job.Spec()
	}
	return &model.Job{Namespace: key.Namespace, ID: key.ID}
}

// onlyOwn reports whether a caller may submit to a namespace under the policy "own" alone.
func onlyOwn(r *request, namespace string) bool { return !r.ACL.Allows(namespace, acl.SubmitJob) }

// settleOwner gives a submitted job, whose server fields are clear, its owner and the accounts that
// it runs under. It refuses a caller who may not replace the stored job of that name. personal is
// [jobspec.IsPersonal] of the job as it arrived.
func (s *Server) settleOwner(r *request, job *model.Job, personal bool) error {
	job.Submitter, job.SubmittedBy = r.ACL.Accessor, r.ACL.User
	job.Owner, job.OwnerAccount = r.ACL.User, r.ACL.Account
	stored := specOf(s.Store.Read(), job.Key())
	if stored != nil {
		if err := r.RequireJob(stored, acl.SubmitJob); err != nil {
			return err
		}
		job.Owner, job.OwnerAccount = stored.Owner, stored.OwnerAccount
	} else {
		r.Job = job // so that the commit fails if somebody else takes the name first
	}

	if onlyOwn(r, job.Namespace) {
		if err := checkOwnPolicy(job, stored == nil); err != nil {
			return err
		}
	}
	usesHost := jobspec.UsesDriver(job, model.HostDriver)
	switch {
	case stored != nil && stored.Confined(): // or its owner could enter what an administrator made of it
		return confine(job)
	case usesHost && r.ACL.Administrator():
		return appoint(job)
	case personal && r.ACL.Administrator() && (job.OwnerAccount == "" || job.OwnerAccount == model.RootUser):
		return appoint(job)
	case !usesHost && !personal && !onlyOwn(r, job.Namespace):
		return nil
	case r.ACL.User == "":
		return fmt.Errorf("%w: this job would run as its owner, and you are not known as a user; "+
			`use the agent's socket, "nomad login" or a token that names a user`, acl.ErrDenied)
	case !r.ACL.Owns(job):
		return fmt.Errorf("%w: this job would run as its owner, and job %q is not yours; choose another name", acl.ErrDenied, job.ID)
	}
	return confine(job)
}

// checkMeansOwner refuses an administrator's version of another user's job, unless it arrived with that
// user as its Owner, as a job that was read back does. Anybody may take a name, wait for an administrator
// to use it, and read what they submit.
//
// It also refuses a version that was meant for a user's job, once that job is gone. Its owner can purge it at
// any moment, or give it a text that names another job. Their commands would then run as whoever
// submits them, or as root if that is an administrator.
func checkMeansOwner(r *request, job *model.Job, namedOwner string) error {
	runsAsAnotherUser := job.Confined() && !r.ACL.Owns(job)
	if !runsAsAnotherUser && !slices.Contains([]string{"", model.RootUser, job.Owner}, namedOwner) {
		return fmt.Errorf("%w: this version is meant for a job of %.255s's, who has none named %q, so it would not run as them; "+
			"to run it as a job of your own, submit it anew without an Owner", acl.ErrDenied, namedOwner, job.ID)
	}
	if !runsAsAnotherUser || namedOwner == job.Owner {
		return nil
	}
	return fmt.Errorf(`%w: job %q belongs to %s, who could read this version; choose another name, purge it first, `+
		`or change their job with "job run -owner %[3]s" (in the API, the job's Owner)`, acl.ErrDenied, job.ID, job.Owner)
}

func confine(job *model.Job) error {
	if err := jobspec.Confine(job); err != nil {
		return fmt.Errorf("%w: job %q runs as its owner, %s: %w", acl.ErrDenied, job.ID, job.Owner, err)
	}
	return nil
}

// appoint gives an administrator's host tasks the owner's account, unless they name another.
func appoint(job *model.Job) error {
	job.RunsAs = model.RunsAsAppointed
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if task.Driver != model.HostDriver {
				continue
			}
			task.User = cmp.Or(task.User, job.OwnerAccount)
			if task.User == "" {
				return httpapi.BadRequest("task %q uses the host driver, and the job's owner has no Unix account; name one in the task's user", task.Name)
			}
		}
	}
	return nil
}

// checkOwnPolicy refuses what would reach beyond the caller's own jobs, whoever the tasks run as.
func checkOwnPolicy(job *model.Job, isNew bool) error {
	refuse := func(reason string) error { return fmt.Errorf(`%w: under the policy "own", %s`, acl.ErrDenied, reason) }
	if job.Type.PerNode() {
		return refuse("a job is of type service or batch: a " + string(job.Type) + " job takes room on every node, and evicts others for it")
	}
	if isNew && strings.Contains(job.ID, "/") {
		return refuse("a job's ID has no slash, which marks the children of other jobs")
	}
	for _, group := range job.TaskGroups {
		services := slices.Clone(group.Services)
		for _, task := range group.Tasks {
			services = append(services, task.Services...)
			// Other systems grant these by the job's name, which any user may take.
			if task.Vault != nil || task.Consul != nil || len(task.Identities) > 0 {
				return refuse(fmt.Sprintf("task %q cannot have a vault or consul block, or a named identity", task.Name))
			}
			if len(model.Value(task.Identity).Audience) > 0 {
				return refuse(fmt.Sprintf("the identity of task %q cannot have an aud, with which it would log in to other systems", task.Name))
			}
		}
		for _, service := range services {
			// The node would register it with its own token, and it could take the traffic of any service there.
			if service.Provider == model.ProviderConsul {
				return refuse(fmt.Sprintf(`service %q cannot be in Consul; give it provider = "nomad"`, service.Name))
			}
		}
	}
	return nil
}
