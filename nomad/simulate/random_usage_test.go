package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/nomad/history"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// stopwatch has what the machines know of their processes' times, by allocation ID.
type stopwatch struct {
	tasks map[string]model.TaskState
	// givenUp has what the servers believed of allocations that were lost, and collected before
	// their machines had said how they ended. Nothing can correct those, so they are charged that.
	givenUp map[string]model.Span
}

func (s *stopwatch) noteCollected(batch *state.Batch) {
	for _, change := range batch.Changes {
		if a, ok := change.Before.(*model.Allocation); ok && change.After == nil && a.ClientStatus == model.ClientLost && a.Run.End == 0 {
			s.givenUp[a.ID] = a.RunSpan()
		}
	}
}

// chargeable returns the time that each allocation is to be charged for.
func (s *stopwatch) chargeable(now time.Time) map[string]model.Span {
	spans := map[string]model.Span{}
	for id, times := range s.tasks {
		start, end := cmp.Or(times.FirstStartedAt, times.StartedAt), cmp.Or(times.FinishedAt, now)
		believed, givenUp := s.givenUp[id]
		switch {
		case !givenUp:
			spans[id] = model.Span{Start: start.UnixNano(), End: end.UnixNano()}
		case believed.Start != 0: // else the servers never heard that it had started
			spans[id] = model.Span{Start: start.UnixNano(), End: believed.End}
		}
	}
	return spans
}

// update is [Cluster.update] for a machine, which adds its times if the run has a stopwatch.
func (r *run) update(a *model.Allocation, outcome Outcome) *inventory.AllocUpdate {
	u := r.Cluster.update(a, outcome)
	if r.stopwatch == nil {
		return u
	}
	times, started := r.stopwatch.tasks[a.ID]
	switch {
	case !started && u.ClientStatus.Ended():
		return u
	case !started:
		times = model.TaskState{State: model.TaskRunning, StartedAt: r.Now}
	case u.ClientStatus.Ended():
		times.State, times.FinishedAt = model.TaskDead, r.Now
	}
	r.stopwatch.tasks[a.ID] = times
	reported := u.TaskStates
	u.TaskStates = map[string]*model.TaskState{}
	for _, task := range a.Group().Tasks {
		own, exit := times, model.Value(reported[task.Name])
		own.Failed, own.Events = exit.Failed, exit.Events
		u.TaskStates[task.Name] = &own
	}
	return u
}

var usageEvents = []event{
	{"restart in place", 6, func(r *run) error {
		if p := pick(r, pick(r, r.machines...).alive()...); p != nil {
			times := r.stopwatch.tasks[p.alloc.ID]
			if times.Restarts == 0 {
				times.FirstStartedAt = times.StartedAt
			}
			times.Restarts, times.StartedAt = times.Restarts+1, r.Now
			r.stopwatch.tasks[p.alloc.ID] = times
			p.status = r.update(p.alloc, Runs)
		}
		return nil
	}},
}

func TestRandomRunsAreChargedForWhatTheMachinesRan(t *testing.T) {
	collectSeldom(t)
	mixes := [][]event{
		withOutages(jobEvents, leaderEvents, usageEvents),
		withOutages(jobEvents[1:], leaderEvents, queueEvents, usageEvents),
		withOutages([]event{{"submit", 4, (*run).submit}}, jobEvents[1:], leaderEvents, gangEvents, usageEvents),
	}
	outcomes := map[model.RunOutcome]int{}
	for seed := *firstSeed; seed < *firstSeed+max(1, *seedCount/4); seed++ {
		var weighted []event
		for _, e := range mixes[seed%uint64(len(mixes))] {
			if e.name != "restore it" { // a restore forgets on purpose
				weighted = append(weighted, slices.Repeat([]event{e}, e.weight)...)
			}
		}
		if err := playMetered(t, seed, weighted, outcomes); err != nil {
			t.Errorf("%v\nreplay with: go test ./nomad/simulate -run Charged -v -seeds=1 -seed=%d", err, seed)
		}
	}
	for _, outcome := range []model.RunOutcome{model.RunRunning, model.RunSucceeded, model.RunFailed, model.RunLost, model.RunEvicted, model.RunStopped} {
		if *seedCount > 100 && outcomes[outcome] == 0 {
			t.Errorf("no run was %s: %v", outcome, outcomes)
		}
	}
}

func playMetered(t *testing.T, seed uint64, events []event, outcomes map[model.RunOutcome]int) error {
	r := &run{Cluster: New(seed), rng: rand.New(rand.NewPCG(seed, 1)), stopwatch: &stopwatch{map[string]model.TaskState{}, map[string]model.Span{}}}
	records, err := history.Open("", r.Store)
	if err != nil {
		return err
	}
	defer records.Close()
	following := r.Store
	r.Applied = func(log *raft.Log, _ state.Result) {
		r.log = append(r.log, log)
		r.stopwatch.noteCollected(r.Store.Subscribe())
	}
	for i, e := range events {
		events[i].happen = func(r *run) error {
			err := e.happen(r)
			if following != r.Store { // a new leader replays the whole log over the history that it has
				following = r.Store
				replayed := state.New()
				records.Follow(replayed)
				replayed.ApplyBatch(r.log)
				records.Follow(r.Store)
			}
			return err
		}
	}
	r.Do(state.InitCluster{Format: state.FormatVersion})
	if err := r.play(t, events); err != nil {
		return err
	}
	return r.checkUsage(t.Context(), records, outcomes)
}

// checkUsage compares the records, and their totals, with the machines' own times.
func (r *run) checkUsage(ctx context.Context, records *history.History, outcomes map[model.RunOutcome]int) error {
	q := history.Query{Now: r.Now}
	page, pageErr := records.Records(ctx, q, math.MaxInt, "")
	report, reportErr := records.Report(ctx, q, nil)
	if err := errors.Join(pageErr, reportErr); err != nil {
		return err
	}
	var ran time.Duration
	seen, spans := map[string]bool{}, r.stopwatch.chargeable(r.Now)
	for _, record := range page.Records {
		span, started := spans[record.AllocID]
		start, end := time.Unix(0, span.Start).UTC(), time.Unix(0, span.End).UTC()
		if !started || seen[record.AllocID] || !record.Start.Equal(start) || !record.End.Equal(end) {
			return fmt.Errorf("%s ran from %v to %v, and has the record %+v", record.AllocID, start, end, record)
		}
		seen[record.AllocID] = true
		outcomes[record.Outcome]++
		ran += end.Sub(start)
	}
	if len(seen) != len(spans) || report.Total.Runs != len(seen) || math.Abs(report.Total.RunHours*3600-ran.Seconds()) > 0.01 {
		return fmt.Errorf("%d processes ran; %d have records, of %v; the report says %+v", len(spans), len(seen), ran, report.Total)
	}
	return nil
}
