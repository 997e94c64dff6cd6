package httpapi

import (
	"context"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/caravan-scheduler/nomad/internal/acl"
)

// How long a blocking query waits without ?wait, and at most.
const (
	DefaultWait = 5 * time.Minute
	MaxWait     = 10 * time.Minute
)

// Snapshot is a consistent view of the state that remembers what was read from it.
type Snapshot interface {
	// Index returns the Raft index of the latest change to what was read.
	Index() uint64
	// WaitPast returns when something that was read has changed and the state has passed an index, or ctx has ended.
	WaitPast(ctx context.Context, index uint64) error
}

// HandleQuery adds a read that can block: given ?index, it answers once its
// result is newer than that, or when ?wait has passed. The handler may run
// several times, each time on a new snapshot from open. One that sets
// [Request.Index] knows better than the snapshot how old its result is.
func HandleQuery[S Snapshot, Out any](m *Mux, pattern string, need acl.Capability, open func() S, handler func(*Request, S) (Out, error), options ...Option) {
	HandleRaw(m, pattern, need, func(w http.ResponseWriter, r *Request) error {
		known, err := r.Uint("index")
		if err != nil {
			return err
		}
		wait, err := param(r, "wait", DefaultWait, "a duration such as 30s", time.ParseDuration)
		if err != nil {
			return err
		}
		ctx := r.Context()
		if known > 0 {
			// Jitter keeps callers that began together from returning together.
			wait = min(max(wait, 0), MaxWait)
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, wait+rand.N(wait/16+1))
			defer cancel()
		}
		for {
			snapshot := open()
			r.Index = 0
			out, err := handler(r, snapshot)
			if r.Index == 0 {
				r.Index = snapshot.Index()
			}
			// That an object is missing is an answer too, which may be waited out.
			answered := err == nil || m.status(err) == http.StatusNotFound
			if answered && known > 0 && r.Index <= known && ctx.Err() == nil {
				_ = snapshot.WaitPast(ctx, known) // when time is up, the next round answers
				// A token that was revoked meanwhile must not see what came after.
				if err := m.authorize(r); err != nil {
					return err
				}
				continue
			}
			if err != nil {
				if answered {
					r.setIndex(w.Header())
				}
				return err
			}
			return r.Reply(w, http.StatusOK, out)
		}
	}, append(options, listedIf[Out], func(r *Route) { r.Blocking = true })...)
}
