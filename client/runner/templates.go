package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/client/template"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// renderTemplates waits until every template is on disk, and returns the variables that they set.
func (t *task) renderTemplates(ctx, wanted context.Context, spec *model.Task) (map[string]string, error) {
	if len(spec.Templates) == 0 {
		return map[string]string{}, nil
	}
	if t.templates != nil && model.Value(spec.RestartPolicy.RenderTemplates) {
		t.stopTemplates()
		t.templates = nil
	}
	if t.templates == nil {
		if err := t.followTemplates(ctx, false); err != nil {
			return nil, err
		}
	}
	select {
	case <-t.templates.Rendered():
		return t.templates.Env()
	case <-wanted.Done():
		return nil, wanted.Err()
	}
}

// resumeTemplates follows the Vault token and the templates of a task that outlived the agent.
func (t *task) resumeTemplates(ctx, wanted context.Context) error {
	if wanted.Err() != nil {
		return nil
	}
	spec := t.alloc.Spec().Group().Task(t.name)
	if err := t.keepVaultToken(ctx, spec); err != nil || len(spec.Templates) == 0 {
		return err
	}
	return t.followTemplates(ctx, true)
}

// followTemplates keeps the task's templates up to date until stopTemplates.
func (t *task) followTemplates(ctx context.Context, resumed bool) error {
	a := t.alloc
	record := a.snapshot()
	spec, token := record.Alloc.Group().Task(t.name), t.vault
	set, err := template.New(template.Config{
		Templates: spec.Templates,
		Dir:       a.Dir, AllocID: a.ID, Task: t.name, Namespace: record.Alloc.Namespace,
		Servers: a.host.Servers, Policy: a.host.Templates, Resumed: resumed,
		Consul: a.host.Consul, ConsulNamespace: model.Value(record.Alloc.Group().Consul).Namespace, Vault: token,
		Paths: t.env(record, driver.IsolationNone, nil),
		Env: func() *taskenv.Env {
			return t.env(a.snapshot(), t.driver.Capabilities().Isolation, vaultEnv(spec, token))
		},
		Waiting: func(message string) { t.tell(model.EventTemplate, message) },
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() {
		if err := set.Run(ctx, t.templatesChanged); err != nil && ctx.Err() == nil {
			a.change(func() {
				if !t.dead() {
					t.fail(newEvent(model.EventKilling, "Template failed: "+err.Error()))
				}
			})
		}
	})
	t.templates, t.stopTemplates = set, func() { cancel(); following.Wait() }
	return nil
}

// templatesChanged does what the changed templates ask of a task that is running.
func (t *task) templatesChanged(ctx context.Context, change template.Change) error {
	handle, err := t.awaitHandle(ctx) // a run that is being started has the old environment
	if err != nil {
		return nil // its next run finds the new files
	}
	var splay time.Duration
	var restart bool
	signals := map[string]bool{}
	var scripts []*model.ChangeScript
	for _, changed := range change.Templates {
		switch changed.ChangeMode {
		case "restart":
			restart = true
		case "signal":
			signals[changed.ChangeSignal] = true
		case "script":
			scripts = append(scripts, changed.ChangeScript)
		default:
			continue
		}
		splay = max(splay, model.Value(changed.Splay))
	}
	delay := time.Duration(rand.Float64() * float64(splay))
	if restart && change.ByVariable {
		delay += restartTurn(t.alloc.Spec(), splay)
	}
	pace.Sleep(ctx, delay)
	if now, err := t.handle(); err != nil || now.ID != handle.ID || ctx.Err() != nil {
		return nil
	}

	if restart {
		t.alloc.change(func() {
			if t.up() {
				t.requestRestart(restartAsked, "Template with change_mode restart re-rendered")
			}
		})
		return nil
	}
	for signal := range signals {
		if err := t.signal(ctx, signal, "Template re-rendered"); err != nil && !errors.Is(err, ErrNotRunning) {
			return err
		}
	}
	for _, script := range scripts {
		err := t.runScript(ctx, handle, script)
		if err != nil && script.FailOnError {
			return err
		}
		if err != nil {
			t.tell(model.EventHookFailed, err.Error())
		}
	}
	return nil
}

// restartTurn is how long a member of a service lets others go first. All members see a
// variable change at once, so each can tell its turn from its index: they restart in
// batches of max_parallel, with time for one batch to stop and prove healthy before the next.
func restartTurn(alloc *model.Allocation, splay time.Duration) time.Duration {
	if alloc.Job.Type != model.JobService {
		return 0
	}
	group := alloc.Group()
	update, migrate := model.Value(group.Update), model.Value(group.Migrate)
	size := cmp.Or(model.Value(update.MaxParallel), model.Value(migrate.MaxParallel), 1)
	healthy := model.Value(cmp.Or(update.MinHealthyTime, migrate.MinHealthyTime))
	var stopping time.Duration
	for _, spec := range group.Tasks {
		stopping = max(stopping, spec.ShutdownDelay+model.Value(spec.KillTimeout))
	}
	return time.Duration(alloc.Index()/size) * (splay + stopping + healthy)
}

func (t *task) runScript(ctx context.Context, handle driver.Handle, script *model.ChangeScript) error {
	ctx, cancel := context.WithTimeout(ctx, model.Value(script.Timeout))
	defer cancel()
	env := t.env(t.alloc.snapshot(), t.driver.Capabilities().Isolation, nil)
	args := env.ExpandAll(append([]string{script.Command}, script.Args...))
	code, err := t.driver.Exec(ctx, handle, driver.Command{Args: args, Stdout: io.Discard, Stderr: io.Discard})
	switch {
	case err != nil:
		return fmt.Errorf("running the change script %s: %w", args[0], err)
	case code != 0:
		return fmt.Errorf("the change script %s exited with code %d", args[0], code)
	}
	t.tell(model.EventTemplate, "Ran the change script "+args[0])
	return nil
}
