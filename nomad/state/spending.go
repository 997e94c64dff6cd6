package state

import (
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/spending"
)

// Spending holds the totals by day that budgets and fair share read, by Key(queue, user).
var Spending = newTable("spending", func(r *spending.Record) string { return Key(r.Queue, r.User) })

// charge follows a change in when an allocation ran. One command may end thousands, so
// each record is stored once, when the command ends.
func (tx *Txn) charge(old, a *model.Allocation) {
	if old == nil || a.Account == nil || a.Account.Queue == "" {
		return
	}
	if old.RunSpan() == a.RunSpan() && old.Job.Owner == a.Job.Owner {
		return
	}
	amounts := spending.AmountsOf(a)
	tx.editSpending(old).Count(amounts, old.RunSpan(), -1)
	tx.editSpending(a).Count(amounts, a.RunSpan(), +1)
}

func (tx *Txn) editSpending(a *model.Allocation) *spending.Record {
	key := Key(a.Account.Queue, a.Job.Owner)
	if tx.spent[key] == nil {
		if tx.spent == nil {
			tx.spent = map[string]*spending.Record{}
		}
		record := model.Value(Spending.Get(tx, key))
		record.Queue, record.User = a.Account.Queue, a.Job.Owner
		tx.spent[key] = record.AsOf(tx.now)
	}
	return tx.spent[key]
}

func (tx *Txn) flushSpending() {
	if len(tx.spent) == 0 {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(tx.spent)) {
		Spending.put(tx, tx.spent[key])
	}
	clear(tx.spent)
}
