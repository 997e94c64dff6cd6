package jobspec_test

import (
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// parts is HCL to put in each level of a job that is otherwise the smallest valid one.
type parts struct{ top, job, group, task string }

func (p parts) text() []byte {
	return []byte(p.top + "\njob \"j\" {\n" + p.job + "\ngroup \"g\" {\n" + p.group + "\ntask \"t\" {\n" +
		"driver = \"exec\"\nconfig { command = \"true\" }\n" + p.task + "\n}\n}\n}\n")
}

// build returns the job with its defaults.
func (p parts) build(t testing.TB) *model.Job {
	t.Helper()
	return ready(t, jobspec.Source{Text: p.text()})
}

func ready(t testing.TB, src jobspec.Source) *model.Job {
	t.Helper()
	job, err := jobspec.Parse(src)
	if err != nil {
		t.Fatal(err)
	}
	jobspec.SetDefaults(job)
	return job
}

// wantError checks that err has the text, or for "" that there is none.
func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || (err != nil && !strings.Contains(err.Error(), text)) {
		t.Errorf("got the error: %v\nwant: %q", err, text)
	}
}
