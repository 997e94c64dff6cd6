package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/spending"
)

// ObserveSpending follows a change of what a user has spent in a queue.
func (e *Engine) ObserveSpending(record *spending.Record) {
	u := e.users.get(record.Queue, record.User)
	u.spent, u.standing = record, standing{}
	clear(e.users.pooled)
	if queue := e.Queue(record.Queue); queue != nil && len(queue.Budgets) > 0 {
		e.users.move() // a node that is back may say that less was spent
	}
}

// hoursSpent returns how much of a budget is gone, for one user if it is for each.
func (us *users) hoursSpent(queue *model.Queue, name string, budget *model.Budget) float64 {
	now := us.engine.now
	since, _ := budget.Period.Around(now)
	if budget.PerUser {
		return us.get(queue.Name, name).spent.Hours(budget.Resource, since, now)
	}
	if !us.pooledAt.Equal(now) {
		us.pooledAt = now
		clear(us.pooled)
	}
	hours, known := us.pooled[budget]
	if !known {
		for _, name := range slices.Sorted(maps.Keys(us.byQueue[queue.Name])) { // the order changes the rounding
			hours += us.byQueue[queue.Name][name].spent.Hours(budget.Resource, since, now)
		}
		us.pooled[budget] = hours
	}
	return hours
}

// spentBudget returns, of the spent budgets with this consequence that a workload draws on, the one renewed last. It is nil if there is none.
func (us *users) spentBudget(queue *model.Queue, w *model.Workload, consequence model.WhenSpent) (spent *model.Budget) {
	var latest time.Time
	for _, budget := range queue.Budgets {
		if cmp.Or(budget.WhenSpent, model.SpentWait) != consequence || !drawsOn(w, budget) || us.hoursSpent(queue, w.Owner, budget) < budget.Hours {
			continue
		}
		if _, renewal := budget.Period.Around(us.engine.now); renewal.After(latest) {
			spent, latest = budget, renewal
		}
	}
	return spent
}

func drawsOn(w *model.Workload, budget *model.Budget) bool {
	return !model.IsDevice(budget.Resource) || slices.ContainsFunc(w.Groups, func(g model.WorkloadGroup) bool {
		return g.Count > 0 && holding(g.Requests).of(budget.Resource) > 0
	})
}

func describeSpent(queue *model.Queue, owner string, budget *model.Budget, renewal time.Time) string {
	whose := fmt.Sprintf("the budget of queue %q", queue.Name)
	if budget.PerUser {
		whose = fmt.Sprintf("the budget of %s in queue %q", model.DescribeUser(owner), queue.Name)
	}
	return fmt.Sprintf("%s, %.10g hours of %s a %s, is spent until %s",
		whose, budget.Hours, budget.Resource, cmp.Or(budget.Period, model.PeriodMonth), renewal.Format(time.RFC3339))
}

// weighBudgets marks a nomination that would run over budget. It evicts nobody until the budget is renewed.
func (n *Nomination) weighBudgets() {
	if budget := n.engine.users.spentBudget(n.Queue.Queue, n.Workload, model.SpentPreemptible); budget != nil {
		_, n.RetryAt = budget.Period.Around(n.engine.now)
		n.OverBudget = describeSpent(n.Queue.Queue, n.Workload.Owner, budget, n.RetryAt)
	}
}

// BudgetHasTurned reports whether a budget has been spent or renewed since a workload was
// admitted. An array then applies again for each slot, in place of starting its next member.
func (e *Engine) BudgetHasTurned(w *model.Workload) bool {
	queue := e.Queue(w.Admission.Queue)
	if queue == nil {
		return false
	}
	return e.users.spentBudget(queue, w, model.SpentWait) != nil ||
		(e.users.spentBudget(queue, w, model.SpentPreemptible) != nil) != w.Admission.OverBudget
}

// Budgets returns how much of a queue's budgets is spent. One for each user is listed for those who have spent any.
func (e *Engine) Budgets(queue *model.Queue) (all []model.BudgetStatus) {
	for _, budget := range queue.Budgets {
		_, renewal := budget.Period.Around(e.now)
		listed := len(all)
		for _, name := range slices.Sorted(maps.Keys(e.users.byQueue[queue.Name])) {
			if hours := e.users.hoursSpent(queue, name, budget); budget.PerUser && hours > 0 {
				all = append(all, model.BudgetStatus{Budget: *budget, User: name, SpentHours: hours, RenewsAt: renewal})
			}
		}
		if len(all) == listed {
			all = append(all, model.BudgetStatus{Budget: *budget, SpentHours: e.users.hoursSpent(queue, "", budget), RenewsAt: renewal})
		}
	}
	return all
}
