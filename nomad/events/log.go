// Package events turns the state's change feed into the events that users follow.
//
// Invariants:
//   - The log keeps the feed's own slices of changes. Describing, filtering and
//     encoding them is each reader's work, so a change costs nothing without readers.
//   - What is kept is bounded, whatever readers do. One that falls behind is cut off.
//   - A reader gets every change from where it starts, in order, or an error.
package events

import (
	"context"
	"errors"
	"sync"

	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Each change keeps two versions of a row alive, which for an allocation is about 2 KB.
const (
	// history is how many changes are kept for readers that have yet to come.
	history = 8192
	// maxLag is how many are kept for one that is reading: a few seconds of the busiest cluster.
	maxLag = 1 << 17
)

// The reasons for which a reader is cut off.
var (
	ErrBehind   = errors.New("the reader fell too far behind")
	ErrRestored = errors.New("the state was replaced by a snapshot")
)

// Log holds the latest changes to a store.
type Log struct {
	mu sync.Mutex
	at *state.Batch // the last one taken in
	// batches is oldest first. The position of batches[0] is first.
	batches [][]state.Change
	first   int
	// size counts the changes in batches, which are all there were after the index floor.
	size    int
	floor   uint64
	readers map[*Reader]struct{}
}

// NewLog returns a log of what happens from now on. It must be run, or it keeps everything.
func NewLog(store *state.Store) *Log {
	at := store.Subscribe()
	return &Log{at: at, floor: at.Tx.Index(), readers: map[*Reader]struct{}{}}
}

// Run follows the store until ctx ends.
func (l *Log) Run(ctx context.Context) {
	for {
		l.mu.Lock()
		more := l.catchUp()
		l.mu.Unlock()
		select {
		case <-more:
		case <-ctx.Done():
			return
		}
	}
}

// catchUp takes in what the feed has. Its result is closed once there is more.
func (l *Log) catchUp() <-chan struct{} {
	for next := l.at.Next(); next != nil; next = next.Next() {
		if l.at = next; next.Restored {
			for r := range l.readers {
				r.cutOff(ErrRestored)
			}
			l.batches, l.size, l.floor = nil, 0, next.Tx.Index()
		} else if len(next.Changes) > 0 {
			l.trim() // first, so that no batch is too large to be read
			l.batches, l.size = append(l.batches, next.Changes), l.size+len(next.Changes)
		}
	}
	return l.at.Followed()
}

func (l *Log) trim() {
	for len(l.batches) > 0 && l.size-len(l.batches[0]) >= history {
		for r := range l.readers {
			if r.position > l.first {
				continue
			} else if l.size <= maxLag {
				return
			}
			r.cutOff(ErrBehind)
		}
		oldest := l.batches[0]
		l.size, l.floor = l.size-len(oldest), oldest[len(oldest)-1].Index
		l.batches[0] = nil
		l.batches, l.first = l.batches[1:], l.first+1
	}
}

// Reader is a place in a log. It must be closed.
type Reader struct {
	// From is the first index that it reads.
	From uint64

	log      *Log
	position int
	err      error
}

// Read returns a reader that starts at index, or as near to it as the log reaches.
func (l *Log) Read(index uint64) *Reader {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.catchUp()
	r := &Reader{From: min(max(index, l.floor+1), l.at.Tx.Index()+1), log: l, position: l.first}
	for _, batch := range l.batches {
		if batch[len(batch)-1].Index < r.From {
			r.position++
		}
	}
	l.readers[r] = struct{}{}
	return r
}

// Next returns the next changes, which end with a whole Raft entry and are shared.
// If there are none yet, more is closed when there may be.
func (r *Reader) Next() (changes []state.Change, more <-chan struct{}, err error) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if more = l.catchUp(); r.err != nil || r.position == l.first+len(l.batches) {
		return nil, more, r.err
	}
	changes = l.batches[r.position-l.first]
	r.position++
	for changes[0].Index < r.From {
		changes = changes[1:]
	}
	return changes, nil, nil
}

func (r *Reader) cutOff(why error) {
	r.err = why
	delete(r.log.readers, r)
}

// Close lets go of what the reader has yet to read.
func (r *Reader) Close() {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	delete(r.log.readers, r)
}
