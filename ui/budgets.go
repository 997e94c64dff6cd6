package ui

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/usagecsv"
)

// budgetRow is what a queue, or one user in it, has spent of a budget.
type budgetRow struct {
	Queue string
	model.BudgetStatus
}

// listBudgets puts those first that are nearest to being spent.
func listBudgets(v *visit) (any, error) {
	queues, err := v.api.QueueStatuses().Get(v.ctx)
	if err != nil {
		return nil, err
	}
	var rows []budgetRow
	for _, queue := range queues {
		for _, budget := range queue.Budgets {
			rows = append(rows, budgetRow{queue.Name, budget})
		}
	}
	slices.SortStableFunc(rows, func(a, b budgetRow) int { return cmp.Compare(b.SpentHours*a.Hours, a.SpentHours*b.Hours) })
	return tableOfAll(v, rows, func(b budgetRow) string { return b.Queue + " " + b.User + " " + b.Resource }), nil
}

// Whose says who spends from the budget.
func (b budgetRow) Whose() string {
	switch {
	case !b.PerUser:
		return "the whole queue"
	case b.SpentHours == 0:
		return "each user"
	}
	return cmp.Or(b.User, "jobs without an owner")
}

func (b budgetRow) Spent() bool { return b.SpentHours >= b.Hours }

func (b budgetRow) Bar() bar {
	class, drawn := "used", bar{Total: b.Hours}
	if b.Spent() {
		class = "bad"
	}
	drawn.add(class, twoPlaces(b.SpentHours)+" hours spent", b.SpentHours)
	return drawn
}

func downloadBudgets(v *visit) error {
	queues, err := v.api.QueueStatuses().Get(v.ctx)
	if err != nil {
		return err
	}
	v.offerFile(csvType, "budgets.csv")
	_ = usagecsv.Budgets(v.w, queues) // the visitor may have left
	return nil
}
