package admission

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/spending"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// users is what each user holds and has spent in each queue. It is the [Limit] for a
// queue's user_limits, budgets and max_run_time.
type users struct {
	Counter
	engine  *Engine
	byQueue map[string]map[string]*user
	// pooled caches what all users together have spent of a budget, as of pooledAt.
	pooled   map[*model.Budget]float64
	pooledAt time.Time
}

// user is one user in one queue.
type user struct {
	jobs     int
	held     holding
	spent    *spending.Record // or nil
	standing standing
}

// holding is amounts by the names under which they were asked for.
type holding map[string]int64

// holdingOf counts evicted members too, since they are still running.
func holdingOf(groups []model.AdmittedGroup) holding {
	h := holding{}
	for _, g := range groups {
		members := int64(g.Count + g.Evicting)
		h[model.ResourceAllocations] += members
		for name, amount := range g.Requests {
			h[name] += members * amount
		}
	}
	return h
}

// of adds up what a limit counts. A request for any "gpu" may be given an "nvidia/gpu", so it counts too.
func (h holding) of(limited string) (sum int64) {
	for name, amount := range h {
		if mayBe(limited, name) {
			sum += amount
		}
	}
	return sum
}

func mayBe(limited, requested string) bool {
	return model.ResourceCovers(limited, requested) || model.ResourceCovers(requested, limited)
}

func newUsers(e *Engine) *users {
	return &users{engine: e, byQueue: map[string]map[string]*user{}, pooled: map[*model.Budget]float64{}}
}

func (us *users) get(queue, name string) *user {
	if us.byQueue[queue] == nil {
		us.byQueue[queue] = map[string]*user{}
	}
	if us.byQueue[queue][name] == nil {
		us.byQueue[queue][name] = &user{held: holding{}}
	}
	return us.byQueue[queue][name]
}

// Count implements [Limit].
func (us *users) Count(before, after *model.Workload) {
	had, has := us.count(before, -1), us.count(after, +1)
	if had == nil {
		return
	}
	freed := has == nil || before.Owner != after.Owner || before.Admission.Queue != after.Admission.Queue
	for name, amount := range had {
		freed = freed || has[name] < amount
	}
	if freed {
		us.move()
	}
}

func (us *users) count(w *model.Workload, sign int) holding {
	if w == nil || w.Admission.Queue == quota.NoQueue {
		return nil
	}
	u, h := us.get(w.Admission.Queue, w.Owner), holdingOf(w.Admission.Groups)
	u.jobs += sign
	for name, amount := range h {
		u.held[name] += int64(sign) * amount
	}
	u.standing.weighed = false
	return h
}

// Class implements [Limit].
func (us *users) Class(w *model.Workload) string {
	return w.Owner + "\x00" + strconv.FormatInt(int64(longestRun(us.engine.spec(w.Key()))), 10)
}

// longestRun returns the highest max_run_duration of a job, which may be nil.
func longestRun(spec *model.Job) (longest time.Duration) {
	if spec == nil {
		return 0
	}
	for _, g := range spec.TaskGroups {
		if g.MaxRunDuration == nil {
			return unbounded
		}
		longest = max(longest, *g.MaxRunDuration)
	}
	return longest
}

// Excess implements [Limit].
func (us *users) Excess(w *model.Workload, groups []model.AdmittedGroup) (clause string, until time.Time) {
	queue, _ := us.engine.Route(w.LocalQueueKey())
	if queue == nil || !us.Binds(queue) {
		return "", time.Time{}
	}
	// Submission refuses such a job, so this one came before the limit, or from another region.
	if w.Admission == nil && queue.MaxRunTime > 0 && longestRun(us.engine.spec(w.Key())) > queue.MaxRunTime {
		return fmt.Sprintf("it could run for longer than the max_run_time of queue %q, which is %s; submit it again within that",
			queue.Name, queue.MaxRunTime), time.Time{}
	}
	if budget := us.spentBudget(queue, w, model.SpentWait); budget != nil {
		_, renewal := budget.Period.Around(us.engine.now)
		return describeSpent(queue, w.Owner, budget, renewal), renewal
	}
	if queue.UserLimits == nil {
		return "", time.Time{}
	}
	return us.overUserLimits(queue, w, groups), time.Time{}
}

// Binds implements [Limit].
func (*users) Binds(queue *model.Queue) bool {
	return queue.UserLimits != nil || len(queue.Budgets) > 0 || queue.MaxRunTime > 0
}

// overUserLimits gives only the limit, and not what is held, so that the clause that a workload stores seldom changes.
func (us *users) overUserLimits(queue *model.Queue, w *model.Workload, groups []model.AdmittedGroup) string {
	limits, u, who := queue.UserLimits, us.get(queue.Name, w.Owner), model.DescribeUser(w.Owner)
	asks, has := holdingOf(groups), holdingOf(model.Value(w.Admission).Groups)
	_, limitsCPU := limits.Resources[model.ResourceCPU]
	if _, limitsCores := limits.Resources[model.ResourceCores]; limitsCPU && !limitsCores && asks[model.ResourceCores] > has[model.ResourceCores] {
		return fmt.Sprintf("it asks for cores, which would get round the user_limits of queue %q on cpu", queue.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(limits.Resources)) {
		switch most, more := limits.Resources[name], asks.of(name)-has.of(name); {
		case more <= 0:
		case w.Admission == nil && more > most:
			return fmt.Sprintf("it needs %d of %s, and the user_limits of queue %q allow a user %d in all; ask for less", more, name, queue.Name, most)
		case u.held.of(name)+more > most:
			return fmt.Sprintf("the user_limits of queue %q allow %s %d of %s, so it waits until enough of their work has ended", queue.Name, who, most, name)
		}
	}
	if w.Admission == nil && limits.MaxRunningJobs > 0 && u.jobs >= limits.MaxRunningJobs {
		return fmt.Sprintf("%s is at the max_running_jobs of queue %q, which is %d, so it waits until one of theirs has ended", who, queue.Name, limits.MaxRunningJobs)
	}
	return ""
}
