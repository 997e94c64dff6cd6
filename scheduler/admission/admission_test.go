package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// world is an engine with the stored jobs and workloads that it follows. Its queues limit only CPU.
type world struct {
	*Engine
	t         *testing.T
	set       *model.QueueSet
	jobs      map[model.JobKey]*jobstate.Record
	workloads map[string]*model.Workload
}

func (w *world) Job(key model.JobKey) *jobstate.Record         { return w.jobs[key] }
func (w *world) Namespace(name string) *model.Namespace        { return &model.Namespace{Name: name} }
func (w *world) PastUsage(model.LocalQueueKey) *plan.PastUsage { return nil }

// newQueue returns a queue of the cohort "lab" that owns so much of the flavors f, g and so on.
func newQueue(name string, nominals ...int64) *model.Queue {
	q := &model.Queue{
		Name: name, Cohort: "lab", Namespaces: []string{model.DefaultNamespace},
		Preemption: model.QueuePreemption{WithinQueue: model.PreemptLowerPriority, ReclaimWithinCohort: model.PreemptAny},
	}
	for i, nominal := range nominals {
		q.Quotas = append(q.Quotas, &model.FlavorQuota{Flavor: string(rune('f' + i)), Resources: []*model.ResourceQuota{{Name: "cpu", Nominal: nominal}}})
	}
	return q
}

func newWorld(t *testing.T, limit Limit, queues ...*model.Queue) *world {
	w := &world{t: t, jobs: map[model.JobKey]*jobstate.Record{}, workloads: map[string]*model.Workload{}}
	w.set = &model.QueueSet{Config: &model.QueueConfig{}, Flavors: []*model.Flavor{{Name: "f"}, {Name: "g"}}, Queues: queues}
	w.elect(limit)
	return w
}

// elect builds the engine afresh, as a new leader does. The limit may be nil.
func (w *world) elect(limit Limit) {
	w.Engine = New(placement.RulesOut)
	if limit != nil {
		w.Engine = New(placement.RulesOut, limit)
	}
	w.Use(w)
	w.Configure(w.set)
	w.Advance(now)
	for _, id := range slices.Sorted(maps.Keys(w.workloads)) {
		w.Observe(nil, w.workloads[id])
	}
}

func (w *world) store(next *model.Workload) *model.Workload {
	w.Observe(w.workloads[next.JobID], next)
	w.workloads[next.JobID] = next
	return next
}

// submit stores a pending workload of one group, whose members ask for 1 each.
func (w *world) submit(id, queue string, priority int, group model.WorkloadGroup) *model.Workload {
	group.Name, group.Requests = "g", map[string]int64{"cpu": 1}
	spec := &model.Job{ID: id, Type: model.JobBatch, TaskGroups: []*model.TaskGroup{{Name: "g", Count: &group.Count, MaxRunDuration: new(time.Hour)}}}
	jobspec.SetDefaults(spec)
	w.jobs[spec.Key()] = &jobstate.Record{Versions: []jobstate.Version{{Spec: spec}}}
	return w.store(&model.Workload{
		Namespace: spec.Namespace, JobID: id, LocalQueue: queue, Priority: priority, Phase: model.WorkloadQueued,
		Groups: []model.WorkloadGroup{group}, CreateIndex: uint64(len(w.jobs)),
	})
}

func whole(count int) model.WorkloadGroup { return model.WorkloadGroup{Count: count} }
func array(count int) model.WorkloadGroup {
	return model.WorkloadGroup{Count: count, MinCount: 1, Array: true}
}

// nominate goes through a workload's candidates, of which those that hasNodes picks have nodes.
func (w *world) nominate(pending *model.Workload, hasNodes func(*Candidate) bool) *Nomination {
	n := w.Nominate(pending, &Memo{})
	for c := range n.Candidates() {
		if hasNodes != nil && !hasNodes(c) {
			c.Unschedulable = &Unschedulable{Group: "g"}
		}
	}
	return n
}

func admitted(c *Candidate) *model.Workload {
	next := *c.Workload
	next.Phase, next.Admission = model.WorkloadAdmitted, &model.Admission{Queue: c.Queue.Name, Groups: c.Groups, AdmittedAt: now}
	return &next
}

// admit stores a workload as admitted, and its victims, which must be whole ones, as pending again.
func (w *world) admit(pending *model.Workload) *model.Workload {
	w.t.Helper()
	c := w.nominate(pending, nil).Candidate()
	if c == nil {
		w.t.Fatalf("%s has no candidate", pending.JobID)
	}
	for _, v := range c.Victims {
		victim := *v.Workload
		victim.Phase, victim.Admission, victim.Guard = model.WorkloadQueued, nil, v.Guard
		w.store(&victim)
	}
	return w.store(admitted(c))
}

func (w *world) expect(n *Nomination, want string) {
	w.t.Helper()
	got := fmt.Sprint("obstacle ", n.Obstacle)
	if c := n.Candidate(); c != nil {
		got = fmt.Sprintf("%d on %s", c.Groups[0].Count, c.Groups[0].Flavors["cpu"])
		for _, v := range c.Victims {
			got += strings.TrimSuffix(fmt.Sprintf(", evicts %s%v", v.Workload.JobID, v.Members["g"]), "[]")
		}
	}
	if got != want {
		w.t.Errorf("%s: got %s, want %s", n.Workload.JobID, got, want)
	}
}

func obstacle(o Obstacle) string { return fmt.Sprint("obstacle ", o) }

func TestAFlavorWithoutNodesGivesWayBeforeAnythingIsEvicted(t *testing.T) {
	w := newWorld(t, nil, newQueue("q", 4, 4))
	w.admit(w.submit("low", "q", 1, whole(1)))
	job := w.submit("job", "q", 9, whole(2))
	w.expect(w.nominate(job, nil), "2 on f")
	w.expect(w.nominate(job, func(c *Candidate) bool { return len(c.Victims) > 0 || c.Groups[0].Flavors["cpu"] == "g" }), "2 on g")
	w.expect(w.nominate(job, func(c *Candidate) bool { return len(c.Victims) > 0 }), "2 on f, evicts low")
	w.expect(w.nominate(job, func(*Candidate) bool { return false }), obstacle(NoNodes))
}

func TestAnArrayUsesItsOwnQuotaBeforeItBorrows(t *testing.T) {
	w := newWorld(t, nil, newQueue("q", 3), newQueue("idle", 4))
	sweep := w.submit("sweep", "q", 1, array(12))
	w.expect(w.nominate(sweep, func(c *Candidate) bool { return c.Groups[0].Count <= 2 }), "2 on f")
	w.expect(w.nominate(sweep, nil), "3 on f")
	w.expect(w.nominate(w.admit(sweep), nil), "7 on f")
}

func TestAPreemptorTakesOnlyTheMembersThatItNeeds(t *testing.T) {
	for floor, want := range map[int]string{1: "2 on f, evicts sweep[0 1]", 4: "2 on f, evicts sweep[0 1]", 5: "2 on f, evicts sweep"} {
		w := newWorld(t, nil, newQueue("q", 0), newQueue("owner", 6))
		w.admit(w.submit("sweep", "q", 1, model.WorkloadGroup{Count: 6, MinCount: floor, Array: true}))
		w.expect(w.nominate(w.submit("job", "owner", 1, whole(2)), nil), want)
	}
}

func TestTheGuardOutlastsALeaderAndEndsWithTheEpoch(t *testing.T) {
	w := newWorld(t, nil, newQueue("q", 1))
	victim := w.admit(w.submit("victim", "q", 1, whole(1)))
	pending := w.submit("preemptor", "q", 9, whole(1))
	w.admit(pending)

	// Some third job has put things back as they were.
	w.store(pending)
	again := *victim
	again.Guard = w.workloads["victim"].Guard
	w.store(&again)
	w.elect(nil)
	n := w.nominate(pending, nil)
	w.expect(n, obstacle(NoVictims))

	before := versions(n)
	w.submit("newcomer", "q", 1, whole(1))
	if slices.Equal(versions(n), before) {
		t.Error("the end of the epoch moved nothing that the nomination has read")
	}
	w.expect(w.nominate(pending, nil), "1 on f, evicts victim")
}

func versions(n *Nomination) (all []uint64) {
	for _, source := range n.Sources() {
		all = append(all, source.Version())
	}
	return all
}

// memberCap allows so many members in all.
type memberCap struct {
	Counter
	most, held int
}

func membersOf(w *model.Workload) int {
	if w == nil || w.Admission == nil {
		return 0
	}
	return w.Admission.Groups[0].Count
}

func (l *memberCap) Count(before, after *model.Workload) {
	l.held += membersOf(after) - membersOf(before)
	if membersOf(after) < membersOf(before) {
		l.move()
	}
}

func (l *memberCap) Excess(w *model.Workload, groups []model.AdmittedGroup) (string, time.Time) {
	if l.held-membersOf(w)+groups[0].Count > l.most {
		return "too many members", time.Time{}
	}
	return "", time.Time{}
}

func (*memberCap) Binds(*model.Queue) bool      { return true }
func (*memberCap) Class(*model.Workload) string { return "" }

func TestALimitSizesBlocksAndWakes(t *testing.T) {
	w := newWorld(t, &memberCap{most: 5}, newQueue("q", 100))
	pending := w.submit("first", "q", 1, whole(2))
	w.admit(pending)
	w.expect(w.nominate(w.submit("sweep", "q", 1, array(9)), nil), "3 on f")

	n := w.nominate(w.submit("large", "q", 9, whole(4)), nil)
	w.expect(n, obstacle(OverLimit))
	limit := n.Sources()[len(n.Sources())-1]
	before := limit.Version()
	w.store(pending)
	if n.Excess != "too many members" || limit.Version() == before {
		t.Errorf("the excess is %q, and the limit's version went from %d to %d", n.Excess, before, limit.Version())
	}
}

func TestRollbackUndoesACyclesAssumptions(t *testing.T) {
	limit := &memberCap{most: 9}
	w := newWorld(t, limit, newQueue("q", 4))
	first, second := w.submit("first", "q", 1, whole(3)), w.submit("second", "q", 1, whole(3))
	w.Assume(admitted(w.nominate(first, nil).Candidate()))
	w.expect(w.nominate(second, nil), obstacle(NoVictims))
	w.Rollback()
	w.expect(w.nominate(second, nil), "3 on f")
	if err := w.Ledger().Check(); err != nil || limit.held != 0 {
		t.Errorf("the ledger says %v, and the limit counts %d", err, limit.held)
	}
}

func TestARoundLetsOwnersGoBeforeBorrowers(t *testing.T) {
	w := newWorld(t, nil, newQueue("borrower", 0), newQueue("owner", 2))
	heads := []*Nomination{
		w.Nominate(w.submit("urgent", "borrower", 9, whole(2)), &Memo{}),
		w.Nominate(w.submit("own", "owner", 1, whole(2)), &Memo{}),
	}
	var turns []string
	for n := range w.NewRound(heads).Turns() {
		turns = append(turns, n.Workload.JobID)
		w.Assume(admitted(n.Candidate()))
	}
	if !slices.Equal(turns, []string{"own"}) {
		t.Errorf("turns = %v, want only that of the owner, which leaves the borrower no room", turns)
	}
}

func TestAForecastTellsLaterFromNever(t *testing.T) {
	w := newWorld(t, nil, newQueue("q", 4))
	w.admit(w.submit("running", "q", 1, whole(3)))
	forecast := func(count int) *Forecast {
		f := w.NewForecast(w.submit(fmt.Sprint("head", count), "q", 1, whole(count)), &Memo{}, 0, 0)
		for c := range f.Candidates() {
			c.Unschedulable = nil // every candidate has nodes
		}
		return f
	}
	if f := forecast(4); f.Never || !f.Start.Equal(now.Add(time.Hour)) {
		t.Errorf("a head of 4 starts at %v; never: %t", f.Start, f.Never)
	}
	if f := forecast(5); !f.Never {
		t.Errorf("a head of 5 starts at %v, but the queue owns 4", f.Start)
	}
}
