package jobspec

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
)

const (
	day                  = 24 * time.Hour
	noOwner              = -1 // as a uid or gid
	defaultScriptTimeout = 5 * time.Second
	defaultKillTimeout   = 5 * time.Second
)

// The defaults of whole blocks. They are copied into jobs, never shared with them.
var (
	serviceRestart = &model.RestartPolicy{
		Interval: new(30 * time.Minute), Attempts: new(2), Delay: new(15 * time.Second), Mode: "fail", RenderTemplates: new(false),
	}
	batchRestart = &model.RestartPolicy{
		Interval: new(day), Attempts: new(3), Delay: new(15 * time.Second), Mode: "fail", RenderTemplates: new(false),
	}
	serviceReschedule = &model.ReschedulePolicy{
		Attempts: new(0), Interval: new(time.Duration(0)), Delay: new(30 * time.Second),
		DelayFunction: "exponential", MaxDelay: new(time.Hour), Unlimited: new(true),
	}
	batchReschedule = &model.ReschedulePolicy{
		Attempts: new(1), Interval: new(day), Delay: new(5 * time.Second),
		DelayFunction: "constant", MaxDelay: new(time.Duration(0)), Unlimited: new(false),
	}
	noReschedule = &model.ReschedulePolicy{
		Attempts: new(0), Interval: new(time.Duration(0)), Delay: new(time.Duration(0)),
		MaxDelay: new(time.Duration(0)), Unlimited: new(false),
	}
	defaultUpdate = &model.UpdateStrategy{
		Stagger: new(30 * time.Second), MaxParallel: new(1), HealthCheck: "checks",
		MinHealthyTime: new(10 * time.Second), HealthyDeadline: new(5 * time.Minute), ProgressDeadline: new(10 * time.Minute),
		Canary: new(0), AutoRevert: new(false), AutoPromote: new(false),
	}
	defaultMigrate = &model.MigrateStrategy{
		MaxParallel: new(1), HealthCheck: "checks", MinHealthyTime: new(10 * time.Second), HealthyDeadline: new(5 * time.Minute),
	}
	defaultDisk     = &model.EphemeralDisk{SizeMB: new(300)}
	defaultWeights  = &model.ServiceWeights{Passing: 1, Warning: 1}
	defaultLogs     = &model.LogConfig{MaxFiles: new(10), MaxFileSizeMB: new(10)}
	defaultVault    = &model.Vault{Env: new(true), ChangeMode: "restart"}
	defaultTemplate = &model.Template{
		ChangeMode: "restart", Splay: new(5 * time.Second), Perms: "0644", LeftDelim: "{{", RightDelim: "}}",
	}
)

// SetDefaults fills in what a job leaves out, and passes what it sets for all of
// its groups or tasks down to each. It accepts any job, however invalid.
//
// Afterwards every group has a restart and a reschedule policy (a disabled one in
// system and sysbatch jobs), and every task a restart policy, resources and logs.
// Groups of services have Update and Migrate; those of system jobs have Update
// only if the job asks for it.
func SetDefaults(job *model.Job) {
	dropNulls(job)
	job.ID = cmp.Or(job.ID, job.Name)
	job.Name = cmp.Or(job.Name, job.ID)
	job.Region = cmp.Or(job.Region, model.DefaultRegion)
	job.Namespace = cmp.Or(job.Namespace, model.DefaultNamespace)
	job.NodePool = cmp.Or(job.NodePool, model.DefaultNodePool)
	job.Type = cmp.Or(job.Type, model.JobService)
	job.Priority = cmp.Or(job.Priority, model.DefaultPriority)
	if len(job.Datacenters) == 0 {
		job.Datacenters = []string{"*"}
	}
	// This is how Nomad prints a job that has no update block.
	if u := job.Update; u != nil && u.Stagger != nil && *u.Stagger == 0 && model.Value(u.MaxParallel) == 0 {
		job.Update = nil
	}
	if p := job.Periodic; p != nil {
		orElse(&p.Enabled, true)
		p.SpecType = cmp.Or(p.SpecType, "cron")
		p.TimeZone = cmp.Or(p.TimeZone, "UTC")
	}
	if p := job.ParameterizedJob; p != nil {
		p.Payload = cmp.Or(p.Payload, "optional")
	}
	for _, d := range job.After {
		d.Condition = cmp.Or(d.Condition, model.AfterSuccess)
	}
	setPlacementDefaults(job.Constraints, job.Affinities, job.Spreads)
	setTolerationDefaults(job.Tolerations)
	setGangDefaults(job)
	for _, g := range job.TaskGroups {
		setGroupDefaults(job, g)
	}
}

// dropNulls removes the nulls that JSON can put in a list or map of blocks.
func dropNulls(v any) {
	holdsBlocks := func(f *field) bool { return f.nested }
	walk(reflect.ValueOf(v), holdsBlocks, func(_ *field, v reflect.Value) {
		if kind := v.Kind(); (kind != reflect.Slice && kind != reflect.Map) || v.Len() == 0 || v.Type().Elem().Kind() != reflect.Pointer {
			return
		}
		if v.Kind() == reflect.Map {
			for entries := v.MapRange(); entries.Next(); {
				if entries.Value().IsNil() {
					v.SetMapIndex(entries.Key(), reflect.Value{})
				}
			}
			return
		}
		kept := 0
		for i := range v.Len() {
			if !v.Index(i).IsNil() {
				v.Index(kept).Set(v.Index(i))
				kept++
			}
		}
		v.SetLen(kept)
	})
}

func orElse[T any](p **T, value T) {
	if *p == nil {
		*p = new(value)
	}
}

// inherit makes the block if need be, and copies each field that it leaves unset
// from the first of the sources that sets it.
func inherit[T any](block **T, sources ...*T) {
	if *block == nil {
		*block = new(T)
	}
	into := reflect.ValueOf(*block).Elem()
	for _, source := range sources {
		if source == nil {
			continue
		}
		from := reflect.ValueOf(source).Elem()
		for i := range into.NumField() {
			switch to, value := into.Field(i), from.Field(i); {
			case !to.IsZero() || value.IsZero():
			case value.Kind() == reflect.Pointer:
				to.Set(reflect.New(value.Type().Elem()))
				to.Elem().Set(value.Elem())
			default:
				to.Set(value)
			}
		}
	}
}

func setPlacementDefaults(constraints []*model.Constraint, affinities []*model.Affinity, spreads []*model.Spread) {
	for _, c := range constraints {
		c.Operand = cmp.Or(c.Operand, "=")
	}
	for _, a := range affinities {
		a.Operand = cmp.Or(a.Operand, "=")
		orElse(&a.Weight, 50)
	}
	for _, s := range spreads {
		orElse(&s.Weight, 50)
	}
}

func setTolerationDefaults(tolerations []*model.Toleration) {
	for _, t := range tolerations {
		t.Operator = cmp.Or(t.Operator, model.TolerateEqual)
	}
}

func setGroupDefaults(job *model.Job, g *model.TaskGroup) {
	if g.Indexes != "" {
		if indexes, err := indexset.Parse(g.Indexes); err == nil { // validation reports the error
			orElse(&g.Count, indexes.Len())
		}
	}
	if s := g.Scaling; s != nil {
		if s.Min != nil {
			orElse(&g.Count, *s.Min)
		}
		orElse(&g.Count, 1)
		orElse(&s.Min, *g.Count)
		orElse(&s.Enabled, true)
		s.Type = cmp.Or(s.Type, scalingHorizontal)
	}
	orElse(&g.Count, 1)
	setConsulDefaults(g.Consul)
	if Equal(g.Consul, new(model.Consul)) {
		g.Consul = nil
	}

	setDisconnectDefaults(g)
	dropBridgeConstraints(g)

	restart, reschedule := serviceRestart, serviceReschedule
	if job.Type.RunsOnce() {
		restart, reschedule = batchRestart, batchReschedule
	}
	if job.Type.PerNode() {
		reschedule = noReschedule
	}
	inherit(&g.RestartPolicy, restart)
	inherit(&g.ReschedulePolicy, job.Reschedule, reschedule)
	inherit(&g.EphemeralDisk, defaultDisk)
	if job.Type == model.JobService || job.Update != nil || g.Update != nil {
		inherit(&g.Update, job.Update, defaultUpdate)
	}
	if job.Type == model.JobService || job.Migrate != nil {
		inherit(&g.Migrate, job.Migrate, defaultMigrate)
	}

	setPlacementDefaults(g.Constraints, g.Affinities, g.Spreads)
	setTolerationDefaults(g.Tolerations)
	setNetworkDefaults(g.Networks)
	for name, v := range g.Volumes {
		v.Name, v.Type = name, cmp.Or(v.Type, model.VolumeHost)
	}
	for _, s := range g.Services {
		setServiceDefaults(s, job.Name, g.Name, "")
	}
	for _, t := range g.Tasks {
		setTaskDefaults(job, g, t)
	}
}

// setDisconnectDefaults passes the block's times to the older keys that mean the same. Zero is how Nomad prints none.
func setDisconnectDefaults(g *model.TaskGroup) {
	d := g.Disconnect
	if d == nil {
		return
	}
	if wait := model.Value(d.LostAfter); wait != 0 {
		orElse(&g.MaxClientDisconnect, wait)
	}
	if wait := model.Value(d.StopOnClientAfter); wait != 0 {
		orElse(&g.StopAfterClientDisconnect, wait)
	}
}

func setNetworkDefaults(networks []*model.Network) {
	for _, n := range networks {
		for _, ports := range [][]model.Port{n.ReservedPorts, n.DynamicPorts} {
			for i := range ports {
				ports[i].HostNetwork = cmp.Or(ports[i].HostNetwork, model.DefaultHostNetwork)
			}
		}
	}
}

func setTaskDefaults(job *model.Job, g *model.TaskGroup, t *model.Task) {
	inherit(&t.RestartPolicy, g.RestartPolicy)
	inherit(&t.LogConfig, defaultLogs)
	orElse(&t.KillTimeout, defaultKillTimeout)
	if t.Lifecycle != nil && *t.Lifecycle == (model.TaskLifecycle{}) {
		t.Lifecycle = nil
	}
	setPlacementDefaults(t.Constraints, t.Affinities, nil)

	setResourceDefaults(&t.Resources)

	for _, a := range t.Artifacts {
		a.GetterMode = cmp.Or(a.GetterMode, "any")
		if a.RelativeDest == "" && a.GetterMode == "file" {
			source, _, _ := strings.Cut(a.GetterSource, "?")
			a.RelativeDest = "local/" + source[strings.LastIndex(source, "/")+1:]
		}
		a.RelativeDest = cmp.Or(a.RelativeDest, "local/")
	}
	for _, tmpl := range t.Templates {
		inherit(&tmpl, defaultTemplate)
		for _, id := range []**int{&tmpl.UID, &tmpl.GID} {
			if model.Value(*id) == noOwner {
				*id = nil
			}
		}
		tmpl.ChangeSignal = strings.ToUpper(tmpl.ChangeSignal)
		if tmpl.ChangeMode == "signal" {
			tmpl.ChangeSignal = cmp.Or(tmpl.ChangeSignal, "SIGHUP")
		}
		if tmpl.ChangeScript != nil {
			orElse(&tmpl.ChangeScript.Timeout, defaultScriptTimeout)
		}
	}
	for _, s := range t.ScalingPolicies {
		orElse(&s.Enabled, true)
	}
	for _, m := range t.VolumeMounts {
		m.PropagationMode = cmp.Or(m.PropagationMode, "private")
	}
	if p := t.CSIPluginConfig; p != nil {
		p.MountDir, p.StagePublishBaseDir = cmp.Or(p.MountDir, "/csi"), cmp.Or(p.StagePublishBaseDir, "/local/csi")
		p.HealthTimeout = cmp.Or(p.HealthTimeout, 30*time.Second)
	}
	if t.Vault != nil {
		inherit(&t.Vault, defaultVault)
	}
	setIdentityDefaults(t)
	for _, s := range t.Services {
		setServiceDefaults(s, job.Name, g.Name, t.Name)
	}
}

func setResourceDefaults(block **model.Resources) {
	inherit(block)
	r := *block
	if r.Cores > 0 {
		orElse(&r.CPU, 0)
	}
	orElse(&r.CPU, 100)
	orElse(&r.MemoryMB, 300)
	setNetworkDefaults(r.Networks)
	for _, d := range r.Devices {
		orElse(&d.Count, 1)
		setPlacementDefaults(d.Constraints, d.Affinities, nil)
	}
}

func setServiceDefaults(s *model.Service, job, group, task string) {
	s.Name = cmp.Or(s.Name, "${BASE}")
	if strings.Contains(s.Name, "${") {
		base := strings.TrimSuffix(job+"-"+group+"-"+task, "-")
		s.Name = strings.NewReplacer("${JOB}", job, "${TASKGROUP}", group, "${TASK}", task, "${BASE}", base).Replace(s.Name)
	}
	s.TaskName = cmp.Or(s.TaskName, task)
	omitDefaultCluster(&s.Cluster)
	setChangeDefaults(s.Identity)
	s.Provider = cmp.Or(s.Provider, model.ProviderConsul)
	s.AddressMode = cmp.Or(s.AddressMode, "auto")
	if s.Weights != nil {
		inherit(&s.Weights, defaultWeights)
	}
	s.OnUpdate = cmp.Or(s.OnUpdate, "require_healthy")
	setConnectDefaults(s.Connect)
	for _, c := range s.Checks {
		c.Name = cmp.Or(c.Name, fmt.Sprintf("service: %q check", s.Name))
		c.Type = strings.ToLower(c.Type)
		c.TaskName = cmp.Or(c.TaskName, s.TaskName)
		c.OnUpdate = cmp.Or(c.OnUpdate, s.OnUpdate)
		if c.CheckRestart != nil || s.CheckRestart != nil {
			inherit(&c.CheckRestart, s.CheckRestart, &model.CheckRestart{Grace: new(time.Second)})
		}
	}
}
