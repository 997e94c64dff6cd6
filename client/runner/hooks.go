package runner

import (
	"context"
	"errors"
	"slices"
)

// An allocHook provides one thing that the tasks of an allocation share. Each step is optional,
// and none is called with the allocation's lock held.
type allocHook struct {
	// restore takes back what the allocation held before the agent restarted. Every stored
	// allocation is restored before any is set up, so it must not block.
	restore func()
	// setUp comes before any task starts, and again after the agent has restarted, when it makes
	// only what is missing. wanted ends when the allocation is told to stop. That cuts waiting
	// short but not the rest, which poststop tasks need too. After an error no task runs.
	setUp func(ctx, wanted context.Context) error
	// tearDown comes when every task is dead, even if setUp failed or never ran.
	tearDown func(ctx context.Context) error
}

// hooks lists an allocation's hooks in the order of their setup. They are torn down in reverse.
func (a *Alloc) hooks() []allocHook {
	return []allocHook{
		{setUp: a.buildFolder},
		{setUp: a.mountSecrets, tearDown: a.discardSecrets},
		{tearDown: a.revokeVaultTokens},
		{tearDown: a.logOutOfConsul},
		{setUp: a.inheritData},
		{setUp: a.closeFolder},
		{restore: a.restoreClaim, setUp: a.claimResources, tearDown: a.releaseResources},
		{tearDown: a.discardCSIPlugins},
		{setUp: a.mountCSIVolumes, tearDown: a.unmountVolumes},
		{setUp: a.createNetwork, tearDown: a.destroyNetwork},
		{setUp: a.openConsulSockets, tearDown: a.closeConsulSockets},
	}
}

// A taskHook provides one thing that a task needs in order to run. Each step is optional, and is
// called by the task's goroutine without the allocation's lock.
type taskHook struct {
	// setUp comes before each run, restarts included, and adds to run what the driver and later
	// hooks need. wanted ends when this run is called off, and ctx when the agent stops.
	// An error fails the run; a [startError] can name its event, or rule out a restart.
	setUp func(ctx, wanted context.Context, run *runSetup) error
	// restore comes in place of setUp for a run that outlived the agent. It must not wait for
	// anything outside the node, and an error leaves the task running.
	restore func(ctx, wanted context.Context, run *runSetup) error
	// tearDown comes after the last run, even if the other steps failed or never ran. It also
	// comes when the agent stops and leaves the task running, so it ends only the hook's goroutines.
	tearDown func()
}

// hooks lists a task's hooks in the order of their setup. They are torn down in reverse.
func (t *task) hooks() taskHooks {
	return taskHooks{
		{setUp: t.validate},
		{setUp: t.checkAccount},
		{setUp: t.adoptUser, restore: t.adoptUser},
		{setUp: t.makeHome},
		poststopHook(t),
		{setUp: t.renewNetwork},
		{setUp: t.download},
		{setUp: t.writeGangHosts},
		taskAPIHook(t),
		t.impatient("its identity", identityHook(t)),
		t.impatient("its Vault token", vaultHook(t)),
		{setUp: t.showDevices},
		t.impatient("its Consul token", taskHook{setUp: t.provideConsulToken, restore: t.restoreConsulToken}),
		t.impatient("the service mesh", taskHook{setUp: t.joinMesh, restore: t.rejoinMesh}),
		t.impatient("its templates", templateHook(t)),
		t.impatient("its secret environment", taskHook{setUp: t.fetchSecretEnv}),
		{setUp: t.mountVolumes},
		csiPluginHook(t),
		{setUp: t.reserveDevices},
		{setUp: t.configureNames},
	}
}

func (a *Alloc) restoreHooks() {
	for _, hook := range a.hooks() {
		if hook.restore != nil {
			hook.restore()
		}
	}
}

// setUpHooks stops at the first hook that fails.
func (a *Alloc) setUpHooks(ctx, wanted context.Context) error {
	for _, hook := range a.hooks() {
		if hook.setUp == nil {
			continue
		}
		if err := hook.setUp(ctx, wanted); err != nil {
			return err
		}
	}
	return nil
}

// tearDownHooks goes on past a hook that fails.
func (a *Alloc) tearDownHooks(ctx context.Context) (err error) {
	for _, hook := range slices.Backward(a.hooks()) {
		if hook.tearDown != nil {
			err = errors.Join(err, hook.tearDown(ctx))
		}
	}
	return err
}

// taskHooks are the hooks of one task, which keep their state from one run to the next.
type taskHooks []taskHook

// setUp stops at the first hook that fails.
func (hooks taskHooks) setUp(ctx, wanted context.Context, run *runSetup) error {
	for _, hook := range hooks {
		if hook.setUp == nil {
			continue
		}
		if err := hook.setUp(ctx, wanted, run); err != nil {
			return err
		}
	}
	return nil
}

// restore stops at the first hook that fails, since later ones may depend on it.
func (hooks taskHooks) restore(ctx, wanted context.Context, run *runSetup) error {
	for _, hook := range hooks {
		if hook.restore == nil {
			continue
		}
		if err := hook.restore(ctx, wanted, run); err != nil {
			return err
		}
	}
	return nil
}

func (hooks taskHooks) tearDown() {
	for _, hook := range slices.Backward(hooks) {
		if hook.tearDown != nil {
			hook.tearDown()
		}
	}
}
