package endpoint

import (
	"sync"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/explain"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

// rulesCache keeps the queues ready to be asked, so that a submission neither
// reads them all nor waits for the scheduler.
type rulesCache struct {
	mu    sync.Mutex
	index uint64
	rules *admission.Rules
}

// warning says why a valid job could not be admitted even if nothing else ran, or nothing.
func (c *rulesCache) warning(tx state.ReadTx, job *model.Job) string {
	queue := state.LocalQueueOf(tx, job)
	if queue == "" {
		return ""
	}
	return explain.QuotaWarning(c.current(tx), job, queue, state.Namespaces.Get(tx, job.Namespace))
}

func (c *rulesCache) current(tx state.ReadTx) *admission.Rules {
	c.mu.Lock()
	defer c.mu.Unlock()
	if index := state.QueueSetIndex(tx); index != c.index {
		c.index, c.rules = index, admission.NewRules(state.QueueSet(tx), placement.RulesOut)
	}
	return c.rules
}

// dispatches reports whether a job's queue sends it to another region.
func (s *Server) dispatches(tx state.ReadTx, job *model.Job) bool {
	queue := model.LocalQueueKey{Namespace: job.Namespace, Name: state.LocalQueueOf(tx, job)}
	return queue.Name != "" && s.rules.current(tx).Dispatches(queue, state.Namespaces.Get(tx, job.Namespace))
}
