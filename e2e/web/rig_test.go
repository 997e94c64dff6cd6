//go:build linux

package web

import (
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// awaitText waits until the element with an ID has each of wants in its text.
func awaitText(t *testing.T, v *harness.Visitor, path, id string, wants ...string) {
	t.Helper()
	harness.Eventually(t, "#"+id+" of /ui/"+path, func() error {
		text := v.Text(path, id)
		for _, want := range wants {
			if !strings.Contains(text, want) {
				return fmt.Errorf("want %q in %q", want, text)
			}
		}
		return nil
	})
}

func mustLack(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Fatalf("do not want %q in:\n%s", part, text)
		}
	}
}

// mustBeInOrder fails the test unless text has the parts, one after another.
func mustBeInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("want %q in this order in:\n%s", parts, text)
		}
	}
}

// textAreaOf returns what a page's text area of that name holds.
func textAreaOf(page, name string) string {
	return html.UnescapeString(regexp.MustCompile(`(?s)<textarea name="` + name + `".*?>\n(.*?)</textarea>`).FindStringSubmatch(page)[1])
}

// registerText submits a job without the cost of starting the CLI.
func registerText(t *testing.T, a *harness.Agent, text string) {
	t.Helper()
	job := harness.Must(a.API.ParseJob(t.Context(), model.JobParseRequest{JobHCL: text}))(t)
	request := model.JobRegisterRequest{Job: job, Submission: &model.JobSubmission{Source: text, Format: "hcl2"}}
	harness.Must(a.API.InNamespace(job.Namespace).RegisterJob(t.Context(), request))(t)
}

// registerWithGPUs submits a job of which each member has some GPUs.
func registerWithGPUs(t *testing.T, a *harness.Agent, job harness.Job, gpus int) {
	t.Helper()
	registerText(t, a, strings.Replace(a.JobText(job), "resources {", fmt.Sprintf("resources {\ndevice \"gpu\" { count = %d }", gpus), 1))
}

func applyQueueFile(t *testing.T, a *harness.Agent, text string) {
	t.Helper()
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", "flavor \"any\" {}\n"+text))
}

// queueBlock declares a queue with a quota of one resource.
func queueBlock(name, resource string, nominal int, rest string) string {
	return fmt.Sprintf("queue %q {\nquota \"any\" {\nresource %q { nominal = %d }\n}\n%s\n}\n", name, resource, nominal, rest)
}
