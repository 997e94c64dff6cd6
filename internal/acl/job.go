package acl

import (
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
)

// OverOwnJobs is what [OwnJobs] grants over the jobs that a caller owns.
const OverOwnJobs = ReadJob | SubmitJob | DispatchJob | ScaleJob | ReadJobScaling | ListScalingPolicies | ReadScalingPolicy |
	ReadLogs | ReadFS | AllocExec | AllocLifecycle

// Administrator reports whether the caller may act as any person. With ACLs off everybody has
// Management, but that must not let whoever reaches a port into other people's accounts.
func (a *ACL) Administrator() bool { return a.Management && !a.Unproven }

// Actor names the caller in histories, events and the audit log.
func (a *ACL) Actor() model.Actor { return model.Actor{Accessor: a.Accessor, User: a.User} }

// Owns reports whether the caller is a job's owner. The account must match as well as the name,
// since two auth methods may each know a different person by one name.
func (a *ACL) Owns(job *model.Job) bool {
	return job != nil && a.User != "" && a.User == job.Owner && (job.OwnerAccount == "" || job.OwnerAccount == a.Account)
}

// JobRef tells a job from a later one with its ID, and from a version that runs as somebody else.
type JobRef struct {
	Key         model.JobKey
	CreateIndex uint64
	RunsAs      model.RunsAs
	// Account is the one that an administrator chose for the tasks, if they did.
	Account string `json:",omitempty"`
}

// RefOf returns the reference to the job of a task.
func RefOf(job *model.Job, task *model.Task) *JobRef {
	ref := &JobRef{Key: job.Key(), CreateIndex: job.CreateIndex, RunsAs: job.RunsAs}
	if job.RunsAs == model.RunsAsAppointed {
		ref.Account = task.User
	}
	return ref
}

// RunsStepsIn reports whether the caller is one of the job's own tasks, and may run commands in the others.
// The person whom a task runs as can read its identity, so that opens no job with another account's task.
func (a *ACL) RunsStepsIn(job *model.Job) bool {
	if a.StepsIn == nil || len(job.TaskGroups) == 0 {
		return false
	}
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if *a.StepsIn != *RefOf(job, task) {
				return false
			}
		}
	}
	return true
}

// AllowsJob reports whether the caller holds one of the capabilities over a job:
// throughout its namespace, as its owner, or as one of its tasks.
func (a *ACL) AllowsJob(job *model.Job, need Capability) bool {
	return a.Allows(job.Namespace, need&^OwnJobs) ||
		need&OverOwnJobs != 0 && a.Owns(job) && a.Allows(job.Namespace, OwnJobs) ||
		need&AllocExec != 0 && a.RunsStepsIn(job)
}

// CheckActing refuses a caller who, by changing, dispatching or entering a job with one of the
// capabilities, would get to run commands as somebody else.
func (a *ACL) CheckActing(job *model.Job, need Capability) error {
	switch {
	case a.Administrator(), job.Confined() && a.Owns(job), need&^OwnJobs&^PerObject == AllocExec && a.RunsStepsIn(job):
		return nil
	case job.Confined():
		return fmt.Errorf("%w: job %q runs as its owner, %s, so only they or an administrator may change, dispatch or enter it",
			ErrDenied, job.ID, job.Owner)
	case job.RunsAs == model.RunsAsAppointed:
		return fmt.Errorf("%w: an administrator chose whom job %q runs as, so only one may change, dispatch or enter it", ErrDenied, job.ID)
	case !a.Allows(job.Namespace, need&^OwnJobs):
		return fmt.Errorf("%w: job %q does not run as you; stop it with -purge, and submit it again", ErrDenied, job.ID)
	}
	return nil
}
