package template

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// refreshEvery bounds how often one input is read, however fast it changes.
const refreshEvery = 100 * time.Millisecond

// maxInputs bounds the blocking reads that one task keeps open.
const maxInputs = 4096

// inputs watches what a task's templates have read from the servers, Consul and Vault.
type inputs struct {
	set *Set
	// moved is signalled when a watched value has changed.
	moved   chan struct{}
	watches map[string]*watch
	running sync.WaitGroup
	// epoch moves forward by the time that renderings spend waiting for a first value.
	epoch time.Time
}

type watch struct {
	kind   string
	latest atomic.Pointer[reading]
	stop   context.CancelFunc
}

// reading is a value, or the servers' refusal to give it.
type reading struct {
	value any
	index uint64
	err   error
	at    time.Time
}

// fetch makes one blocking read.
type fetch func(context.Context, *nodeproto.TaskQuery) (value any, index uint64, err error)

// missingError names something that a template needs and that does not exist yet.
type missingError string

func (e missingError) Error() string { return string(e) + " does not exist" }

func newInputs(s *Set) *inputs {
	return &inputs{set: s, moved: make(chan struct{}, 1), watches: map[string]*watch{}, epoch: time.Now()}
}

// busy is a clock that stands still while a rendering waits for an input.
func (in *inputs) busy() time.Duration { return time.Since(in.epoch) }

// prune stops watching what the latest rendering of none of these files has read.
func (in *inputs) prune(files []*file) {
	used := map[*watch]bool{}
	for _, f := range files {
		for w := range f.read.watched {
			used[w] = true
		}
	}
	for key, w := range in.watches {
		if !used[w] {
			w.stop()
			delete(in.watches, key)
		}
	}
}

func (in *inputs) close() {
	in.prune(nil)
	in.running.Wait()
}

// read returns the value of an input, which stays the same throughout one rendering.
// The first read waits for the servers.
func (p *pass) read(kind, namespace, name string, f fetch) (any, error) {
	in, key := p.inputs, fmt.Sprintf("%s %q in %q", kind, name, namespace)
	if in.watches[key] == nil {
		if len(in.watches) >= maxInputs {
			return nil, fmt.Errorf("a task's templates watch at most %d things", maxInputs)
		}
		query := nodeproto.TaskQuery{AllocID: in.set.AllocID, Task: in.set.Task, Namespace: namespace, Name: name}
		in.watches[key] = in.watch(p.ctx, kind, query, f)
	}
	w := in.watches[key]
	if p.reads.watched[w] == nil {
		p.reads.watched[w] = w.latest.Load()
	}
	seen := p.reads.watched[w]
	if seen.err != nil {
		return nil, fmt.Errorf("reading %s: %w", key, seen.err)
	}
	return seen.value, nil
}

func (in *inputs) watch(ctx context.Context, kind string, query nodeproto.TaskQuery, f fetch) *watch {
	w := &watch{kind: kind}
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
				pace.Wake(in.moved)
			}
		}
	})
	return w
}

// readOnce retries until the servers answer or refuse.
func readOnce(ctx context.Context, f fetch, query nodeproto.TaskQuery) *reading {
	for retry := new(pace.Backoff); ; {
		value, index, err := f(ctx, &query)
		if err == nil || nodeproto.Refused(err) || !retry.Wait(ctx) {
			return &reading{value, index, err, time.Now()}
		}
	}
}
