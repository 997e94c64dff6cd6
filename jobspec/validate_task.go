package jobspec

import (
	"cmp"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
	"github.com/caravan-scheduler/nomad/internal/format/templatelang"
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

// inside checks a path that is relative to the task's folder. Its parent, the
// allocation's folder, is as far as the path may go.
func (r *report) inside(key, name string) {
	if strings.HasPrefix(path.Join("task", name)+"/", "../") {
		r.fail("%s %q leads out of the allocation's folder", key, name)
	}
}

// inputs checks what is put in a task's folder before it starts.
func (r *report) inputs(g *model.TaskGroup, t *model.Task) {
	r.atMost("artifacts, templates and volume mounts", len(t.Artifacts)+len(t.Templates)+len(t.VolumeMounts), maxBlocks)
	if p := t.DispatchPayload; p != nil {
		r.require(p.File != "", "dispatch_payload needs a file")
		r.inside("dispatch_payload file", "local/"+p.File)
	}
	for _, a := range t.Artifacts {
		r.enter("artifact", a.RelativeDest)
		r.require(a.GetterSource != "", "source is missing")
		oneOf(r, "mode", a.GetterMode, "any", "file", "dir")
		r.inside("destination", a.RelativeDest)
		r.noEffect(a.GetterInsecure && !strings.HasPrefix(a.GetterSource, "http") && !isInterpolated(a.GetterSource), "insecure", "unless the source is an HTTP address")
		r.leave()
	}
	unique(r, "template destination", t.Templates, func(t *model.Template) string { return t.DestPath })
	for _, tmpl := range t.Templates {
		r.template(tmpl)
	}
	for _, m := range t.VolumeMounts {
		r.enter("volume_mount", m.Volume)
		r.require(g.Volumes[m.Volume] != nil, "the group has no volume of that name")
		r.require(m.Destination != "", "destination is missing")
		oneOf(r, "propagation_mode", m.PropagationMode, "private", "host-to-task", "bidirectional")
		r.require(m.PropagationMode == "private" || model.Value(g.Volumes[m.Volume]).AttachmentMode != model.AttachBlockDevice, "a block device takes no propagation_mode")
		r.leave()
	}
}

func (r *report) template(t *model.Template) {
	r.enter("template", t.DestPath)
	defer r.leave()
	r.require(t.SourcePath != "" || t.EmbeddedTmpl != "", "set source or data")
	r.require(t.SourcePath == "" || t.EmbeddedTmpl == "", "set either source or data")
	r.require(t.DestPath != "", "destination is missing")
	r.inside("destination", t.DestPath)
	oneOf(r, "change_mode", t.ChangeMode, "noop", "restart", "signal", "script")
	r.signal("change_signal", t.ChangeSignal)
	r.unusedInTemplate(t)
	r.templateText(t)
	r.require(t.ChangeMode != "signal" || !t.Envvars, "a signal cannot change a task's environment; with env = true, use another change_mode")
	r.require(t.ChangeMode != "script" || model.Value(t.ChangeScript).Command != "", `change_mode = "script" needs a change_script with a command`)
	r.atLeast("splay", t.Splay, 0)
	if _, err := strconv.ParseUint(t.Perms, 8, 12); err != nil {
		r.fail(`perms must be octal, such as "644", not %q`, t.Perms)
	}
	if w := t.Wait; w != nil {
		r.atLeast("wait min", w.Min, 0)
		r.atLeast("wait max", w.Max, model.Value(w.Min))
	}
}

// templateText refuses what no node could render. A source file exists only on the node.
func (r *report) templateText(t *model.Template) {
	refused, err := templatelang.Check(t.EmbeddedTmpl, t.LeftDelim, t.RightDelim)
	if err != nil {
		r.fail("%.300s", strings.TrimPrefix(err.Error(), "template: "))
	}
	for _, name := range refused {
		r.warn("the function %q %s; the task fails if it is called", name, templatelang.Refused[name])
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

// Service names are DNS labels, once run-time variables are filled in.
var (
	serviceName   = lazyregexp.New(`^[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?$`)
	interpolation = regexp.MustCompile(`\$\{[^}]*\}`)
)

func (r *report) services(g *model.TaskGroup, services []*model.Service, ports *portSet) {
	if !r.atMost("services", len(services), maxBlocks) {
		return
	}
	unique(r, "service", services, func(s *model.Service) string { return s.Name + ":" + s.PortLabel })
	for _, s := range services {
		r.enter("service", s.Name)
		r.require(serviceName.MatchString(interpolation.ReplaceAllString(s.Name, "x")), `name must be up to 63 letters, digits and "-", with no "-" at either end`)
		oneOf(r, "provider", s.Provider, model.ProviderConsul, model.ProviderNomad)
		r.addressMode(s.AddressMode, "auto")
		if w := s.Weights; w != nil {
			r.between("weights passing", w.Passing, 1, maxServiceWeight)
			r.between("weights warning", w.Warning, 1, maxServiceWeight)
			r.noEffect(s.Provider == model.ProviderNomad && *w != *defaultWeights, "weights", `with provider = "nomad"`)
		}
		oneOf(r, "on_update", s.OnUpdate, "require_healthy", "ignore_warnings", "ignore")
		r.require(s.Address == "" || s.AddressMode == "auto", `address needs address_mode = "auto"`)
		r.require(s.TaskName == "" || g.Task(s.TaskName) != nil, "task does not name a task of the group")
		if s.Provider == model.ProviderNomad && (s.EnableTagOverride || len(s.Meta)+len(s.CanaryMeta)+len(s.TaggedAddresses) > 0) {
			r.warn(`meta, canary_meta, tagged_addresses and enable_tag_override have no effect with provider = "nomad"`)
		}
		r.servicePort(s.PortLabel, s.TaskName, ports)
		r.serviceIdentity(s)
		r.atMost("checks", len(s.Checks), maxBlocks)
		for _, c := range s.Checks {
			r.check(s, c, ports)
		}
		r.leave()
	}
}

// maxServiceWeight is the most that a record of DNS can carry.
const maxServiceWeight = 1<<16 - 1

func (r *report) addressMode(mode, usual string) {
	if mode == "alloc_ipv6" {
		r.fail("address_mode = %q %s", mode, isLacking)
		return
	}
	oneOf(r, "address_mode", mode, usual, "host", "driver", "alloc")
}

func (r *report) servicePort(label, task string, ports *portSet) {
	if number, err := strconv.Atoi(label); err == nil {
		r.between("port", number, 1, maxPort)
	} else if label != "" {
		r.portLabel(label, task, ports)
	}
}

func (r *report) check(s *model.Service, c *model.ServiceCheck, ports *portSet) {
	r.enter("check", c.Name)
	defer r.leave()
	if s.Provider == model.ProviderNomad {
		oneOf(r, "type", c.Type, "http", "tcp")
		r.require(c.SuccessBeforePassing == 0 && c.FailuresBeforeCritical == 0 && c.InitialStatus == "",
			`success_before_passing, failures_before_critical and initial_status need provider = "consul"`)
		r.require(c.FailuresBeforeWarning == 0, `failures_before_warning needs provider = "consul"`)
		r.noEffect(c.Notes != "", "notes", `with provider = "nomad"`)
	} else {
		oneOf(r, "type", c.Type, "http", "tcp", "grpc", "script")
	}
	r.between("failures_before_warning", c.FailuresBeforeWarning, 0, maxAmount)
	if c.Type == "script" {
		r.require(c.Command != "", "command is missing")
		r.require(c.SuccessBeforePassing == 0 && c.FailuresBeforeCritical == 0, "success_before_passing and failures_before_critical are not for script checks")
		r.require(c.FailuresBeforeWarning == 0, "failures_before_warning is not for script checks")
		r.require(c.TaskName != "", "a script check of a group's service must name its task")
	} else {
		r.require(c.PortLabel != "" || s.PortLabel != "", "port is missing, here and in the service")
	}
	r.require(c.Type != "http" || (c.Path != "" && !strings.Contains(strings.Split(c.Path, "?")[0], "://")), `an http check needs a path, such as "/health"`)
	r.servicePort(c.PortLabel, c.TaskName, ports)
	if c.Expose {
		r.exposedCheck(s, c)
	} else {
		oneOf(r, "protocol", c.Protocol, "", "http", "https")
	}
	r.addressMode(c.AddressMode, "")
	oneOf(r, "initial_status", c.InitialStatus, "", "passing", "warning", "critical")
	oneOf(r, "on_update", c.OnUpdate, "require_healthy", "ignore_warnings", "ignore")
	r.unusedInCheck(s, c)
	r.atLeast("interval", &c.Interval, time.Second)
	r.atLeast("timeout", &c.Timeout, time.Second)
	if restart := c.CheckRestart; restart != nil {
		r.between("check_restart limit", restart.Limit, 0, maxAmount)
		r.atLeast("check_restart grace", restart.Grace, 0)
	}
}
