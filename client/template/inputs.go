package template

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caravan-scheduler/nomad/internal/nodeproto"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

// refreshEvery bounds how often one input is read, however fast it changes.
const refreshEvery = 100 * time.Millisecond

// maxInputs bounds the blocking reads that one task keeps open.
const maxInputs = 4096

// inputs watches what the latest pass has read from the servers.
type inputs struct {
	set *Set
	// moved is signalled when a watched value has changed.
	moved         chan struct{}
	variableMoved atomic.Bool
	watches       map[string]*watch
	running       sync.WaitGroup
	// epoch moves forward by the time that passes spend waiting for a first value.
	epoch time.Time
}

type watch struct {
	latest atomic.Pointer[reading]
	used   bool
	stop   context.CancelFunc
}

// reading is a value, or the servers' refusal to give it.
type reading struct {
	value any
	index uint64
	err   error
}

// fetch makes one blocking read.
type fetch func(context.Context, *nodeproto.TaskQuery) (value any, index uint64, err error)

// missingError names something that a template needs and that does not exist yet.
type missingError string

func (e missingError) Error() string { return string(e) + " does not exist" }

func newInputs(s *Set) *inputs {
	return &inputs{set: s, moved: make(chan struct{}, 1), watches: map[string]*watch{}, epoch: time.Now()}
}

// busy is a clock that stands still while a pass waits for an input.
func (in *inputs) busy() time.Duration { return time.Since(in.epoch) }

// begin starts a pass, and reports whether a variable has changed since the last.
func (in *inputs) begin() bool {
	for _, w := range in.watches {
		w.used = false
	}
	return in.variableMoved.Swap(false)
}

// prune stops watching what the pass did not read.
func (in *inputs) prune() {
	for key, w := range in.watches {
		if !w.used {
			w.stop()
			delete(in.watches, key)
		}
	}
}

func (in *inputs) close() {
	in.begin()
	in.prune()
	in.running.Wait()
}

// read returns the latest value of an input. The first read waits for the servers.
func (in *inputs) read(ctx context.Context, kind, namespace, name string, f fetch) (any, error) {
	key := fmt.Sprintf("%s %q in %q", kind, name, namespace)
	w := in.watches[key]
	if w == nil && len(in.watches) >= maxInputs {
		return nil, fmt.Errorf("a task's templates watch at most %d things", maxInputs)
	}
	if w == nil {
		query := nodeproto.TaskQuery{AllocID: in.set.AllocID, Task: in.set.Task, Namespace: namespace, Name: name}
		w = new(watch)
		in.watches[key] = w
		ctx, w.stop = context.WithCancel(ctx)
		asked := time.Now()
		w.latest.Store(readOnce(ctx, f, query))
		in.epoch = in.epoch.Add(time.Since(asked))
		in.running.Go(func() {
			for last := w.latest.Load(); last.err == nil && pace.Sleep(ctx, refreshEvery); {
				query.Index = max(last.index, 1)
				// A server that lags must not bring back an older value.
				if next := readOnce(ctx, f, query); ctx.Err() == nil && (next.err != nil || next.index > last.index) {
					last = next
					w.latest.Store(next)
					if kind != kindServices {
						in.variableMoved.Store(true)
					}
					pace.Wake(in.moved)
				}
			}
		})
	}
	w.used = true
	latest := w.latest.Load()
	if latest.err != nil {
		return nil, fmt.Errorf("reading %s: %w", key, latest.err)
	}
	return latest.value, nil
}

// readOnce retries until the servers answer or refuse.
func readOnce(ctx context.Context, f fetch, query nodeproto.TaskQuery) *reading {
	for retry := new(pace.Backoff); ; {
		value, index, err := f(ctx, &query)
		if err == nil || nodeproto.Refused(err) || !retry.Wait(ctx) {
			return &reading{value, index, err}
		}
	}
}
