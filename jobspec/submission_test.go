package jobspec

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

func jobOfSubmission(t *testing.T, text *model.JobSubmission) *model.Job {
	t.Helper()
	values, err := GivenValues(text)
	if err != nil {
		t.Fatal(err)
	}
	job, err := Parse(Source{Text: []byte(text.Source), VarFiles: []File{{Path: "values", Text: []byte(values.File())}}})
	if err != nil {
		t.Fatalf("%v in:\n%s\n%s", err, text.Source, values.File())
	}
	return job
}

func TestASubmissionReadsBackAsTheSameJob(t *testing.T) {
	const file = `
		variable "a" { default = "default" }
		variable "b" { default = 1 }
		variable "c" {
		  type    = list(string)
		  default = []
		}
		job "j" {
		  meta = { a = var.a, b = var.b + 1, c = join(",", var.c) }
		}`
	files := func(texts ...string) (files []File) {
		for _, text := range texts {
			files = append(files, File{Path: "values", Text: []byte(text)})
		}
		return files
	}
	for name, source := range map[string]Source{
		"flags":                  {Vars: map[string]string{"a": "\"${x} %{y}\n", "b": "7", "c": `["x","y"]`}},
		"the environment":        {Env: []string{"NOMAD_VAR_a=env", "NOMAD_VAR_b=3", "NOMAD_VAR_other=secret"}},
		"one file of JSON":       {VarFiles: files(`{"a": "json"}`), Vars: map[string]string{"b": "2"}},
		"files that overlap":     {VarFiles: files("a = \"first\"\r\nb = 4", `{"a": "second"}`)},
		"each overrides another": {Env: []string{"NOMAD_VAR_a=env", "NOMAD_VAR_b=3"}, VarFiles: files("a = \"file\"\nb = 4"), Vars: map[string]string{"b": "5"}},
	} {
		source.Text, source.Format = []byte(file), HCL2
		want, err := Parse(source)
		if err != nil {
			t.Fatal(name, err)
		}
		text, err := source.Submission()
		if err != nil {
			t.Fatal(name, err)
		}
		if got := jobOfSubmission(t, text); !reflect.DeepEqual(got.Meta, want.Meta) {
			t.Errorf("%s: read back as %v, want %v", name, got.Meta, want.Meta)
		}
		if strings.Contains(text.Variables, "secret") {
			t.Errorf("%s: a value for no variable is kept: %s", name, text.Variables)
		}
	}
}

func TestSensitiveValuesGoAndTheOthersStay(t *testing.T) {
	kept := WithoutSensitive(&model.JobSubmission{
		Source: `variable "key" { sensitive = true }
			variable "password" { sensitive = true }
			variable "unused" { sensitive = true }
			variable "user" {}`,
		VariableFlags: map[string]string{"key": "hunter1"},
		Variables:     "# was hunter0\npassword = \"hunter2\"\nuser = \"ada\"",
	})
	if kept.Variables != "user = \"ada\"\n" || len(kept.VariableFlags) > 0 || !slices.Equal(kept.Withheld, []string{"key", "password"}) {
		t.Errorf("kept %+v", kept)
	}
}

func TestRestateChangesOnlyTheCountAndLimits(t *testing.T) {
	for name, test := range map[string]struct{ before, after string }{
		"in place": {
			"job \"j\" {\n  # two\n  group \"other\" { count = 2 }\n  group \"g\" {\n    count = 1 + 1 # why\n    max_run_duration = \"1h\"\n  }\n}\n",
			"job \"j\" {\n  # two\n  group \"other\" { count = 2 }\n  group \"g\" {\n    count = 5 # why\n    max_run_duration = \"2h0m0s\"\n  }\n}\n",
		},
		"left out, with a BOM and CRLF": {
			"\ufeffjob \"j\" {\r\n  group \"g\" {\r\n  }\r\n}\r\n",
			"job \"j\" {\n  group \"g\" {\n    max_run_duration = \"2h0m0s\"\n    count = 5\n  }\n}\n",
		},
		"dynamic": {
			"# Changed since this file was submitted: in group \"g\", count = 3\njob \"j\" {\n  dynamic \"group\" {\n    for_each = [1]\n    labels = [\"g\"]\n    content {}\n  }\n}\n",
			"# Changed since this file was submitted: in group \"g\", max_run_duration = \"2h0m0s\"\n" +
				"# Changed since this file was submitted: in group \"g\", count = 5\njob \"j\" {\n  dynamic \"group\" {\n    for_each = [1]\n    labels = [\"g\"]\n    content {}\n  }\n}\n",
		},
	} {
		old := &model.Job{TaskGroups: []*model.TaskGroup{{Name: "g", Count: new(2)}}}
		job := &model.Job{TaskGroups: []*model.TaskGroup{{Name: "g", Count: new(5), MaxRunDuration: new(2 * time.Hour)}}}
		if got := Restate(&model.JobSubmission{Source: test.before}, old, job).Source; got != test.after {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, test.after)
		}
	}
}
