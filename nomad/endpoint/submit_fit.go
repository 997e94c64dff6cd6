package endpoint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler/explain"
)

// requireFit refuses an admitted job that could never run with today's quota and nodes. It returns
// the warnings that still apply.
func (s *Server) requireFit(job *model.Job, warnings []string) ([]string, error) {
	tx := s.Store.Read()
	never := func(warning string) bool { return strings.HasPrefix(warning, explain.NeverAdmitted) }
	warnings = slices.DeleteFunc(warnings, never) // it may have been about the devices' names
	queue := queueOf(tx, job)
	if queue == nil && job.Queue != "" {
		return nil, httpapi.BadRequest(`namespace %q has no queue %q; "nomad queue list" shows the queues`, job.Namespace, job.Queue)
	}
	nameDevicesAsQueueDoes(job, queue)
	if warning := s.rules.warning(tx, job); never(warning) {
		return nil, httpapi.BadRequest("%s", warning)
	}
	if s.dispatches(tx, job) { // the nodes are another region's
		return warnings, nil
	}
	if misfit := s.fleet.misfit(tx, job); misfit != "" {
		return nil, httpapi.BadRequest("the job can never run on today's nodes: %s%s", misfit, driverRemedy(tx, job))
	}
	return warnings, nil
}

// driverRemedy returns a sentence about the first of a job's drivers that works on no node, or "".
func driverRemedy(tx state.ReadTx, job *model.Job) string {
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if obstacle := driverObstacle(tx, task.Driver); obstacle != "" {
				return fmt.Sprintf(". A node says of the %q driver: %s. Put that right and restart its agent, or use another driver", task.Driver, obstacle)
			}
		}
	}
	return ""
}

// driverObstacle returns one node's reason why a driver does not work, or "" if it works on any.
func driverObstacle(tx state.ReadTx, driver string) (obstacle string) {
	for node := range state.Nodes.All(tx) {
		info := model.Value(node.Drivers[driver])
		if info.Healthy {
			return ""
		}
		if obstacle == "" {
			obstacle = info.HealthDescription
		}
	}
	return obstacle
}

// nameDevicesAsQueueDoes turns a request for any "gpu" into one for the "nvidia/gpu" that the job's queue
// has quota of. Whoever asks for two GPUs need not know the vendor, but the quota goes by that name.
func nameDevicesAsQueueDoes(job *model.Job, queue *model.Queue) {
	var listed []string
	for _, quota := range model.Value(queue).Quotas {
		for _, resource := range quota.Resources {
			listed = append(listed, resource.Name)
		}
	}
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			for _, device := range task.Resources.Devices {
				narrower := slices.IndexFunc(listed, func(name string) bool {
					_, kind, _ := strings.Cut(name, "/")
					return kind == device.Name
				})
				if narrower >= 0 && !slices.Contains(listed, device.Name) {
					device.Name = listed[narrower]
				}
			}
		}
	}
}

// queueOf returns the queue that the job's local queue feeds, or nil.
func queueOf(tx state.ReadTx, job *model.Job) *model.Queue {
	local := state.LocalQueue(tx, model.LocalQueueKey{Namespace: job.Namespace, Name: state.LocalQueueOf(tx, job)})
	return state.Queues.Get(tx, model.Value(local).Queue)
}
