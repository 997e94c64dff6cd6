package runner

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"sync"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/vault"
)

// eventVault is the type of the events about a task's Vault token.
const eventVault model.TaskEventType = "Vault"

// vaultKeeper keeps a task's Vault token alive from its first run to its last.
type vaultKeeper struct {
	task  *task
	token *vault.Token
	stop  func()
}

func vaultHook(t *task) taskHook {
	k := &vaultKeeper{task: t}
	return taskHook{setUp: k.await, restore: k.keep, tearDown: k.tearDown}
}

// await waits until a task that is about to start has the Vault token that it asks for.
func (k *vaultKeeper) await(ctx, wanted context.Context, run *runSetup) error {
	if run.spec.Vault == nil {
		return nil
	}
	if run.spec.Vault.AllowTokenExpiration { // the last run's token may have expired
		k.tearDown()
		k.task.revokeVaultToken(ctx, run.spec, run.record.Tasks[k.task.name].VaultToken)
		k.token, run.record.Tasks[k.task.name].VaultToken = nil, ""
	}
	if err := k.keep(ctx, wanted, run); err != nil {
		return err
	}
	select {
	case <-k.token.Ready():
	case <-wanted.Done():
		return wanted.Err()
	}
	maps.Copy(run.env, vaultEnv(run.spec, k.token))
	client, _ := k.token.Client()
	return k.task.writeVaultToken(run.spec.Vault, client.Token()) // the machine may have restarted
}

// keep keeps the task's token alive until tearDown.
func (k *vaultKeeper) keep(ctx, _ context.Context, run *runSetup) error {
	t, a, spec := k.task, k.task.alloc, run.spec
	run.vault = k.token
	if spec.Vault == nil || k.token != nil {
		return nil
	}
	cluster := a.host.Vaults[spec.VaultCluster()]
	if cluster == nil {
		return fmt.Errorf("the task has a vault block, and Vault is not enabled in this node's configuration under the name %q", spec.VaultCluster())
	}
	var identity string
	if spec.LogsInToVault() {
		identity = spec.VaultIdentity()
	}
	ctx, cancel := context.WithCancel(ctx)
	token := vault.New(vault.Config{
		Vault: cluster, Servers: a.host.Servers, AllocID: a.ID, Task: t.name, Namespace: spec.Vault.Namespace,
		Identity: identity, Role: spec.Vault.Role, MayExpire: spec.Vault.AllowTokenExpiration,
		Stored: run.record.Tasks[t.name].VaultToken,
		Store: func(token string) error {
			a.change(func() { t.record.VaultToken = token })
			t.save(ctx)
			return t.writeVaultToken(spec.Vault, token)
		},
		Replaced: func() { t.vaultTokenReplaced(ctx, spec.Vault) },
		Waiting:  func(message string) { t.tell(eventVault, message) },
	})
	var keeping sync.WaitGroup
	keeping.Go(func() {
		if err := token.Run(ctx); ctx.Err() == nil {
			a.change(func() {
				if !t.dead() {
					t.fail(newEvent(model.EventKilling, "Vault: "+err.Error()))
				}
			})
		}
	})
	k.token, run.vault = token, token
	k.stop = func() { cancel(); keeping.Wait() }
	return nil
}

func (k *vaultKeeper) tearDown() {
	if k.token != nil {
		k.stop()
	}
}

// revokeVaultToken revokes a token that the task logged in for. The servers revoke those that they issue.
// If Vault is away, the token is left to expire.
func (t *task) revokeVaultToken(ctx context.Context, spec *model.Task, token string) {
	host := t.alloc.host
	if token == "" || !spec.LogsInToVault() {
		return
	}
	cluster := host.Vaults[spec.VaultCluster()]
	if cluster == nil {
		return
	}
	if err := cluster.As(token, spec.Vault.Namespace).Revoke(ctx); err != nil && ctx.Err() == nil {
		host.Logger.Warn("a task's Vault token cannot be revoked, and is left to expire", "alloc", t.alloc.ID, "task", t.name, "error", err)
	}
}

// revokeVaultTokens ends the tokens, and with them the leases, of an allocation whose tasks are all dead.
func (a *Alloc) revokeVaultTokens(ctx context.Context) error {
	record := a.snapshot()
	for _, t := range a.tasks {
		t.revokeVaultToken(ctx, record.Alloc.Group().Task(t.name), record.Tasks[t.name].VaultToken)
	}
	return nil
}

func (t *task) writeVaultToken(spec *model.Vault, token string) error {
	if spec.DisableFile {
		return nil
	}
	return t.alloc.Dir.WriteFile(filepath.Join(t.name, allocdir.Secrets, "vault_token"), []byte(token), 0o644, allocdir.Agent)
}

// vaultTokenReplaced does what change_mode asks of a task that is running.
func (t *task) vaultTokenReplaced(ctx context.Context, spec *model.Vault) {
	if !t.credentialChanged(ctx, eventVault, spec.ChangeMode, spec.ChangeSignal, "Vault: new Vault token acquired") {
		t.tell(eventVault, "New Vault token acquired")
	}
}

// vaultEnv returns the variables that give a task its token, if it wants them.
func vaultEnv(spec *model.Task, token *vault.Token) map[string]string {
	if token == nil || !model.Value(spec.Vault.Env) {
		return nil
	}
	client, _ := token.Client()
	env := map[string]string{"VAULT_TOKEN": client.Token()}
	if namespace := client.Namespace(); namespace != "" {
		env["VAULT_NAMESPACE"] = namespace
	}
	return env
}
