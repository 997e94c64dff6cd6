package taskenv

import (
	"reflect"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func testEnv(isolation driver.Isolation) *Env {
	task := &model.Task{
		Name: "web", Meta: map[string]string{"my-key": "task"},
		Env: map[string]string{"URL": "${NOMAD_ADDR_my-http}/${meta.rack}", "GPUS": "all", "PATH": "/opt:${PATH}"},
	}
	job := &model.Job{Meta: map[string]string{"my-key": "job"}, TaskGroups: []*model.TaskGroup{{Name: "g", Tasks: []*model.Task{task}}}}
	return New(Input{
		Node: &model.Node{Name: "n1", Meta: map[string]string{"rack": "r1"}, Attributes: map[string]string{"cpu.arch": "arm64"}},
		Alloc: &model.Allocation{ID: "0123456789", Name: "j.g[7]", TaskGroup: "g", Job: job, AllocatedResources: &model.AllocatedResources{
			Shared: model.AllocatedSharedResources{Ports: []model.PortMapping{
				{Label: "my-http", HostIP: "::1", Value: 20000, To: 80}, {Label: "db", Task: "other", HostIP: "::1", Value: 20001, To: -1},
			}},
		}},
		Task: task, Dir: "/d", Isolation: isolation, Host: map[string]string{"PATH": "/bin", "HOME": "/root"}, Extra: map[string]string{"GPUS": "0"},
	})
}

func TestVariables(t *testing.T) {
	host, image := testEnv(driver.IsolationNone).Vars, testEnv(driver.IsolationImage).Vars
	for name, want := range map[string]string{
		"NOMAD_ALLOC_INDEX": "7", "NOMAD_TASK_DIR": "/d/web/local", "NOMAD_META_my_key": "task", "NOMAD_META_MY_KEY": "task",
		"NOMAD_PORT_my_http": "80", "NOMAD_HOST_PORT_my_http": "20000", "NOMAD_PORT_other_db": "20001",
		"URL": "[::1]:20000/r1", "GPUS": "0", "PATH": "/opt:/bin",
	} {
		if host[name] != want {
			t.Errorf("%s = %q, want %q", name, host[name], want)
		}
	}
	if image["HOME"] != "" || image["NOMAD_ALLOC_DIR"] != "/alloc" {
		t.Errorf("in an image: %v", image)
	}
}

func TestExpandConfig(t *testing.T) {
	got := testEnv(driver.IsolationNone).ExpandConfig(map[string]any{
		"args":  []any{`${node.unique.name} ${attr["cpu.arch"]}`, "${unknown} ${x:-y} $$ $${HOME}", 3.0},
		"mount": []any{map[string]any{"${meta.rack}": "${NOMAD_TASK_NAME}"}},
	})
	want := map[string]any{
		"args":  []any{"n1 arm64", "${unknown} ${x:-y} $$ ${HOME}", 3.0},
		"mount": []any{map[string]any{"r1": "web"}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
