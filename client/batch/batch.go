// Package batch gathers changes by key and hands them on in groups, so that a busy
// node makes few disk syncs and few requests, and an idle one waits for nothing.
//
// Invariants:
//   - Only the latest value of a key is sent.
//   - A value whose send failed is sent again, unless a later one has replaced it.
package batch

import (
	"context"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/internal/pace"
)

// linger is how long a change that is in no hurry waits for company.
const linger = 200 * time.Millisecond

// Queue holds the changes that have yet to be sent.
type Queue[V any] struct {
	send          func(context.Context, map[string]V) error
	filled, hurry chan struct{}

	mu      sync.Mutex
	pending map[string]V
	waiters []chan error
}

// New returns a queue that sends through send while [Queue.Run] runs.
func New[V any](send func(context.Context, map[string]V) error) *Queue[V] {
	return &Queue[V]{
		send:    send,
		filled:  make(chan struct{}, 1),
		hurry:   make(chan struct{}, 1),
		pending: map[string]V{},
	}
}

// Put records a change, to be sent soon. It never blocks.
func (q *Queue[V]) Put(key string, value V) {
	q.mu.Lock()
	q.pending[key] = value
	q.mu.Unlock()
	pace.Wake(q.filled)
}

// Hurry sends what is pending without waiting for more.
func (q *Queue[V]) Hurry() {
	pace.Wake(q.hurry)
	pace.Wake(q.filled)
}

// Flush sends what is pending, and returns the result of that one attempt.
func (q *Queue[V]) Flush(ctx context.Context) error {
	done := make(chan error, 1)
	q.mu.Lock()
	q.waiters = append(q.waiters, done)
	q.mu.Unlock()
	q.Hurry()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run sends until ctx ends.
func (q *Queue[V]) Run(ctx context.Context) {
	var retry pace.Backoff
	for {
		select {
		case <-q.filled:
		case <-ctx.Done():
			return
		}
		select {
		case <-q.hurry:
		case <-time.After(linger):
		case <-ctx.Done():
			return
		}
		if q.Send(ctx) == nil {
			retry.Reset()
		} else if retry.Wait(ctx) {
			q.Hurry()
		}
	}
}

// Send makes one attempt to send what is pending. It must not overlap with Run.
func (q *Queue[V]) Send(ctx context.Context) (err error) {
	q.mu.Lock()
	changes, waiters := q.pending, q.waiters
	q.pending, q.waiters = map[string]V{}, nil
	q.mu.Unlock()

	if len(changes) > 0 {
		err = q.send(ctx, changes)
	}
	if err != nil {
		q.mu.Lock()
		for key, value := range changes {
			if _, replaced := q.pending[key]; !replaced {
				q.pending[key] = value
			}
		}
		q.mu.Unlock()
	}
	for _, done := range waiters {
		done <- err
	}
	return err
}
