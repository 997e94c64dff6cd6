package connect

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/internal/fixture"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/jobspec/connect"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// meshTask returns the task that a service in a bridge has for this connect block, on a node whose Consul supports an Envoy.
func meshTask(t *testing.T, block *model.ConsulConnect, access consul.Access, envoy string) *Task {
	job := &model.Job{ID: "j", TaskGroups: []*model.TaskGroup{{
		Name: "g", Networks: []*model.Network{{Mode: "bridge"}}, Tasks: []*model.Task{{Name: "main"}}, Services: []*model.Service{{Name: "api", Connect: block}},
	}}}
	jobspec.SetDefaults(job)
	connect.Expand(job)
	node := &model.Node{Meta: DefaultMeta, Attributes: map[string]string{consul.AttrEnvoy: envoy}}
	alloc := &model.Allocation{ID: "a", Job: job, TaskGroup: "g", AllocatedResources: new(model.AllocatedResources)}
	tasks := job.TaskGroups[0].Tasks
	return NewNode(access, func() *model.Node { return node }, hclog.NewNullLogger()).Task(alloc, tasks[len(tasks)-1], allocdir.Dir(t.TempDir()), driver.IsolationImage)
}

func TestTheDefaultImageIsTheEnvoyThatConsulSupports(t *testing.T) {
	for envoy, want := range map[string]string{"1.26.4": "docker.io/envoyproxy/envoy:v1.26.4", "": "name an image in the node's meta"} {
		task := meshTask(t, &model.ConsulConnect{SidecarService: new(model.SidecarService)}, consul.Access{}, envoy)
		spec, err := task.WithImage(taskenv.New(taskenv.Input{Node: task.node.node(), Alloc: task.alloc, Task: task.spec, Defaults: task.Env()}))
		if got := fmt.Sprint(model.Value(spec).Config["image"], err); !strings.Contains(got, want) {
			t.Errorf("with Envoy %q: got %s, want %s", envoy, got, want)
		}
		if image := task.spec.Config["image"]; image != "${meta.connect.sidecar_image}" {
			t.Errorf("the stored job's image became %v", image)
		}
	}
}

func TestOnlyTasksThatCallTheAPIShareTheAgentsCertificate(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pem")
	fixture.Check(t, os.WriteFile(file, []byte("pem"), 0o600))
	for _, c := range []struct {
		native, share bool
		runsAs        model.RunsAs
		want          string
	}{
		{native: true, share: true, want: "consul_ca_file.pem consul_cert_file.pem consul_key_file.pem si_token"},
		{native: true, share: true, runsAs: model.RunsAsOwner, want: "consul_ca_file.pem si_token"},
		{native: true, want: "si_token"},
		{share: true, want: "si_token"},
	} {
		block := &model.ConsulConnect{Native: c.native}
		if !c.native {
			block.SidecarService = new(model.SidecarService)
		}
		access := consul.Access{HTTP: "consul.example:8501", SSL: true, ShareSSL: c.share, TLS: api.TLSConfig{CAFile: file, CertFile: file, KeyFile: file}}
		task := meshTask(t, block, access, "")
		task.Token, task.alloc.Job.RunsAs = "own", c.runsAs
		fixture.Check(t, task.WriteSecrets())
		entries, err := os.ReadDir(task.dir.Path(task.spec.Name, allocdir.Secrets))
		fixture.Check(t, err)
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%+v: the task has %s", c, got)
		}
		env := task.Env()
		got := strings.Join([]string{env["CONSUL_HTTP_ADDR"], env["CONSUL_TLS_SERVER_NAME"], env["CONSUL_HTTP_TOKEN"]}, " ")
		if c.native && got != "unix:///alloc/tmp/consul_http.sock consul.example own" {
			t.Errorf("%+v: the task is told %s", c, got)
		}
		if hasKey := env["CONSUL_CLIENT_KEY"] == "/secrets/consul_key_file.pem"; hasKey != strings.Contains(c.want, "key_file") {
			t.Errorf("%+v: CONSUL_CLIENT_KEY is %q", c, env["CONSUL_CLIENT_KEY"])
		}
	}
}

func TestConsulsProgramGetsOnlyTheTasksTokenAndNotAsAnArgument(t *testing.T) {
	t.Setenv("CONSUL_HTTP_TOKEN", "the-agents")
	task := meshTask(t, &model.ConsulConnect{SidecarService: new(model.SidecarService)}, consul.Access{}, "")
	for _, token := range []string{"", "the-tasks"} {
		task.Token = token
		args, env := strings.Join(task.bootstrapArgs(), " "), strings.Join(task.bootstrapEnv(), " ")
		if strings.Contains(args, "the-") || strings.Contains(env, "the-agents") || !strings.Contains(env, token) {
			t.Errorf("with the token %q it gets %s and %s", token, args, env)
		}
	}
}
