package gang

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// inspect judges a run that has started. The first rule that applies decides.
func (m *machine) inspect() {
	c := m.tally(m.status.Run)
	overdue := m.overdue(c)
	switch {
	case c.working == 0 && m.Job.Type.RunsOnce():
		m.enter(model.GangSucceeded, m.Now.Add(*m.spec.SuccessTTL), "All members succeeded")
	case overdue != nil:
		m.status.Failure = fmt.Sprintf("Group %s ran for its max_run_duration of %s", overdue.Name, *overdue.MaxRunDuration)
		m.enter(model.GangFailed, time.Time{}, "%s", m.status.Failure)
		m.status.TimedOut = true
	case len(c.displaced) > 0 && len(c.failed) == 0 && m.spec.OnNodeFailure == model.GangReplace:
		m.replace(c)
	case len(c.displaced) > 0:
		m.reset("%s must move because %s; this costs no retry", c.name(c.displaced), c.cause)
	case len(c.failed) > 0:
		m.suffer(c)
	case m.status.Phase == model.GangRunning, m.releaseReplacements(c):
		// Nothing is due.
	case c.starting == 0:
		m.enter(model.GangRunning, time.Time{}, "All %d members are running", len(c.slots))
	case m.due():
		m.retry(fmt.Sprintf("%d of %d members were not running after %s", c.starting, len(c.slots), *m.spec.WarmupGrace))
	}
}

// overdue returns a group that is still at work at the end of its time in this run, or nil.
func (m *machine) overdue(c tally) *model.TaskGroup {
	for _, group := range m.Job.TaskGroups {
		if group.MaxRunDuration == nil || !c.busy[group.Name] {
			continue
		}
		limit := m.status.StartedAt.Add(*group.MaxRunDuration)
		if !m.Now.Before(limit) {
			return group
		}
		m.wakeAt(limit)
	}
	return nil
}

// suffer handles members that failed with no bad hardware in sight.
func (m *machine) suffer(c tally) {
	failure, terminal := c.failure(m.spec)
	if m.status.Phase != model.GangUnhealthy {
		m.status.FailedAt = m.Now
		m.enter(model.GangUnhealthy, m.Now.Add(*m.spec.FailureGrace), "%s", failure)
		return
	}
	switch {
	case !m.status.ReplacedAt.IsZero() && m.status.FailedAt.Before(m.status.ReplacedAt.Add(*m.spec.FailureGrace)):
		m.reset("%s just after a replacement; this costs no retry", failure)
	case m.due() && terminal:
		m.fail(failure)
	case m.due():
		m.retry(failure)
	case !terminal && m.status.Retries < *m.spec.RetryLimit:
		// What a failed member held is free, and must not be gone by the next run.
		m.reserve(func(slot int) bool { _, failed := slices.BinarySearch(c.failed, slot); return failed })
	}
}

// retry resets the gang at the cost of a retry, or fails it if it has none left.
func (m *machine) retry(failure string) {
	if m.status.Retries >= *m.spec.RetryLimit {
		m.fail(fmt.Sprintf("%s, and the retry limit of %d is reached", failure, *m.spec.RetryLimit))
		return
	}
	m.status.Retries++
	m.reset("%s; retry %d of %d", failure, m.status.Retries, *m.spec.RetryLimit)
}

func (m *machine) reset(format string, args ...any) {
	m.stop(m.started)
	m.enter(model.GangResetting, cmp.Or(m.status.FailedAt, m.Now).Add(*m.spec.RetryPause), format, args...)
}

func (m *machine) fail(failure string) {
	m.status.Failure = failure
	if m.spec.HoldOnFailure == 0 {
		m.enter(model.GangFailed, time.Time{}, "%s", failure)
		return
	}
	m.enter(model.GangHeld, m.Now.Add(m.spec.HoldOnFailure), "%s; held for %s", failure, m.spec.HoldOnFailure)
}

// replace moves the displaced members, and lets the others run on.
func (m *machine) replace(c tally) {
	leaving := map[*model.Allocation]bool{}
	for _, i := range c.displaced {
		c.slots[i].Vacant, c.slots[i].Move, leaving[c.slots[i].Alloc] = true, true, true
	}
	m.stop(func(alloc *model.Allocation) bool { return leaving[alloc] || !m.started(alloc) })
	m.Fill, m.Run = c.slots, m.status.Run
	m.status.FailedAt, m.status.ReplacedAt = time.Time{}, m.Now
	m.enter(model.GangStarting, time.Time{}, "Replacing %s because %s", c.name(c.displaced), c.cause)
}

// releaseReplacements starts held replacements once those they replace have
// ended. It reports whether there are any.
func (m *machine) releaseReplacements(c tally) bool {
	var held []*model.Allocation
	for _, slot := range c.slots {
		if slot.Alloc.Hold != nil {
			held = append(held, slot.Alloc)
		}
	}
	if len(held) > 0 && m.Strays == 0 && !slices.ContainsFunc(m.Allocs, (*model.Allocation).Stopping) && !slices.ContainsFunc(held, m.blocked) {
		m.Release, m.status.Roster = held, m.roster(c.slots, m.status.StartedAt)
		m.status.ReplacedAt, m.status.Deadline = m.Now, m.Now.Add(*m.spec.WarmupGrace)
	}
	return len(held) > 0
}

// resume starts the next run once all its slots are filled, the last run has
// ended and the pause is over.
func (m *machine) resume() {
	m.stop(m.started)
	slots := m.reserve(func(int) bool { return true })
	if m.Fill != nil || m.Now.Before(m.status.Deadline) || m.Strays > 0 || slices.ContainsFunc(m.Allocs, m.lingers) ||
		slices.ContainsFunc(slots, func(s Slot) bool { return m.blocked(s.Alloc) }) {
		return
	}
	m.Release = make([]*model.Allocation, len(slots))
	for i, slot := range slots {
		m.Release[i] = slot.Alloc
	}
	m.status.Run, m.status.StartedAt = m.status.Run+1, m.Now
	m.status.Roster, m.status.FailedAt, m.status.ReplacedAt = m.roster(slots, m.Now), time.Time{}, time.Time{}
	m.enter(model.GangStarting, m.Now.Add(*m.spec.WarmupGrace), "Starting %d members", len(slots))
	for _, group := range m.Job.TaskGroups {
		if group.MaxRunDuration != nil {
			m.wakeAt(m.Now.Add(*group.MaxRunDuration)) // even if no member ever reports
		}
	}
}

// reserve asks for room in the next run for those of the wanted slots that have
// none that is sound. It returns that run's slots.
func (m *machine) reserve(wanted func(slot int) bool) []Slot {
	last, next := m.Slots(m.status.Run), m.Slots(m.status.Run+1)
	unsound := map[*model.Allocation]bool{}
	for i := range next {
		slot := &next[i]
		if slot.Alloc != nil && m.displaced(*slot) == "" {
			continue
		}
		unsound[slot.Alloc] = true
		if slot.Alloc == nil || last[i].Alloc != nil && last[i].Alloc.CreateIndex >= slot.Alloc.CreateIndex {
			slot.Alloc = last[i].Alloc
		}
		if wanted(i) {
			slot.Vacant, slot.Move = true, slot.Alloc == nil || m.unfit(slot.Alloc) != ""
			m.Fill, m.Run = next, m.status.Run+1
		}
	}
	m.stop(func(alloc *model.Allocation) bool { return unsound[alloc] })
	return next
}
