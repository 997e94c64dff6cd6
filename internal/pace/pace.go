// Package pace spaces out the work of loops: pauses that end with their context, wake-ups and retries.
package pace

import (
	"context"
	"math/rand/v2"
	"time"
)

const minRetry, maxRetry = 50 * time.Millisecond, 2 * time.Second

// Wake leaves one signal in a channel of capacity one, and never blocks.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Sleep waits for d, and reports whether ctx has lasted.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// Backoff spaces out the retries of one loop. Its zero value is ready for use.
type Backoff struct{ delay time.Duration }

// Wait sleeps, longer each time, and reports whether ctx has lasted. Jitter keeps
// the nodes that lost one server from arriving at the next together.
func (b *Backoff) Wait(ctx context.Context) bool {
	b.delay = min(max(2*b.delay, minRetry), maxRetry)
	return Sleep(ctx, b.delay/2+rand.N(b.delay/2))
}

// Failing reports whether Wait has been called since the last Reset.
func (b *Backoff) Failing() bool { return b.delay > 0 }

// Reset follows a success.
func (b *Backoff) Reset() { b.delay = 0 }
