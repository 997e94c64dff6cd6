package admission

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Account is the unfinished workloads of one local queue.
type Account struct {
	Key        model.LocalQueueKey
	StopPolicy model.StopPolicy
	Phases     map[model.WorkloadPhase]int
}

// Accounts returns those of the local queues that are in use, by the queue that each feeds.
func (e *Engine) Accounts() map[string][]Account {
	byQueue := map[string][]Account{}
	for _, l := range e.locals {
		if l.node != nil {
			byQueue[l.node.Name] = append(byQueue[l.node.Name], Account{l.key, l.spec.StopPolicy, l.phases})
		}
	}
	for _, accounts := range byQueue {
		slices.SortFunc(accounts, func(a, b Account) int { return compareLocalKeys(a.Key, b.Key) })
	}
	return byQueue
}

func compareLocalKeys(a, b model.LocalQueueKey) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
