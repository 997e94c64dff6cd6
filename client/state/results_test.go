package state

import (
	"maps"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/fixture"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

func retire(s *Store, id string, kind model.JobType, status model.ClientStatus) {
	job := &model.Job{ID: "job", Type: kind, SubmitTime: 7}
	s.Retire(&model.Allocation{ID: id, JobID: job.ID, Job: job, Name: "job.g[3]", TaskGroup: "g", SpecIndex: 5}, &inventory.AllocUpdate{ID: id, ClientStatus: status})
}

func resultsByID(t *testing.T, s *Store) map[string]*inventory.Alloc {
	t.Helper()
	results, err := s.Results()
	fixture.Check(t, err)
	byID := map[string]*inventory.Alloc{}
	for _, result := range results {
		byID[result.Status.ID] = result
	}
	return byID
}

func reopen(t *testing.T, s *Store, path string) (*Store, Node) {
	t.Helper()
	if s != nil {
		fixture.Check(t, s.Close())
	}
	s, node, _, err := Open(path)
	fixture.Check(t, err)
	return s, node
}

func TestResultsOfBatchWorkOutliveTheirAllocationsAndTheAgent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	s, _ := reopen(t, nil, path)
	retire(s, "succeeded", model.JobBatch, model.ClientComplete)
	retire(s, "failed", model.JobSysBatch, model.ClientFailed)
	retire(s, "service", model.JobService, model.ClientComplete)
	for _, when := range []string{"before they are written", "after a restart"} {
		results := resultsByID(t, s)
		got := map[string]bool{}
		for id, result := range results {
			got[id] = result.Succeeded()
		}
		if want := map[string]bool{"succeeded": true, "failed": false}; !maps.Equal(got, want) {
			t.Fatalf("%s, the successes are %v, want %v", when, got, want)
		}
		if r := results["succeeded"]; r.Job.ID != "job" || r.Group != "g" || r.Index != 3 || r.SpecIndex != 5 || r.SubmitTime != 7 {
			t.Errorf("%s, a result does not say whose work it was: %+v", when, r)
		}
		s, _ = reopen(t, s, path)
	}
	fixture.Check(t, s.Close())
}

func TestOnlyTheLatestResultsAreKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	s, _ := reopen(t, nil, path)
	for i := range maxResults + 10 {
		retire(s, strconv.Itoa(i), model.JobBatch, model.ClientComplete)
	}
	s, _ = reopen(t, s, path)
	results := resultsByID(t, s)
	if len(results) != maxResults || results["9"] != nil || results["10"] == nil {
		t.Errorf("%d results are kept, want the last %d", len(results), maxResults)
	}
	fixture.Check(t, s.Close())
}

func TestResetChangesTheIdentityAndKeepsTheRecords(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	s, before := reopen(t, nil, path)
	before.ClusterID, before.Duplicate = "old", true
	fixture.Check(t, s.PutNode(before))
	s.Put("a", record("a", 1))
	fixture.Check(t, s.Close())

	oldID, newID, err := Reset(path)
	fixture.Check(t, err)
	s, after, allocs, err := Open(path)
	fixture.Check(t, err)
	if oldID != before.ID || newID != after.ID || newID == oldID || after.Secret == before.Secret || after.ClusterID != "" || after.Duplicate {
		t.Errorf("the node was %+v, and is %+v", before, after)
	}
	if len(allocs) != 1 {
		t.Errorf("%d allocations are left, want the one whose tasks must still be stopped", len(allocs))
	}
	fixture.Check(t, s.Close())
}
