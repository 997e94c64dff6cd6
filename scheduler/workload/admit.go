package workload

import (
	"fmt"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// Grant is the quota that admission gives a pending workload.
type Grant struct {
	Queue *model.Queue
	// Groups is all that the workload is to hold, including what it had.
	Groups []model.AdmittedGroup
	// Awaits are the workloads whose evicted members must stop first.
	Awaits []model.JobKey
	// OverBudget makes the workload the first to be evicted.
	OverBudget bool
}

// Admit returns a workload as it is with a grant for the current version of its job.
// It is reserved, and not admitted, if it has yet to wait for something.
func (l Lifecycle) Admit(pending *model.Workload, spec *model.Job, grant Grant) *model.Workload {
	w := editable(pending)
	if w.Admission == nil {
		w.Admission = &model.Admission{Queue: grant.Queue.Name, ReservedAt: l.Now, AdmittedAt: l.Now}
		if l.Queues.Config().Readiness != nil {
			w.Admission.UnreadySince = l.Now
		}
	}
	w.Admission.Groups = grant.Groups
	w.Admission.OverBudget = grant.OverBudget
	w.Admission.Seen = l.Seen
	w.Admission.SpecIndex = spec.JobModifyIndex
	w.Admission.Awaits = slices.Concat(w.Admission.Awaits, grant.Awaits)
	w.Waiting, w.KeptNodes = "", nil
	if hasArray(w.Admission) {
		l.goToBack(w)
		l.noteStart(w, spec)
	}
	if pending.Admission != nil {
		jobstate.Become(w, w.Phase, model.ReasonResized, "Admitted at its new size"+describeWidths(w), l.Now)
		return w
	}

	jobstate.Become(w, model.WorkloadAdmitted, model.ReasonAdmitted, describeAdmission(w), l.Now)
	w.Groups = accepted(w.Groups, w.Admission)
	l.beginRemote(w, grant.Queue)
	w.Checks = l.applicableChecks(w)
	for i, check := range w.Checks {
		if check.State != model.VerdictPending { // the answer was for an admission that has finished
			w.Checks[i] = model.WorkloadCheck{Name: check.Name, State: model.VerdictPending, Retries: check.Retries, ChangedAt: l.Now}
		}
	}
	switch {
	case len(w.Admission.Awaits) > 0:
		Reserve(w, "the jobs whose quota it takes have stopped")
	case len(w.Checks) > 0:
		Reserve(w, "its admission checks have passed")
	case awaitsChoice(w):
		Reserve(w, "a region has been chosen to run it")
	}
	return w
}

// Reserve turns a first admission, fresh from [Lifecycle.Admit], into a reserved
// workload, whose members do not start until something has happened.
func Reserve(w *model.Workload, until string) {
	if w.Phase != model.WorkloadAdmitted {
		return
	}
	w.Admission.AdmittedAt, w.Admission.UnreadySince = time.Time{}, time.Time{}
	jobstate.Become(w, model.WorkloadReserved, model.ReasonReserved, "Reserved until "+until, w.ChangedAt)
}

func describeAdmission(w *model.Workload) string {
	text := "Admitted"
	if w.Admission.Queue != "" {
		text += fmt.Sprintf(" by queue %q", w.Admission.Queue)
	}
	if w.Admission.OverBudget {
		text += " over budget, as the first to be evicted"
	}
	for _, g := range w.Admission.Groups {
		if g.Limit > 0 {
			text += fmt.Sprintf(" with only %d members of group %q", g.Limit, g.Name)
		}
	}
	return text + describeWidths(w)
}

// accepted returns what a workload asks for once it has an admission. A partial
// admission is final, except that an array goes on asking for its full width.
func accepted(groups []model.WorkloadGroup, admission *model.Admission) []model.WorkloadGroup {
	groups = slices.Clone(groups)
	for i, g := range admission.Groups {
		if !groups[i].Array {
			groups[i].Count, groups[i].MinCount = g.Count, 0
		}
	}
	return groups
}

// applicableChecks returns the checks of a workload's queue that concern its flavors.
func (l Lifecycle) applicableChecks(w *model.Workload) []model.WorkloadCheck {
	var checks []model.WorkloadCheck
	for _, use := range l.Queues.Queue(w.Admission.Queue).Checks {
		if len(use.Flavors) > 0 && !slices.ContainsFunc(use.Flavors, w.Admission.Uses) {
			continue
		}
		check := model.WorkloadCheck{Name: use.Name, State: model.VerdictPending, ChangedAt: l.Now}
		if at := slices.IndexFunc(w.Checks, func(c model.WorkloadCheck) bool { return c.Name == use.Name }); at >= 0 {
			check = w.Checks[at]
		}
		checks = append(checks, check)
	}
	return checks
}
