package jobspec

import (
	"cmp"
	"path"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
)

func (r *report) task(job *model.Job, g *model.TaskGroup, t *model.Task, ports *portSet) {
	r.enter("task", t.Name)
	defer r.leave()
	r.text("name", t.Name)
	// The name becomes a folder beside the shared one, "alloc".
	r.require(!strings.ContainsAny(t.Name, `/\`) && !isDots(t.Name) && t.Name != "alloc", `name cannot have a slash, or be "alloc", "." or ".."`)
	r.text("driver", t.Driver)
	r.nesting("config", t.Config)
	r.driverConfig(t, ports)
	for name, value := range t.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			r.fail(`env %q: a name cannot be empty or have "=", and neither part can have a NUL`, name)
		}
	}
	r.atLeast("kill_timeout", t.KillTimeout, 0)
	r.atLeast("shutdown_delay", &t.ShutdownDelay, 0)
	r.signal("kill_signal", t.KillSignal)
	r.warning(t.Warning)
	r.terminal(t.Terminal)
	r.vault(t.Vault)
	r.identities(t)
	r.consulCluster(cmp.Or(model.Value(t.Consul).Cluster, model.Value(g.Consul).Cluster))
	r.csiPlugin(t.CSIPluginConfig)
	if t.Lifecycle != nil {
		oneOf(r, "lifecycle hook", t.Lifecycle.Hook, model.HookPrestart, model.HookPoststart, model.HookPoststop)
		r.require(!t.Lifecycle.Sidecar || t.Lifecycle.Hook != model.HookPoststop,
			"a poststop task cannot be a sidecar, since it starts when all others have ended; remove sidecar from its lifecycle")
	}
	r.placement(job.Type, t.Constraints, t.Affinities, nil)
	for _, c := range t.Constraints {
		r.require(c.Operand != model.OpDistinctHosts && c.Operand != model.OpDistinctProperty, "distinct_hosts and distinct_property belong in the job or the group")
	}
	if !Equal(t.RestartPolicy, g.RestartPolicy) {
		r.restart(t.RestartPolicy, r.warn)
	}
	r.resources(t.Resources)
	r.logs(t.LogConfig, *g.EphemeralDisk.SizeMB)
	r.services(g, t.Services, ports)
	r.inputs(g, t)
	r.actions(t.Actions)
	r.taskScaling(t.ScalingPolicies)
	r.noEffect(t.DispatchPayload != nil && job.ParameterizedJob == nil, "dispatch_payload", "in a job that is not parameterized")
}

var actionName = lazyregexp.New(`^[^\pC\s]+$`)

func (r *report) actions(actions []*model.Action) {
	if !r.atMost("actions", len(actions), maxBlocks) {
		return
	}
	unique(r, "action", actions, func(a *model.Action) string { return a.Name })
	for _, a := range actions {
		r.enter("action", a.Name)
		r.require(utf8.RuneCountInString(a.Name) <= 128 && actionName.MatchString(a.Name), "the name must be up to 128 printable characters, without spaces")
		r.require(a.Command != "", "command is missing")
		r.leave()
	}
}

func (r *report) taskScaling(policies []*model.ScalingPolicy) {
	unique(r, "scaling", policies, func(s *model.ScalingPolicy) string { return s.Type })
	for _, s := range policies {
		r.enter("scaling", strings.TrimPrefix(s.Type, "vertical_"))
		oneOf(r, "type", s.Type, "vertical_cpu", "vertical_mem")
		r.nesting("policy", s.Policy)
		r.between("min", model.Value(s.Min), 0, maxAmount)
		if s.Max != nil {
			r.between("max", *s.Max, model.Value(s.Min), maxAmount)
		}
		r.leave()
	}
}

// isLacking ends the refusal of a key or value that is no mistake.
const isLacking = "is a feature of Nomad that Caravan lacks"

func (r *report) workDir(dir string) {
	r.require(dir == "" || path.IsAbs(dir) || isInterpolated(dir), "work_dir must be an absolute path")
}

// driverConfig checks a task's config. For a plan, what is wrong with it is kept apart from the errors.
func (r *report) driverConfig(t *model.Task, ports *portSet) {
	before := len(r.errs)
	r.config(t, ports)
	if r.forPlan {
		r.configErrs = append(r.configErrs, r.errs[before:]...)
		r.errs = r.errs[:before]
	}
}

func (r *report) config(t *model.Task, ports *portSet) {
	newConfig, ok := builtinConfigs[t.Driver]
	if !ok {
		return
	}
	r.enter("config", "")
	defer r.leave()
	config := newConfig()
	if err, ok := DecodeConfig(t.Config, config).(interface{ Unwrap() []error }); ok {
		for _, err := range err.Unwrap() {
			r.fail("%w", err)
		}
	}
	for _, key := range markedIn(reflect.ValueOf(config), unsupported) {
		r.fail("%s %s", strings.TrimPrefix(key, " > "), isLacking)
	}
	switch config := config.(type) {
	case *RawExecConfig:
		r.workDir(config.WorkDir)
	case *ExecConfig:
		r.workDir(config.WorkDir)
		oneOf(r, "pid_mode", config.PIDMode, "", "private", "host")
		oneOf(r, "ipc_mode", config.IPCMode, "", "private", "host")
	case *JavaConfig:
		r.java(config)
	case *QEMUConfig:
		r.qemu(config, t.Name, ports)
	case *DockerConfig:
		r.unusedInDocker(config)
		r.between("oom_score_adj", config.OOMScoreAdj, 0, 1000) // a lower score would have the kernel kill others first
		for _, label := range config.Ports {
			r.portLabel(label, t.Name, ports)
		}
		for _, m := range slices.Concat(config.Mount, config.Mounts) {
			oneOf(r, "mount type", m.Type, "", "volume", "bind", "tmpfs")
		}
	}
}

func (r *report) portLabel(label, task string, ports *portSet) {
	if !ports.has(task, label) && !isInterpolated(label) {
		r.fail("port %q is not declared; add it to the group's network block", label)
	}
}

var signalName = lazyregexp.New(`(?i)^SIG[A-Z0-9+-]{2,10}$`)

func (r *report) signal(key, name string) {
	if name != "" && !signalName.MatchString(name) {
		r.fail(`%s must be a name such as "SIGTERM", not %q`, key, name)
	}
}

func (r *report) resources(res *model.Resources) {
	r.enter("resources", "")
	defer r.leave()
	r.between("cores", res.Cores, 0, 1<<16-1)
	if res.Cores > 0 {
		r.require(*res.CPU == 0, "set either cpu or cores")
	} else {
		r.between("cpu", *res.CPU, 1, maxAmount)
	}
	r.between("memory", *res.MemoryMB, 10, maxAmount)
	if res.MemoryMaxMB == -1 {
		r.fail("memory_max = -1, for no limit, %s", isLacking)
	} else if res.MemoryMaxMB != 0 {
		r.between("memory_max", res.MemoryMaxMB, *res.MemoryMB, maxAmount)
	}
	r.atMost("devices", len(res.Devices), maxBlocks)
	for _, d := range res.Devices {
		r.enter("device", d.Name)
		r.require(!slices.Contains(strings.SplitN(d.Name, "/", 3), ""), `the name must be "type", "vendor/type" or "vendor/type/model"`)
		r.between("count", *d.Count, 1, 1<<16-1)
		r.placement(model.JobService, d.Constraints, d.Affinities, nil)
		r.leave()
	}
}

func (r *report) logs(l *model.LogConfig, diskMB int) {
	r.enter("logs", "")
	defer r.leave()
	r.between("max_files", *l.MaxFiles, 1, maxAmount)
	r.between("max_file_size", *l.MaxFileSizeMB, 1, maxAmount)
	if need := *l.MaxFiles * *l.MaxFileSizeMB; need >= diskMB && !l.Disabled {
		r.fail("logs can take %d MB, which must be less than the group's ephemeral_disk size of %d MB", need, diskMB)
	}
}

func (r *report) vault(v *model.Vault) {
	if v == nil {
		return
	}
	r.enter("vault", "")
	defer r.leave()
	r.require(v.Cluster == "" || ValidVaultName(v.Cluster), `cluster must be a name of letters, digits, "-" and "_"`)
	r.atMost("policies", len(v.Policies), maxBlocks)
	for _, policy := range v.Policies {
		r.require(policy != "" && policy == strings.TrimSpace(policy), "a policy's name cannot be empty, or have a space at either end")
		r.require(!strings.EqualFold(policy, "root"), `a task cannot have the "root" policy`)
	}
	oneOf(r, "change_mode", v.ChangeMode, "noop", "restart", "signal")
	r.signal("change_signal", v.ChangeSignal)
	r.noEffect(v.ChangeMode != "signal" && v.ChangeSignal != "" && v.ChangeSignal != "SIGHUP", "change_signal", `without change_mode = "signal"`) // Nomad's clients fill in SIGHUP
	r.require(v.ChangeMode != "signal" || v.ChangeSignal != "", `change_mode = "signal" needs a change_signal`)
}
