package state

import (
	"bytes"
	"context"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

func sampleJob(id string) *model.Job {
	job := &model.Job{ID: id, Type: model.JobBatch, TaskGroups: []*model.TaskGroup{{
		Name: "g", Tasks: []*model.Task{{Name: "t", Driver: "exec", Config: map[string]any{"command": "true"}}},
	}}}
	jobspec.SetDefaults(job)
	return job
}

func execute(t *testing.T, s *Store, c Command) Result {
	t.Helper()
	result := s.Execute(NewEntry(c))
	if result.Err != nil {
		t.Fatalf("%T: %v", c, result.Err)
	}
	return result
}

// placing returns a plan that gives a job one allocation on the node "n", whose ID is the job's.
func placing(s *Store, jobIDs ...string) *plan.Plan {
	tx := s.Read()
	p := &plan.Plan{Previous: tx.LastPlan(), Seen: tx.Index()}
	for _, id := range jobIDs {
		job := Job(tx, model.JobKey{Namespace: model.DefaultNamespace, ID: id})
		p.Parts = append(p.Parts, &plan.JobPlan{Job: job.Key(), SpecIndex: job.Spec().JobModifyIndex, Placements: []*plan.Placement{{
			Group: "g", Members: []plan.Member{{ID: id, NodeID: "n"}},
		}}})
	}
	return p
}

func withNodeAndJobs(t *testing.T, ids ...string) *Store {
	s := New()
	execute(t, s, RegisterNode{Node: &model.Node{ID: "n", Name: "n"}})
	for _, id := range ids {
		execute(t, s, RegisterJob{Job: sampleJob(id)})
	}
	return s
}

func reopen(t *testing.T, s *Store) *Store {
	t.Helper()
	var snapshot bytes.Buffer
	restored := New()
	if err := errors.Join(s.Save(&snapshot), restored.Restore(io.NopCloser(&snapshot))); err != nil {
		t.Fatal(err)
	}
	return restored
}

func TestRetriedEntryIsAppliedOnceEvenAcrossASnapshot(t *testing.T) {
	s, entry := New(), NewEntry(RegisterJob{Job: sampleJob("a")})
	first := s.Execute(entry)
	s = reopen(t, s)
	if again := s.Execute(entry); again.EvalID != first.EvalID || again.Index != first.Index {
		t.Errorf("the retry returned %+v, want %+v", again, first)
	}
	if got := Job(s.Read(), sampleJob("a").Key()).PendingEvals; got != 1 {
		t.Errorf("got %d evaluations, want 1", got)
	}
}

func TestStaleLeadersPlanFailsWhole(t *testing.T) {
	s := withNodeAndJobs(t, "a", "b")
	stale := placing(s, "b")
	execute(t, s, ApplyPlan{Plan: placing(s, "a")})
	if err := s.Execute(NewEntry(ApplyPlan{Plan: stale})).Err; !errors.Is(err, ErrConflict) || Allocs.Get(s.Read(), "b") != nil {
		t.Errorf("the stale plan returned %v, and its allocation is %v", err, Allocs.Get(s.Read(), "b"))
	}
}

func TestRejectedPartTakesThoseThatNeedIt(t *testing.T) {
	s := withNodeAndJobs(t, "changed", "needy", "free")
	p := placing(s, "changed", "needy", "free")
	p.Parts[1].Needs = []int{0}
	execute(t, s, StopJob{Job: sampleJob("changed").Key()})

	if rejected := execute(t, s, ApplyPlan{Plan: p}).Rejected; len(rejected) != 2 {
		t.Errorf("rejected %+v, want two parts", rejected)
	}
	for id, want := range map[string]bool{"changed": false, "needy": false, "free": true} {
		if got := Allocs.Get(s.Read(), id) != nil; got != want {
			t.Errorf("%s placed: %t, want %t", id, got, want)
		}
	}
}

func TestSpecOutlivesAPurgeWhileAnAllocationNamesIt(t *testing.T) {
	s := withNodeAndJobs(t, "a")
	execute(t, s, ApplyPlan{Plan: placing(s, "a")})
	execute(t, s, StopJob{Job: sampleJob("a").Key(), Purge: true})
	successor := sampleJob("a")
	successor.TaskGroups[0].Tasks[0].Config["command"] = "false"
	execute(t, s, RegisterJob{Job: successor})

	tx := reopen(t, s).Read()
	if got := Allocs.Get(tx, "a").Group().Tasks[0].Config["command"]; got != "true" {
		t.Errorf("the old allocation runs %q, want its own command", got)
	}
	if job := Job(tx, successor.Key()); job.Unended != 0 {
		t.Errorf("the new job counts %d allocations of the purged one", job.Unended)
	}
}

func TestDamagedSnapshotChangesNothing(t *testing.T) {
	s := withNodeAndJobs(t, "a")
	var snapshot bytes.Buffer
	if err := s.Save(&snapshot); err != nil {
		t.Fatal(err)
	}
	sound := snapshot.Bytes()
	for want, data := range map[string][]byte{
		"it is empty":   nil,
		"cut short":     sound[:len(sound)-3],
		"has format 99": append([]byte{99}, sound[1:]...),
	} {
		before := s.Read()
		if err := s.Restore(io.NopCloser(bytes.NewReader(data))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
		if err := Compare(before, s.Read()); err != nil {
			t.Error(err)
		}
	}
}

func TestEntryOfAnUnknownFormatHaltsTheServer(t *testing.T) {
	defer func() {
		if problem, _ := recover().(error); problem == nil || !strings.Contains(problem.Error(), "format 99") {
			t.Errorf("got %v, want a halt that names the format", problem)
		}
	}()
	New().Apply(&raft.Log{Index: 1, Type: raft.LogCommand, Data: []byte{99, 0}})
}

func TestTextThatIsNotUTF8SurvivesTheLog(t *testing.T) {
	job := sampleJob("a")
	job.Meta = map[string]string{"latin1": "caf\xe9"}
	data, err := Encode(NewEntry(RegisterJob{Job: job}))
	if err != nil {
		t.Fatal(err)
	}
	entry, err := Decode(data)
	if err != nil || entry.Command.(*RegisterJob).Job.Meta["latin1"] != "caf\xe9" {
		t.Errorf("got %+v, %v", entry.Command, err)
	}
}

func TestWaitEndsWhenWhatWasReadChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New()
		tx, woken := s.Watch(), make(chan error, 1)
		Job(tx, sampleJob("a").Key())
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		go func() { woken <- tx.Wait(ctx) }()
		synctest.Wait()

		execute(t, s, RegisterJob{Job: sampleJob("a")})
		if err := <-woken; err != nil {
			t.Errorf("the wait ended with %v", err)
		}
		// A change between the read and the wait is not missed either.
		if err := tx.Wait(ctx); err != nil {
			t.Errorf("the second wait ended with %v", err)
		}
	})
}

func TestOnlyStableVersionIsKept(t *testing.T) {
	s, key := withNodeAndJobs(t, "a"), sampleJob("a").Key()
	execute(t, s, SetJobStability{Job: key, Stable: true})
	for count := range 10 {
		execute(t, s, ScaleJob{Job: key, Group: "g", Event: model.ScalingEvent{Count: new(count + 2)}})
	}
	if job := Job(s.Read(), key); len(job.Versions) != maxJobVersions || job.LastStable() == nil || job.LastStable().Version != 0 {
		t.Errorf("kept %d versions, and the stable one is %v", len(job.Versions), job.LastStable())
	}
}

func TestADecoderSharesOnlyGroupsThatAreEqual(t *testing.T) {
	same, other := sampleJob("b"), sampleJob("c")
	other.TaskGroups[0].Tasks[0].Config["command"] = "false"
	var decoder Decoder
	var groups []*model.TaskGroup
	for _, job := range []*model.Job{sampleJob("a"), same, other} {
		sent := &RegisterJob{Job: job, EvalPriority: 7}
		entry, err := decoder.Decode(must(Encode(NewEntry(sent))))
		if err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(entry.Command, sent) {
			t.Fatalf("got %+v, want %+v", entry.Command, sent)
		}
		groups = append(groups, entry.Command.(*RegisterJob).Job.TaskGroups[0])
	}
	if groups[0] != groups[1] {
		t.Error("equal groups were decoded twice")
	}
}

func TestEqualGroupsShareMemoryAlsoAfterARestore(t *testing.T) {
	s, other := withNodeAndJobs(t, "a", "b"), sampleJob("c")
	other.TaskGroups[0].Tasks[0].Config["command"] = "false"
	execute(t, s, RegisterJob{Job: other})
	for _, tx := range []ReadTx{s.Read(), reopen(t, s).Read()} {
		group := func(id string) *model.TaskGroup { return Job(tx, sampleJob(id).Key()).Spec().TaskGroups[0] }
		if group("a") != group("b") || group("c").Tasks[0].Config["command"] != "false" {
			t.Errorf("groups at %p and %p, and the third runs %v", group("a"), group("b"), group("c").Tasks[0].Config)
		}
	}
}
