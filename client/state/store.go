// Package state keeps on disk what a restarted agent needs to find its tasks again.
//
// Invariants:
//   - The file starts with a format version, and an unknown one is refused.
//   - Records are a checksum and JSON, and their fields are never renamed.
//   - A job's spec is stored once, for as long as an allocation names it.
package state

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/google/uuid"
	"go.etcd.io/bbolt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/batch"
	"github.com/caravan-scheduler/nomad/internal/machine/boltfile"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

const formatVersion = "1"

var (
	metaBucket, allocBucket, specBucket = []byte("meta"), []byte("allocs"), []byte("specs")
	versionKey, nodeKey                 = []byte("version"), []byte("node")
)

// Store is the client's database. Changes to allocations are queued, and many share
// one transaction: a nil snapshot deletes, and Flush makes what was Put durable.
type Store struct {
	*batch.Queue[Snapshot]
	db *bbolt.DB

	// specOf and specUses are used only by write, which never runs concurrently.
	specOf   map[string]string
	specUses map[string]int

	retiredMu sync.Mutex
	retired   []*inventory.Alloc // results that the next write stores
}

// Snapshot returns a copy of an allocation's record, when its turn to be written comes.
type Snapshot func() *Alloc

// Open opens or creates the database, and returns what it holds.
func Open(path string) (*Store, Node, []*Alloc, error) {
	db, err := boltfile.Open(path, func(options *bbolt.Options) (*bbolt.DB, error) { return bbolt.Open(path, 0o600, options) })
	if err != nil {
		return nil, Node{}, nil, withRemedy(err)
	}
	s := &Store{db: db, specOf: map[string]string{}, specUses: map[string]int{}}
	s.Queue = batch.New(s.write)

	node := Node{ID: uuid.NewString(), Secret: uuid.NewString()}
	var allocs []*Alloc
	err = db.Update(func(tx *bbolt.Tx) (err error) {
		if first, _ := tx.Cursor().First(); first == nil {
			return create(tx, node)
		}
		meta := tx.Bucket(metaBucket)
		if meta == nil || meta.Get(versionKey) == nil {
			return fmt.Errorf("it is %w: it has no format version", boltfile.ErrDamaged)
		}
		if version := string(meta.Get(versionKey)); version != formatVersion {
			return fmt.Errorf("it has format version %q, and this release reads only %s; run the release that wrote it, or a newer one"+
				" (if HashiCorp Nomad wrote it, choose another data_dir)", version, formatVersion)
		}
		if tx.Bucket(allocBucket) == nil || tx.Bucket(specBucket) == nil {
			return fmt.Errorf("it is %w: a bucket is missing", boltfile.ErrDamaged)
		}
		if err := get(meta, nodeKey, &node); err != nil {
			return err
		}
		allocs, err = s.load(tx)
		return err
	})
	if err != nil {
		return nil, Node{}, nil, errors.Join(withRemedy(fmt.Errorf("reading %s: %w", path, err)), db.Close())
	}
	return s, node, allocs, nil
}

func withRemedy(err error) error {
	if !errors.Is(err, boltfile.ErrDamaged) {
		return err
	}
	return fmt.Errorf("%w. Move the file aside and start again: the agent stops the tasks that it no longer knows, "+
		"the machine joins as a new node, and the servers replace what ran on it", err)
}

func create(tx *bbolt.Tx, node Node) error {
	for _, name := range [][]byte{metaBucket, allocBucket, specBucket} {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	meta := tx.Bucket(metaBucket)
	return errors.Join(meta.Put(versionKey, []byte(formatVersion)), put(meta, nodeKey, node))
}

func (s *Store) load(tx *bbolt.Tx) (allocs []*Alloc, err error) {
	specs := map[string]*model.Job{}
	err = tx.Bucket(allocBucket).ForEach(func(id, _ []byte) error {
		record := new(Alloc)
		if err := get(tx.Bucket(allocBucket), id, record); err != nil {
			return err
		}
		key := record.Alloc.SpecKey()
		if specs[key] == nil {
			specs[key] = new(model.Job)
			if err := get(tx.Bucket(specBucket), []byte(key), specs[key]); err != nil {
				return fmt.Errorf("the job of allocation %s: %w", id, err)
			}
		}
		record.Alloc.Job = specs[key]
		s.specOf[string(id)] = key
		s.specUses[key]++
		allocs = append(allocs, record)
		return nil
	})
	return allocs, err
}

// PutNode stores the node's record at once.
func (s *Store) PutNode(node Node) error {
	return s.db.Update(func(tx *bbolt.Tx) error { return put(tx.Bucket(metaBucket), nodeKey, node) })
}

// Close writes what is pending. Run must have returned.
func (s *Store) Close() error {
	return errors.Join(s.Send(context.Background()), s.db.Close())
}

func (s *Store) write(_ context.Context, changes map[string]Snapshot) error {
	// The counts change only if the transaction commits.
	specOf, delta := map[string]string{}, map[string]int{}
	results := s.unwritten()
	err := s.db.Update(func(tx *bbolt.Tx) error {
		if err := writeResults(tx, results); err != nil {
			return err
		}
		jobs := map[string]*model.Job{}
		for id, snapshot := range changes {
			if key, stored := s.specOf[id]; stored {
				delta[key]--
			}
			if snapshot == nil {
				if err := tx.Bucket(allocBucket).Delete([]byte(id)); err != nil {
					return err
				}
				continue
			}
			record := snapshot()
			bare := *record.Alloc
			specOf[id], jobs[bare.SpecKey()] = bare.SpecKey(), bare.Job
			delta[bare.SpecKey()]++
			bare.Job, record.Alloc = nil, &bare
			if err := put(tx.Bucket(allocBucket), []byte(id), record); err != nil {
				return err
			}
		}
		return s.writeSpecs(tx.Bucket(specBucket), delta, jobs)
	})
	if err != nil {
		return fmt.Errorf("saving the client's state: %w", err)
	}
	s.markWritten(len(results))
	for id := range changes {
		delete(s.specOf, id)
	}
	maps.Copy(s.specOf, specOf)
	for key, change := range delta {
		s.specUses[key] += change
		if s.specUses[key] == 0 {
			delete(s.specUses, key)
		}
	}
	return nil
}

func (s *Store) writeSpecs(bucket *bbolt.Bucket, delta map[string]int, jobs map[string]*model.Job) (err error) {
	for key, change := range delta {
		switch uses := s.specUses[key]; {
		case uses == 0:
			err = put(bucket, []byte(key), jobs[key])
		case uses+change == 0:
			err = bucket.Delete([]byte(key))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func put(bucket *bbolt.Bucket, key []byte, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return bucket.Put(key, append(boltfile.Sum(key, data), data...))
}

func get(bucket *bbolt.Bucket, key []byte, into any) error {
	value := bucket.Get(key)
	if len(value) < boltfile.SumSize || !bytes.HasPrefix(value, boltfile.Sum(key, value[boltfile.SumSize:])) {
		return fmt.Errorf("the record %q is %w", key, boltfile.ErrDamaged)
	}
	return json.Unmarshal(value[boltfile.SumSize:], into)
}
