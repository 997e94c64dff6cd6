package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// ErrNotLeader is the error of a call that only the leader can make. A commit
// that fails with it may still have been applied.
var ErrNotLeader = errors.New("this server is not the leader")

// IsLeader reports whether this server leads, as far as it knows.
func (c *Cluster) IsLeader() bool {
	return c.raft.State() == raft.Leader && c.term.Load() == c.raft.CurrentTerm()
}

// LeaderAddr returns the leader's RPC address, or "" if there is none.
func (c *Cluster) LeaderAddr() string {
	addr, _ := c.raft.LeaderWithID()
	return string(addr)
}

// KnownLeader reports whether this server is in touch with a leader.
func (c *Cluster) KnownLeader() bool { return c.LeaderAddr() != "" }

// LastContact returns how stale this server's state may be.
func (c *Cluster) LastContact() time.Duration {
	if at := c.raft.LastContact(); c.raft.State() != raft.Leader && !at.IsZero() {
		return time.Since(at)
	}
	return 0
}

// LastLed returns when this server last lost a leader, which may have been itself. It is zero if it has had none before.
func (c *Cluster) LastLed() time.Time { return model.Value(c.lastLed.Load()) }

// Commit writes cmd to the log, and returns once this server has applied it. The
// error is the Result's, or says why there is none.
func (c *Cluster) Commit(ctx context.Context, cmd state.Command) (state.Result, error) {
	entry := state.NewEntry(cmd)
	entry.Origin = state.OriginOf(ctx)
	if try, ok := ctx.Value(attemptKey{}).(*attempt); ok {
		entry.Seed = try.commitID(cmd)
	}
	data, err := state.Encode(entry)
	if err != nil {
		return state.Result{}, err
	}
	var future raft.ApplyFuture
	if err := c.asLeader(ctx, func() error {
		future = c.raft.Apply(data, 0)
		return future.Error()
	}); err != nil {
		return state.Result{}, err
	}
	result := future.Response().(state.Result)
	return result, result.Err
}

// VerifyLeader makes sure that a read from now on misses no acknowledged write.
func (c *Cluster) VerifyLeader(ctx context.Context) error {
	if c.IsLeader() && c.soleVoter() {
		return nil
	}
	changed := c.leaderChanged.wait()
	return c.asLeader(ctx, func() error {
		return c.readIndex.confirm(ctx, termReply{c.id, c.term.Load()}, c.raftServers(), c.termOf, changed)
	})
}

// asLeader makes a call into Raft. If it fails for want of leadership, the
// request that ctx belongs to is marked for another attempt.
func (c *Cluster) asLeader(ctx context.Context, call func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := raft.ErrNotLeader
	c.open.RLock()
	if !c.closed && c.IsLeader() {
		err = call()
	}
	c.open.RUnlock()
	if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipLost) ||
		errors.Is(err, raft.ErrLeadershipTransferInProgress) || errors.Is(err, raft.ErrAbortedByRestore) {
		if try, ok := ctx.Value(attemptKey{}).(*attempt); ok {
			try.deposed.Store(true)
		}
		return ErrNotLeader
	}
	return err
}

// watchLeader wakes the requests that wait for a leader, or on a former one.
func (c *Cluster) watchLeader(ctx context.Context) {
	changes := make(chan raft.Observation, 1)
	observer := raft.NewObserver(changes, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	})
	known := c.KnownLeader()
	c.raft.RegisterObserver(observer)
	defer c.raft.DeregisterObserver(observer)
	for {
		select {
		case <-changes:
			if known {
				c.lastLed.Store(new(time.Now()))
			}
			known = c.KnownLeader()
			c.leaderChanged.raise()
		case <-ctx.Done():
			return
		}
	}
}

// followLeadership runs the leader's work whenever this server is the leader.
func (c *Cluster) followLeadership(ctx context.Context, work func(context.Context)) {
	stop := func() {}
	for {
		select {
		case <-ctx.Done():
			stop()
			return
		case <-c.raft.LeaderCh(): // it drops stale news, so a term may have ended unseen
			stop()
		case interlude := <-c.interludes:
			stop()
			interlude()
		}
		term, cancel := context.WithCancel(ctx)
		var wg sync.WaitGroup
		wg.Go(func() { c.lead(term, work) })
		stop = func() {
			cancel()
			wg.Wait()
		}
	}
}

func (c *Cluster) lead(ctx context.Context, work func(context.Context)) {
	term := c.raft.CurrentTerm()
	for c.raft.Barrier(0).Error() != nil {
		if c.raft.State() != raft.Leader || !pause(ctx, retryInterval, nil) {
			return
		}
	}
	if !c.beginFormat(ctx) {
		return
	}
	c.term.Store(term)
	c.leaderChanged.raise()
	c.log.Info("this server is the leader", "term", term)
	var wg sync.WaitGroup
	wg.Go(func() { work(ctx) })
	wg.Go(func() { c.tendServers(ctx) })
	<-ctx.Done()
	c.term.Store(0)
	wg.Wait()
	c.log.Info("this server has stopped leading", "term", term)
}

// handOver spares the others the wait for an election when the leader stops.
func (c *Cluster) handOver() {
	if c.raft.State() != raft.Leader || c.soleVoter() {
		return
	}
	if err := c.raft.LeadershipTransfer().Error(); err != nil {
		c.log.Warn("could not hand leadership over", "error", err)
	}
}
