package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
	"github.com/caravan-scheduler/nomad/scheduler/seating"
)

// review begins a decision with the job's workload, if it has one, as it should be now.
func (c *Cycle) review(key model.JobKey) *decision {
	d := c.newDecision(key)
	d.workload = c.reviewWorkload(key, d.job, d.allocs)
	return d
}

func (c *Cycle) reviewWorkload(key model.JobKey, job *jobstate.Record, allocs []*model.Allocation) *model.Workload {
	if job != nil && !job.Whole {
		return nil
	}
	engine, w := c.s.queueing.engine, c.state.Workload(key)
	if w == nil {
		return nil
	}
	if !c.dry {
		w = cmp.Or(engine.Workload(key), w) // this cycle may have moved it on
	}
	facts := admission.Facts{
		Workload: w, Job: job, Allocs: allocs,
		Blocked: c.blocked,
		Unfit: func(a *model.Allocation) bool {
			node := c.s.view.Node(a.NodeID)
			return node == nil || node.Status != model.NodeReady || node.Drain || node.Fault(a) != "" || a.DesiredTransition.Migrate
		},
	}
	if job != nil {
		if job.DeploymentID != "" {
			facts.Deployment = c.state.Deployment(job.DeploymentID)
		}
		if facts.Owed = reconcile.Owed(job, allocs); job.Spec().Gang != nil {
			return c.reviewGang(facts)
		}
	}
	return engine.Review(facts)
}

// blocked reports whether the room of a held allocation is still in use.
func (c *Cycle) blocked(a *model.Allocation) bool {
	return slices.ContainsFunc(model.Value(a.Hold).Allocs, func(id string) bool { return !c.ended(id) })
}

// reconcileUnder is [reconcile.Job] for a job that runs only as far as its workload allows.
func (d *decision) reconcileUnder(w *model.Workload, in reconcile.Input) *reconcile.Result {
	switch {
	case d.job == nil || d.job.Halted():
		return reconcile.Job(in)
	case w.Phase == model.WorkloadFinished:
		return &reconcile.Result{Stops: d.withhold(w, in.Allocs).Stops}
	case w.Phase != model.WorkloadAdmitted:
		return d.withhold(w, in.Allocs)
	}
	covered := admission.Covered(d.job, in.Allocs, w.Admission)
	if covered != d.job.Spec() {
		in.Job = asOf(d.job, covered)
	}
	waits := covered.JobModifyIndex != d.part.SpecIndex
	if waits && (covered.Type == model.JobService || !d.job.Lists(covered)) {
		// While a new version waits for quota, members are replaced as they were, as after a failed deployment.
		in.Deployment = &model.Deployment{JobModifyIndex: covered.JobModifyIndex, Status: model.DeploymentFailed}
	}
	needs := reconcile.Job(in)
	if waits {
		needs.Updates = nil
	}
	if admission.Holds(w) {
		needs.Releases = nil
	}
	return needs
}

// asOf returns a job as if an earlier version, perhaps cut down, were its current
// one. What the members of that version finish counts, so they do not run again.
func asOf(job *jobstate.Record, spec *model.Job) *jobstate.Record {
	then := *job
	then.Versions = append([]jobstate.Version{{Spec: spec}}, job.Versions[1:]...)
	then.Restarted = maps.Clone(job.Restarted)
	for group, at := range job.Restarted {
		if at <= spec.JobModifyIndex || spec.Group(group) == nil {
			continue
		}
		then.Restarted[group] = spec.JobModifyIndex
		for _, v := range job.Versions {
			if v.Spec.JobModifyIndex >= spec.JobModifyIndex {
				continue
			} else if v.Spec.Group(group) == nil || jobspec.NeedsRestart(v.Spec, spec, group) {
				break
			}
			then.Restarted[group] = v.Spec.JobModifyIndex
		}
	}
	return &then
}

// withhold stops whatever a job has beyond a reservation, and counts the rest of it as waiting.
func (d *decision) withhold(w *model.Workload, allocs []*model.Allocation) *reconcile.Result {
	needs := &reconcile.Result{Queued: reconcile.Owed(d.job, allocs)}
	for _, a := range allocs {
		switch {
		case !a.Live():
		case w.Phase == model.WorkloadReserved: // held, or running since before the job was queued
			needs.Queued[a.TaskGroup]--
		default:
			needs.Stops = append(needs.Stops, reconcile.Stop{Alloc: a, Reason: cmp.Or(w.Message, "The job waits to be admitted")})
		}
	}
	maps.DeleteFunc(needs.Queued, func(_ string, members int) bool { return members <= 0 })
	return needs
}

// extra returns what a group's flavors add to its rules.
func (d *decision) extra(group string) placement.Extra { return placement.OnFlavors(d.flavors(group)) }

func (d *decision) flavors(group string) []*model.Flavor {
	if d.workload == nil || d.workload.Admission == nil {
		return nil
	}
	return d.s.queueing.engine.Flavors(d.workload.Admission.Group(group))
}

// storeWorkload completes the part of a job that has a workload.
func (d *decision) storeWorkload() {
	w, engine, key := d.workload, d.s.queueing.engine, d.part.Job
	if !engine.Decided(key, w) {
		w = new(*w)
		w.Waiting = ""
	} else if waiting := engine.Waiting(key); waiting != w.Waiting && (len(d.part.Evals) > 0 || w != d.state.Workload(key)) {
		w = new(*w)
		w.Waiting = waiting
		engine.Observe(key, w)
	}
	if w != d.state.Workload(key) {
		d.part.Workloads = []*model.Workload{w}
	}
	d.wakeFor(w)
}

func (d *decision) wakeFor(w *model.Workload) {
	if d.job == nil {
		return
	}
	if at := d.s.queueing.engine.Deadline(w, d.job.Spec()); !at.IsZero() && (d.part.WakeAt.IsZero() || at.Before(d.part.WakeAt)) {
		d.part.WakeAt = at
	}
}

// seat makes the part that carries out a proposal: it stops the victims, and finds
// nodes for all the members that may start, or for none. The view keeps both.
func (c *Cycle) seat(p *admission.Proposal) (*decision, *admission.Refusal) {
	// A reservation is for the members that the job will want once it is admitted.
	admitted := *p.Workload
	admitted.Phase = model.WorkloadAdmitted
	d := c.newDecision(admitted.Key())
	d.workload, d.admitting = &admitted, true
	d.compare()
	victims := len(d.part.Stops)
	for _, victim := range p.Victims {
		for a := range c.state.JobAllocs(victim.Key()) {
			if a.Live() && !c.s.view.Stopping(a) {
				d.stop(a, plan.Stop{Kind: plan.Evicted, Reason: victim.Message})
				d.evicted = append(d.evicted, a)
			}
		}
	}

	groups := d.wantsByGroup()
	request := d.seatingRequest(groups)
	request.Waiting = len(p.Victims) > 0
	request.Preempt = holdsNoQuota(&admitted) && c.s.view.Config().PreemptionConfig.Allows(request.Job.Type)
	for _, a := range p.Avoids {
		c.s.view.Add(a)
	}
	members, failure := c.s.queueing.seating.Place(request)
	for _, a := range p.Avoids {
		c.s.view.Remove(a)
	}
	if failure != nil {
		c.s.queueing.overtaken = c.s.queueing.overtaken || request.Preempt && len(c.Plan.Parts) > 0
		return nil, d.refusal(request, failure)
	}
	all := slices.Concat(members...)
	for _, m := range all {
		p.Members = append(p.Members, m.Alloc)
	}
	for i := victims; i < len(d.part.Stops) && len(all) > 0; i++ {
		d.part.Stops[i].For = all[0].Alloc.ID
	}
	if slices.ContainsFunc(all, func(m seating.Member) bool { return len(m.Awaits) > 0 }) {
		p.Hold("the allocations that use its room have stopped")
	}
	if d.workload = p.Workload; admission.Holds(d.workload) {
		d.part.Releases = nil
	}
	for i, wants := range groups {
		for j, m := range members[i] {
			d.record(d.shape(wants[j].Spec, wants[j].Group), wants[j], m.Placed)
		}
	}
	d.part.Deployment, d.part.WakeAt = d.needs.Deployment(), d.needs.WakeAt
	d.part.Workloads = append([]*model.Workload{p.Workload}, p.Victims...)
	d.wakeFor(p.Workload)
	return d, nil
}

// seatingRequest asks for the wanted members, and puts each group's in order of index.
func (d *decision) seatingRequest(groups [][]reconcile.Want) *seating.Request {
	view := d.s.view
	for _, w := range slices.Concat(groups...) {
		if w.Outdated {
			view.Stop(w.Previous)
		}
	}
	r := &seating.Request{Job: d.job.Spec(), NewID: d.s.ids.Next, Staying: slices.DeleteFunc(d.needs.Staying(), view.Stopping)}
	for _, wants := range groups {
		slices.SortStableFunc(wants, func(a, b reconcile.Want) int { return a.Index - b.Index })
		spec := wants[0].Group
		g := seating.Group{Spec: spec, Extra: d.extra(spec.Name), Levels: d.levels(spec)}
		for _, w := range wants {
			seat := seating.Seat{Index: w.Index}
			if w.Previous != nil && spec.EphemeralDisk.Sticky {
				seat.Node = view.Node(w.Previous.NodeID)
			}
			g.Seats = append(g.Seats, seat)
		}
		for _, a := range r.Staying {
			if node := view.Node(a.NodeID); g.Levels != nil && a.TaskGroup == spec.Name && node != nil {
				g.Seats = append(g.Seats, seating.Seat{Index: a.Index(), Taken: true, Node: node})
			}
		}
		slices.SortStableFunc(g.Seats, func(a, b seating.Seat) int { return a.Index - b.Index })
		r.Groups = append(r.Groups, g)
	}
	return r
}

// levels returns those of the topology in which a group is placed, or nil.
func (d *decision) levels(group *model.TaskGroup) []string {
	topologies, flavors := d.s.queueing.engine.Topologies(), d.flavors(group.Name)
	if len(flavors) == 0 {
		return seating.LevelsFor(group.Topology, topologies)
	}
	for _, flavor := range flavors {
		if at := slices.IndexFunc(topologies, func(t *model.Topology) bool { return t.Name == flavor.Topology }); at >= 0 {
			return topologies[at].Levels
		}
	}
	return nil
}

// previewAdmission returns the decision that would admit a job which would be in
// line, or else the one that it is given, and what the job would wait for.
func (d *decision) previewAdmission() (_ *decision, waiting string) {
	proposal, waiting := d.s.queueing.engine.Probe(d.workload)
	if proposal == nil {
		return d, waiting
	}
	d.s.view.Rollback(0)
	admitted, refusal := d.seat(proposal)
	if refusal != nil {
		return d, refusal.Reason()
	}
	return admitted, ""
}

// explainAdmission adds to why what a job's workload waits for, and returns that as sentences.
func (d *decision) explainAdmission(why *model.Why) (reasons []string) {
	engine, key := d.s.queueing.engine, d.part.Job
	waiting, w := engine.Waiting(key), engine.Workload(key)
	if waiting == "" || d.job.Halted() {
		return nil
	}
	what := "It is not admitted: "
	if w.Phase == model.WorkloadAdmitted {
		what = "It runs as it was admitted, and its new size or version waits: "
	}
	reasons = append(reasons, what+waiting+".")
	if w.Phase != model.WorkloadAdmitted && w.Phase != model.WorkloadReserved && w.Message != "" {
		reasons = append(reasons, w.Message+".")
	}
	why.Position, why.InLine = engine.Position(key)
	why.ExpectedStart = engine.ExpectedStart(key)
	if refusal := engine.Refusal(key); refusal != nil && d.job.Spec().Group(refusal.Group) != nil {
		placer := d.s.view.Placer(refusal.Shape, d.job.Spec(), d.job.Spec().Group(refusal.Group), nil)
		defer placer.Close()
		group := placer.Explain(0)
		group.Waiting, group.Nodes = d.needs.Queued[group.Name], placer.Census(0)
		why.Groups = append(why.Groups, group)
	}
	return reasons
}
