package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const defaultSnapshotBytes = 64 << 20

func (c *Cluster) raftConfig() *raft.Config {
	conf := raft.DefaultConfig()
	conf.LocalID, conf.Logger = c.id, c.log.Named("raft")
	timeout := cmp.Or(c.cfg.ElectionTimeout, time.Second)
	conf.HeartbeatTimeout, conf.ElectionTimeout, conf.LeaderLeaseTimeout = timeout, timeout, timeout*9/10
	// Writes that arrive during one sync share the next.
	conf.BatchApplyCh, conf.MaxAppendEntries = true, 128
	// No commit waits for this. It is how late an idle follower hears of one.
	conf.CommitTimeout = 15 * time.Millisecond
	conf.SnapshotInterval = cmp.Or(c.cfg.SnapshotInterval, conf.SnapshotInterval)
	conf.SnapshotThreshold = cmp.Or(c.cfg.SnapshotThreshold, conf.SnapshotThreshold)
	conf.TrailingLogs = cmp.Or(c.cfg.TrailingLogs, conf.TrailingLogs)
	conf.ShutdownOnRemove = false
	conf.NoSnapshotRestoreOnStart = true // storage.load has done it
	return conf
}

func (c *Cluster) startRaft() error {
	conf, s := c.raftConfig(), c.storage
	book := &addressBook{cluster: c, started: make(chan struct{})}
	network := plainPeers{raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:                  c.port.Raft(),
		ServerAddressProvider:   book,
		Logger:                  c.log.Named("raft"),
		MaxPool:                 3,
		Timeout:                 10 * time.Second,
		MsgpackUseNewTimeFormat: true,
	})}
	c.closers = append(c.closers, network)

	recording := recordingFSM{c.store, c.History}
	if err := s.load(recording); err != nil {
		return err
	}
	if err := c.checkHistory(); err != nil {
		return err
	}
	if err := c.recoverPeers(conf, network); err != nil {
		return err
	}
	if c.cfg.BootstrapExpect == 1 {
		alone := raft.Configuration{Servers: []raft.Server{{ID: c.id, Address: network.LocalAddr()}}}
		err := raft.BootstrapCluster(conf, s.logs, s.stable, s.snapshots, network, alone)
		if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
			return err
		}
	}
	c.fsm = &meteredFSM{recordingFSM: recording, full: make(chan struct{}, 1)}
	c.fsm.limit.Store(c.snapshotLimit())
	var err error
	if c.raft, err = raft.NewRaft(conf, c.fsm, s.logs, s.stable, outgoingSnapshots{s.snapshots, c.History}, network); err != nil {
		return err
	}
	close(book.started)
	if !c.soleVoter() {
		return nil
	}
	// There is no leader to wait for, and shortening the wait makes Raft look at once.
	hurried := c.raft.ReloadableConfig()
	hurried.HeartbeatTimeout--
	return c.raft.ReloadConfig(hurried)
}

// recoverPeers replaces the Raft configuration with an operator's peers.json, if there is one.
func (c *Cluster) recoverPeers(conf *raft.Config, network raft.Transport) error {
	if c.cfg.InMemory {
		return nil
	}
	path, s := filepath.Join(c.cfg.Dir, "raft", "peers.json"), c.storage
	peers, err := raft.ReadConfigJSON(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && !hasServer(peers.Servers, c.id) {
		err = fmt.Errorf("it does not list this server, whose ID is %s", c.id)
	}
	if err == nil {
		replayed := state.New()
		c.History.Follow(replayed)
		err = raft.RecoverCluster(conf, recordingFSM{replayed, c.History}, s.logs, s.stable, s.snapshots, network, peers)
		c.History.Follow(c.store)
	}
	if err == nil {
		err = s.load(recordingFSM{c.store, c.History}) // the log has become a snapshot
	}
	if err != nil {
		return fmt.Errorf("recovering from %s: %w", path, err)
	}
	c.log.Warn("replaced the Raft configuration with peers.json", "servers", len(peers.Servers))
	return os.Remove(path)
}

// raftServers returns the latest Raft configuration. It is read from memory, and cannot fail.
func (c *Cluster) raftServers() []raft.Server {
	return c.raft.GetConfiguration().Configuration().Servers
}

func hasServer(servers []raft.Server, id raft.ServerID) bool {
	return slices.ContainsFunc(servers, func(s raft.Server) bool { return s.ID == id })
}

func (c *Cluster) soleVoter() bool {
	sole := false
	for _, s := range c.raftServers() {
		if s.Suffrage == raft.Voter {
			if sole = s.ID == c.id; !sole {
				break
			}
		}
	}
	return sole
}

// addressBook prefers gossip's address for a server to the one in the log, so
// that servers which have all moved still find each other.
type addressBook struct {
	cluster *Cluster
	started chan struct{} // closed once cluster.raft is set
}

func (b *addressBook) ServerAddr(id raft.ServerID) (raft.ServerAddress, error) {
	<-b.started
	if s, ok := b.cluster.server(id); ok {
		return transport.RaftTarget(id, s.addr), nil
	}
	for _, s := range b.cluster.raftServers() {
		if s.ID == id {
			return transport.RaftTarget(id, string(s.Address)), nil
		}
	}
	return "", fmt.Errorf("server %s is unknown", id)
}

// plainPeers keeps what the address book adds for dialing out of messages and snapshots.
type plainPeers struct{ *raft.NetworkTransport }

func (plainPeers) EncodePeer(_ raft.ServerID, addr raft.ServerAddress) []byte { return []byte(addr) }

// meteredFSM counts the bytes that a restart would have to replay.
type meteredFSM struct {
	recordingFSM
	bytes, limit atomic.Int64
	full         chan struct{}
}

func (m *meteredFSM) ApplyBatch(logs []*raft.Log) []any {
	size := 0
	for _, entry := range logs {
		size += len(entry.Data)
	}
	if m.bytes.Add(int64(size)) >= m.limit.Load() {
		select {
		case m.full <- struct{}{}:
		default:
		}
	}
	return m.Store.ApplyBatch(logs)
}

func (m *meteredFSM) Snapshot() (raft.FSMSnapshot, error) {
	m.bytes.Store(0)
	return m.recordingFSM.Snapshot()
}

// snapshotLimit grows with the state, so that snapshots never write more than the log does.
func (c *Cluster) snapshotLimit() int64 {
	limit := cmp.Or(c.cfg.SnapshotBytes, defaultSnapshotBytes)
	if taken, err := c.storage.snapshots.List(); err == nil && len(taken) > 0 {
		return max(limit, taken[0].Size)
	}
	return limit
}

// snapshotBySize adds to Raft's own rule, which counts entries however large they are.
func (c *Cluster) snapshotBySize(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.fsm.full:
		}
		if c.fsm.bytes.Load() >= c.fsm.limit.Load() {
			_ = c.raft.Snapshot().Error() // Raft logs a failure, and the log is still whole
			c.fsm.limit.Store(c.snapshotLimit())
		}
	}
}
