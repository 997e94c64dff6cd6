package jobspec_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// changes lists the fields that differ in a job's only task.
func changes(diff *model.JobDiff) (lines []string) {
	var add func(path string, fields []*model.FieldDiff, objects []*model.ObjectDiff)
	add = func(path string, fields []*model.FieldDiff, objects []*model.ObjectDiff) {
		for _, f := range fields {
			if f.Type != model.DiffNone {
				lines = append(lines, fmt.Sprintf("%s%s: %s => %s", path, f.Name, f.Old, f.New))
			}
		}
		for _, o := range objects {
			add(path+o.Name+".", o.Fields, o.Objects)
		}
	}
	task := diff.TaskGroups[0].Tasks[0]
	add("", task.Fields, task.Objects)
	return append(lines, task.Annotations...)
}

func TestDiffOfEntriesThatShareAName(t *testing.T) {
	service := func(port, tag string) string {
		return fmt.Sprintf("service {\nname = \"web\"\nport = %q\ntags = [%q]\n}\n", port, tag)
	}
	a, b := service("a", "one"), service("b", "two")
	old := parts{task: a + b}.build(t)
	for _, same := range []string{a + b, b + a} {
		if diff := jobspec.Diff(old, parts{task: same}.build(t)); diff.Type != model.DiffNone {
			t.Errorf("an unchanged job differs: %q", changes(diff))
		}
	}
	got := changes(jobspec.Diff(old, parts{task: service("b", "three") + a}.build(t)))
	if want := []string{"Service.Tags[0]: two => three", model.ForcesInPlace}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDiffShowsTemplatesAndHidesSecrets(t *testing.T) {
	old := parts{job: `vault_token = "a"`, task: `template { data = "a" }`}.build(t)
	updated := parts{job: `vault_token = "b"`, task: "template { data = \"b\" }\nenv { A = 1 }"}.build(t)
	diff := jobspec.Diff(old, updated)
	want := []string{"Env[A]:  => 1", "Template.EmbeddedTmpl: a => b", model.ForcesDestructive}
	if got := changes(diff); !slices.Equal(got, want) || len(diff.Fields) > 0 {
		t.Errorf("got %q and %d fields of the job, want %q", got, len(diff.Fields), want)
	}
	if added, deleted := jobspec.Diff(nil, old).Type, jobspec.Diff(old, nil).Type; added != model.DiffAdded || deleted != model.DiffDeleted {
		t.Errorf("a new job is %s, and a removed one %s", added, deleted)
	}
}

func TestNeedsRestart(t *testing.T) {
	old := parts{}.build(t)
	for p, want := range map[parts]bool{
		{job: `priority = 60`}:          false,
		{job: `group "other" {}`}:       false,
		{group: `count = 5`}:            false,
		{task: `service {}`}:            false,
		{task: `env {}`}:                false,
		{task: `kill_timeout = "9s"`}:   false,
		{job: `meta { a = 1 }`}:         true,
		{group: `task "u" {}`}:          true,
		{task: `user = "a"`}:            true,
		{task: `resources { cpu = 5 }`}: true,
	} {
		if got := jobspec.NeedsRestart(old, p.build(t), "g"); got != want {
			t.Errorf("%+v: got %v", p, got)
		}
	}
	a, b := "task \"a\" {}\n", "task \"b\" {}\n"
	if jobspec.NeedsRestart(parts{group: a + b}.build(t), parts{group: b + a + "count = 2"}.build(t), "g") {
		t.Error("reordering tasks restarts them")
	}
}

func TestEqualIgnoresHowANumberWasDecoded(t *testing.T) {
	with := func(value any) *model.Task { return &model.Task{Config: map[string]any{"n": []any{value}}} }
	if !jobspec.Equal(with(uint64(1<<40)), with(float64(1<<40))) || jobspec.Equal(with(1), with("1")) || jobspec.Equal(with(1), with(1.5)) {
		t.Error("numbers are not compared by value")
	}
}
