package dispatch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const (
	// A worker is asked again soon while there is news, and ever more slowly while
	// there is none. One that has no job of ours is asked only to find orphans.
	fastPoll = 10 * time.Millisecond
	slowPoll = 500 * time.Millisecond
	idlePoll = 30 * time.Second
	// regionsEvery is how soon a region that has joined, or come back, is noticed.
	regionsEvery = 5 * time.Second
	// exchangeTimeout is how long a silent worker takes to count as out of reach.
	exchangeTimeout = 5 * time.Second
	// restPerWork keeps a manager of very many jobs from spending its time on steps.
	restPerWork = 4
	// changesPerCommand keeps Raft entries small.
	changesPerCommand = 512
)

// Cluster is what a manager needs of the servers.
type Cluster interface {
	Commit(context.Context, state.Command) (state.Result, error)
	VerifyLeader(context.Context) error
	Region() string
	// Regions returns those that have a live server.
	Regions() []string
	RegionTransport(region string) http.RoundTripper
}

// manager drives [Decide] for one term.
type manager struct {
	Cluster
	log hclog.Logger

	views     map[string]*View
	polls     map[string]*poll
	exchanges sync.WaitGroup
	// answered brings the outcomes of exchanges, to be noted by the loop.
	answered chan func()
}

// poll paces the exchanges with one worker.
type poll struct {
	busy  bool
	last  time.Time
	pause time.Duration
}

// Manage dispatches this region's jobs until ctx, a term as leader, ends.
func Manage(ctx context.Context, store *state.Store, cluster Cluster, log hclog.Logger) {
	m := &manager{Cluster: cluster, log: log, views: map[string]*View{}, polls: map[string]*poll{}, answered: make(chan func())}
	defer m.exchanges.Wait()
	for {
		batch, began := store.Subscribe(), time.Now()
		decision := Decide(batch.Tx, m.views, began)
		rest := max(fastPoll, restPerWork*time.Since(began))
		next, err := m.act(ctx, decision)
		if err != nil && ctx.Err() == nil {
			log.Warn("a step failed and will be repeated", "error", err)
			rest = slowPoll
		}
		// The feed is not held during the rest, only the signal that it has moved.
		changed := batch.Followed()
		if !pace.Sleep(ctx, rest) {
			return
		}
		select {
		case note := <-m.answered:
			note()
		case <-changed:
		case <-time.After(next - rest):
		case <-ctx.Done():
			return
		}
		m.noteAnswers()
	}
}

func (m *manager) noteAnswers() {
	for {
		select {
		case note := <-m.answered:
			note()
		default:
			return
		}
	}
}

// act begins the exchanges that are due and commits the changes. It returns how
// soon the next exchange is due.
func (m *manager) act(ctx context.Context, d Decision) (next time.Duration, err error) {
	regions := slices.DeleteFunc(m.Regions(), func(region string) bool { return region == m.Region() })
	regions = slices.Concat(regions, slices.Collect(maps.Keys(d.Orders)), slices.Collect(maps.Keys(m.polls)))
	next, verify := regionsEvery, sync.OnceValue(func() error { return m.VerifyLeader(ctx) })
	for _, region := range regions {
		if m.polls[region] == nil {
			m.polls[region], m.views[region] = &poll{}, &View{}
		}
		p, pause := m.polls[region], idlePoll
		orders, inUse := d.Orders[region]
		if view := m.views[region]; inUse || view.Len() > 0 || view.reports == nil {
			pause = p.pause
		}
		if wait := pause - time.Since(p.last); p.busy {
			continue
		} else if wait > 0 && len(orders) == 0 {
			next = min(next, wait)
			continue
		}
		// A deposed leader would take its successor's jobs for orphans.
		if len(orders) > 0 && verify() != nil {
			return next, verify()
		}
		if err := m.begin(ctx, region, orders); err != nil {
			return next, err
		}
	}
	for changes := range slices.Chunk(d.Changes, changesPerCommand) {
		if _, err := m.Commit(ctx, state.RecordRemoteRuns{Changes: changes}); err != nil {
			return next, err
		}
	}
	return next, nil
}

func (m *manager) begin(ctx context.Context, region string, orders []state.Order) error {
	p, view := m.polls[region], m.views[region]
	request, err := view.Request(m.Region(), orders, time.Now())
	if err != nil {
		return err
	}
	p.busy = true
	m.exchanges.Go(func() {
		reply, err := exchange(ctx, m.RegionTransport(region), request)
		note := func() {
			if err != nil && view.failure == "" && view.Len() > 0 {
				m.log.Warn("a worker region is out of reach", "region", region, "error", err)
			}
			p.busy, p.last, p.pause = false, time.Now(), min(max(2*p.pause, fastPoll), slowPoll)
			view.Take(request, reply, err, p.last)
			if err == nil && len(request.Orders)+len(reply.Reports) > 0 {
				p.pause = fastPoll
			}
		}
		select {
		case m.answered <- note:
		case <-ctx.Done():
		}
	})
	return nil
}

func exchange(ctx context.Context, worker http.RoundTripper, request *Request) (*Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, "http://server"+Path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := worker.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(resp.Body); err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %d: %.200s", resp.StatusCode, bytes.TrimSpace(body))
	}
	reply := new(Reply)
	return reply, json.Unmarshal(body, reply)
}
