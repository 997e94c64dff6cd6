package admission

import (
	"fmt"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/preempt"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Proposal is an admission that still needs nodes.
type Proposal struct {
	// Workload and Victims are as they will be stored.
	Workload *model.Workload
	Victims  []*model.Workload
	// Growth says that the workload was admitted before, and gets more.
	Growth bool
	// Ended are jobs that a try is to suppose gone. Avoids are allocations that do
	// not exist yet, whose room must be left alone.
	Ended  []model.JobKey
	Avoids []*model.Allocation
	// Members is set by a try or a start that finds nodes.
	Members []*model.Allocation
}

// Hold makes a new admission a reservation, whose members do not start yet.
func (p *Proposal) Hold(until string) {
	if w := p.Workload; !p.Growth && w.Phase == model.WorkloadAdmitted {
		w.Admission.AdmittedAt, w.Admission.UnreadySince = time.Time{}, time.Time{}
		jobstate.Become(w, model.WorkloadReserved, model.ReasonReserved, "Reserved until "+until, w.ChangedAt)
	}
}

// Holds reports whether a workload's new members must wait even if their nodes have room.
func Holds(w *model.Workload) bool {
	return w != nil && w.Admission != nil && (w.Phase == model.WorkloadReserved || len(w.Admission.Awaits) > 0)
}

// Refusal says which group found too few nodes, and why.
type Refusal struct {
	Group string
	// Crowded says that other groups of the job took its room, so their flavors matter too.
	Crowded bool
	// Until, if set, is when time alone changes what the job stops or wants.
	Until time.Time
	// Reason may look at every node, so it is worked out only for those who ask.
	Reason func() string
	// Shape is that group's, and Shapes are those of all the groups.
	Shape  *placement.Shape
	Shapes []*placement.Shape
}

func (e *Engine) propose(h *head, o *offer) *Proposal {
	w := *h.Workload
	p := &Proposal{Workload: &w, Growth: w.Admission != nil, Avoids: h.avoids}
	for _, ended := range h.ended {
		p.Ended = append(p.Ended, ended.Key())
	}
	admission := model.Admission{Queue: h.queue.Name, ReservedAt: e.now, AdmittedAt: e.now}
	if e.set.Config.Readiness != nil {
		admission.UnreadySince = e.now
	}
	if p.Growth {
		admission = *w.Admission
	}
	admission.Groups, admission.Seen = granted(w.Groups, &o.Assignment, w.Admission), e.seen
	admission.SpecIndex = e.cluster.Spec(w.Key()).JobModifyIndex
	admission.Awaits = slices.Concat(admission.Awaits, awaits(h.queue.Root, o))
	w.Admission, w.Waiting = &admission, ""
	for _, v := range o.victims {
		victim := *v.Workload
		victim.PreemptedBy = new(w.Key())
		e.evict(&victim, v.Reason, fmt.Sprintf("Preempted for %s in queue %q, %s", nameFor(&victim, w.Key()), h.queue.Name, preemptionCauses[v.Reason]))
		p.Victims = append(p.Victims, &victim)
	}
	if p.Growth {
		jobstate.Become(&w, w.Phase, model.ReasonResized, "Admitted at its new size", e.now)
		return p
	}
	jobstate.Become(&w, model.WorkloadAdmitted, model.ReasonAdmitted, describeAdmission(&w), e.now)
	w.Groups = limited(w.Groups, &admission)
	e.beginRemote(&w, h.queue.Queue)
	w.Checks = e.applicableChecks(&w)
	for i, check := range w.Checks {
		if check.State != model.VerdictPending { // the answer was for an admission that has finished
			w.Checks[i] = model.WorkloadCheck{Name: check.Name, State: model.VerdictPending, Retries: check.Retries, ChangedAt: e.now}
		}
	}
	if len(admission.Awaits) > 0 {
		p.Hold("the jobs whose quota it takes have stopped")
	} else if len(w.Checks) > 0 {
		p.Hold("its admission checks have passed")
	} else if awaitsChoice(&w) {
		p.Hold("a region has been chosen to run it")
	}
	return p
}

var preemptionCauses = map[model.WorkloadReason]string{
	model.ReasonPreemptedInQueue:     "which ranks higher in the same queue",
	model.ReasonReclaimed:            "which reclaims the quota that it lent",
	model.ReasonReclaimedForBorrower: "which borrows at a higher priority",
	model.ReasonFairSharing:          "which has less than its fair share",
}

func describeAdmission(w *model.Workload) string {
	text := "Admitted"
	if w.Admission.Queue != quota.NoQueue {
		text += fmt.Sprintf(" by queue %q", w.Admission.Queue)
	}
	for _, g := range w.Admission.Groups {
		if g.Limit > 0 {
			text += fmt.Sprintf(" with only %d members of group %q", g.Limit, g.Name)
		}
	}
	return text
}

// granted returns what an assignment gives each group. held is nil for a new admission.
func granted(groups []model.WorkloadGroup, a *quota.Assignment, held *model.Admission) []model.AdmittedGroup {
	admitted := make([]model.AdmittedGroup, len(groups))
	for i, g := range groups {
		admitted[i] = model.AdmittedGroup{Name: g.Name, Count: a.Counts[i], Requests: g.Requests, Flavors: a.Flavors(i)}
		if held != nil {
			admitted[i].Limit = model.Value(held.Group(g.Name)).Limit
		} else if a.Counts[i] < g.Count {
			admitted[i].Limit = a.Counts[i]
		}
	}
	return admitted
}

// limited returns what a workload asks for once it has accepted an admission that is short.
func limited(groups []model.WorkloadGroup, admission *model.Admission) []model.WorkloadGroup {
	groups = slices.Clone(groups)
	for i, g := range admission.Groups {
		groups[i].Count, groups[i].MinCount = g.Count, 0
	}
	return groups
}

// awaits returns the workloads that must have stopped before an offer's members
// start: its victims, and if those do not free enough, those evicted earlier.
func awaits(root *quota.Node, o *offer) (jobs []model.JobKey) {
	each := func(do func(preempt.Victim)) {
		for _, v := range o.victims {
			do(v)
		}
	}
	each(func(v preempt.Victim) { v.Usage.Sub(quota.Occupied); jobs = append(jobs, v.Key()) })
	enough := o.Usage.Fits(quota.Occupied)
	each(func(v preempt.Victim) { v.Usage.Add(quota.Occupied) })
	for _, h := range root.Leaving {
		if !enough && h.Usage.Shares(o.Usage) {
			jobs = append(jobs, h.Key())
		}
	}
	return jobs
}

// applicableChecks returns the checks of a workload's queue that concern its flavors.
func (e *Engine) applicableChecks(w *model.Workload) (checks []model.WorkloadCheck) {
	for _, use := range e.ledger.Queue(w.Admission.Queue).Queue.Checks {
		if len(use.Flavors) > 0 && !slices.ContainsFunc(use.Flavors, w.Admission.Uses) {
			continue
		}
		check := model.WorkloadCheck{Name: use.Name, State: model.VerdictPending, ChangedAt: e.now}
		if at := slices.IndexFunc(w.Checks, func(c model.WorkloadCheck) bool { return c.Name == use.Name }); at >= 0 {
			check = w.Checks[at]
		}
		checks = append(checks, check)
	}
	return checks
}
