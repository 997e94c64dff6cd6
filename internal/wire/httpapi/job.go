package httpapi

import (
	"fmt"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

// Stops marks a write that only stops a job's work. Any other write to a job that runs as a
// person is taken to act as that person, and is kept for its owner and administrators.
func Stops(r *Route) { r.Acts = false }

// Enters marks a GET that acts as a job's user all the same, as a command inside a task does.
func Enters(r *Route) { r.Acts = true }

// PermitJob is [Request.Permit] for a request that turned out to be about one job.
func (r *Request) PermitJob(job *model.Job) error {
	r.unchecked = false
	return r.RequireJob(job, r.route.Need)
}

// PermitsJob is PermitJob for a handler that leaves things out rather than refuse.
func (r *Request) PermitsJob(job *model.Job) bool {
	r.unchecked = false
	return r.ACL.AllowsJob(job, r.route.Need)
}

// RequireJob refuses a caller who lacks a capability over a job, or who may not act as its user
// on a route that does.
func (r *Request) RequireJob(job *model.Job, need acl.Capability) error {
	need &^= acl.OwnJobs
	switch {
	case r.ACL.AllowsJob(job, need):
	case need&acl.OverOwnJobs == 0 || !r.ACL.Allows(job.Namespace, acl.OwnJobs):
		return r.Require(job.Namespace, need)
	case job.Owner == "":
		return fmt.Errorf("%w: job %q has no owner, and you may use only your own jobs", acl.ErrDenied, job.ID)
	default:
		return fmt.Errorf("%w: job %q belongs to %s", acl.ErrDenied, job.ID, job.Owner)
	}
	r.Job = job
	if r.route != nil && !r.route.Acts {
		return nil
	}
	return r.ACL.CheckActing(job, need)
}

// authorizeJob checks a route whose URL names a job, so that no handler can forget whose it is.
func (m *Mux) authorizeJob(r *Request) error {
	if job := m.FindJob(model.JobKey{Namespace: r.Namespace, ID: r.PathValue("job")}); job != nil {
		return r.PermitJob(job)
	}
	err := r.Permit(r.Namespace)
	if err != nil && r.ACL.Allows(r.Namespace, acl.OwnJobs) {
		// What a purged job left behind may be anyone's.
		return Errorf(http.StatusNotFound, "job not found")
	}
	return err
}

// needThroughout returns what opens a whole namespace to the route. Owning some of its jobs does
// not, unless the route is about the namespace itself, and any right there will do.
func (r *Route) needThroughout() acl.Capability {
	if r.Need&acl.AnyInNamespace == acl.AnyInNamespace {
		return r.Need
	}
	return r.Need &^ acl.OwnJobs
}
