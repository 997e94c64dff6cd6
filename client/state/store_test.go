package state

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/caravan-scheduler/nomad/api/model"
)

func record(id string, spec uint64) Snapshot {
	return func() *Alloc {
		return &Alloc{Alloc: &model.Allocation{ID: id, SpecIndex: spec, Job: &model.Job{Version: spec}}, Phase: Stopping}
	}
}

func TestSpecsAreKeptExactlyWhileNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	for i, step := range []struct {
		changes       map[string]Snapshot
		allocs, specs int // as found on opening
	}{
		{map[string]Snapshot{"a": record("a", 1), "b": record("b", 1)}, 0, 0},
		{map[string]Snapshot{"a": record("a", 2)}, 2, 1},
		{map[string]Snapshot{"b": nil, "never stored": nil}, 2, 2},
		{nil, 1, 1},
	} {
		store, _, allocs, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		var specs int
		err = store.db.View(func(tx *bbolt.Tx) error { specs = tx.Bucket(specBucket).Stats().KeyN; return nil })
		if len(allocs) != step.allocs || specs != step.specs {
			t.Errorf("step %d: %d allocations and %d specs, want %d and %d", i, len(allocs), specs, step.allocs, step.specs)
		}
		for _, a := range allocs {
			if a.Alloc.Job.Version != a.Alloc.SpecIndex || a.Phase != Stopping {
				t.Errorf("step %d: loaded %+v with job %+v", i, a, a.Alloc.Job)
			}
		}
		for id, snapshot := range step.changes {
			store.Put(id, snapshot)
		}
		if err := errors.Join(err, store.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestUnknownFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	store, _, _, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	err = store.db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(versionKey, []byte("99")) })
	if err := errors.Join(err, store.Close()); err != nil {
		t.Fatal(err)
	}
	if _, _, _, err := Open(path); err == nil || !strings.Contains(err.Error(), `format version "99"`) {
		t.Errorf("error = %v", err)
	}
}
