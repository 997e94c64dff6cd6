package ui

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/format/timespan"
	"github.com/caravan-scheduler/nomad/jobspec/submit"
)

// scriptPage is the form that does what "nomad submit" does. Its fields are named after the flags.
type scriptPage struct {
	*formPage
	Namespaces, Queues []string
	// AsksAccount is set for an administrator whom the cluster knows by no Unix account.
	AsksAccount bool
	// JobFile is what -dry-run prints.
	JobFile string
	// Submitted and Warnings are about a job that was accepted with a warning.
	Submitted *model.Job
	Warnings  string
}

func newScriptPage(v *visit) (*scriptPage, error) {
	page, f := &scriptPage{formPage: newFormPage(v)}, &fetches{visit: v}
	var (
		me     *model.Identity
		queues []*model.LocalQueue
	)
	fetch(f, &me, v.api.WhoAmI())
	fetch(f, &queues, v.everywhere().LocalQueues())
	f.Go(func() (err error) {
		page.Namespaces, err = v.namespacesAllowing(acl.SubmitJob | acl.OwnJobs)
		return err
	})
	err := f.Wait()
	page.AsksAccount = me != nil && me.Administrator && me.Account == ""
	for _, queue := range queues {
		if slices.Contains(page.Namespaces, queue.Namespace) {
			page.Queues = append(page.Queues, queue.Name)
		}
	}
	page.Queues = slices.Compact(slices.Sorted(slices.Values(page.Queues)))
	if chosen := page.Values.Get("namespace"); chosen == "" {
		page.Values.Set("namespace", cmp.Or(v.Param("namespace"), model.DefaultNamespace))
	} else if !slices.Contains(page.Namespaces, chosen) { // the session has ended, and the choice is kept for the next
		page.Namespaces = append(page.Namespaces, chosen)
	}
	return page, err
}

func showScriptForm(v *visit) (any, error) {
	page, err := newScriptPage(v)
	if err == nil && len(page.Namespaces) == 0 {
		err = refusal(http.StatusForbidden, "This token may not submit jobs to any namespace.")
	}
	return page, err
}

// Unusual reports whether any of the fields that are folded away has been filled in.
func (p *scriptPage) Unusual() bool {
	folded := []string{"command", "args", "env", "output", "error", "after", "retries", "warn", "requeue", "notify"}
	return slices.ContainsFunc(folded, func(name string) bool { return p.Values.Get(name) != "" })
}

func submitScript(v *visit) error {
	page, err := newScriptPage(v)
	if err == nil {
		err = page.submit()
	}
	switch {
	case err != nil:
		return page.showAgain("submit", page, err)
	case page.Submitted != nil && page.Warnings == "":
		v.redirect(v.links.job(page.Submitted.Namespace, page.Submitted.ID))
		return nil
	}
	return v.render(http.StatusOK, "submit", page)
}

func (p *scriptPage) submit() error {
	request, dryRun := p.request(), p.field("dry-run") != ""
	p.api = p.api.InNamespace(request.Namespace)
	if dryRun {
		p.showVariables(request)
	}
	if err := cmp.Or(p.checkDependencies(request.After), p.marked()); err != nil {
		return err
	}
	job, err := request.Job()
	if err != nil {
		return refusal(http.StatusBadRequest, "%s", sentence(err.Error()))
	}
	job.TaskGroups[0].Tasks[0].User = p.trimmed("account")
	if dryRun {
		p.JobFile = submit.JobFile(job)
		return nil
	}
	reply, err := p.api.RegisterJob(p.ctx, model.JobRegisterRequest{Job: job, EnforceIndex: true, MustFit: true})
	if err == nil {
		p.Submitted, p.Warnings = job, reply.Warnings
	}
	return err
}

// request reads the fields, and marks those that are wrong.
func (p *scriptPage) request() *submit.Request {
	f := p.formPage
	r := &submit.Request{
		Name: f.trimmed("name"), Namespace: f.Values.Get("namespace"), Queue: f.trimmed("queue"),
		Command: f.trimmed("command"), Args: f.lines("args"), Dir: f.trimmed("dir"), Image: f.trimmed("image"),
		GPUs: parseInput(f, "gpus", submit.ParseGPUs), CPUs: parseInput(f, "cpus", wholeNumberFrom(1)),
		MemoryMB: parseInput(f, "memory", submit.ParseMemory), TimeLimit: parseInput(f, "time", parseTimeLimit),
		Array: parseInput(f, "array", submit.ParseArray), Nodes: parseInput(f, "nodes", wholeNumberFrom(1)),
		Retries: parseInput(f, "retries", wholeNumberFrom(0)), Warning: parseInput(f, "warn", submit.ParseWarning),
		Stdout: parseInput(f, "output", submit.OutputPath), Stderr: parseInput(f, "error", submit.OutputPath),
		Requeue: f.field("requeue") != "", SecretEnv: map[string]string{},
	}
	r.Stderr = cmp.Or(r.Stderr, r.Stdout)
	if f.trimmed("script") != "" {
		r.Script = &submit.Script{Text: strings.TrimRight(f.field("script"), "\n") + "\n"}
	}
	for _, line := range f.lines("env") {
		name, value, given := strings.Cut(line, "=")
		if name = strings.TrimSpace(name); !given || name == "" {
			f.mark("env", errors.New("write NAME=value on each line"))
		}
		r.SecretEnv[name] = value
	}
	for _, line := range f.lines("after") {
		r.After = append(r.After, submit.ParseDependency(strings.TrimSpace(line)))
	}
	for _, line := range f.lines("notify") {
		notify, err := submit.ParseNotify(line)
		if err != nil {
			f.mark("notify", err)
		}
		r.Notify = append(r.Notify, notify)
	}
	switch {
	case r.Script == nil && r.Command == "":
		f.mark("script", errors.New("write a script, or give a command under More options"))
	case r.Script != nil && r.Command != "":
		f.mark("command", errors.New("give either a script or a command"))
	}
	if r.Requeue && f.trimmed("time") == "" {
		f.mark("time", errors.New("going back in line at the limit needs a limit"))
	}
	if r.Warning != nil && r.TimeLimit > 0 && r.Warning.Before >= r.TimeLimit {
		f.mark("warn", fmt.Errorf("it would come %v before the end of a limit of only %v", r.Warning.Before, r.TimeLimit))
	}
	return r
}

func wholeNumberFrom(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least {
			return 0, fmt.Errorf("write a whole number, at least %d", least)
		}
		return n, nil
	}
}

func parseTimeLimit(text string) (time.Duration, error) {
	limit, err := timespan.Parse(text)
	if err != nil || limit < time.Second {
		return 0, errors.New("write a time with a unit, such as 90m, 4h or 2d")
	}
	return limit, nil
}

// showVariables moves the variables to where a job file has them.
func (p *scriptPage) showVariables(r *submit.Request) {
	for name, value := range r.SecretEnv {
		if submit.Literal(value) != value { // an env block has no way to escape it
			p.mark("env", fmt.Errorf("in a job file the node would expand the ${...} in %s; leave that variable out to see the file", name))
		}
	}
	r.Env, r.SecretEnv = r.SecretEnv, nil
}

// checkDependencies marks an ID that was mistyped, and would be awaited for ever.
func (p *scriptPage) checkDependencies(after []*model.Dependency) error {
	for _, dependency := range after {
		// Another user's job is refused rather than missing. It can be awaited though not read.
		if _, err := p.api.Job(dependency.JobID).Get(p.ctx); !errors.Is(err, api.ErrNotFound) {
			continue
		}
		finished, err := p.lastFinished(dependency.JobID)
		if err != nil {
			return err
		}
		if finished == nil {
			p.mark("after", fmt.Errorf("there is no job %q; give its whole ID", dependency.JobID))
		}
	}
	return nil
}
