package runner

import (
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/state"
)

func TestRestartPolicy(t *testing.T) {
	const s = time.Second
	start := time.Unix(1e9, 0)
	for mode, want := range map[string][]time.Duration{"fail": {9 * s, 9 * s, -1, 9 * s}, "delay": {9 * s, 9 * s, 40 * s, 9 * s}} {
		policy := &model.RestartPolicy{Attempts: new(2), Interval: new(60 * s), Delay: new(8 * s), Mode: mode}
		var record state.Task
		for i, at := range []time.Duration{0, 10 * s, 20 * s, 60 * s} {
			delay, refusal := nextRestart(&record, policy, start.Add(at), 0.5)
			if strings.Contains(refusal, "Exceeded allowed attempts 2") {
				delay = -1
			}
			if delay != want[i] {
				t.Errorf("mode %s, failure at %v: delay %v, refusal %q; want %v", mode, at, delay, refusal, want[i])
			}
		}
	}
}

func TestMembersTakeTurnsAfterAVariableChanges(t *testing.T) {
	job := &model.Job{Type: model.JobService, TaskGroups: []*model.TaskGroup{{
		Name: "g", Tasks: []*model.Task{{KillTimeout: new(5 * time.Second)}},
		Update: &model.UpdateStrategy{MaxParallel: new(2), MinHealthyTime: new(10 * time.Second)},
	}}}
	for index, want := range []time.Duration{0, 0, 16, 16, 32} {
		alloc := &model.Allocation{Job: job, TaskGroup: "g", Name: model.AllocName("j", "g", index)}
		if got := restartTurn(alloc, time.Second); got != want*time.Second {
			t.Errorf("member %d waits %v, want %ds", index, got, want)
		}
	}
}
