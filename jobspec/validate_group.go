package jobspec

import (
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
)

const (
	scalingHorizontal = "horizontal"
)

func (r *report) group(job *model.Job, g *model.TaskGroup) {
	r.enter("group", g.Name)
	defer r.leave()
	r.text("name", g.Name)
	r.size(job, g)
	r.placement(job.Type, g.Constraints, g.Affinities, g.Spreads)
	r.tolerations(g.Tolerations)
	r.between("ephemeral_disk size", *g.EphemeralDisk.SizeMB, 10, maxAmount)
	r.restart(g.RestartPolicy, r.fail)
	r.reschedule(job.Type, g.ReschedulePolicy)
	r.update(job.Type, g)
	r.migrate(job.Type, g.Migrate)
	r.atLeast("shutdown_delay", g.ShutdownDelay, 0)
	r.atLeast("max_run_duration", g.MaxRunDuration, time.Second)
	r.require(!g.RequeueAtLimit || job.Type == model.JobBatch, "only batch jobs can set requeue_at_limit")
	r.disconnect(job.Type, g)
	r.topology(job, g)
	r.volumes(job, g)

	r.require(len(g.Tasks) > 0, "a group needs at least one task")
	if !r.atMost("tasks", len(g.Tasks), maxTasks) {
		return
	}
	unique(r, "task", g.Tasks, func(t *model.Task) string { return t.Name })
	ports := r.networks(g)
	r.services(g, g.Services, ports)
	r.mesh(g, ports)
	leaders, mains := 0, 0
	for _, t := range g.Tasks {
		r.task(job, g, t, ports)
		if t.Leader {
			leaders++
		}
		if t.Lifecycle == nil {
			mains++
		}
	}
	r.require(leaders <= 1, "only one task can be the leader")
	r.require(mains > 0 || len(g.Tasks) == 0, "a group needs a task without a lifecycle block")
}

func (r *report) disconnect(kind model.JobType, g *model.TaskGroup) {
	lost, stop := "max_client_disconnect", "stop_after_client_disconnect"
	if d := g.Disconnect; d != nil {
		agree := func(inBlock, older *time.Duration) bool {
			return model.Value(inBlock) == 0 || *inBlock == model.Value(older)
		}
		r.require(agree(d.LostAfter, g.MaxClientDisconnect), "max_client_disconnect and disconnect's lost_after differ; set only one")
		r.require(agree(d.StopOnClientAfter, g.StopAfterClientDisconnect), "stop_after_client_disconnect and disconnect's stop_on_client_after differ; set only one")
		r.enter("disconnect", "")
		defer r.leave()
		lost, stop = "lost_after", "stop_on_client_after"
		r.require(!g.PreventRescheduleOnLost || !model.Value(d.Replace), "replace = true contradicts prevent_reschedule_on_lost")
		oneOf(r, "reconcile", d.Reconcile, "", model.KeepBestScore, model.KeepOriginal, model.KeepReplacement, model.KeepLongestRunning)
	}
	r.noEffect(g.NeverReplaces() && g.MaxClientDisconnect != nil, lost, `where members are not replaced: they are waited for until "nomad alloc stop"`)
	r.atLeast(lost, g.MaxClientDisconnect, 0)
	r.atLeast(stop, g.StopAfterClientDisconnect, 0)
	if g.StopAfterClientDisconnect != nil {
		r.require(g.MaxClientDisconnect == nil, "set either "+lost+" or "+stop)
		r.require(!kind.PerNode(), "only service and batch jobs can set "+stop)
	}
}

func (r *report) size(job *model.Job, g *model.TaskGroup) {
	r.between("count", *g.Count, 0, MaxMembers)
	if job.Type.PerNode() && *g.Count > 1 {
		r.fail("a %s job runs once on each node, so count cannot be %d", job.Type, *g.Count)
	}
	if g.MinCount != nil && *g.Count > 0 {
		r.between("min_count", *g.MinCount, 1, *g.Count)
	}
	if g.Parallelism != nil {
		r.between("parallelism", *g.Parallelism, 1, MaxMembers)
		r.require(job.Type == model.JobBatch, "only batch jobs can set parallelism")
		r.require(job.Gang == nil, "a gang runs all of its members at once, so it cannot set parallelism; "+noArrayOfGangs)
	}
	if g.Indexes != "" {
		r.indexes(job, g)
	}
	if s := g.Scaling; s != nil {
		r.enter("scaling", "")
		oneOf(r, "type", s.Type, scalingHorizontal)
		r.nesting("policy", s.Policy)
		r.between("min", *s.Min, 0, MaxMembers)
		r.require(s.Max != nil, "max is missing")
		if s.Max != nil {
			r.between("max", *s.Max, *s.Min, maxAmount)
			r.between("the group's count", *g.Count, *s.Min, *s.Max)
		}
		r.leave()
	}
}

const noArrayOfGangs = "an array of gangs is not supported: submit a job for each gang, or dispatch a parameterized one"

func (r *report) indexes(job *model.Job, g *model.TaskGroup) {
	r.require(job.Type == model.JobBatch, "only batch jobs can set indexes")
	r.require(job.Gang == nil, "a gang's members are ranked from 0, so it cannot set indexes; "+noArrayOfGangs)
	indexes, err := indexset.Parse(g.Indexes)
	if err != nil {
		r.fail("indexes: %w", err)
	} else if indexes.Len() != *g.Count {
		r.fail("indexes lists %d members, so count cannot be %d; change indexes, and leave count out", indexes.Len(), *g.Count)
	}
}

// restart tells cramped of attempts that cannot all be made. Nomad refuses those only in a group's block.
func (r *report) restart(p *model.RestartPolicy, cramped func(format string, args ...any)) {
	r.enter("restart", "")
	defer r.leave()
	oneOf(r, "mode", p.Mode, "fail", "delay")
	r.between("attempts", *p.Attempts, 0, maxAmount)
	r.atLeast("delay", p.Delay, 0)
	r.atLeast("interval", p.Interval, 5*time.Second)
	r.require(*p.Attempts > 0 || p.Mode != "delay", `with attempts = 0, mode must be "fail"`)
	if *p.Delay > 0 && time.Duration(*p.Attempts) > *p.Interval / *p.Delay {
		cramped("%d attempts with a delay of %v do not fit in the interval of %v", *p.Attempts, *p.Delay, *p.Interval)
	}
}

func (r *report) reschedule(kind model.JobType, p *model.ReschedulePolicy) {
	r.enter("reschedule", "")
	defer r.leave()
	r.between("attempts", *p.Attempts, 0, maxAmount)
	if *p.Attempts <= 0 && !*p.Unlimited {
		return
	}
	if kind.PerNode() {
		r.fail("a %s job is not rescheduled; use restart", kind)
		return
	}
	oneOf(r, "delay_function", p.DelayFunction, "constant", "exponential", "fibonacci")
	r.atLeast("delay", p.Delay, 5*time.Second)
	if p.DelayFunction != "constant" {
		r.atLeast("max_delay", p.MaxDelay, *p.Delay)
	}
	if *p.Unlimited {
		r.require(*p.Attempts == 0, "to limit attempts, also set unlimited = false")
	} else {
		r.atLeast("interval", p.Interval, 15*time.Second)
	}
}

func (r *report) update(kind model.JobType, g *model.TaskGroup) {
	u := g.Update
	if u == nil {
		return
	}
	r.enter("update", "")
	defer r.leave()
	r.require(!kind.RunsOnce(), "only service and system jobs can have an update block")
	oneOf(r, "health_check", u.HealthCheck, "checks", "task_states", "manual")
	r.between("max_parallel", *u.MaxParallel, 0, maxAmount)
	r.between("canary", *u.Canary, 0, MaxMembers)
	r.require(*u.Canary > 0 || !*u.AutoPromote, "auto_promote needs a canary")
	r.atLeast("stagger", u.Stagger, time.Nanosecond)
	r.atLeast("progress_deadline", u.ProgressDeadline, 0)
	r.health(u.MinHealthyTime, u.HealthyDeadline)
	r.noEffect(kind == model.JobService && *u.Stagger != *defaultUpdate.Stagger, "stagger", "in a service, whose pace min_healthy_time sets")
	if *u.ProgressDeadline != 0 && *u.HealthyDeadline >= *u.ProgressDeadline {
		r.fail("healthy_deadline (%v) must be less than progress_deadline (%v)", *u.HealthyDeadline, *u.ProgressDeadline)
	}
	if *u.MaxParallel > *g.Count && *g.Count > 0 && kind == model.JobService && g.Scaling == nil {
		r.warn("max_parallel (%d) is above the count (%d), so an update stops every member at once", *u.MaxParallel, *g.Count)
	}
}

func (r *report) migrate(kind model.JobType, m *model.MigrateStrategy) {
	if m == nil {
		return
	}
	r.enter("migrate", "")
	defer r.leave()
	if kind != model.JobService {
		r.fail("only service jobs can have a migrate block")
		return
	}
	oneOf(r, "health_check", m.HealthCheck, "checks", "task_states")
	r.between("max_parallel", *m.MaxParallel, 0, maxAmount)
	r.health(m.MinHealthyTime, m.HealthyDeadline)
}

func (r *report) health(minHealthy, deadline *time.Duration) {
	r.atLeast("min_healthy_time", minHealthy, 0)
	r.atLeast("healthy_deadline", deadline, 0)
	if *minHealthy >= *deadline {
		r.fail("min_healthy_time (%v) must be less than healthy_deadline (%v)", *minHealthy, *deadline)
	}
}

func (r *report) volumes(job *model.Job, g *model.TaskGroup) {
	if len(g.Volumes) == 0 || !r.atMost("volumes", len(g.Volumes), maxBlocks) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(g.Volumes)) {
		v := g.Volumes[name]
		r.enter("volume", name)
		r.text("source", v.Source)
		oneOf(r, "type", v.Type, model.VolumeHost, model.VolumeCSI)
		r.csiRequest(job, g, v)
		r.require(!v.PerAlloc || g.Update == nil || *g.Update.Canary == 0, "per_alloc cannot be used with canaries")
		r.leave()
	}
}

// portSet is the ports of a group and of its tasks.
type portSet struct {
	// labels is keyed by task and label. The group's own ports have no task.
	labels map[[2]string]bool
	static map[model.Port]bool
}

func (p *portSet) has(task, label string) bool {
	return p.labels[[2]string{"", label}] || p.labels[[2]string{task, label}]
}

func (r *report) networks(g *model.TaskGroup) *portSet {
	ports := new(portSet)
	r.network(g.Networks, "", ports)
	for _, t := range g.Tasks {
		r.enter("task", t.Name)
		r.network(t.Resources.Networks, t.Name, ports)
		if (t.Driver == "raw_exec" || t.Driver == model.HostDriver) && setsDNSOnTheHostsNetwork(g) {
			r.warn("the network's dns block has no effect on a %s task, unless the group has a network of its own", t.Driver)
		}
		r.leave()
	}
	return ports
}

func setsDNSOnTheHostsNetwork(g *model.TaskGroup) bool {
	return len(g.Networks) > 0 && g.Networks[0].DNS != nil && (g.Networks[0].Mode == "" || g.Networks[0].Mode == "host")
}

func (r *report) network(networks []*model.Network, task string, ports *portSet) {
	if len(networks) == 0 {
		return
	}
	r.enter("network", "")
	defer r.leave()
	r.require(len(networks) == 1, "only one network block is allowed here")
	n := networks[0]
	if task != "" {
		r.require((n.Mode == "" || n.Mode == "host") && n.Hostname == "" && n.DNS == nil, "set mode, hostname and dns in the group's network")
	} else if name, isCNI := strings.CutPrefix(n.Mode, "cni/"); !isCNI || name == "" {
		oneOf(r, "mode", n.Mode, "", "host", "bridge", "none", "cni/<name>")
	}
	r.require(n.Hostname == "" || (n.Mode != "" && n.Mode != "host"), `hostname needs a network of its own, such as mode = "bridge"`)
	for _, server := range model.Value(n.DNS).Servers {
		if net.ParseIP(server) == nil && !isInterpolated(server) {
			r.fail("dns server %q is not an IP address", server)
		}
	}
	if !r.atMost("ports", len(n.ReservedPorts)+len(n.DynamicPorts), maxBlocks) {
		return
	}
	if ports.labels == nil {
		ports.labels, ports.static = map[[2]string]bool{}, map[model.Port]bool{}
	}
	for i, p := range slices.Concat(n.ReservedPorts, n.DynamicPorts) {
		r.enter("port", p.Label)
		r.text("label", p.Label)
		r.require(!ports.has(task, p.Label), "is declared twice")
		ports.labels[[2]string{task, p.Label}] = true
		r.between("to", p.To, -1, maxPort)
		if i < len(n.ReservedPorts) {
			r.between("static", p.Value, 1, maxPort)
			address := model.Port{Value: p.Value, HostNetwork: p.HostNetwork}
			if ports.static[address] {
				r.fail("another port of the group has static = %d", p.Value)
			}
			ports.static[address] = true
		}
		r.leave()
	}
}

// isInterpolated reports whether a value is known only on the node.
func isInterpolated(value string) bool { return strings.Contains(value, "${") }
