package workload

import (
	"cmp"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
)

// requests returns what one member of a group is charged.
func requests(g *model.TaskGroup) map[string]int64 {
	sum := map[string]int64{}
	add := func(resource string, amount int) {
		if amount > 0 {
			sum[resource] += int64(amount)
		}
	}
	add(model.ResourceDisk, *g.EphemeralDisk.SizeMB)
	demand := jobspec.DemandOf(g)
	add(model.ResourceCPU, demand.CPU)
	add(model.ResourceCores, demand.Cores.Size)
	add(model.ResourceMemory, demand.MemoryMB)
	for _, devices := range demand.Devices {
		add(devices.Request.Name, devices.Size)
	}
	return sum
}

// Ask returns what a group asks for when so many members have yet to finish. remote
// says that the job goes from one region to another, which it does whole.
func Ask(spec *model.Job, g *model.TaskGroup, remaining int, remote bool) model.WorkloadGroup {
	ask := model.WorkloadGroup{Name: g.Name, Count: *g.Count, Requests: requests(g)}
	ask.Array = g.Parallelism != nil && spec.Gang == nil && !remote
	if spec.Gang == nil && spec.Type.RunsOnce() {
		ask.Count = min(remaining, cmp.Or(model.Value(g.Parallelism), remaining))
	}
	least := model.Value(g.MinCount)
	if ask.Array {
		ask.MinCount = min(max(least, 1), ask.Count)
	} else if least < ask.Count {
		ask.MinCount = least
	}
	return ask
}

func (r *review) ask(g *model.TaskGroup) model.WorkloadGroup {
	queue, _ := r.Queues.Route(r.w.LocalQueueKey())
	remote := r.w.Guest != nil || r.w.Remote.Live() || queue != nil && queue.Dispatch != nil
	return Ask(r.Job.Spec(), g, r.remaining[g.Name], remote)
}

// members sums up one group's allocations that have not ended.
type members struct {
	unended, running int
	// specs are the versions that they run, and outdated says that one of the live
	// ones must be restarted to run the current version.
	specs    map[*model.Job]bool
	outdated bool
}

func presentMembers(spec *model.Job, allocs []*model.Allocation) map[string]*members {
	groups := map[string]*members{}
	for _, a := range allocs {
		if a.Ended() {
			continue
		}
		m := groups[a.TaskGroup]
		if m == nil {
			m = &members{specs: map[*model.Job]bool{}}
			groups[a.TaskGroup] = m
		}
		m.unended++
		if a.Live() && a.ClientStatus == model.ClientRunning {
			m.running++
		}
		if a.Live() && !m.specs[a.Job] && a.Job != spec && spec.Group(a.TaskGroup) != nil {
			m.outdated = m.outdated || jobspec.NeedsRestart(a.Job, spec, a.TaskGroup)
		}
		m.specs[a.Job] = m.specs[a.Job] || a.Live()
	}
	return groups
}

// needs returns what a job must hold. Without an admission that is what it has yet
// to run. With one, members are charged until they have stopped; and during an
// update each is charged the larger of its versions, and canaries are added.
func (r *review) needs(held *model.Admission) []model.WorkloadGroup {
	spec, present := r.Job.Spec(), r.present
	groups := make([]model.WorkloadGroup, len(spec.TaskGroups))
	for i, g := range spec.TaskGroups {
		groups[i] = r.ask(g)
		if held != nil && model.Value(held.Group(g.Name)).Limit > 0 && !groups[i].Array {
			groups[i].Count = min(groups[i].Count, held.Group(g.Name).Limit)
		}
		if canaries := min(r.canaries(g), groups[i].Count); canaries > 0 {
			groups[i].Count, groups[i].MinCount = groups[i].Count+canaries, 0
		}
	}
	if held == nil {
		return groups
	}
	for _, has := range held.Groups {
		if spec.Group(has.Name) == nil && present[has.Name] != nil {
			groups = append(groups, model.WorkloadGroup{Name: has.Name, Requests: map[string]int64{}})
		}
	}
	for i := range groups {
		need := &groups[i]
		has, m := model.Value(held.Group(need.Name)), model.Value(present[need.Name])
		need.Count = max(need.Count, min(has.Count, m.unended-has.Evicting))
		if !need.Array {
			need.MinCount = 0
		}
		for _, version := range slices.AppendSeq(r.returningVersions(need.Name), maps.Keys(m.specs)) {
			for resource, amount := range requests(version.Group(need.Name)) {
				if charged := min(amount, has.Requests[resource]); charged > need.Requests[resource] {
					need.Requests[resource] = charged
				}
			}
		}
	}
	return groups
}

// returningVersions returns the versions at which a group's lost and failed members will
// be replaced while the deployment is paused, has failed or awaits promotion.
func (r *review) returningVersions(group string) (versions []*model.Job) {
	d := r.Deployment
	if d == nil || d.JobModifyIndex != r.Job.Spec().JobModifyIndex {
		return nil
	}
	awaitsPromotion := d.Active() && d.TaskGroups[group].AwaitsPromotion()
	if d.Status != model.DeploymentPaused && d.Status != model.DeploymentFailed && !awaitsPromotion {
		return nil
	}
	for _, a := range r.Allocs {
		if a.TaskGroup == group && reconcile.MayComeBack(a) && !slices.Contains(versions, a.Job) {
			versions = append(versions, a.Job)
		}
	}
	return versions
}

// canaries returns how many a group has, or is about to have, beside its members.
func (r *review) canaries(g *model.TaskGroup) int {
	wanted := model.Value(r.present[g.Name]).outdated
	// Once the deployment has decided, outdated members bring no more canaries.
	if d := r.Deployment; d != nil && d.JobModifyIndex == r.Job.Spec().JobModifyIndex {
		if state, begun := d.TaskGroups[g.Name]; begun || !d.Active() {
			wanted = d.Active() && state.AwaitsPromotion()
		}
	}
	if wanted {
		return model.Value(model.Value(g.Update).Canary)
	}
	return 0
}

// outgrows reports whether a job, as it now is, needs more than its admission: larger
// members, or more of them. An array that is merely narrow can run as it is.
func outgrows(groups []model.WorkloadGroup, held *model.Admission) bool {
	hasLargerMembers := func(g model.WorkloadGroup) bool {
		has := model.Value(held.Group(g.Name))
		if g.Count == 0 || g.Array && has.Count == 0 {
			return false
		}
		for resource, amount := range g.Requests {
			if amount > has.Requests[resource] {
				return true
			}
		}
		return false
	}
	return needsMoreMembers(groups, held) || slices.ContainsFunc(groups, hasLargerMembers)
}

func needsMoreMembers(groups []model.WorkloadGroup, held *model.Admission) bool {
	return slices.ContainsFunc(groups, func(g model.WorkloadGroup) bool {
		has := model.Value(held.Group(g.Name))
		if g.Array {
			return g.MinCount > 1 && g.MinCount > has.Count
		}
		return g.Count > has.Count
	})
}

func holdsNothing(held *model.Admission) bool {
	return !slices.ContainsFunc(held.Groups, func(g model.AdmittedGroup) bool { return g.Count+g.Evicting > 0 })
}

// shrunk returns what is left of an admission once it gives up what is not needed.
func shrunk(held *model.Admission, groups []model.WorkloadGroup) []model.AdmittedGroup {
	olderVersionRuns := outgrows(groups, held)
	var kept []model.AdmittedGroup
	for _, need := range groups {
		has := model.Value(held.Group(need.Name))
		has.Name = need.Name
		has.Count = min(has.Count, need.Count)
		has.Floor = 0
		if need.Array {
			has.Floor, has.Limit = max(need.MinCount, 1), 0
		}
		if !olderVersionRuns && has.Evicting == 0 {
			has.Requests = need.Requests
		}
		if has.Count+has.Evicting == 0 {
			has.Flavors = nil
		}
		kept = append(kept, has)
	}
	return kept
}

// SameGroups reports whether two workloads ask for the same.
func SameGroups(a, b []model.WorkloadGroup) bool {
	return slices.EqualFunc(a, b, func(a, b model.WorkloadGroup) bool {
		return a.Name == b.Name && a.Count == b.Count && a.MinCount == b.MinCount && a.Array == b.Array && maps.Equal(a.Requests, b.Requests)
	})
}

func sameAdmittedGroup(a, b model.AdmittedGroup) bool {
	return a.Name == b.Name && a.Count == b.Count && a.Limit == b.Limit && a.Floor == b.Floor && a.Evicting == b.Evicting &&
		maps.Equal(a.Requests, b.Requests) && maps.Equal(a.Flavors, b.Flavors)
}

// admittedVersion returns the latest version that an admission covers, or nil.
func admittedVersion(job *jobstate.Record, allocs []*model.Allocation, held *model.Admission) *model.Job {
	if at := slices.IndexFunc(job.Versions, func(v jobstate.Version) bool { return v.Spec.JobModifyIndex == held.SpecIndex }); at >= 0 {
		return job.Versions[at].Spec
	}
	if at := slices.IndexFunc(allocs, func(a *model.Allocation) bool { return a.SpecIndex == held.SpecIndex }); at >= 0 {
		return allocs[at].Job
	}
	return nil
}

// Covered returns the job as far as an admission covers it: the version that was
// admitted, with no more members at once than were. It is nil if that version is
// neither listed nor run any more.
func Covered(job *jobstate.Record, allocs []*model.Allocation, held *model.Admission) *model.Job {
	covered := admittedVersion(job, allocs, held)
	if covered == nil {
		return nil
	}
	spec := covered
	for i, g := range covered.TaskGroups {
		has, count := model.Value(held.Group(g.Name)), 0
		if now := job.Spec().Group(g.Name); now != nil {
			count = min(*g.Count, *now.Count) // shrinking never waits
		}
		limited := *g
		switch {
		case covered.Type.RunsOnce() && covered.Gang == nil && min(has.Count, count) < *g.Count:
			limited.Count, limited.Parallelism = &count, new(min(has.Count, cmp.Or(model.Value(g.Parallelism), has.Count)))
		case min(count, has.Count, cmp.Or(has.Limit, count)) < *g.Count:
			limited.Count = new(min(count, has.Count, cmp.Or(has.Limit, count)))
		default:
			continue
		}
		if spec == covered {
			spec = new(*covered)
			spec.TaskGroups = slices.Clone(spec.TaskGroups)
		}
		spec.TaskGroups[i] = &limited
	}
	return spec
}
