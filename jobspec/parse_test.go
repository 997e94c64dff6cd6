package jobspec_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/strictjson"
	"github.com/caravan-scheduler/nomad/jobspec"
)

func everything(t testing.TB) []byte {
	text, err := os.ReadFile("testdata/everything.nomad.hcl")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func asJSON(t testing.TB, v any) []byte {
	text, err := json.MarshalIndent(v, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestEveryFormatGivesTheSameJob(t *testing.T) {
	text := everything(t)
	want := ready(t, jobspec.Source{Text: text})
	windows := func(text []byte) []byte {
		return append([]byte("\uFEFF"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...)
	}
	for name, src := range map[string]jobspec.Source{
		"HCL1":                      {Text: text, Format: jobspec.HCL1},
		"HCL1 from Windows":         {Text: windows(text), Format: jobspec.HCL1},
		"HCL2 from Windows":         {Text: windows(text)},
		"JSON":                      {Text: asJSON(t, want)},
		"wrapped JSON from Windows": {Text: windows(asJSON(t, map[string]any{"Job": want}))},
	} {
		got := ready(t, src)
		if diff := cmp.Diff(string(asJSON(t, want)), string(asJSON(t, got))); diff != "" || !jobspec.Equal(want, got) {
			t.Errorf("%s gives another job:\n%s", name, diff)
		}
	}
}

func TestMistakesNameTheirPlace(t *testing.T) {
	for text, want := range map[string]string{
		"job \"j\" {\n  priorty = 1\n}":                `j.hcl:2: unknown key "priorty" in job "j"; did you mean "priority"?`,
		"job \"j\" {\n  priority = \"high\"\n}":        `j.hcl:2: priority: want a whole number`,
		"job \"j\" {\n  datacenters = \"dc1\"\n}":      `j.hcl:2: datacenters: want a list`,
		"job \"j\" {\n  update { stagger = \"1\" }\n}": `j.hcl:2: stagger: want a duration`,
		"job \"j\" {\n  group {}\n}":                   `j.hcl:2: group needs a name`,
		"job \"j\" {\n  update {}\n  update {}\n}":     `j.hcl:3: only one update block`,
		"job \"j\" {\n  type {}\n}":                    `j.hcl:2: type is not a block`,
		"job \"j\" {\n  name = uper(\"a\")\n}":         `Did you mean "upper"?`,
		"job \"j\" {\n  meta {\n\"a.b\" = 1\n}\n}":     `try -hcl1`,
		"job \"j\" {\n  name = file(\"j.hcl\")\n}":     `files cannot be read here`,
		"job \"j\" {}\njob \"k\" {}":                   `j.hcl:2: only one job block`,
		"job \"j\" {":                                  `j.hcl:1: Unclosed`,
		"# nothing":                                    `no job here`,
		"\xff\xfej\x00":                                `not UTF-8`,
		"{\n\"Priority\": \"high\"}":                   `j.hcl:2: Priority: want int`,
		"{\n\"ID\": \"j\",\n}":                         `j.hcl:3: invalid character`,
		`{"Job": {"TaskGroups": [{"Cuont": 2}]}}`:      `unknown field TaskGroups[0].Cuont; did you mean "Count"?`,
		`{"ID": "j", "Later": null, "New": {"On": null, "Tags": []}, "TaskGroups": [null, {"Consul": {"Cluster": "default"}}]}`: ``,
	} {
		_, err := jobspec.Parse(jobspec.Source{Path: "j.hcl", Text: []byte(text)})
		wantError(t, err, want)
	}
}

func TestUndeclaredVariablesAreTreatedAlikeFromFlagsAndFiles(t *testing.T) {
	for _, src := range []jobspec.Source{
		{Vars: map[string]string{"imag": "x"}},
		{VarFiles: []jobspec.File{{Path: "v.hcl", Text: []byte(`imag = "x"`)}}},
		{VarFiles: []jobspec.File{{Path: "v.json", Text: []byte(`{"imag": "x"}`)}}},
	} {
		src.Text = parts{top: `variable "image" { default = "a" }`}.text()
		_, err := jobspec.Parse(src)
		wantError(t, err, "")
		src.Strict = true
		_, err = jobspec.Parse(src)
		wantError(t, err, `variable "imag", which is not declared (-hcl2-strict=false allows that); did you mean "image"?`)
	}
}

func TestFilesAreReadWhereAllowed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "name")
	if err := os.WriteFile(path, []byte("from a file"), 0o600); err != nil {
		t.Fatal(err)
	}
	text := parts{top: `variable "path" {}`, job: `name = file(var.path)`}.text()
	if job := ready(t, jobspec.Source{Text: text, Vars: map[string]string{"path": path}, AllowFiles: true}); job.Name != "from a file" {
		t.Errorf("name = %q", job.Name)
	}
}

func TestShorthands(t *testing.T) {
	job := parts{job: `
id = "other"
constraint { distinct_hosts = true }
constraint { distinct_property = "${meta.rack}" }
constraint {
  attribute = attr.kernel.version
  version   = ">= 5"
}
task "alone" {}`}.build(t)
	want := []*model.Constraint{
		{Operand: "distinct_hosts", RTarget: "true"},
		{Operand: "distinct_property", LTarget: "${meta.rack}"},
		{Operand: "version", LTarget: "${attr.kernel.version}", RTarget: ">= 5"},
	}
	if diff := cmp.Diff(want, job.Constraints); diff != "" || job.Group("alone").Task("alone") == nil || job.Name != "j" {
		t.Errorf("the name, the constraints or the task's own group are wrong:\n%s", diff)
	}
}

func TestUnsupportedFieldsAreNamed(t *testing.T) {
	job := parts{
		job:   "multiregion {}",
		group: "service {\nconnect {\nsidecar_service {\nproxy {\ntransparent_proxy {}\n}\n}\n}\n}\nconsul {}",
	}.build(t)
	want := []string{`group "g" > service > connect > sidecar_service > proxy > transparent_proxy`, `multiregion`}
	if got := jobspec.Unsupported(job); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Whatever parses must get through the rest of a submission, and defaults must settle.
func FuzzSubmit(f *testing.F) {
	f.Add(everything(f), false)
	f.Add(everything(f), true)
	f.Add(asJSON(f, parts{}.build(f)), false)
	f.Add([]byte(`{"TaskGroups": [null, {"Volumes": {"v": null}, "Tasks": [null, {"Config": {"a": [null]}}]}]}`), false)
	f.Add(parts{top: "locals { n = [for i in range(2): \"%{if i > 0}a%{endif}\"] }", job: "dynamic \"group\" {\nfor_each = local.n\nlabels = [group.value]\ncontent {}\n}"}.text(), false)
	f.Fuzz(func(t *testing.T, text []byte, hcl1 bool) {
		job, err := jobspec.Parse(jobspec.Source{Text: text, Format: map[bool]jobspec.Format{true: jobspec.HCL1}[hcl1]})
		if err != nil {
			return
		}
		jobspec.ClearServerFields(job)
		jobspec.SetDefaults(job)
		jobspec.Unsupported(job)
		if _, err := jobspec.Validate(job); err != nil {
			return
		}
		again := ready(t, jobspec.Source{Text: asJSON(t, job)})
		if diff := jobspec.Diff(job, again); diff.Type != model.DiffNone {
			t.Errorf("the job changes when it is submitted again:\n%s", asJSON(t, diff))
		}
	})
}

func BenchmarkSubmit(b *testing.B) {
	text := []byte(`{"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t", "Driver": "exec", "Config": {"command": "a", "args": ["b"]}}]}]}`)
	old := ready(b, jobspec.Source{Text: text})
	for b.Loop() {
		job := new(model.Job)
		if err := strictjson.Unmarshal(text, job); err != nil {
			b.Fatal(err)
		}
		jobspec.ClearServerFields(job)
		jobspec.SetDefaults(job)
		if _, err := jobspec.Validate(job); err != nil || jobspec.Unsupported(job) != nil || !jobspec.Equal(old, job) {
			b.Fatal("the job is refused or has changed", err)
		}
	}
}
