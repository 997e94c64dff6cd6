package state

import (
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// Jobs that register one service name share its traffic. Any user may submit a job that runs as its
// owner, so such a job shares a name only with the jobs of that owner.

// roleServes is that of the jobs which have a native service of this name. Those that run as their
// owners have a role apart, since they are all that any other job needs to look at.
func roleServes(namespace, name string, confined bool) string {
	if confined {
		return Key("serves-as-owner", Key(namespace, name))
	}
	return Key("serves", Key(namespace, name))
}

// serviceRoles covers every kept version, since an earlier one may still run or be reverted to.
func serviceRoles(job *jobstate.Record) (roles []string) {
	for _, version := range job.Versions {
		spec := version.Spec
		for _, name := range jobspec.NativeServiceNames(spec) {
			roles = append(roles, roleServes(spec.Namespace, name, spec.Confined()))
		}
	}
	slices.Sort(roles)
	return slices.Compact(roles)
}

// checkServiceNames refuses a job that would share a service with another owner's, if either runs as its owner.
func checkServiceNames(r Reader, spec *model.Job) error {
	for _, name := range jobspec.NativeServiceNames(spec) {
		roles := []string{roleServes(spec.Namespace, name, true)}
		if spec.Confined() {
			roles = append(roles, roleServes(spec.Namespace, name, false))
		}
		for _, role := range roles {
			for job := range jobsByRole.Find(r, role) {
				if other := job.Spec(); other.Owner != spec.Owner || other.OwnerAccount != spec.OwnerAccount {
					return fmt.Errorf("%w: the service name %q belongs to job %q, which is not yours; choose another", ErrConflict, name, other.ID)
				}
			}
		}
	}
	return nil
}

// withoutSquatters leaves out the instances of a job that runs as its owner where another kind of job, of
// another owner, has the same service. [checkServiceNames] cannot see a name that the node fills in.
func withoutSquatters(r Reader, instances []*model.ServiceRegistration) []*model.ServiceRegistration {
	jobOf := func(s *model.ServiceRegistration) *model.Job { return Allocs.Get(r, s.AllocID).Job }
	owners := map[string]string{} // by namespace and name
	for _, s := range instances {
		if job := jobOf(s); !job.Confined() {
			owners[Key(s.Namespace, s.ServiceName)] = job.Owner
		}
	}
	return slices.DeleteFunc(instances, func(s *model.ServiceRegistration) bool {
		owner, shared := owners[Key(s.Namespace, s.ServiceName)]
		return shared && jobOf(s).Confined() && jobOf(s).Owner != owner
	})
}
