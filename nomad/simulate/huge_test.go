package simulate

import (
	"fmt"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func TestASmallJobIsPlacedWhileAHugeOneStillIs(t *testing.T) {
	for _, kind := range []model.JobType{model.JobService, model.JobBatch} {
		c := New(1)
		for i := range 10 {
			c.Do(state.RegisterNode{Node: NewNode(fmt.Sprint("n", i), 1<<28, 1<<28)})
		}
		submit := func(id string, count int) model.JobKey {
			job := &model.Job{ID: id, Type: kind, TaskGroups: []*model.TaskGroup{{
				Name: "g", Count: &count, Tasks: []*model.Task{{Name: "t", Driver: "exec", Config: map[string]any{"command": "a"}}},
			}}}
			if err := c.Submit(job); err != nil {
				t.Fatal(err)
			}
			return job.Key()
		}
		huge, small := submit("huge", 100_000), submit("small", 1)
		for range 2 {
			cycle, _ := c.Planner.Cycle(c.Now)
			c.Commit(cycle)
		}
		tx := c.Store.Read()
		if placed, passed := state.Job(tx, huge).Live, state.Job(tx, small).Live; passed != 1 || placed == 0 || placed > 10_000 {
			t.Errorf("after two plans the huge %s job has %d members and the small one %d; want a few thousand and 1", kind, placed, passed)
		}
	}
}
