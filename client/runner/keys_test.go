package runner

import (
	"slices"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func TestHealthGoesByUpdateInADeploymentAndElseByMigrate(t *testing.T) {
	for _, c := range []struct {
		deployment, update, migrate string
		want                        healthRule
		applies                     bool
	}{
		{"d", "checks", "task_states", healthRule{true, 1, 2}, true},
		{"d", "task_states", "checks", healthRule{false, 1, 2}, true},
		{"d", "manual", "checks", healthRule{false, 1, 2}, false},
		{"", "manual", "checks", healthRule{true, 3, 4}, true},
		{"", "checks", "task_states", healthRule{false, 3, 4}, true},
	} {
		group := &model.TaskGroup{
			Update:  &model.UpdateStrategy{HealthCheck: c.update, MinHealthyTime: new(time.Duration(1)), HealthyDeadline: new(time.Duration(2))},
			Migrate: &model.MigrateStrategy{HealthCheck: c.migrate, MinHealthyTime: new(time.Duration(3)), HealthyDeadline: new(time.Duration(4))},
		}
		job := &model.Job{Type: model.JobService, TaskGroups: []*model.TaskGroup{group}}
		if got, applies := healthRuleOf(&model.Allocation{Job: job, DeploymentID: c.deployment}); got != c.want || applies != c.applies {
			t.Errorf("%+v: got %+v, %t", c, got, applies)
		}
	}
}

func TestAMountIsReadOnlyIfTheNodeTheGroupOrTheTaskSaysSo(t *testing.T) {
	for _, who := range []string{"", "node", "group", "task"} {
		node := &model.Node{HostVolumes: map[string]*model.HostVolume{"data[2]": {Path: "/srv", ReadOnly: who == "node"}}}
		group := &model.TaskGroup{Volumes: map[string]*model.VolumeRequest{"v": {Source: "data", PerAlloc: true, ReadOnly: who == "group"}}}
		task := &model.Task{VolumeMounts: []*model.VolumeMount{{Volume: "v", Destination: "in", PropagationMode: "host-to-task", ReadOnly: who == "task"}}}
		got, err := volumeMounts(node, &model.Allocation{Name: "j.g[2]", Job: &model.Job{TaskGroups: []*model.TaskGroup{group}}}, task, &taskenv.Env{})
		if want := (driver.Mount{HostPath: "/srv", TaskPath: "/in", Propagation: "host-to-task", ReadOnly: who != ""}); !slices.Equal(got, []driver.Mount{want}) {
			t.Errorf("read_only by %q: got %+v, %v", who, got, err)
		}
	}
}
