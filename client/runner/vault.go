package runner

import (
	"context"
	"errors"
	"path/filepath"
	"sync"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/vault"
)

// eventVault is the type of the events about a task's Vault token.
const eventVault model.TaskEventType = "Vault"

// awaitVault waits until a task that is about to start has the Vault token that it asks for.
func (t *task) awaitVault(ctx, wanted context.Context, spec *model.Task) error {
	if spec.Vault == nil {
		return nil
	}
	if err := t.keepVaultToken(ctx, spec); err != nil {
		return err
	}
	select {
	case <-t.vault.Ready():
	case <-wanted.Done():
		return wanted.Err()
	}
	client, _ := t.vault.Client()
	if t.templates != nil && t.renderedWith != client.Token() {
		t.stopTemplates() // their secrets ended with the old token
		t.templates, t.stopTemplates = nil, nil
	}
	t.renderedWith = client.Token()
	return t.writeVaultToken(spec.Vault, client.Token()) // the machine may have restarted
}

// keepVaultToken keeps the task's token alive until stopVault.
func (t *task) keepVaultToken(ctx context.Context, spec *model.Task) error {
	a := t.alloc
	if spec.Vault == nil || t.vault != nil {
		return nil
	}
	if a.host.Vault == nil {
		return errors.New("the task has a vault block, and Vault is not enabled in this node's configuration")
	}
	ctx, cancel := context.WithCancel(ctx)
	t.renderedWith = a.snapshot().Tasks[t.name].VaultToken
	token := vault.New(vault.Config{
		Vault: a.host.Vault, Servers: a.host.Servers, AllocID: a.ID, Task: t.name, Namespace: spec.Vault.Namespace, Stored: t.renderedWith,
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
	t.vault, t.stopVault = token, func() { cancel(); keeping.Wait() }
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
	const reason = "Vault: new Vault token acquired"
	_, err := t.awaitHandle(ctx) // a run that is being started has the old token
	switch {
	case err != nil:
	case spec.ChangeMode == "restart":
		t.alloc.change(func() {
			if t.up() {
				t.requestRestart(restartAsked, reason)
			}
		})
	case spec.ChangeMode == "signal":
		if err := t.signal(ctx, spec.ChangeSignal, reason); err != nil && !errors.Is(err, ErrNotRunning) {
			t.complain(eventVault, err)
		}
	default:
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
