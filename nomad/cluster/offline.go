package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/caravan-scheduler/nomad/internal/machine/boltfile"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// LogEntry is an entry of a Raft log, decoded for people.
type LogEntry struct {
	Index, Term uint64
	// Type is Raft's own, such as "LogCommand".
	Type string    `json:",omitempty"`
	Time time.Time `json:",omitzero"`
	// CommandType is the stored name of the command in Body. A change of Raft's members has only a Body.
	CommandType string `json:",omitempty"`
	Body        any    `json:",omitempty"`
	// Error says why the entry cannot be read.
	Error string `json:",omitempty"`
}

// ReadLog calls each with the entries of a stopped server's log, from an index on, and changes nothing.
// path is the agent's data_dir, the log's file, or a folder between the two.
func ReadLog(path string, from uint64, each func(LogEntry) error) error {
	path, err := findLog(path)
	if err != nil {
		return err
	}
	db, err := boltfile.Open(path, func(options *bbolt.Options) (*raftboltdb.BoltStore, error) {
		options.ReadOnly = true
		return raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: options})
	})
	if err != nil {
		return err
	}
	defer db.Close()
	first, errFirst := db.FirstIndex()
	last, errLast := db.LastIndex()
	if err := errors.Join(errFirst, errLast); err != nil {
		return err
	}
	for index := max(first, from, 1); index <= last; index++ {
		entry, err := readEntry(summedLog{db}, index)
		if errors.Is(err, raft.ErrLogNotFound) {
			continue // a restore leaves a gap
		}
		if err != nil {
			entry.Error = err.Error()
		}
		if err := each(entry); err != nil {
			return err
		}
	}
	return nil
}

func findLog(path string) (string, error) {
	if _, err := os.Stat(path); err != nil {
		return "", err
	}
	for _, below := range []string{"", logFileName, "raft/" + logFileName, "server/raft/" + logFileName} {
		file := filepath.Join(path, below)
		info, err := os.Stat(file)
		if errors.Is(err, os.ErrPermission) {
			return "", err
		}
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if filepath.Base(file) == "state.db" {
			return "", fmt.Errorf("%s is a client's state, not a Raft log", file)
		}
		if _, err := os.Stat(filepath.Join(filepath.Dir(file), "peers.info")); err == nil {
			return "", fmt.Errorf("%s is HashiCorp Nomad's, which Caravan does not read", file)
		}
		return file, nil
	}
	return "", fmt.Errorf("%s holds no %s; name a server's data_dir", path, logFileName)
}

func readEntry(log raft.LogStore, index uint64) (LogEntry, error) {
	var stored raft.Log
	if err := log.GetLog(index, &stored); err != nil {
		return LogEntry{Index: index}, err
	}
	entry := LogEntry{Index: index, Term: stored.Term, Type: stored.Type.String(), Time: stored.AppendedAt.UTC()}
	switch stored.Type {
	case raft.LogConfiguration:
		entry.Body = raft.DecodeConfiguration(stored.Data)
	case raft.LogCommand:
		decoded, err := state.Decode(stored.Data)
		if err != nil {
			return entry, err
		}
		entry.Time, entry.CommandType, entry.Body = decoded.Time, state.CommandName(decoded.Command), decoded.Command
	}
	return entry, nil
}
