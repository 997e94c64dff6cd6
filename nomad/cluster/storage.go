package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/caravan-scheduler/nomad/internal/machine/boltfile"
)

const (
	logFileName   = "raft.db"
	keptSnapshots = 2
	// cachedEntries spares replication the reading back of what was just written.
	cachedEntries = 256
)

// storage is where Raft keeps what must outlast the process.
type storage struct {
	dir       string // empty in memory
	id        raft.ServerID
	logs      raft.LogStore
	stable    raft.StableStore
	snapshots raft.SnapshotStore
	io.Closer
}

func openStorage(cfg Config) (*storage, error) {
	if cfg.InMemory {
		memory := raft.NewInmemStore()
		return &storage{"", raft.ServerID(uuid.NewString()), memory, memory, raft.NewInmemSnapshotStore(), io.NopCloser(nil)}, nil
	}
	dir := filepath.Join(cfg.Dir, "raft")
	if _, err := os.Stat(filepath.Join(dir, "peers.info")); err == nil {
		return nil, fmt.Errorf("%s holds HashiCorp Nomad's data, which Caravan does not read; choose another data_dir", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, logFileName)
	db, err := boltfile.Open(path, func(options *bbolt.Options) (*raftboltdb.BoltStore, error) {
		return raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: options, MsgpackUseNewTimeFormat: true})
	})
	if err != nil {
		return nil, withRemedy(cfg.Dir, fmt.Errorf("opening the Raft log: %w", err))
	}
	s := &storage{dir: dir, logs: trimmingLog{summedLog{db}}, stable: db, Closer: db}
	if err := s.prepare(cfg); err != nil {
		return nil, errors.Join(withRemedy(cfg.Dir, err), db.Close())
	}
	return s, nil
}

func (s *storage) prepare(cfg Config) (err error) {
	if s.snapshots, err = raft.NewFileSnapshotStoreWithLogger(s.dir, keptSnapshots, cfg.Logger.Named("snapshot")); err != nil {
		return err
	}
	if cfg.BootstrapExpect != 1 { // a sole server never reads its log back
		if s.logs, err = raft.NewLogCache(cachedEntries, s.logs); err != nil {
			return err
		}
	}
	// The ID lives in the log's own file, so a server that loses its log and votes is a new server.
	key, copyPath := []byte("ServerID"), filepath.Join(cfg.Dir, "node-id")
	id, err := s.stable.Get(key)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		if _, err := os.Stat(copyPath); err == nil {
			return fmt.Errorf("%s is %w: a server has run here, but its %s is gone", cfg.Dir, boltfile.ErrDamaged, logFileName)
		}
		id = []byte(uuid.NewString())
		err = s.stable.Set(key, id)
	}
	if err != nil {
		return err
	}
	s.id = raft.ServerID(id)
	// The copy is for operators, who need it to write peers.json.
	if known, err := os.ReadFile(copyPath); err == nil && bytes.Equal(known, id) {
		return nil // the disk may be full
	}
	return os.WriteFile(copyPath, id, 0o600)
}
