package nodeproto

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
)

// snapshot answers a poll at once, from one state.
type snapshot struct {
	index  uint64
	allocs []*model.Allocation
}

func (s *snapshot) RoundTrip(r *http.Request) (*http.Response, error) {
	var request AllocsRequest
	err := json.NewDecoder(r.Body).Decode(&request)
	reply, _ := request.Answer(s.index, slices.Values(s.allocs))
	w := httptest.NewRecorder()
	err = errors.Join(err, PollAllocs.Encode(w, reply))
	return w.Result(), err
}

func TestWatcherHearsEachChangeOnceAndNoticesCollection(t *testing.T) {
	alloc := func(id string, index uint64) *model.Allocation {
		return &model.Allocation{ID: id, AllocModifyIndex: index, SpecIndex: 1, Job: &model.Job{ID: "job"}}
	}
	held := alloc("held", 6)
	held.Hold = new(model.Hold)
	server := new(snapshot)
	watcher := NewClient(server, "node", "secret").WatchAllocs([]string{"a", "old"}, 5)
	for i, step := range []struct {
		snapshot
		changed, collected []string
		err                error
	}{
		{snapshot: snapshot{4, nil}, err: ErrBehind},
		{snapshot: snapshot{6, []*model.Allocation{alloc("a", 2), held}}, changed: []string{"a"}, collected: []string{"old"}},
		{snapshot: snapshot{5, nil}, err: ErrBehind},
		{snapshot: snapshot{8, []*model.Allocation{alloc("b", 7)}}, changed: []string{"b"}}, // one came as another went
		{snapshot: snapshot{8, []*model.Allocation{alloc("b", 7)}}, collected: []string{"a"}},
		{snapshot: snapshot{9, []*model.Allocation{alloc("b", 7)}}},
	} {
		*server = step.snapshot
		changed, collected, err := watcher.Next(t.Context())
		same := slices.EqualFunc(changed, step.changed, func(a *model.Allocation, id string) bool { return a.ID == id && a.Job.ID == "job" })
		if !same || !slices.Equal(collected, step.collected) || !errors.Is(err, step.err) {
			t.Errorf("step %d: changed %v, collected %v, error %v", i, changed, collected, err)
		}
	}
}

func TestJobsWrittenByOneEntryKeepTheirOwnSpecs(t *testing.T) {
	server := &snapshot{index: 5}
	for _, id := range []string{"a", "b"} {
		server.allocs = append(server.allocs, &model.Allocation{ID: id, JobID: id, AllocModifyIndex: 5, SpecIndex: 4, Job: &model.Job{ID: id}})
	}
	changed, _, err := NewClient(server, "node", "secret").WatchAllocs(nil, 0).Next(t.Context())
	if err != nil || len(changed) != 2 || changed[0].Job.ID != "a" || changed[1].Job.ID != "b" {
		t.Errorf("got %+v, %v", changed, err)
	}
}
