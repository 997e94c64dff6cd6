//go:build linux

package web

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

var hiddenField = regexp.MustCompile(`name="(format|withheld|again|index|owner)" value="(.*?)"`)

// editorForm returns what the editor on a page sends. With a plan on the page, that is what Run sends.
func editorForm(page string) url.Values {
	form := url.Values{"source": {textAreaOf(page, "source")}, "variables": {textAreaOf(page, "variables")}}
	for _, field := range hiddenField.FindAllStringSubmatch(page, -1) {
		form.Add(field[1], field[2])
	}
	return form
}

// planUntouched opens a job in the editor, and returns the page that Plan leads to.
func planUntouched(v *harness.Visitor, job string) string {
	page, _ := v.Ask(http.StatusOK, "jobs/run", editorForm(v.Page("jobs/"+job+"/edit")))
	return page
}

const noChange = "The specification is the same."

func TestTheEditor(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)

	t.Run("keeps the HCL of a scaled job, and runs a stopped one", func(t *testing.T) {
		v := harness.NewVisitor(t, a)
		text := "# A comment.\n" + a.JobText(harness.Job{ID: "web", Group: "update { max_parallel = 0 }"})
		registerText(t, a, text)
		v.Post("jobs/web/scale", "group", "app", "count", "2")
		if got, want := textAreaOf(v.Page("jobs/web/edit"), "source"), strings.Replace(text, "count = 1", "count = 2", 1); got != want {
			t.Fatalf("the editor has\n%s\nwant\n%s", got, want)
		}
		harness.Contains(t, planUntouched(v, "web"), noChange)

		for _, hasSource := range []bool{true, false} {
			if !hasSource {
				job := harness.Get(t, a.API.Job("web"))
				job.Priority++
				harness.Must(a.API.RegisterJob(t.Context(), model.JobRegisterRequest{Job: job}))(t)
			}
			v.Post("jobs/web/stop")
			a.AwaitAllocs("web", model.ClientRunning, 0)
			v.Ask(http.StatusOK, "jobs/run", editorForm(planUntouched(v, "web")))
			a.AwaitAllocs("web", model.ClientRunning, 2)
		}
	})

	t.Run("keeps the HCL of an extended job", func(t *testing.T) {
		v := harness.NewVisitor(t, a)
		registerText(t, a, a.JobText(harness.Job{ID: "long", Type: model.JobBatch, Group: `max_run_duration = "1h"`}))
		a.CLI("job", "extend", "long", "1h")
		harness.Contains(t, v.Text("jobs/long/definition", "source"), `max_run_duration = "2h0m0s"`)
		harness.Contains(t, planUntouched(v, "long"), noChange)
	})

	t.Run("runs a finished job again, once", func(t *testing.T) {
		v := harness.NewVisitor(t, a)
		registerText(t, a, a.JobText(harness.Job{ID: "once", Type: model.JobBatch, Script: "echo ran >> $OUT/once"}))
		awaitText(t, v, "jobs/once", "main", "once succeeded")
		run := editorForm(planUntouched(v, "once"))
		v.Ask(http.StatusOK, "jobs/run", run)
		v.Ask(http.StatusOK, "jobs/run", run)
		a.AwaitOut("once", "ran\nran\n")
		if version := harness.Get(t, a.API.Job("once")).Version; version != 1 {
			t.Errorf("Run, sent twice, led to version %d", version)
		}
	})

	t.Run("has the values that a job runs with", func(t *testing.T) {
		v := harness.NewVisitor(t, a)
		file := harness.WriteFile(t, "job.hcl", `
			variable "flag" { default = 1 }
			variable "env" { default = "default" }
			variable "file" { default = ["default"] }
			variable "password" {
			  default   = "default"
			  sensitive = true
			}
			`+a.JobText(harness.Job{ID: "vars", Job: `meta = { all = "${var.flag} ${var.env} ${var.file[0]} ${sha1(var.password)}" }`}))
		run := a.Command("job", "run", "-detach", "-var", "flag=7", "-var-file", harness.WriteFile(t, "vars.json", `{"file": ["given"]}`), file)
		run.Env = append(run.Env, "NOMAD_VAR_env=exported", "NOMAD_VAR_password=hunter2")
		harness.Finish(t, run).Exits(0)

		definition := v.Page("jobs/vars/definition")
		harness.Contains(t, harness.TextOf(t, definition, "values"), `env = "exported"`, `file = ["given"]`, "flag = 7", "not kept: password")
		mustLack(t, definition, "hunter2")
		form := editorForm(v.Page("jobs/vars/edit"))
		page, _ := v.Ask(http.StatusBadRequest, "jobs/run", form)
		harness.Contains(t, harness.TextOf(t, page, "problem"), `sensitive variable "password"`)
		form.Set("variables", form.Get("variables")+`password = "hunter2"`)
		page, _ = v.Ask(http.StatusOK, "jobs/run", form)
		harness.Contains(t, page, noChange)
	})

	t.Run("says that someone changed the job", func(t *testing.T) {
		v := harness.NewVisitor(t, a)
		registerText(t, a, a.JobText(harness.Job{ID: "shared"}))
		run := editorForm(planUntouched(v, "shared"))
		registerText(t, a, a.JobText(harness.Job{ID: "shared", Job: "priority = 60"}))
		page, _ := v.Ask(http.StatusConflict, "jobs/run", run)
		problem := harness.TextOf(t, page, "problem")
		harness.Contains(t, problem, "Someone changed this job", "Plan again")
		if strings.ContainsAny(problem, "0123456789") || textAreaOf(page, "source") != run.Get("source") {
			t.Errorf("the refusal has a number, or the text is lost: %s", page)
		}
		registerText(t, a, a.JobText(harness.Job{ID: "shared", Job: "priority = 70"}))
		page, _ = v.Ask(http.StatusConflict, "jobs/shared/revert", url.Values{"version": {"0"}, "current": {"1"}})
		harness.Contains(t, page, "Someone changed this job")
	})
}

func TestAUsersTextIsNotRunAsTheAdministratorWhoEditsIt(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, HCL: "acl { enabled = true }"})
	management := harness.Must(a.API.BootstrapACL(t.Context(), ""))(t).SecretID
	a.UseToken(management)
	a.CLI("acl", "policy", "apply", "own", harness.WriteFile(t, "own.hcl", `namespace "default" { policy = "own" }`))
	token := &model.ACLToken{Type: model.ClientToken, User: "ada", Account: "ada", Policies: []string{"own"}}
	ada := a.API.WithToken(harness.Must(a.API.ApplyToken(t.Context(), token))(t).SecretID)
	v := harness.NewVisitor(t, a)
	v.Post("sign-in", "token", management)

	// A job's text is whatever its submitter says, so it can name another job.
	for id, named := range map[string]string{"train": "train", "eval": "other"} {
		job := harness.Must(ada.ParseJob(t.Context(), model.JobParseRequest{JobHCL: a.JobText(harness.Job{ID: id})}))(t)
		text := &model.JobSubmission{Source: a.JobText(harness.Job{ID: named}), Format: "hcl2"}
		harness.Must(ada.RegisterJob(t.Context(), model.JobRegisterRequest{Job: job, Submission: text}))(t)
		editor := editorForm(v.Page("jobs/" + id + "/edit"))
		if id == named {
			v.Ask(http.StatusOK, "jobs/run", editorForm(planUntouched(v, id)))
			a.CLI("job", "stop", "-detach", "-purge", id)
		}
		planned, _ := v.Ask(http.StatusOK, "jobs/run", editor)
		refused, _ := v.Ask(http.StatusForbidden, "jobs/run", editorForm(planned))
		harness.Contains(t, harness.TextOf(t, refused, "problem"), "meant for a job of ada's")
	}
}
