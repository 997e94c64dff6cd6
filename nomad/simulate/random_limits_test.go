package simulate

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// The limits of these runs. Each of the two queues has all of them.
const (
	userCPU, userJobs = 2500, 2
	longestRun        = 5 * time.Minute
	budgetCoreHours   = 0.05
)

var owners = []string{"alice", "bob", "carol"}

func (r *run) limitedQueues() *model.QueueSet {
	set := &model.QueueSet{Flavors: []*model.Flavor{{Name: "any"}}}
	for i, whenSpent := range []model.WhenSpent{model.SpentWait, model.SpentPreemptible} {
		set.Queues = append(set.Queues, &model.Queue{
			Name: fmt.Sprint("q", i), Cohort: "lab", Namespaces: []string{model.DefaultNamespace},
			Quotas: []*model.FlavorQuota{{Flavor: "any", Resources: []*model.ResourceQuota{{Name: "cpu", Nominal: 3000}, {Name: "gpu", Nominal: 6}}}},
			Preemption: model.QueuePreemption{
				WithinQueue: pick(r, model.PreemptNever, model.PreemptLowerPriority), ReclaimWithinCohort: pick(r, model.PreemptNever, model.PreemptAny),
			},
			MaxRunTime: longestRun, UserFairShare: pick(r, nil, &model.UserFairShare{}),
			UserLimits: &model.UserLimits{Resources: map[string]int64{"cpu": userCPU}, MaxRunningJobs: userJobs},
			Budgets:    []*model.Budget{{Resource: "cpu", Hours: budgetCoreHours, PerUser: true, WhenSpent: whenSpent}},
		})
	}
	return set
}

var limitEvents = []event{
	{"submit as a user", 24, func(r *run) error {
		job := r.job()
		job.Owner = owners[int(job.ID[1])%len(owners)]
		if !job.Type.PerNode() && !r.chance(5) {
			job.Queue = fmt.Sprint("q", int(job.ID[1])/4%2)
			for _, g := range job.TaskGroups {
				if job.Type == model.JobService && g.MaxRunDuration == nil { // a queue supplies only batch work's
					g.MaxRunDuration = new(longestRun)
				}
			}
		}
		jobspec.SetDefaults(job)
		return refusable(r.Do(state.RegisterJob{Job: job}))
	}},
	{"reserve nodes", 3, func(r *run) error {
		users := pick(r, nil, owners[:1], owners[1:])
		return inUse(r.Do(state.ReserveNodes{Request: model.NodeReservationRequest{
			Nodes: []string{r.nodeID()}, Users: users, Maintenance: users == nil, IgnoreSystemJobs: r.chance(2),
			Start: r.Now.Add(pick(r, 0, 30*time.Second, 3*time.Minute)), Duration: pick(r, time.Minute, 10*time.Minute),
		}}))
	}},
	{"delete a reservation", 1, func(r *run) error {
		if reservation := pick(r, slices.Collect(state.NodeReservations.All(r.Store.Read()))...); reservation != nil {
			return r.Do(state.DeleteNodeReservation{Name: reservation.Name}).Err
		}
		return nil
	}},
	{"look at reserved nodes", 6, func(r *run) error {
		r.land()
		return errors.Join(r.Advance(0), r.checkReservedNodes())
	}},
}

func TestRandomRunsKeepLimitsAndReservations(t *testing.T) {
	collectSeldom(t)
	admittedOverBudget := 0
	for seed := *firstSeed; seed < *firstSeed+max(1, *seedCount/4); seed++ {
		overBudget, err := playLimited(t, seed)
		admittedOverBudget += overBudget
		if err != nil {
			t.Errorf("%v\nreplay with: go test ./nomad/simulate -run KeepLimits -v -seeds=1 -seed=%d", err, seed)
		}
	}
	if *seedCount > 100 && admittedOverBudget == 0 {
		t.Error("no budget was ever spent")
	}
}

func TestLimitedSeedsThatFoundBugs(t *testing.T) {
	for seed, story := range map[uint64]string{
		89:   "a job leaves its queue and returns before the scheduler has looked",
		280:  "a candidate whose canary has no quota yet finds no nodes for its other members",
		429:  "an array loses a member, and its new version is next in the same cycle",
		1110: "a plan fails a deployment whose canary holds quota",
		5016: "a member from before its job joined the queue is lost while a canary awaits promotion",
		5017: "a victim leaves its queue before it has stopped",
	} {
		if _, err := playLimited(t, seed); err != nil {
			t.Errorf("seed %d (%s): %v", seed, story, err)
		}
	}
}

// playLimited plays one seed, and counts the workloads that it sees admitted over budget.
func playLimited(t *testing.T, seed uint64) (overBudget int, err error) {
	r := &run{Cluster: New(seed), rng: rand.New(rand.NewPCG(seed, 1))}
	before := r.Store.Read()
	r.Applied = func(log *raft.Log, _ state.Result) {
		r.log = append(r.log, log)
		batch := r.Store.Subscribe()
		r.fault = errors.Join(r.fault, checkUserLimits(batch.Tx))
		for _, change := range batch.Changes {
			r.fault = errors.Join(r.fault, r.checkChange(change, before))
			if w, ok := change.After.(*model.Workload); ok && model.Value(w.Admission).OverBudget {
				overBudget++
			}
		}
		before = batch.Tx
	}
	r.Do(state.ApplyQueues{Set: r.limitedQueues()})
	var weighted []event
	for _, e := range withOutages(jobEvents[1:], leaderEvents, limitEvents) {
		if e.name != "collect" && e.name != "restore it" { // machines then run what the state has forgotten
			weighted = append(weighted, slices.Repeat([]event{e}, e.weight)...)
		}
	}
	err = r.play(t, weighted)
	return overBudget, err
}

func checkUserLimits(tx state.ReadTx) error {
	cpu, jobs := map[string]int64{}, map[string]int{}
	for w := range state.Holders(tx, "") {
		who := w.Owner + " in " + w.Admission.Queue
		jobs[who]++
		for _, g := range w.Admission.Groups {
			cpu[who] += int64(g.Count+g.Evicting) * g.Requests[model.ResourceCPU]
		}
		if cpu[who] > userCPU || jobs[who] > userJobs {
			return fmt.Errorf("%s holds %d MHz for %d jobs", who, cpu[who], jobs[who])
		}
	}
	return nil
}

// checkChange looks at what has just been placed or admitted. A plan is made a little before it
// is stored, so it is judged by when it was made where the row says so, and else at rest.
func (r *run) checkChange(change state.Change, before state.ReadTx) error {
	if a, ok := change.After.(*model.Allocation); ok && change.Before == nil {
		limit := model.Value(a.Group().MaxRunDuration)
		if a.Account.Queue != "" && (limit == 0 || limit > longestRun) {
			return fmt.Errorf("%s was placed with a limit of %v", a.Name, limit)
		}
		for reservation := range state.NodeReservations.All(before) {
			unlimited := limit == 0 && a.Job.Type != model.JobSystem
			if reservation.Has(a.NodeID) && !reservation.Admits(a.Job) && unlimited && r.Now.Before(reservation.End) {
				return fmt.Errorf("%s, which has no time limit, was placed on %s in spite of %+v", a.Name, a.NodeID, reservation)
			}
		}
	}
	w, _ := change.After.(*model.Workload)
	was, _ := change.Before.(*model.Workload)
	if w == nil || was == nil || was.Admission != nil || w.Admission == nil || w.Admission.OverBudget || w.Admission.Queue == "" {
		return nil
	}
	// The record may have moved on since the plan was made, and then says nothing of that time.
	record := state.Spending.Get(before, state.Key(w.Admission.Queue, w.Owner))
	if record == nil || record.At >= w.Admission.ReservedAt.Unix() {
		return nil
	}
	if spent := record.Hours(model.ResourceCPU, Epoch, w.Admission.ReservedAt); spent >= budgetCoreHours {
		return fmt.Errorf("%s was admitted as within its budget, of which %g hours were spent", w.Key(), spent)
	}
	return nil
}

// checkReservedNodes is for a settled cluster: the machines that are in touch run only their users' work.
func (r *run) checkReservedNodes() error {
	for reservation := range state.NodeReservations.All(r.Store.Read()) {
		for _, m := range r.machines {
			if !reservation.Active(r.Now) || !reservation.Has(m.node.ID) || !m.streaming {
				continue
			}
			for _, p := range m.alive() {
				if !reservation.Admits(p.alloc.Job) {
					return fmt.Errorf("%s runs %s in spite of %+v", m.node.ID, p.alloc.Name, reservation)
				}
			}
		}
	}
	return nil
}
