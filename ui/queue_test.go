package ui

import (
	"maps"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
)

func TestLoansAreChargedToThoseWithIdleQuota(t *testing.T) {
	gpus := func(nominal, used int64, lendingLimit ...int64) []model.ResourceStatus {
		r := model.ResourceStatus{Flavor: "f", Resource: "gpu", Nominal: nominal, Used: used, Borrowed: max(used-nominal, 0)}
		if len(lendingLimit) > 0 {
			r.LendingLimit = &lendingLimit[0]
		}
		return []model.ResourceStatus{r}
	}
	type queues = []*model.QueueStatus
	for name, test := range map[string]struct {
		root *model.CohortStatus
		lent map[string]int64
	}{
		"in proportion, within lending limits": {
			&model.CohortStatus{Name: "lab", Resources: gpus(16, 12), Queues: queues{
				{Name: "taker", Resources: gpus(4, 10)}, {Name: "idle", Resources: gpus(10, 2)}, {Name: "wary", Resources: gpus(20, 0, 4)},
			}},
			map[string]int64{"idle": 4, "wary": 2},
		},
		"the cohort's own quota counts": {
			&model.CohortStatus{Name: "lab", Resources: gpus(12, 4), Queues: queues{{Name: "taker", Resources: gpus(0, 4)}, {Name: "idle", Resources: gpus(3, 0)}}},
			map[string]int64{"idle": 1},
		},
		"across cohorts": {
			&model.CohortStatus{Name: "all", Resources: gpus(8, 5), Queues: queues{{Name: "taker", Resources: gpus(2, 5)}}, Cohorts: []*model.CohortStatus{
				{Name: "far", Resources: gpus(6, 0), Queues: queues{{Name: "idle", Resources: gpus(6, 0)}}},
			}},
			map[string]int64{"far": 3, "idle": 3},
		},
	} {
		lent := map[string]int64{}
		for _, b := range branches([]*model.CohortStatus{test.root}) {
			if b.Quotas[0].Lent > 0 {
				lent[b.Name] = b.Quotas[0].Lent
			}
		}
		if !maps.Equal(lent, test.lent) {
			t.Errorf("%s: lent %v, want %v", name, lent, test.lent)
		}
	}
}
