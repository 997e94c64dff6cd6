package events

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func change(t *testing.T, store *state.Store) {
	if err := store.Execute(state.NewEntry(state.SetSchedulerConfig{Config: model.DefaultSchedulerConfig()})).Err; err != nil {
		t.Fatal(err)
	}
}

func TestASlowReaderIsCutOffAndOthersAreNot(t *testing.T) {
	store := state.New()
	log := NewLog(store)
	slow, fast := log.Read(0), log.Read(0)
	for want := fast.From; want < fast.From+maxLag+2; want++ {
		if slow.err != nil {
			t.Fatalf("cut off after only %d changes", want-fast.From)
		}
		change(t, store)
		if changes, _, err := fast.Next(); err != nil || len(changes) != 1 || changes[0].Index != want {
			t.Fatalf("reading index %d: got %v, %v", want, changes, err)
		}
	}
	if _, _, err := slow.Next(); !errors.Is(err, ErrBehind) {
		t.Errorf("the slow reader got %v", err)
	}
	if log.size != history+1 {
		t.Errorf("%d changes are still kept, want %d", log.size, history+1)
	}
	late := log.Read(1)
	if changes, _, _ := late.Next(); late.From != store.Read().Index()-history || changes[0].Index != late.From {
		t.Errorf("a late reader starts at %d with %v", late.From, changes)
	}
}

func TestARestoreEndsEveryStream(t *testing.T) {
	store := state.New()
	log := NewLog(store)
	change(t, store)
	reader := log.Read(0)
	var snapshot bytes.Buffer
	if err := errors.Join(store.Save(&snapshot), store.Restore(io.NopCloser(&snapshot))); err != nil {
		t.Fatal(err)
	}
	if _, _, err := reader.Next(); !errors.Is(err, ErrRestored) {
		t.Errorf("the reader got %v", err)
	}
	again := log.Read(0)
	change(t, store)
	if changes, _, err := again.Next(); err != nil || len(changes) != 1 || changes[0].Index != store.Read().Index() {
		t.Errorf("a new reader got %v, %v", changes, err)
	}
}
