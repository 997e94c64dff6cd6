// Package vault keeps a task's Vault token alive, and the secrets that were read with it.
//
// Invariant: only Vault's own answer ends a token or a lease. While Vault is away, tasks keep what they have.
package vault

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// Config describes one task's token.
type Config struct {
	Vault   *vault.Client
	Servers *nodeproto.Client
	// Namespace is Vault's.
	AllocID, Task, Namespace string
	// Identity names the one with which the task logs in, under Role. If it is empty, the servers issue the token.
	Identity string
	Role     string
	// MayExpire is set for a token that is neither renewed nor replaced.
	MayExpire bool
	// Stored is the token that the task had before the agent restarted, if any.
	Stored string
	// Store is given each new token before anything uses it. Replaced follows, if there was one before.
	Store    func(token string) error
	Replaced func()
	// Waiting is told why there is no token yet.
	Waiting func(message string)
}

// Token is the succession of one task's tokens.
type Token struct {
	Config
	ready chan struct{}
	// doubted asks for a renewal now, which shows whether the token is still good.
	doubted chan struct{}

	mu      sync.Mutex
	current *vault.Client
	// expired is closed when current is replaced.
	expired chan struct{}
}

// New returns a token that is kept alive while [Token.Run] runs.
func New(cfg Config) *Token {
	t := &Token{Config: cfg, ready: make(chan struct{}), doubted: make(chan struct{}, 1), expired: make(chan struct{})}
	t.current = cfg.Vault.As(cfg.Stored, cfg.Namespace)
	if cfg.Stored != "" {
		close(t.ready)
	}
	return t
}

// Ready is closed once there is a token.
func (t *Token) Ready() <-chan struct{} { return t.ready }

// Client returns a client that has the present token, and a channel that is closed when that is replaced.
func (t *Token) Client() (*vault.Client, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.current, t.expired
}

// Run renews the token, and replaces one that is lost or ending, until ctx ends or no new one is to be had.
func (t *Token) Run(ctx context.Context) error {
	old, _ := t.Client()
	for {
		if old.Token() != "" && t.MayExpire {
			<-ctx.Done()
		} else if old.Token() != "" {
			t.renew(ctx, old)
		}
		next, err := t.issue(ctx)
		if err != nil {
			return err
		}
		if err := t.Store(next.Token()); err != nil {
			return err
		}
		t.mu.Lock()
		close(t.expired)
		t.current, t.expired = next, make(chan struct{})
		t.mu.Unlock()
		if old.Token() == "" {
			close(t.ready)
		} else {
			t.Replaced()
		}
		old = next
	}
}

// renew returns when the token is near its maximum TTL, Vault no longer knows it, or ctx has ended.
func (t *Token) renew(ctx context.Context, client *vault.Client) {
	var lifetime vault.Lifetime
	for retry := new(pace.Backoff); ctx.Err() == nil; {
		left, err := client.Renew(ctx)
		if vault.Refused(err) {
			return
		}
		if err != nil {
			retry.Wait(ctx)
			continue
		}
		if lifetime.Ending(left) {
			return
		}
		retry.Reset()
		select {
		case <-time.After(vault.RenewAfter(left)):
		case <-t.doubted:
		case <-ctx.Done():
		}
	}
}

// loginPatience is how long a refused login is repeated before the task fails. Vault also refuses
// one for as long as it cannot fetch a new key from the servers, as during an election.
const loginPatience = 30 * time.Second

// issue asks until there is a new token, or none is to be had.
func (t *Token) issue(ctx context.Context) (*vault.Client, error) {
	var refusedSince time.Time
	for retry := new(pace.Backoff); ctx.Err() == nil; retry.Wait(ctx) {
		token, err := t.request(ctx)
		if !vault.Refused(err) {
			refusedSince = time.Time{}
		} else if refusedSince.IsZero() {
			refusedSince = time.Now()
		}
		switch {
		case err == nil:
			client := t.Vault.As(token, t.Namespace)
			return client, t.checkRenewable(ctx, client)
		case nodeproto.Refused(err), vault.Refused(err) && time.Since(refusedSince) > loginPatience:
			return nil, err
		case !retry.Failing() && ctx.Err() == nil:
			t.Waiting("Waiting for a Vault token: " + err.Error())
		}
	}
	return nil, ctx.Err()
}

// request makes one attempt. Each login has a new identity, so none is too old and none is kept.
func (t *Token) request(ctx context.Context) (string, error) {
	query := &nodeproto.TaskQuery{AllocID: t.AllocID, Task: t.Task}
	if t.Identity == "" {
		reply, err := nodeproto.IssueVaultToken.Call(ctx, t.Servers, query)
		return model.Value(reply).Token, err
	}
	query.Name = t.Identity
	identity, err := nodeproto.SignIdentity.Call(ctx, t.Servers, query)
	if err != nil {
		return "", err
	}
	return t.Vault.As("", t.Namespace).Login(ctx, identity.Token, t.Role)
}

// checkRenewable refuses a token that would look revoked at every turn, and restart its task for ever.
func (t *Token) checkRenewable(ctx context.Context, client *vault.Client) error {
	if t.MayExpire {
		return nil
	}
	if _, err := client.Renew(ctx); vault.Refused(err) {
		return fmt.Errorf(`the token can neither renew nor look up itself; it needs Vault's "default" policy: %w`, err)
	}
	return nil
}
