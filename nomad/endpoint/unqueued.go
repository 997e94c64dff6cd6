package endpoint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// permitUnqueued refuses a job that names no queue and asks for a device which its namespace's queues
// share out, if its submitter has only the policy "own". Leaving out the queue would otherwise get round
// every quota, limit and budget. Those with "write" are trusted with the namespace, unless it is managed.
func permitUnqueued(r *request, tx state.ReadTx, job *model.Job) error {
	if !onlyOwn(r, job.Namespace) || state.LocalQueueOf(tx, job) != "" {
		return nil
	}
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			for _, device := range model.Value(task.Resources).Devices {
				if queues := queuesWithQuotaFor(tx, job.Namespace, device.Name); len(queues) > 0 {
					return fmt.Errorf(`%w: under the policy "own", a job that asks for %s must name one of the queues that have quota for it: %s`,
						acl.ErrDenied, device.Name, strings.Join(queues, ", "))
				}
			}
		}
	}
	return nil
}

// queuesWithQuotaFor returns the names of a namespace's local queues that hand out this region's devices of a kind.
func queuesWithQuotaFor(tx state.ReadTx, namespace, device string) (names []string) {
	// Either name may be the wider: a job that asks for any "gpu" can get those of a quota for "nvidia/gpu/H100".
	overlaps := func(quota *model.ResourceQuota) bool {
		return model.ResourceCovers(quota.Name, device) || model.ResourceCovers(device, quota.Name)
	}
	listsDevice := func(flavor *model.FlavorQuota) bool { return slices.ContainsFunc(flavor.Resources, overlaps) }
	for _, local := range state.LocalQueuesOf(tx, namespace) {
		queue := state.Queues.Get(tx, local.Queue)
		if queue != nil && queue.Dispatch == nil && slices.ContainsFunc(queue.Quotas, listsDevice) {
			names = append(names, local.Name)
		}
	}
	return names
}
