package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/client/template"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// templateFollower keeps a task's templates up to date from its first run to its last.
type templateFollower struct {
	task *task
	set  *template.Set
	stop func()
	// renderedWith is the Vault token that the set began with.
	renderedWith string
}

func templateHook(t *task) taskHook {
	f := &templateFollower{task: t}
	return taskHook{setUp: f.render, restore: f.resume, tearDown: f.tearDown}
}

// render waits until every template is on disk, and gives the run the variables that they set.
func (f *templateFollower) render(ctx, wanted context.Context, run *runSetup) error {
	if len(run.spec.Templates) == 0 {
		return nil
	}
	variables, err := f.await(ctx, wanted, run)
	if err != nil {
		return &startError{error: err, kind: model.EventTemplate, permanent: true}
	}
	for name, value := range variables {
		if _, isToken := run.env[name]; !isToken {
			run.env[name] = value
		}
	}
	return nil
}

func (f *templateFollower) await(ctx, wanted context.Context, run *runSetup) (map[string]string, error) {
	var token string
	if run.vault != nil {
		client, _ := run.vault.Client()
		token = client.Token()
	}
	// Secrets end with the token that they were read with.
	if token != f.renderedWith || model.Value(run.spec.RestartPolicy.RenderTemplates) {
		f.tearDown()
	}
	f.renderedWith = token
	if f.set == nil {
		if err := f.follow(ctx, run, false); err != nil {
			return nil, err
		}
	}
	select {
	case <-f.set.Rendered():
		return f.set.Env()
	case <-wanted.Done():
		return nil, wanted.Err()
	}
}

// resume follows the templates of a task that outlived the agent.
func (f *templateFollower) resume(ctx, _ context.Context, run *runSetup) error {
	if len(run.spec.Templates) == 0 {
		return nil
	}
	f.renderedWith = run.record.Tasks[f.task.name].VaultToken
	return f.follow(ctx, run, true)
}

func (f *templateFollower) tearDown() {
	if f.set != nil {
		f.stop()
		f.set = nil
	}
}

// follow keeps the task's templates up to date until tearDown.
func (f *templateFollower) follow(ctx context.Context, run *runSetup, resumed bool) error {
	t, a := f.task, f.task.alloc
	record, spec, token, defaults := run.record, run.spec, run.vault, maps.Clone(run.defaults)
	consul, policy := a.host.Consul, a.host.Templates
	if record.Alloc.Job.Confined() {
		// Consul and the node's files are read with the agent's rights, which are not the owner's to use.
		consul, policy.DisableFileSandbox = nil, false
	}
	set, err := template.New(template.Config{
		Templates: spec.Templates,
		Dir:       a.Dir, AllocID: a.ID, Task: t.name, Namespace: record.Alloc.Namespace, Owner: run.owner,
		Servers: a.host.Servers, Policy: policy, Resumed: resumed, Account: runas.Of(record.Alloc),
		Digests: record.Tasks[t.name].TemplateInputs, StoreDigest: t.storeTemplateInputs,
		Consul: consul, ConsulNamespace: record.Alloc.Group().ConsulNamespace(t.name), ConsulToken: run.consulToken, Vault: token,
		Paths:   t.env(record, driver.IsolationNone),
		Env:     func() *taskenv.Env { return t.templateEnv(defaults, vaultEnv(spec, token)) },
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
	f.set, f.stop = set, func() { cancel(); following.Wait() }
	return nil
}

// templateEnv is the environment that templates see now, with the hooks' defaults and tokens.
func (t *task) templateEnv(defaults, tokens map[string]string) *taskenv.Env {
	run := &runSetup{record: t.alloc.snapshot(), defaults: maps.Clone(defaults), env: map[string]string{}}
	own := run.record.Tasks[t.name]
	maps.Copy(run.defaults, own.DeviceDefaults)
	maps.Copy(run.env, own.DeviceEnv)
	maps.Copy(run.env, tokens)
	return t.runEnv(run)
}

func (t *task) storeTemplateInputs(destination, digest string) {
	t.alloc.change(func() { t.record.TemplateInputs = with(t.record.TemplateInputs, destination, digest) })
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
	return time.Duration(alloc.Index()/size) * (splay + model.Value(group.ShutdownDelay) + stopping + healthy)
}

func (t *task) runScript(ctx context.Context, handle driver.Handle, script *model.ChangeScript) error {
	ctx, cancel := context.WithTimeout(ctx, model.Value(script.Timeout))
	defer cancel()
	env := t.env(t.alloc.snapshot(), t.driver.Capabilities().Isolation)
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
