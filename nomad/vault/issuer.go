// Package vault gives Vault tokens to the tasks that name policies instead of logging in, and revokes them.
//
// Invariants:
//   - A token has no policy but those that its task names, and Vault's "default".
//   - A token leaves the server only once its accessor is in the state, so any later leader can revoke it.
//   - A token is never stored or logged.
package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/vault/api"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// ErrRefused is wrapped by the errors that asking again does not cure.
var ErrRefused = errors.New("no Vault token")

const (
	defaultTTL = 72 * time.Hour
	retryPause = 2 * time.Second
	// revokePause lets changes gather, since each look reads every accessor.
	revokePause = 250 * time.Millisecond
	// maxRevocations bounds one log entry.
	maxRevocations = 256
)

// Issuer is one server's side of Vault.
type Issuer struct {
	cfg    vault.Config
	client *vault.Client
	store  *state.Store
	commit func(context.Context, state.Command) (state.Result, error)
	log    hclog.Logger
}

// New returns an issuer that has sent nothing yet, or nil unless Vault is enabled and the server has a token.
func New(cfg vault.Config, store *state.Store, commit func(context.Context, state.Command) (state.Result, error), log hclog.Logger) (*Issuer, error) {
	if !cfg.Enabled || cfg.ServerToken() == "" {
		return nil, nil
	}
	client, err := vault.New(cfg)
	if err != nil {
		return nil, err
	}
	return &Issuer{cfg, client.As(cfg.ServerToken(), ""), store, commit, log}, nil
}

func (i *Issuer) tokens(namespace string) *api.TokenAuth {
	return i.client.As(i.client.Token(), namespace).Auth().Token()
}

// KeepAlive renews the server's own token until ctx ends.
func (i *Issuer) KeepAlive(ctx context.Context) {
	var lifetime vault.Lifetime
	for failing := false; ; {
		left, err := i.client.Renew(ctx)
		if err == nil && lifetime.Ending(left) {
			i.log.Warn("the server's Vault token is near its maximum TTL; restart the server with a new one, best a periodic one", "left", left)
		}
		pause := vault.RenewAfter(left)
		if err != nil {
			pause = retryPause
			if !failing && ctx.Err() == nil {
				i.log.Warn("the server's Vault token cannot be renewed; trying again", "error", err)
			}
		}
		failing = err != nil
		if !pace.Sleep(ctx, pause) {
			return
		}
	}
}

// Permit checks, unless allow_unauthenticated is on, that whoever submits a task holds the policies that it asks for.
func (i *Issuer) Permit(ctx context.Context, token string, asked *model.Vault) error {
	if i.cfg.AllowUnauthenticated == nil || *i.cfg.AllowUnauthenticated {
		return nil
	}
	if token == "" {
		return fmt.Errorf("%w: this cluster needs yours with the job; set %s or -vault-token", ErrRefused, api.EnvVaultToken)
	}
	secret, err := i.tokens(asked.Namespace).LookupWithContext(ctx, token)
	if vault.Refused(err) {
		return fmt.Errorf("%w: Vault does not accept the one that came with the job: %w", ErrRefused, err)
	}
	if err != nil {
		return err
	}
	held, err := secret.TokenPolicies()
	if err != nil || slices.Contains(held, "root") {
		return err
	}
	// A policy's name means something else in each namespace.
	own, _ := secret.Data["namespace_path"].(string)
	if wanted := cmp.Or(asked.Namespace, i.client.Namespace()); strings.Trim(own, "/") != strings.Trim(wanted, "/") {
		return fmt.Errorf("%w: yours is not of the Vault namespace %q", ErrRefused, wanted)
	}
	if lacking := beyond(asked.Policies, held); len(lacking) > 0 {
		return fmt.Errorf("%w: yours lacks the policies %q", ErrRefused, lacking)
	}
	return nil
}

// beyond returns the policies that are not among the allowed ones. Vault ignores their case.
func beyond(policies, allowed []string) []string {
	return slices.DeleteFunc(slices.Clone(policies), func(policy string) bool {
		return slices.ContainsFunc(allowed, func(other string) bool { return strings.EqualFold(policy, other) })
	})
}

// Issue makes a token for a task of an allocation.
func (i *Issuer) Issue(ctx context.Context, a *model.Allocation, task string) (string, error) {
	asked := a.Group().Task(task).Vault
	// Without a policy, Vault would give the task all of the server's. Nobody has vouched for those of a task that logs in.
	if asked == nil || len(asked.Policies) == 0 || a.Group().Task(task).LogsInToVault() {
		return "", fmt.Errorf("%w: task %q does not ask the servers for one", ErrRefused, task)
	}
	ttl := cmp.Or(i.cfg.TaskTokenTTL, defaultTTL).String()
	request := &api.TokenCreateRequest{
		Policies: asked.Policies, DisplayName: a.ID + "-" + task,
		Metadata: map[string]string{
			"AllocationID": a.ID, "Namespace": a.Namespace, "JobID": a.JobID, "TaskGroup": a.TaskGroup, "Task": task, "NodeID": a.NodeID,
		},
	}
	// A caller that hangs up must not leave a token that nothing has recorded.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	var secret *api.Secret
	var err error
	if tokens := i.tokens(asked.Namespace); i.cfg.Role != "" {
		request.TTL = ttl
		secret, err = tokens.CreateWithRoleWithContext(ctx, request, i.cfg.Role)
	} else {
		request.Period = ttl
		secret, err = tokens.CreateWithContext(ctx, request)
	}
	switch {
	case vault.Refused(err):
		return "", fmt.Errorf("%w: %w", ErrRefused, err)
	case err != nil:
		return "", err
	case secret == nil || secret.Auth == nil || secret.Auth.Accessor == "":
		return "", fmt.Errorf("%w: Vault gave none that can be revoked; the role must make service tokens", ErrRefused)
	}

	row := &state.VaultAccessor{Accessor: secret.Auth.Accessor, AllocID: a.ID, Task: task, Namespace: asked.Namespace}
	if extra := beyond(secret.Auth.Policies, append([]string{"default"}, asked.Policies...)); len(extra) > 0 {
		err = fmt.Errorf("%w: Vault would add the policies %q", ErrRefused, extra)
	} else {
		err = i.record(ctx, row)
	}
	if err != nil {
		return "", errors.Join(err, i.revoke(ctx, row))
	}
	return secret.Auth.ClientToken, nil
}

func (i *Issuer) record(ctx context.Context, row *state.VaultAccessor) error {
	if _, err := i.commit(ctx, state.AddVaultAccessor{Accessor: row}); err != nil {
		return err
	}
	// A request that is run again after an election gets its first run's result, which was for another token.
	if state.VaultAccessors.Get(i.store.Read(), state.VaultAccessors.KeyOf(row)) == nil {
		return errors.New("the leader changed while the token was made")
	}
	return nil
}

func (i *Issuer) revoke(ctx context.Context, row *state.VaultAccessor) error {
	err := i.tokens(row.Namespace).RevokeAccessorWithContext(ctx, row.Accessor)
	// Older Vaults answer so for a token that is gone, and give it no code of its own.
	if reply, ok := errors.AsType[*api.ResponseError](err); ok && strings.Contains(strings.Join(reply.Errors, " "), "invalid accessor") {
		return nil
	}
	return err
}

// Revoke is the leader's duty of revoking the tokens that are spent, until ctx ends.
func (i *Issuer) Revoke(ctx context.Context) {
	for failing := false; pace.Sleep(ctx, revokePause); {
		tx := i.store.Watch()
		err := i.revokeSpent(ctx, tx)
		if err != nil && !failing && ctx.Err() == nil {
			i.log.Warn("tasks' Vault tokens cannot be revoked; trying again", "error", err)
		}
		if failing = err != nil; failing {
			pace.Sleep(ctx, retryPause)
		} else {
			_ = tx.Wait(ctx) // it fails only as ctx ends
		}
	}
}

func (i *Issuer) revokeSpent(ctx context.Context, tx state.ReadTx) (failure error) {
	var revoked []string
	for row := range state.VaultAccessors.All(tx) {
		if !row.Spent(tx) {
			continue
		}
		err := i.revoke(ctx, row)
		if err == nil {
			revoked = append(revoked, state.VaultAccessors.KeyOf(row))
		}
		// A refusal may concern this token alone, but a Vault that is away is so for all.
		failure = cmp.Or(failure, err)
		if len(revoked) == maxRevocations || err != nil && !vault.Refused(err) {
			break
		}
	}
	if len(revoked) > 0 {
		_, err := i.commit(ctx, state.DeleteVaultAccessors{Keys: revoked})
		return cmp.Or(failure, err)
	}
	return failure
}
