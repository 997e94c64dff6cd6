package endpoint

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// hideOtherJobs returns a reply without the names of the jobs that the caller may not list. Every
// reply that speaks of other jobs than its own goes through it. What those jobs hold and where they
// stand in line stays, since that is why the caller's job waits.
func hideOtherJobs[Reply *model.Workload | *model.Why | []model.PendingWorkload](r *request, reply Reply) Reply {
	sees := func(namespace string) bool { return r.ACL.Allows(namespace, acl.ListJobs|acl.ReadJob) }
	switch reply := any(reply).(type) {
	case *model.Workload: // a stored row, so it is copied
		return any(jobstate.SeenBy(reply, sees)).(Reply)
	case *model.Why:
		for _, group := range reply.Groups {
			for i := range group.Holders {
				if holder := &group.Holders[i]; !sees(holder.Namespace) {
					holder.Namespace, holder.JobID = "", "(hidden)"
				}
			}
		}
	case []model.PendingWorkload:
		for i := range reply {
			if w := &reply[i]; !sees(w.Namespace) {
				w.Namespace, w.JobID, w.LocalQueue, w.Reason = "", "", "", ""
			}
		}
	}
	return reply
}
