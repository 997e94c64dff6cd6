package connect

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// addProxyTask makes sure that the group has the task of a sidecar or gateway, as its sidecar_task describes it.
func addProxyTask(g *model.TaskGroup, s *model.Service) {
	kind := s.ConnectKind()
	// A job that was read back from the servers has the task already.
	if i := slices.IndexFunc(g.Tasks, func(t *model.Task) bool { return t.Kind == kind }); i >= 0 {
		override(g.Tasks[i], s.Connect.SidecarTask)
		return
	}
	t := envoyTask(g, s)
	override(t, s.Connect.SidecarTask)
	// Consul has had gateways since 1.8, and the versions of Envoy that it drives before that are long gone.
	if t.RunsEnvoy() || s.Connect.Gateway != nil {
		t.Constraints = []*model.Constraint{
			{LTarget: "${attr.consul.version}", Operand: model.OpSemver, RTarget: ">= 1.8.0"},
			{LTarget: "${attr.consul.grpc}", Operand: ">", RTarget: "0"},
		}
	}
	tls := model.Value(model.Value(model.Value(s.Connect.Gateway).Ingress).TLS)
	if tls.TLSMinVersion+tls.TLSMaxVersion != "" || len(tls.CipherSuites) > 0 { // an older Consul would not apply them
		t.Constraints = append(t.Constraints, &model.Constraint{LTarget: "${attr.consul.version}", Operand: model.OpSemver, RTarget: ">= 1.11.2"})
	}
	g.Tasks = append(g.Tasks, t)
}

// envoyTask returns the default proxy. Each node's metadata says which image it is.
func envoyTask(g *model.TaskGroup, s *model.Service) *model.Task {
	t := &model.Task{
		Name: unusedName(g, string(s.ConnectRole())+"-"+s.Name), Kind: s.ConnectKind(), Driver: "docker",
		Config: map[string]any{
			"image": "${meta.connect.gateway_image}",
			"args": []any{
				"-c", "${NOMAD_SECRETS_DIR}/" + model.EnvoyBootstrap,
				"-l", "${meta.connect.log_level}",
				"--concurrency", "${meta.connect.proxy_concurrency}",
				"--disable-hot-restart",
			},
		},
		Resources:     &model.Resources{CPU: new(250), MemoryMB: new(128)},
		LogConfig:     &model.LogConfig{MaxFiles: new(2), MaxFileSizeMB: new(2)},
		ShutdownDelay: 5 * time.Second,
	}
	if s.ConnectRole() == model.ConnectSidecar {
		t.Config["image"] = "${meta.connect.sidecar_image}"
		t.Lifecycle = &model.TaskLifecycle{Hook: model.HookPrestart, Sidecar: true}
	} else if onHostNetwork(g) {
		t.Config["network_mode"] = "host"
	}
	return t
}

func unusedName(g *model.TaskGroup, wanted string) string {
	name := wanted
	for n := 2; g.Task(name) != nil; n++ {
		name = wanted + "-" + strconv.Itoa(n)
	}
	return name
}

// override applies a sidecar_task block, which has its defaults, or nil.
func override(t *model.Task, block *model.SidecarTask) {
	if block == nil {
		return
	}
	if block.Driver != "" && block.Driver != t.Driver {
		t.Driver, t.Config = block.Driver, nil // one driver's keys mean nothing to another
	}
	t.Name = cmp.Or(block.Name, t.Name)
	t.User = cmp.Or(block.User, t.User)
	t.KillSignal = cmp.Or(block.KillSignal, t.KillSignal)
	t.Config = merged(t.Config, block.Config)
	t.Env = merged(t.Env, block.Env)
	t.Meta = merged(t.Meta, block.Meta)
	t.Resources, t.LogConfig = block.Resources, block.LogConfig
	t.KillTimeout, t.ShutdownDelay = block.KillTimeout, *block.ShutdownDelay
	if len(block.VolumeMounts) > 0 {
		t.VolumeMounts = block.VolumeMounts
	}
	for _, identity := range block.Identities {
		setIdentity(t, *identity)
	}
}

func merged[V any](base, over map[string]V) map[string]V {
	if base == nil {
		return maps.Clone(over)
	}
	maps.Copy(base, over)
	return base
}

// setIdentity adds an identity to a task, in place of any of the same name.
func setIdentity(t *model.Task, identity model.WorkloadIdentity) {
	if identity.Name == "" || identity.Name == model.DefaultIdentity {
		identity.Audience = slices.Clone(identity.Audience) // its defaults are set in place
		t.Identity = &identity
	} else if existing := t.IdentityNamed(identity.Name); existing != nil {
		*existing = identity
	} else if len(t.Identities) <= maxParts {
		t.Identities = append(t.Identities, &identity)
	}
}
