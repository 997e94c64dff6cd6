package state

import (
	"encoding/binary"
	"errors"

	"github.com/google/uuid"
	"go.etcd.io/bbolt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

// maxResults is how many results of removed batch allocations a node keeps, for
// servers that are restored from an older snapshot. They take about 300 bytes each.
const maxResults = 2000

var resultBucket = []byte("results")

// Retire deletes an ended allocation's record, and keeps its result if it is batch work.
func (s *Store) Retire(a *model.Allocation, status *inventory.AllocUpdate) {
	if a.Job.Type.RunsOnce() {
		brief := &inventory.AllocUpdate{ID: a.ID, ClientStatus: status.ClientStatus, Interrupted: status.Interrupted}
		s.retiredMu.Lock()
		s.retired = append(s.retired, inventory.Of(a, brief))
		s.retiredMu.Unlock()
	}
	s.Put(a.ID, nil)
}

// unwritten returns the results that have yet to be stored.
func (s *Store) unwritten() []*inventory.Alloc {
	s.retiredMu.Lock()
	defer s.retiredMu.Unlock()
	return s.retired
}

func (s *Store) markWritten(count int) {
	s.retiredMu.Lock()
	defer s.retiredMu.Unlock()
	s.retired = s.retired[count:]
}

func writeResults(tx *bbolt.Tx, results []*inventory.Alloc) error {
	if len(results) == 0 {
		return nil
	}
	bucket, err := tx.CreateBucketIfNotExists(resultBucket)
	if err != nil {
		return err
	}
	bucket.FillPercent = 1 // keys only ever grow
	for _, result := range results {
		number, err := bucket.NextSequence()
		if err != nil {
			return err
		}
		if err := put(bucket, binary.BigEndian.AppendUint64(nil, number), result); err != nil {
			return err
		}
		if number > maxResults {
			if err := bucket.Delete(binary.BigEndian.AppendUint64(nil, number-maxResults)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Results returns how the batch allocations that were retired lately had ended.
func (s *Store) Results() ([]*inventory.Alloc, error) {
	byID := map[string]*inventory.Alloc{}
	for _, result := range s.unwritten() { // first, or one could pass between the two
		byID[result.Status.ID] = result
	}
	err := s.db.View(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket(resultBucket)
		if bucket == nil {
			return nil
		}
		return bucket.ForEach(func(key, _ []byte) error {
			result := new(inventory.Alloc)
			if err := get(bucket, key, result); err != nil {
				return err
			}
			byID[result.Status.ID] = result
			return nil
		})
	})
	results := make([]*inventory.Alloc, 0, len(byID))
	for _, result := range byID {
		results = append(results, result)
	}
	return results, err
}

// Reset gives the node of a database a new identity, and no cluster. It returns the
// node's ID before and after. The agent must not be running.
func Reset(path string) (oldID, newID string, err error) {
	s, node, _, err := Open(path)
	if err != nil {
		return "", "", err
	}
	oldID = node.ID
	node.ID, node.Secret = uuid.NewString(), uuid.NewString()
	node.ClusterID, node.Duplicate, node.Reset = "", false, true
	return oldID, node.ID, errors.Join(s.PutNode(node), s.Close())
}
