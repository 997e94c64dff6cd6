package history

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/caravan-scheduler/nomad/internal/machine/boltfile"
)

// format is the version of the buckets and their keys.
const format = 1

var formatKey, begunKey = []byte("format"), []byte("begun")

// openDatabase opens or creates a file, or for an empty path a temporary one.
func openDatabase(path string) (db *bbolt.DB, reached progress, err error) {
	if path != "" {
		discardStaged(path)
		return openFile(path, false)
	}
	file, err := os.CreateTemp("", "nomad-history-")
	if err != nil {
		return nil, reached, err
	}
	defer os.Remove(file.Name()) // it lasts for as long as it is open
	if err := file.Close(); err != nil {
		return nil, reached, err
	}
	return openFile(file.Name(), true)
}

// openFile does not read every page first, as [boltfile.Open] does: with years of
// records that would hold up a server's start. Damage shows when it is read.
func openFile(path string, temporary bool) (db *bbolt.DB, reached progress, err error) {
	defer catchDamage(path, &err)()
	db, err = bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout: 2 * time.Second, FreelistType: bbolt.FreelistMapType, NoSync: temporary, NoGrowSync: temporary,
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, reached, fmt.Errorf("%s is in use by another agent", path)
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum):
		return nil, reached, fmt.Errorf("%s is %w: %w", path, boltfile.ErrDamaged, err)
	case err != nil:
		return nil, reached, err
	}
	found := 0
	err = db.View(func(tx *bbolt.Tx) error {
		if info, err := os.Stat(path); err == nil && info.Size() < tx.Size() {
			return fmt.Errorf("%s is %w: it is cut short", path, boltfile.ErrDamaged)
		}
		if meta := tx.Bucket(metaBucket); meta != nil {
			found, reached.begun = int(meta.Get(formatKey)[0]), meta.Get(begunKey) != nil
			if index := meta.Get(coveredKey); index != nil {
				reached.covered = binary.BigEndian.Uint64(index)
			}
		}
		return nil
	})
	switch {
	case err != nil:
	case found == 0:
		err = db.Update(createBuckets)
	case found > format:
		err = fmt.Errorf("%s has format %d, and this release reads formats up to %d; run the release that wrote it, or a newer one", path, found, format)
	}
	if err != nil {
		return nil, reached, errors.Join(err, db.Close())
	}
	return db, reached, nil
}

func createBuckets(tx *bbolt.Tx) error {
	for _, name := range buckets {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(formatKey, []byte{format})
}

func (h *History) catchDamage(err *error) func() {
	return catchDamage(cmp.Or(h.path, "the usage history"), err)
}

// catchDamage returns a function to defer. bbolt panics on a bad page, and a server
// must go on scheduling even so.
func catchDamage(name string, err *error) func() {
	before := debug.SetPanicOnFault(true)
	return func() {
		debug.SetPanicOnFault(before)
		if cause := recover(); cause != nil {
			*err = fmt.Errorf("%s is %w: %v", name, boltfile.ErrDamaged, cause)
		}
	}
}

// Export returns a copy of the history, with at least all that the store has applied.
// The caller closes it soon: until then the file cannot reuse its pages.
func (h *History) Export() (data io.ReadCloser, size int64, err error) {
	tx, _, err := h.beginRead()
	if err != nil {
		return nil, 0, err
	}
	size = tx.Size()
	reader, writer := io.Pipe()
	go func() { // it ends when the reader is at the end, or closed
		_, err := tx.WriteTo(writer)
		writer.CloseWithError(errors.Join(err, tx.Rollback()))
	}()
	return reader, size, nil
}

// Staged is an exported history that has been received and checked.
type Staged struct {
	path string
}

// Stage receives what [History.Export] gave. No data at all stands for an empty history.
// The caller must call Discard in the end.
func (h *History) Stage(data io.Reader) (*Staged, error) {
	dir := ""
	if h.path != "" {
		dir = filepath.Dir(h.path)
	}
	file, err := os.CreateTemp(dir, stagedPattern)
	if err != nil {
		return nil, err
	}
	staged := &Staged{file.Name()}
	_, err = io.Copy(file, data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		var db *bbolt.DB
		if db, _, err = openFile(staged.path, h.path == ""); err == nil {
			err = db.Close()
		}
	}
	if err != nil {
		staged.Discard()
		return nil, fmt.Errorf("receiving the usage history: %w", err)
	}
	return staged, nil
}

const stagedPattern = "history-*.tmp"

// Discard deletes the file, unless it has replaced the history.
func (s *Staged) Discard() { _ = os.Remove(s.path) }

// discardStaged deletes what a server that was killed has left beside its history.
func discardStaged(path string) {
	entries, _ := os.ReadDir(filepath.Dir(path)) // they only take room
	for _, entry := range entries {
		if staged, _ := filepath.Match(stagedPattern, entry.Name()); staged {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

// Replace takes a staged history in place of this one, together with the state that
// belongs to it, which restore loads into the store. Nothing changes if that fails.
func (h *History) Replace(staged *Staged, restore func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.readFeed()
	if err := restore(); err != nil {
		return err
	}
	h.pending = nil // they are of the state that is gone
	path := staged.path
	if h.path != "" {
		if err := os.Rename(staged.path, h.path); err != nil {
			return err
		}
		path = h.path
	}
	db, reached, err := openFile(path, h.path == "")
	if err != nil {
		return err
	}
	old := h.db
	h.db, h.progress, h.metering = db, reached, false
	h.noteCoverage()
	return errors.Join(old.Close(), h.syncFolder())
}

// syncFolder makes a rename last.
func (h *History) syncFolder() error {
	if h.path == "" {
		return nil
	}
	dir, err := os.Open(filepath.Dir(h.path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
