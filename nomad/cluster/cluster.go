// Package cluster makes servers one replicated whole: Raft for the log, Serf for
// membership and regions, autopilot for promotion and dead servers, and the
// routing of a request to the server that can answer it.
//
// Invariants:
//   - A commit returns only after a quorum has synced the entry to disk.
//   - A server leads only after it has applied all that earlier leaders committed.
//   - Every attempt at one request commits under the same request ID.
//   - A new log format is first written when no server of an older release can lead.
//   - Servers are told apart by ID. An address says only where to look for one.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	autopilot "github.com/hashicorp/raft-autopilot"
	"github.com/hashicorp/serf/serf"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/outside/autojoin"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	usage "github.com/caravan-scheduler/nomad/nomad/history"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Config describes one server's place in its cluster. Zero values mean defaults.
type Config struct {
	Name, Region, Datacenter string
	// Dir holds the log, snapshots and gossip state. With InMemory, nothing is written there.
	Dir      string
	InMemory bool

	// RPC is the open RPC port, which the cluster closes.
	RPC                 net.Listener
	RPCAdvertise        string
	RPCHandshakeTimeout time.Duration
	TLS                 *transport.TLS

	GossipBind, GossipAdvertise netip.AddrPort
	// GossipKey is base64. It only seeds the keyring, which is kept in Dir.
	GossipKey        string
	RejoinAfterLeave bool
	// ProbeInterval paces gossip's checks. A silent server has failed after about eight.
	ProbeInterval time.Duration

	// BootstrapExpect is how many servers found a new region. With zero, the
	// server waits to be added to one that exists.
	BootstrapExpect int
	// RetryJoin lists gossip addresses, and queries for them, to try every RetryInterval
	// until one answers. After RetryMax failures, if that is set, the server gives up.
	RetryJoin     autojoin.List
	RetryInterval time.Duration
	RetryMax      int

	// ElectionTimeout is how long a silent leader is waited for.
	ElectionTimeout time.Duration
	// A snapshot is taken if, at a SnapshotInterval, SnapshotThreshold entries
	// have come since the last, or as soon as SnapshotBytes of them have.
	SnapshotInterval  time.Duration
	SnapshotThreshold uint64
	SnapshotBytes     int64
	TrailingLogs      uint64
	// UsageRetention is how long the history keeps a record.
	UsageRetention time.Duration
	// Autopilot applies until an operator stores a configuration.
	Autopilot model.AutopilotConfig

	Logger hclog.Logger
}

// Hooks is what the rest of the server does for the cluster.
type Hooks struct {
	// Handler answers nodes and other servers. Paths under /cluster/ reach it
	// only from servers.
	Handler http.Handler
	// Lead does the leader's work until ctx ends. It is started anew after a restore.
	Lead func(ctx context.Context)
}

// Cluster is this server's view of, and voice in, its region and the others.
type Cluster struct {
	// History has the usage records. It follows the store.
	History *usage.History

	cfg   Config
	id    raft.ServerID
	log   hclog.Logger
	store *state.Store

	port  *transport.Port
	peers *transport.Peers

	raft      *raft.Raft
	storage   *storage
	fsm       *meteredFSM
	autopilot *autopilot.Autopilot

	serf    *serf.Serf
	gossip  chan serf.Event
	servers atomic.Pointer[[]server]
	reading sync.Mutex    // keeps an older reading of the members from replacing a newer
	joining chan struct{} // full during a join or a leave

	// term is the Raft term in which this server has passed its barrier, or zero.
	term      atomic.Uint64
	readIndex readIndexCheck
	lastLed   atomic.Pointer[time.Time]
	// interludes are run with the leader's work stopped.
	interludes chan func()

	leaderChanged  signal
	membersChanged signal

	// open is read-locked around calls into Raft, whose shutdown strands those in flight.
	open    sync.RWMutex
	closed  bool
	closers []io.Closer
}

// New opens the log, restores store from the latest snapshot, and binds the
// gossip port. [Cluster.Run] or [Cluster.Close] releases them.
func New(cfg Config, store *state.Store) (_ *Cluster, err error) {
	c := &Cluster{
		cfg:        cfg,
		log:        cfg.Logger,
		store:      store,
		peers:      transport.NewPeers(cfg.TLS),
		joining:    make(chan struct{}, 1),
		interludes: make(chan func()),
		closers:    []io.Closer{cfg.RPC},
	}
	c.servers.Store(new([]server))
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	if c.storage, err = openStorage(cfg); err != nil {
		return nil, err
	}
	c.id, c.closers = c.storage.id, append(c.closers, c.storage)
	if c.History, err = openHistory(cfg, store); err != nil {
		return nil, err
	}
	c.closers = append(c.closers, c.History)
	c.port = transport.NewPort(transport.PortConfig{
		Listener:         cfg.RPC,
		Advertise:        cfg.RPCAdvertise,
		ServerID:         string(c.id),
		TLS:              cfg.TLS,
		HandshakeTimeout: cfg.RPCHandshakeTimeout,
		Logger:           c.log.Named("rpc"),
	})
	if err := c.startRaft(); err != nil {
		return nil, fmt.Errorf("starting Raft: %w", err)
	}
	if err := c.startGossip(); err != nil {
		return nil, fmt.Errorf("starting gossip: %w", err)
	}
	c.autopilot = newAutopilot(c)
	return c, nil
}

// Run takes part in the cluster until ctx ends, or until joining has failed for good.
func (c *Cluster) Run(ctx context.Context, hooks Hooks) error {
	// Leadership is handed over through the port, which therefore closes last.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	var port, loops sync.WaitGroup
	port.Go(func() { c.port.Serve(serving, c.peerHandler(hooks.Handler)) })
	port.Go(func() { c.watchGossip(serving) })
	port.Go(func() { c.watchLeader(serving) })

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	loops.Go(func() { c.followLeadership(ctx, hooks.Lead) })
	loops.Go(func() { c.bootstrap(ctx) })
	loops.Go(func() { c.snapshotBySize(ctx) })
	loops.Go(func() {
		c.History.Run(ctx, cmp.Or(c.cfg.UsageRetention, usage.DefaultRetention), c.log.Named("history"))
	})
	loops.Go(func() {
		if err := c.retryJoin(ctx); err != nil {
			fail(err)
		}
	})
	loops.Wait()

	c.handOver()
	stopServing()
	port.Wait()
	c.Close()
	if err := context.Cause(ctx); errors.Is(err, errJoinFailed) {
		return err
	}
	return nil
}

// Close releases a cluster that is not going to be run.
func (c *Cluster) Close() {
	c.open.Lock()
	c.closed = true
	c.open.Unlock()
	c.peers.Close()
	var err error
	if c.serf != nil {
		err = c.serf.Shutdown()
	}
	if c.raft != nil {
		err = errors.Join(err, c.raft.Shutdown().Error())
	}
	for _, closer := range c.closers {
		if failure := closer.Close(); !errors.Is(failure, net.ErrClosed) {
			err = errors.Join(err, failure)
		}
	}
	if err != nil {
		c.log.Error("unclean shutdown", "error", err)
	}
}

// Region returns the name of this server's region.
func (c *Cluster) Region() string { return c.cfg.Region }

// signal wakes all who wait for the next change of something.
type signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// wait returns a channel that the next raise closes.
func (s *signal) wait() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// pause waits for d, or less if wake is closed. It reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
