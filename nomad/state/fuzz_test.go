package state

import (
	"bytes"
	"io"
	"reflect"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/fixture"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

// namedLikeSpecimens returns a state with the objects that the stored commands name.
func namedLikeSpecimens(t *testing.T) *Store {
	s, job := New(), sampleJob("ID")
	job.Namespace, job.TaskGroups[0].Name = "Namespace", "Group"
	execute(t, s, PutNamespace{Namespace: &model.Namespace{Name: job.Namespace}})
	execute(t, s, RegisterNode{Node: &model.Node{ID: "NodeID"}})
	execute(t, s, RegisterNode{Node: &model.Node{ID: "NodeIDs"}})
	index := execute(t, s, RegisterJob{Job: job}).Index
	execute(t, s, ApplyPlan{Plan: &plan.Plan{Seen: index, Parts: []*plan.JobPlan{{
		Job: job.Key(), SpecIndex: index,
		Placements: []*plan.Placement{{Group: "Group", Members: []plan.Member{{ID: "ID", NodeID: "NodeID"}, {ID: "IDs", Index: 1, NodeID: "NodeIDs"}}}},
	}}}})
	return s
}

// admit does what a handler does before it commits, and reports whether it would.
// No other entry is applied: the log's checksums keep damaged ones out.
func admit(command Command) bool {
	if lacksAnObject(reflect.ValueOf(command).Elem()) {
		return false
	}
	var err error
	switch c := command.(type) {
	case *ApplyPlan: // no caller's, and the seeded runs make them by the thousand
		return false
	case *RegisterJob:
		jobspec.SetDefaults(c.Job)
		_, err = jobspec.Validate(c.Job)
	case *ApplyQueues:
		jobspec.SetQueueDefaults(c.Set, "")
		_, err = jobspec.ValidateQueues(c.Set)
	}
	return err == nil
}

// lacksAnObject reports whether a command is without an object that its handler always gives it.
func lacksAnObject(command reflect.Value) bool {
	for field, value := range command.Fields() {
		switch {
		case field.Anonymous && value.Kind() == reflect.Struct && lacksAnObject(value),
			value.Kind() == reflect.Pointer && value.IsNil() && field.Tag == "":
			return true
		case value.Kind() == reflect.Slice:
			for _, element := range value.Seq2() {
				if element.Kind() == reflect.Pointer && element.IsNil() {
					return true
				}
			}
		}
	}
	return false
}

func FuzzEntry(f *testing.F) {
	for _, dir := range fixture.All(f, nil) {
		for _, data := range storedEntries(f, dir) {
			f.Add(data)
		}
	}
	f.Add(must(Encode(NewEntry(RegisterJob{Job: sampleJob("a")}))))
	f.Fuzz(func(t *testing.T, data []byte) {
		entry, err := Decode(data)
		if err != nil || !admit(entry.Command) {
			return
		}
		s := namedLikeSpecimens(t)
		if err := s.Execute(entry).Err; err != nil && len(s.Subscribe().Changes) > 0 {
			t.Errorf("%T wrote before it failed with: %v", entry.Command, err)
		}
		fixture.Check(t, Compare(s.Read(), reopen(t, s).Read()))
	})
}

func FuzzSnapshot(f *testing.F) {
	for _, dir := range fixture.All(f, nil) {
		f.Add(fixture.Read(f, dir, "state.bin"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s := New()
		if s.Restore(io.NopCloser(bytes.NewReader(data))) != nil {
			fixture.Check(t, Compare(s.Read(), New().Read()))
			return
		}
		fixture.Check(t, Compare(s.Read(), reopen(t, s).Read()))
	})
}
