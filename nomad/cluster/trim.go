package cluster

import "github.com/hashicorp/raft"

// trimmedAtOnce entries take some milliseconds to delete.
const trimmedAtOnce = 128

// trimmingLog drops old entries a few at a time. The database has one writer, and
// dropping all that a large snapshot covers would keep new entries out for seconds.
type trimmingLog struct{ raft.LogStore }

func (l trimmingLog) DeleteRange(from, to uint64) error {
	last, err := l.LastIndex()
	if err != nil {
		return err
	}
	for {
		// Asked anew, because a restore leaves a gap of any size in the indexes.
		first, err := l.FirstIndex()
		if err != nil {
			return err
		}
		// Only the start of the log can go in steps: elsewhere a crash would leave a hole.
		if from > first || to >= last || to < first+trimmedAtOnce {
			return l.LogStore.DeleteRange(from, to)
		}
		if err := l.LogStore.DeleteRange(first, first+trimmedAtOnce-1); err != nil {
			return err
		}
	}
}
