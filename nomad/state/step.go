package state

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

func init() {
	register[StartStep]("step-start")
	register[SetStepOutcome]("step-outcome")
}

// StartStep gives a step the next number of an allocation, which is the result's Value.
type StartStep struct {
	AllocID string
	Request model.StepRequest
}

func (c StartStep) apply(tx *Txn) error {
	a := Allocs.Get(tx, c.AllocID)
	switch {
	case a == nil:
		return fmt.Errorf("allocation %q %w", c.AllocID, ErrNotFound)
	case a.Ended() || a.Hold != nil:
		return fmt.Errorf("%w: allocation %s is not running", ErrInvalid, a.ID)
	case countRunning(a.Steps) >= model.MaxRunningSteps:
		return fmt.Errorf("%w: %d steps are running, which is the limit", ErrInvalid, model.MaxRunningSteps)
	case c.overlaps(model.Claimed(a.Steps)):
		return fmt.Errorf("%w: other steps hold what this one claims", ErrConflict)
	}
	step := &model.Step{
		Name: c.Request.Name, Processes: c.Request.Processes, CPUs: c.Request.CPUs, Claims: c.Request.Claims,
		Start: tx.now, Outcome: model.RunRunning,
	}
	for _, id := range c.Request.AllocIDs {
		member := Allocs.Get(tx, id)
		if member == nil || member.JobKey() != a.JobKey() || member.Ended() {
			return fmt.Errorf("%w: allocation %.40q is not a running member of job %q", ErrInvalid, id, a.JobID)
		}
		step.Nodes = append(step.Nodes, member.NodeName)
	}
	if len(a.Steps) > 0 {
		step.Number = a.Steps[len(a.Steps)-1].Number + 1
	}
	tx.updateAlloc(a, quietly, func(a *model.Allocation) { a.Steps = append(withoutOldSteps(a.Steps), step) })
	tx.result.Value = strconv.Itoa(step.Number)
	return nil
}

func (c StartStep) overlaps(claimed map[string]model.StepClaim) bool {
	for id, claim := range c.Request.Claims {
		taken := func(device int) bool { return slices.Contains(claimed[id].Devices, device) }
		if claimed[id].CPUs+claim.CPUs > c.Request.MemberCPUs || slices.ContainsFunc(claim.Devices, taken) {
			return true
		}
	}
	return false
}

func countRunning(steps []*model.Step) (count int) {
	for _, step := range steps {
		if step.Outcome == model.RunRunning {
			count++
		}
	}
	return count
}

// withoutOldSteps returns a new list with the steps that run, and the latest of the others.
func withoutOldSteps(steps []*model.Step) []*model.Step {
	excess := len(steps) - countRunning(steps) - model.KeptSteps
	kept := make([]*model.Step, 0, len(steps)+1)
	for _, step := range steps {
		if excess > 0 && step.Outcome != model.RunRunning {
			excess--
			continue
		}
		kept = append(kept, step)
	}
	return kept
}

// SetStepOutcome changes a step that runs or is lost, and passes over one that has ended otherwise.
// A lost step can run again, since its runner may only have lost touch for a moment.
type SetStepOutcome struct {
	AllocID string
	Number  int
	End     model.StepEnd
}

func (c SetStepOutcome) apply(tx *Txn) error {
	a := Allocs.Get(tx, c.AllocID)
	if a == nil || a.Step(c.Number) == nil {
		return fmt.Errorf("step %d %w", c.Number, ErrNotFound)
	}
	old := a.Step(c.Number)
	if old.Outcome != model.RunRunning && old.Outcome != model.RunLost {
		return nil
	}
	step := edit(old)
	step.Outcome, step.ExitCode, step.End = c.End.Outcome, c.End.ExitCode, tx.now
	if step.Outcome == model.RunRunning {
		step.End = time.Time{}
	} else if step.Outcome != model.RunLost {
		step.Claims = nil
	}
	tx.updateAlloc(a, quietly, func(a *model.Allocation) {
		a.Steps = slices.Clone(a.Steps)
		a.Steps[slices.Index(a.Steps, old)] = step
	})
	return nil
}
