package jobstate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// The changes of course that both operators and the scheduler make. Each takes
// a deployment from [Editable].

// Promote promotes the canaries of the named groups, or of all. They must be healthy.
func Promote(d *model.Deployment, groups []string, allocs []*model.Allocation, now time.Time) error {
	healthy := map[string]int{}
	for _, a := range allocs {
		if ok, _ := a.Health(); ok && a.Canary() && a.Live() && a.DeploymentID == d.ID {
			healthy[a.TaskGroup]++
		}
	}
	if len(groups) == 0 {
		groups = slices.Sorted(maps.Keys(d.TaskGroups))
	}
	var ready []string
	for _, name := range groups {
		state, ok := d.TaskGroups[name]
		switch {
		case !ok:
			return fmt.Errorf("the deployment has no group %q", name)
		case !state.AwaitsPromotion():
		case healthy[name] < state.DesiredCanaries:
			return fmt.Errorf("group %q has %d of %d canaries healthy", name, healthy[name], state.DesiredCanaries)
		default:
			ready = append(ready, name)
		}
	}
	if len(ready) == 0 {
		return errors.New("no canaries await promotion")
	}
	for _, name := range ready {
		state := d.TaskGroups[name]
		state.Promoted = true
		d.TaskGroups[name] = WithProgressAt(state, now)
	}
	DescribeDeployment(d)
	return nil
}

// Pause pauses or resumes a deployment. Time spent paused does not count against
// its progress deadline.
func Pause(d *model.Deployment, pause bool, now time.Time) {
	d.Status = model.DeploymentRunning
	if pause {
		d.Status = model.DeploymentPaused
	}
	for name, state := range d.TaskGroups {
		d.TaskGroups[name] = WithProgressAt(state, now)
	}
	DescribeDeployment(d)
}

// Fail ends a deployment, and returns the version that its job should revert to, if any.
func Fail(d *model.Deployment, job *Record, reason string, sameSpec func(a, b *model.Job) bool) (revertTo *uint64) {
	d.Status, d.StatusDescription = model.DeploymentFailed, reason
	if !slices.ContainsFunc(slices.Collect(maps.Values(d.TaskGroups)), func(s model.DeploymentState) bool { return s.AutoRevert }) {
		return nil
	}
	switch stable := job.LastStable(); {
	case stable == nil:
		d.StatusDescription += " - no stable job version to auto revert to"
	case sameSpec(stable, job.Spec()): // reverting would fail again, for ever
		d.StatusDescription += fmt.Sprintf(" - not rolling back to stable job version %d as current job has same specification", stable.Version)
	default:
		d.StatusDescription += fmt.Sprintf(" - rolling back to job version %d", stable.Version)
		return new(stable.Version)
	}
	return nil
}

// WithProgressAt returns a group's state with its progress deadline counted from a time, if that extends it.
func WithProgressAt(state model.DeploymentState, at time.Time) model.DeploymentState {
	if deadline := at.Add(state.ProgressDeadline); state.ProgressDeadline > 0 && deadline.After(state.RequireProgressBy) {
		state.RequireProgressBy = deadline
	}
	return state
}

// DescribeDeployment words the status of an active deployment.
func DescribeDeployment(d *model.Deployment) {
	waits, automatic := Promotion(d)
	switch {
	case d.Status == model.DeploymentPaused:
		d.StatusDescription = "Deployment is paused"
	case waits && automatic:
		d.StatusDescription = "Deployment is running pending automatic promotion"
	case waits:
		d.StatusDescription = "Deployment is running but requires manual promotion"
	default:
		d.StatusDescription = "Deployment is running"
	}
}

// Promotion reports whether canaries await promotion, and whether all of them promote themselves.
func Promotion(d *model.Deployment) (waits, automatic bool) {
	automatic = true
	for _, state := range d.TaskGroups {
		if state.AwaitsPromotion() {
			waits = true
			automatic = automatic && state.AutoPromote
		}
	}
	return waits, automatic
}
