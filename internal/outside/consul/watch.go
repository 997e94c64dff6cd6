package consul

import (
	"bytes"
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/caravan-scheduler/nomad/internal/pace"
)

// A Consul agent takes 200 connections from one address, some releases only 100, and each blocking
// query holds one. So a node makes each query once for all who follow it, and polls those for which
// it has no connection to spare. Registering services always has the rest of maxConnections.
const (
	maxConnections = 96
	maxBlocking    = 64
	maxBrief       = 8

	pollEvery = 5 * time.Second
	// maxPollsPerSecond stretches pollEvery on a node that polls more than 500 queries.
	maxPollsPerSecond = 100
	// blockFor bounds a blocking query. Consul adds up to a sixteenth to it.
	blockFor = time.Minute
	// refreshEvery bounds how often a blocking query is made, however fast its result changes.
	refreshEvery = 100 * time.Millisecond
)

// Query is a read of Consul whose result can be followed.
type Query struct {
	// Key is the same for queries that have the same result, and for no others.
	Key     string
	Options api.QueryOptions
	// Run returns a value that JSON keeps whole. A route that cannot block reports an index of 0.
	Run func(*api.QueryOptions) (any, *api.QueryMeta, error)
}

// result is one answer to a query. It is kept encoded, so that each follower gets a value of its own.
type result struct {
	value           []byte
	index           uint64
	asked, answered time.Time
}

// watches holds the queries that are being followed.
type watches struct {
	blocking, brief *semaphore.Weighted
	polls           *rate.Limiter

	mu    sync.Mutex // also guards each watch's fields
	byKey map[string]*watch
}

func newWatches() *watches {
	return &watches{
		blocking: semaphore.NewWeighted(maxBlocking), brief: semaphore.NewWeighted(maxBrief),
		polls: rate.NewLimiter(maxPollsPerSecond, 1), byKey: map[string]*watch{},
	}
}

// watch repeats one query for as long as it has followers.
type watch struct {
	followers int
	stop      context.CancelFunc
	latest    result
	// renewed is closed, and replaced, with each new result.
	renewed chan struct{}
}

// Follower is one reader of a query. One goroutine at a time may use it.
type Follower struct {
	client *Client
	query  Query
	watch  *watch
	last   result
}

// Follow returns a follower that has asked nothing yet.
func (c *Client) Follow(query Query) *Follower { return &Follower{client: c, query: query} }

// Next decodes the query's result into a value. After the first success it waits for another
// result, through any outage, and the query is followed until the ctx of that first call ends.
func (f *Follower) Next(ctx context.Context, into any) (err error) {
	if f.watch == nil {
		// A task must start with what Consul has now, and a polled result may be seconds old.
		if f.last, err = f.client.ask(ctx, f.query, 0); err != nil {
			return err
		}
		f.watch = f.client.join(ctx, f.query, f.last)
		return json.Unmarshal(f.last.value, into)
	}
	for all := f.client.watches; ; {
		all.mu.Lock()
		latest, renewed := f.watch.latest, f.watch.renewed
		all.mu.Unlock()
		// The index alone will not do, since a Consul that has been restored counts anew.
		isNewer := latest.index > f.last.index || latest.asked.After(f.last.answered)
		if isNewer && !bytes.Equal(latest.value, f.last.value) {
			f.last = latest
			return json.Unmarshal(latest.value, into)
		}
		select {
		case <-renewed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// join adds a follower to the query's watch until ctx ends. The first one starts it, and the last ends it.
func (c *Client) join(ctx context.Context, query Query, first result) *watch {
	all := c.watches
	all.mu.Lock()
	defer all.mu.Unlock()
	w := all.byKey[query.Key]
	if w == nil {
		shared, stop := context.WithCancel(context.WithoutCancel(ctx))
		w = &watch{stop: stop, latest: first, renewed: make(chan struct{})}
		all.byKey[query.Key] = w
		go c.repeat(shared, query, w, first.index)
	}
	w.followers++
	context.AfterFunc(ctx, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		w.followers--
		if w.followers == 0 {
			w.stop()
			delete(all.byKey, query.Key)
		}
	})
	return w
}

// repeat blocks on the query from when a connection is free for that, and polls it until then.
func (c *Client) repeat(ctx context.Context, query Query, w *watch, index uint64) {
	all := c.watches
	var mayBlock bool
	var retry pace.Backoff
	for ctx.Err() == nil {
		if !mayBlock && index > 0 && all.blocking.TryAcquire(1) {
			mayBlock = true
			defer all.blocking.Release(1)
		}
		if mayBlock {
			pace.Sleep(ctx, refreshEvery)
		} else {
			index = 0
			pace.Sleep(ctx, pollEvery)
			_ = all.polls.Wait(ctx) // it fails only with ctx, as the query then does
		}
		next, err := c.ask(ctx, query, index)
		if err != nil {
			index = 0
			retry.Wait(ctx)
			continue
		}
		retry.Reset()
		if next.index < index { // a restored Consul would not wake a query that is ahead of it
			index = 0
		} else if mayBlock {
			index = max(next.index, 1) // 0 would not block
		} else {
			index = next.index
		}
		all.mu.Lock()
		w.latest = next
		close(w.renewed)
		w.renewed = make(chan struct{})
		all.mu.Unlock()
	}
}

// ask makes a query once. With an index it blocks, and the caller must have a connection for that.
func (c *Client) ask(ctx context.Context, query Query, index uint64) (result, error) {
	options, timeout := query.Options, c.Timeout
	if index > 0 {
		options.WaitIndex, options.WaitTime = index, blockFor
		timeout += blockFor + blockFor/16
	} else {
		if err := c.watches.brief.Acquire(ctx, 1); err != nil {
			return result{}, err
		}
		defer c.watches.brief.Release(1)
		timeout = max(timeout, blockFor) // a large tree takes its time
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	asked := time.Now()
	value, meta, err := query.Run(options.WithContext(ctx))
	if err != nil {
		return result{}, err
	}
	encoded, err := json.Marshal(value)
	return result{encoded, meta.LastIndex, asked, time.Now()}, err
}
