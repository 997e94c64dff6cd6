package consul

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/consul/api"
)

// store stands for Consul: all keys have one value, and it counts the queries that are open.
type store struct {
	mu             sync.Mutex
	value          string
	index          uint64
	changed        chan struct{}
	open, mostOpen int
}

func (s *store) set(value string, index uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.value, s.index, s.changed = value, index, make(chan struct{})
}

func (s *store) count(by int) (open int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open += by
	s.mostOpen = max(s.mostOpen, s.open)
	return s.open
}

func (s *store) get(q *api.QueryOptions) (any, *api.QueryMeta, error) {
	s.count(+1)
	defer s.count(-1)
	s.mu.Lock()
	index, changed := s.index, s.changed
	s.mu.Unlock()
	wait := time.Millisecond
	if q.WaitIndex >= index {
		wait = q.WaitTime
	}
	select {
	case <-changed:
	case <-time.After(wait):
	case <-q.Context().Done():
		return nil, nil, q.Context().Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.value, &api.QueryMeta{LastIndex: s.index}, nil
}

func TestFollowersShareABoundedNumberOfConnections(t *testing.T) {
	for name, c := range map[string]struct {
		keys, blocking int
		within         time.Duration
	}{
		"few keys block":  {keys: 3, blocking: 3, within: time.Second},
		"many are polled": {keys: 300, blocking: maxBlocking, within: pollEvery + 4*time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const followers = 600
				s := &store{value: "first", index: 5, changed: make(chan struct{})}
				client := &Client{Timeout: time.Second, watches: newWatches()}
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				seen := make(chan string, 3*followers)
				for i := range followers {
					follower := client.Follow(Query{Key: fmt.Sprint(i % c.keys), Run: s.get})
					go func() {
						for value := ""; follower.Next(ctx, &value) == nil; {
							seen <- value
						}
					}()
				}
				expect := func(want string) {
					t.Helper()
					time.Sleep(c.within)
					if len(seen) != followers {
						t.Fatalf("%d results came for %q, want %d", len(seen), want, followers)
					}
					for range followers {
						if got := <-seen; got != want {
							t.Fatalf("a follower got %q, want %q", got, want)
						}
					}
				}
				expect("first")
				if open := s.count(0); open < c.blocking || open > c.blocking+1 { // a poll may be under way
					t.Errorf("%d queries are open, want %d", open, c.blocking)
				}
				s.set("second", 6)
				expect("second")
				s.set("restored", 2)
				expect("restored")

				cancel()
				synctest.Wait()
				if open := s.count(0); open > 0 || s.mostOpen > maxBlocking+maxBrief || len(client.watches.byKey) > 0 {
					t.Errorf("%d queries were open at once; %d are left, of %d watches", s.mostOpen, open, len(client.watches.byKey))
				}
			})
		})
	}
}
