package dispatch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler"
)

var regions = []string{"east", "west"}

// world is the manager "hub" and two workers, each with one node of 4000 MHz, on one
// virtual clock. All three have the queue "team".
type world struct {
	t       *testing.T
	hub     *simulate.Cluster
	workers map[string]*simulate.Cluster
	views   map[string]*View
	// cut regions get no requests. The replies of deaf ones are lost.
	cut, deaf map[string]bool
	vet       func(region string, job *model.Job) error
	// starts counts, by region and job, the members that nodes have started.
	starts map[string]int
}

// newWorld takes what is added to the manager's dispatch block.
func newWorld(t *testing.T, policy string) *world {
	w := &world{
		t: t, hub: simulate.New(1), workers: map[string]*simulate.Cluster{}, cut: map[string]bool{}, deaf: map[string]bool{},
		vet: func(string, *model.Job) error { return nil }, starts: map[string]int{},
	}
	w.elect()
	w.queue(w.hub, 100_000, "dispatch {\nregions = [\"east\", \"west\"]\n"+policy+"\n}")
	for i, region := range regions {
		c := simulate.New(uint64(2 + i))
		c.Behaviour = func(a *model.Allocation) simulate.Outcome {
			if a.ClientStatus != model.ClientRunning {
				w.starts[region+"/"+a.JobID]++
			}
			return simulate.Runs
		}
		w.workers[region] = c
		w.do(c, state.RegisterNode{Node: simulate.NewNode(region+"-1", 4000, 1<<20)})
		w.queue(c, 4000, `preemption { within_queue = "lower_priority" }`)
	}
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) do(c *simulate.Cluster, command state.Command) {
	w.t.Helper()
	w.must(c.Do(command).Err)
}

func (w *world) queue(c *simulate.Cluster, cpu int, extra string) {
	set, err := jobspec.ParseQueues(jobspec.Source{Path: "queues.hcl", Text: fmt.Appendf(nil,
		"flavor \"any\" {}\nqueue \"team\" {\nquota \"any\" {\nresource \"cpu\" { nominal = %d }\n}\n%s\n}", cpu, extra)})
	w.must(err)
	w.do(c, state.ApplyQueues{Set: set})
}

func key(id string) model.JobKey { return model.JobKey{Namespace: model.DefaultNamespace, ID: id} }

// submit registers a batch job whose members take 1000 MHz each, and are not replaced.
func (w *world) submit(c *simulate.Cluster, id string, count int, changes ...func(*model.Job)) {
	w.t.Helper()
	job := &model.Job{ID: id, Type: model.JobBatch, Queue: "team", TaskGroups: []*model.TaskGroup{{Name: "main", Count: &count, Tasks: []*model.Task{{
		Name: "main", Driver: "exec", Config: map[string]any{"command": "/bin/true"}, Resources: &model.Resources{CPU: new(1000)},
	}}}}}
	for _, change := range changes {
		change(job)
	}
	if job.Gang == nil && job.Type == model.JobBatch {
		job.Reschedule = &model.ReschedulePolicy{Attempts: new(0)}
	}
	w.must(c.Submit(job))
}

func priority(n int) func(*model.Job) { return func(j *model.Job) { j.Priority = n } }

// elect gives the manager a new leader, which has heard nothing.
func (w *world) elect() {
	w.hub.Elect()
	w.views = map[string]*View{"east": {}, "west": {}}
}

func throughJSON[T any](w *world, in *T) *T {
	data, err := json.Marshal(in)
	out := new(T)
	w.must(errors.Join(err, json.Unmarshal(data, out)))
	return out
}

func (w *world) deliver(region string, request *Request) *Reply {
	c := w.workers[region]
	worker := &Worker{
		Store: c.Store,
		Vet: func(job *model.Job) error {
			_, err := jobspec.Validate(job)
			return cmp.Or(err, w.vet(region, job))
		},
		Commit: func(_ context.Context, command state.Command) (state.Result, error) {
			result := c.Do(command)
			return result, result.Err
		},
		Bidders: func(context.Context) (jobs []model.JobKey, _ error) {
			c.Planner.Consult(func(s *scheduler.Scheduler, _ state.Scheduling) { jobs = s.Bidders() })
			return jobs, nil
		},
	}
	reply, err := worker.Exchange(w.t.Context(), throughJSON(w, request))
	w.must(err)
	return throughJSON(w, reply)
}

// dispatch is one step of the manager, with one exchange with each worker.
func (w *world) dispatch() {
	d := Decide(w.hub.Store.Read(), w.views, w.hub.Now)
	for _, region := range regions {
		request, err := w.views[region].Request("hub", d.Orders[region], w.hub.Now)
		w.must(err)
		var reply *Reply
		if !w.cut[region] {
			reply = w.deliver(region, request)
		}
		if w.cut[region] || w.deaf[region] {
			err = errors.New("no path")
		}
		w.views[region].Take(request, reply, err, w.hub.Now)
	}
	if d.Changes != nil {
		w.do(w.hub, state.RecordRemoteRuns{Changes: d.Changes})
	}
}

func (w *world) clusters() []*simulate.Cluster {
	return []*simulate.Cluster{w.hub, w.workers["east"], w.workers["west"]}
}

func (w *world) schedule(clusters ...*simulate.Cluster) {
	w.t.Helper()
	for _, c := range clusters {
		_, err := c.Settle()
		w.must(errors.Join(err, c.Check(), c.CheckQuota()))
	}
	// A member has been started, or a victim chosen, only for a guest that was chosen.
	for region, c := range w.workers {
		for guest := range state.Guests(c.Store.Read()) {
			if guest.Offered() && w.runs(region, guest.JobID) > 0 {
				w.t.Fatalf("%s runs %s, which is only on offer", region, guest.JobID)
			}
		}
		for victim := range state.Workloads.All(c.Store.Read()) {
			if victim.Phase == model.WorkloadEvicting && victim.PreemptedBy != nil && model.Value(state.Workload(c.Store.Read(), *victim.PreemptedBy)).Guest != nil &&
				state.Workload(c.Store.Read(), *victim.PreemptedBy).Offered() {
				w.t.Fatalf("%s evicts for %s, which is only on offer", region, victim.PreemptedBy)
			}
		}
	}
}

// settle goes on until three rounds have written nothing.
func (w *world) settle() {
	w.t.Helper()
	written := func() (sum uint64) {
		for _, c := range w.clusters() {
			sum += c.Store.Read().Index()
		}
		return sum
	}
	for round, quiet := 0, 0; quiet < 3; round++ {
		before := written()
		w.schedule(w.clusters()...)
		if w.dispatch(); round > 500 {
			w.t.Fatal("the regions do not come to rest")
		}
		if quiet++; written() != before {
			quiet = 0
		}
	}
}

// pass settles, moves the clock on, and settles again.
func (w *world) pass(d time.Duration) {
	w.t.Helper()
	w.settle()
	for _, c := range w.clusters() {
		w.must(c.Advance(d))
	}
	w.settle()
}

func (w *world) members(region, id string) []*model.Allocation {
	return slices.DeleteFunc(slices.Collect(state.AllocsOfJob(w.workers[region].Store.Read(), key(id))), func(a *model.Allocation) bool {
		return a.Ended() || a.Hold != nil
	})
}

func (w *world) runs(region, id string) int { return len(w.members(region, id)) }

func (w *world) exit(region, id string, code int) {
	for _, a := range w.members(region, id) {
		w.workers[region].Exit(a, code)
	}
}

func (w *world) workload(id string) *model.Workload {
	return state.Workload(w.hub.Store.Read(), key(id))
}

// expect settles, and compares the manager's word on a job, and where its members run, with want.
func (w *world) expect(id, want string) {
	w.t.Helper()
	w.settle()
	words := []string{"purged"}
	if job := state.Job(w.hub.Store.Read(), key(id)); job != nil {
		words = []string{string(job.Status), string(job.Result), string(w.workload(id).Phase)}
	}
	for _, region := range regions {
		if n := w.runs(region, id); n > 0 {
			words = append(words, fmt.Sprint(region, "=", n))
		}
	}
	if got := strings.Join(strings.Fields(strings.Join(words, " ")), " "); got != want {
		w.t.Fatalf("%s is %q, want %q\n%+v\n%+v", id, got, want, model.Value(w.workload(id)), model.Value(model.Value(w.workload(id)).Remote))
	}
}

func (w *world) explains(id string, wants ...string) {
	w.t.Helper()
	w.hub.Planner.Consult(func(s *scheduler.Scheduler, st state.Scheduling) {
		why := s.Why(st, key(id), w.hub.Now)
		for _, want := range wants {
			if text := why.Reason + " " + strings.Join(why.Details, " "); !strings.Contains(text, want) {
				w.t.Fatalf("why %s: %q lacks %q", id, text, want)
			}
		}
	})
}

// expectEmpty checks that nothing of dispatch is left, in any state or in memory.
func (w *world) expectEmpty() {
	w.t.Helper()
	w.pass(time.Minute)
	left := len(slices.Collect(state.Dispatching(w.hub.Store.Read())))
	for region, c := range w.workers {
		left += len(slices.Collect(state.Guests(c.Store.Read()))) + w.views[region].Len()
	}
	if left > 0 {
		w.t.Fatalf("%d entries are left; the views are %+v and %+v", left, w.views["east"], w.views["west"])
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}
