package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/internal/machine/boltfile"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// withRemedy adds what an operator can do about a folder that is damaged.
func withRemedy(dir string, err error) error {
	if !errors.Is(err, boltfile.ErrDamaged) {
		return err
	}
	return fmt.Errorf(`%w. Move %s aside, copy its keystore folder back, and start again: `+
		`the other servers then send the state, or if there are none, run "nomad operator snapshot restore"`, err, dir)
}

// summedLog stores a checksum with each entry, in Extensions, which nothing else
// uses. A damaged entry is thus neither applied nor passed on to another server.
type summedLog struct{ raft.LogStore }

func sumOf(entry *raft.Log) []byte {
	header := binary.BigEndian.AppendUint64([]byte{byte(entry.Type)}, entry.Index)
	return boltfile.Sum(binary.BigEndian.AppendUint64(header, entry.Term), entry.Data)
}

func (l summedLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l summedLog) StoreLogs(entries []*raft.Log) error {
	summed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		summed[i] = new(*entry)
		summed[i].Extensions = sumOf(entry)
	}
	return l.LogStore.StoreLogs(summed)
}

func (l summedLog) GetLog(index uint64, entry *raft.Log) error {
	if err := l.LogStore.GetLog(index, entry); err != nil {
		return err
	}
	if entry.Index != index || !bytes.Equal(entry.Extensions, sumOf(entry)) {
		return errors.New("its checksum does not match")
	}
	entry.Extensions = nil
	return nil
}

// load restores the latest snapshot, and checks that the log leads on from it.
// Raft would pass over a snapshot that it cannot read, and panic on a bad entry.
func (s *storage) load(fsm raft.FSM) error {
	if s.dir == "" {
		return nil
	}
	index, err := s.loadSnapshot(fsm)
	if err == nil {
		err = s.checkLog(index)
	}
	return withRemedy(filepath.Dir(s.dir), err)
}

// loadSnapshot returns the index of the snapshot, or zero if there is none.
func (s *storage) loadSnapshot(fsm raft.FSM) (uint64, error) {
	listed, err := s.snapshots.List()
	if err != nil {
		return 0, err
	}
	latest, dir := new(raft.SnapshotMeta), filepath.Join(s.dir, "snapshots")
	if len(listed) > 0 {
		latest = listed[0]
	}
	folders, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	for _, folder := range folders {
		var term, index uint64
		if _, err := fmt.Sscanf(folder.Name(), "%d-%d-", &term, &index); err != nil || strings.HasSuffix(folder.Name(), ".tmp") {
			continue
		}
		unlisted := term >= latest.Term && index > latest.Index
		if unlisted || folder.Name() == latest.ID && (term != latest.Term || index != latest.Index) {
			return 0, fmt.Errorf("%s is %w", filepath.Join(dir, folder.Name(), "meta.json"), boltfile.ErrDamaged)
		}
	}
	if len(listed) == 0 {
		return 0, nil
	}
	path := filepath.Join(dir, latest.ID)
	_, data, err := s.snapshots.Open(latest.ID) // verifies the checksum
	if err != nil {
		return 0, fmt.Errorf("the snapshot %s is %w: %w", path, boltfile.ErrDamaged, err)
	}
	if err := fsm.Restore(data); err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return latest.Index, nil
}

func (s *storage) checkLog(snapshotIndex uint64) error {
	path := filepath.Join(s.dir, logFileName)
	first, errFirst := s.logs.FirstIndex()
	last, errLast := s.logs.LastIndex()
	if err := errors.Join(errFirst, errLast); err != nil || last == 0 {
		return err
	}
	// Entries that the snapshot covers may still be sent to a follower. A restore leaves gaps among them.
	var entry raft.Log
	var decoder state.Decoder
	for index := min(first, snapshotIndex+1); index <= last; index++ {
		entry = raft.Log{}
		switch err := s.logs.GetLog(index, &entry); {
		case errors.Is(err, raft.ErrLogNotFound) && index <= snapshotIndex:
		case errors.Is(err, raft.ErrLogNotFound):
			return fmt.Errorf("%s is %w: entry %d is in neither the log nor a snapshot", s.dir, boltfile.ErrDamaged, index)
		case err != nil:
			return fmt.Errorf("%s is %w: entry %d: %w", path, boltfile.ErrDamaged, index, err)
		case index > snapshotIndex && entry.Type == raft.LogCommand:
			if _, err := decoder.Decode(entry.Data); err != nil {
				return fmt.Errorf("cannot read entry %d of %s: %w", index, path, err)
			}
		}
	}
	return nil
}
