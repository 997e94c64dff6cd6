package reconcile

import (
	"cmp"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// rollout is the deployment of the job's current version, as one reconciliation changes it.
type rollout struct {
	r *Result
	// d is nil if this version has none, or none yet.
	d *model.Deployment
	// idle lists the groups that have no member on its way to health.
	idle map[string]bool
	// awaitsFirst lists the groups of a system job whose total stands for a member that has yet to find room.
	awaitsFirst map[string]bool
}

// reviewDeployment brings the deployment up to date with its members' health,
// and promotes, fails or completes it if that is due.
func (r *Result) reviewDeployment(byGroup map[string][]*model.Allocation) *rollout {
	o := &rollout{r: r, idle: map[string]bool{}}
	if r.in.Job.Spec().Type == model.JobSystem {
		o.awaitsFirst = map[string]bool{}
	}
	stored := r.in.Deployment
	if stored == nil || stored.JobModifyIndex != r.in.Job.Spec().JobModifyIndex {
		return o
	}
	o.d = stored
	if !stored.Active() {
		return o
	}
	o.d = jobstate.Editable(stored)
	failure := ""
	for _, name := range slices.Sorted(maps.Keys(o.d.TaskGroups)) {
		failure = cmp.Or(failure, o.review(r.in.Job.Spec().Group(name), byGroup[name]))
	}
	if o.paused() {
		return o
	}
	if failure != "" {
		r.RevertTo = jobstate.Fail(o.d, r.in.Job, failure, jobspec.Equal)
		return o
	}
	if waits, automatic := jobstate.Promotion(o.d); waits && automatic {
		_ = jobstate.Promote(o.d, nil, r.in.Allocs, r.in.Now) // refused until every canary is healthy
	}
	if !o.perNode() { // else the totals are not known yet
		o.completeIfDone()
	}
	return o
}

func (o *rollout) perNode() bool { return o.r.in.Job.Spec().Type.PerNode() }

func (o *rollout) completeIfDone() {
	for _, state := range o.d.TaskGroups {
		if state.AwaitsPromotion() || state.HealthyAllocs < state.DesiredTotal {
			return
		}
	}
	o.d.Status, o.d.StatusDescription = model.DeploymentSuccessful, "Deployment completed successfully"
}

// review counts one group's members, and returns why the deployment fails, if it does.
func (o *rollout) review(group *model.TaskGroup, allocs []*model.Allocation) (failure string) {
	state := o.d.TaskGroups[group.Name]
	placed, healthy, unhealthy, inFlight, outdated := 0, 0, 0, 0, 0
	for _, a := range allocs {
		if a.DeploymentID != o.d.ID {
			if a.Live() {
				outdated++
			}
			continue
		}
		placed++
		good, judged := a.Health()
		if good && a.Live() {
			healthy++
			state = jobstate.WithProgressAt(state, a.DeploymentStatus.Timestamp)
			continue
		}
		died := failed(a) && a.NextAllocation == ""
		if a.Live() || died {
			inFlight++
		}
		if judged && !good || failed(a) {
			unhealthy++
			if state.ProgressDeadline == 0 || died && !o.perNode() && !retryOf(a, group.ReschedulePolicy).allowed {
				failure = "Failed due to unhealthy allocations"
			}
		}
	}
	state.HealthyAllocs = healthy
	// Allocations that were collected still count in these two.
	state.PlacedAllocs = max(state.PlacedAllocs, placed)
	state.UnhealthyAllocs = max(state.UnhealthyAllocs, unhealthy)
	o.d.TaskGroups[group.Name] = state

	// The clock stops for an operator's promotion, and for a first roll-out that only waits for room.
	o.idle[group.Name] = inFlight == 0 && (outdated == 0 || awaitsOperator(state))
	deadline := state.RequireProgressBy
	if o.perNode() {
		deadline = deadline.Add(stagger(group)) // waiting for its turn is no lack of progress
	}
	if failure == "" && !o.paused() && !o.idle[group.Name] && healthy < state.DesiredTotal &&
		!state.RequireProgressBy.IsZero() && o.r.due(deadline) {
		failure = "Failed due to progress deadline"
	}
	return failure
}

// awaitsOperator reports whether a group lacks nothing but its promotion.
func awaitsOperator(state model.DeploymentState) bool {
	return state.AwaitsPromotion() && state.HealthyAllocs >= state.DesiredCanaries
}

// begin starts the version's deployment, if it needs one, for a group that has work to do.
// The group gets canaries only if it replaces members.
func (o *rollout) begin(group *model.TaskGroup, canaries int, replaces bool) {
	spec := o.r.in.Job.Spec()
	if spec.Type.RunsOnce() || group.Update == nil || *group.Update.MaxParallel == 0 {
		return
	}
	if o.d == nil {
		o.d = &model.Deployment{
			ID: o.r.in.NewID(), Namespace: spec.Namespace, JobID: spec.ID, JobVersion: spec.Version,
			JobModifyIndex: spec.JobModifyIndex, JobSpecModifyIndex: spec.JobModifyIndex, JobCreateIndex: spec.CreateIndex,
			Status: model.DeploymentRunning, TaskGroups: map[string]model.DeploymentState{},
		}
	}
	if _, begun := o.d.TaskGroups[group.Name]; begun || !o.d.Active() {
		return
	}
	update := group.Update
	state := model.DeploymentState{
		AutoRevert: *update.AutoRevert, AutoPromote: *update.AutoPromote, ProgressDeadline: *update.ProgressDeadline,
		DesiredTotal: *group.Count,
	}
	if replaces {
		state.DesiredCanaries = canaries
	}
	o.d.TaskGroups[group.Name] = state
	o.idle[group.Name] = true
	jobstate.DescribeDeployment(o.d)
	if replaces {
		o.startClock(group.Name)
	}
}

// startClock gives a group a whole progress_deadline from now.
func (o *rollout) startClock(group string) {
	o.d.TaskGroups[group] = jobstate.WithProgressAt(o.d.TaskGroups[group], o.r.in.Now)
	o.idle[group] = false
	o.r.wakeAt(o.d.TaskGroups[group].RequireProgressBy)
}

func (o *rollout) id() string {
	if o.d == nil {
		return ""
	}
	return o.d.ID
}

func (o *rollout) is(status model.DeploymentStatus) bool { return o.d != nil && o.d.Status == status }

func (o *rollout) paused() bool { return o.is(model.DeploymentPaused) }

// joinedBy returns the ID of the deployment that a new member of the group joins, if any.
func (o *rollout) joinedBy(group *model.TaskGroup) string {
	if o.d == nil || !o.d.Active() || o.d.TaskGroups[group.Name].DesiredTotal == 0 {
		return ""
	}
	return o.d.ID
}

// canaries returns how many canaries the group should have now.
func (o *rollout) canaries(group *model.TaskGroup) int {
	if o.joinedBy(group) == "" || !o.d.TaskGroups[group.Name].AwaitsPromotion() {
		return 0
	}
	return o.d.TaskGroups[group.Name].DesiredCanaries
}

// promoted reports whether a canary has been promoted, if only just now.
func (o *rollout) promoted(a *model.Allocation) bool {
	return a.DeploymentID == o.id() && o.d != nil && o.d.TaskGroups[a.TaskGroup].Promoted
}

// holdsBack reports whether the current version may not spread further in the group.
func (o *rollout) holdsBack(group *model.TaskGroup) bool {
	return o.paused() || o.is(model.DeploymentFailed) || o.canaries(group) > 0
}

// failedWith reports whether the allocation is one that a deployment failed on.
// Replacing it would only fail again.
func (o *rollout) failedWith(a *model.Allocation) bool {
	healthy, _ := a.Health()
	return o.is(model.DeploymentFailed) && a.DeploymentID != "" && a.DeploymentID == o.d.ID && !healthy
}

// allowance returns how many outdated members may be replaced now, beside the
// ones that this reconciliation has started already.
func (o *rollout) allowance(table *slotTable, started int) int {
	group := table.group
	switch {
	case o.holdsBack(group):
		return 0
	case o.joinedBy(group) == "":
		return math.MaxInt
	}
	for _, s := range table.slots {
		if a := s.holder; a != nil && a.DeploymentID == o.d.ID {
			if healthy, _ := a.Health(); !healthy || !a.Live() {
				started++
			}
		}
	}
	return max(*group.Update.MaxParallel-started, 0)
}

// Placed tells the result that a request has become an allocation.
func (r *Result) Placed(request PlacementRequest, allocID string) {
	o, group := r.rollout, request.Group.Name
	switch {
	case request.DeploymentID != "":
		o.join(group, allocID, request.Canary)
		if o.perNode() {
			o.countNewNode(request)
		}
	case o != nil && o.idle[group] && o.is(model.DeploymentRunning) && !awaitsOperator(o.d.TaskGroups[group]):
		o.startClock(group) // a member is back as it was, so there is one to replace again
	}
}

func (o *rollout) join(group, allocID string, canary bool) {
	state := o.d.TaskGroups[group]
	state.PlacedAllocs++
	if canary {
		state.PlacedCanaries = append(slices.Clip(state.PlacedCanaries), allocID)
	}
	o.d.TaskGroups[group] = state
	if o.idle[group] {
		o.startClock(group)
	}
}

// Deployment returns the deployment to store, or nil if it is unchanged. Call it
// once, after [Result.Placed]; it may bring WakeAt forward.
func (r *Result) Deployment() *model.Deployment {
	o := r.rollout
	if o == nil || o.d == nil {
		return nil
	}
	for _, a := range r.Updates {
		if o.joinedBy(r.in.Job.Spec().Group(a.TaskGroup)) != "" {
			o.join(a.TaskGroup, a.ID, false)
		}
	}
	if o.perNode() && o.is(model.DeploymentRunning) {
		o.completeIfDone()
	}
	if reflect.DeepEqual(o.d, r.in.Deployment) {
		return nil
	}
	return o.d
}
