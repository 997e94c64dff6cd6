package cluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	keptSnapshots = 2
	// cachedEntries spares replication the reading back of what was just written.
	cachedEntries = 256
)

// storage is where Raft keeps what must outlast the process.
type storage struct {
	id        raft.ServerID
	logs      raft.LogStore
	stable    raft.StableStore
	snapshots raft.SnapshotStore
	io.Closer
}

func openStorage(cfg Config) (*storage, error) {
	if cfg.InMemory {
		memory := raft.NewInmemStore()
		return &storage{raft.ServerID(uuid.NewString()), memory, memory, raft.NewInmemSnapshotStore(), io.NopCloser(nil)}, nil
	}
	dir := filepath.Join(cfg.Dir, "raft")
	if _, err := os.Stat(filepath.Join(dir, "peers.info")); err == nil {
		return nil, fmt.Errorf("%s holds HashiCorp Nomad's data, which Caravan does not read; choose another data_dir", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	db, err := raftboltdb.New(raftboltdb.Options{
		Path: filepath.Join(dir, "raft.db"),
		// Every commit is synced. Only the list of free pages is not: it is rebuilt on opening.
		BoltOptions:             &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
		MsgpackUseNewTimeFormat: true,
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is in use by another agent", cfg.Dir)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the Raft log in %s: %w", dir, err)
	}
	s := &storage{logs: db, stable: db, Closer: db}
	if err := s.prepare(cfg, dir); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (s *storage) prepare(cfg Config, dir string) (err error) {
	if s.snapshots, err = raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, cfg.Logger.Named("snapshot")); err != nil {
		return err
	}
	if cfg.BootstrapExpect != 1 { // a sole server never reads its log back
		if s.logs, err = raft.NewLogCache(cachedEntries, s.logs); err != nil {
			return err
		}
	}
	// The ID lives in the log's own file, so a server that loses its log and votes is a new server.
	key := []byte("ServerID")
	id, err := s.stable.Get(key)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		id = []byte(uuid.NewString())
		err = s.stable.Set(key, id)
	}
	if err != nil {
		return err
	}
	s.id = raft.ServerID(id)
	// The copy is for operators, who need it to write peers.json.
	return os.WriteFile(filepath.Join(cfg.Dir, "node-id"), id, 0o600)
}
