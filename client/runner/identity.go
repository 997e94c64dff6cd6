package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// eventIdentity is the type of the events about a task's identities.
const eventIdentity model.TaskEventType = "Identity"

// identityKeeper gives a task the identities that it asks to see, and renews those that expire.
// Restarts keep the tokens, so that a task can restart while the servers are away.
type identityKeeper struct {
	task *task
	// stop is nil until the renewals have begun.
	stop func()

	mu     sync.Mutex
	tokens map[string]heldIdentity // by name
}

type heldIdentity struct {
	token string
	// expires is zero for a token without a TTL.
	expires time.Time
}

func identityHook(t *task) taskHook {
	k := &identityKeeper{task: t, tokens: map[string]heldIdentity{}}
	return taskHook{setUp: k.provide, restore: k.keep, tearDown: k.tearDown}
}

// provide waits until a task that is about to start has each of its identities.
func (k *identityKeeper) provide(ctx, wanted context.Context, run *runSetup) error {
	for _, identity := range run.spec.ExposedIdentities() {
		k.mu.Lock()
		held := k.tokens[identity.Name]
		k.mu.Unlock()
		var err error
		if held.token == "" || !held.expires.IsZero() && time.Now().After(held.expires) {
			held, err = k.fetch(wanted, identity)
		} else {
			err = k.write(identity, held.token) // the last run may have changed the file
		}
		if err != nil {
			return fmt.Errorf("getting the task's identity %q: %w", cmp.Or(identity.Name, model.DefaultIdentity), err)
		}
		if identity.Env {
			run.env[identityVariable(identity)] = held.token
		}
	}
	return k.keep(ctx, wanted, run)
}

// keep renews the task's identities until tearDown.
func (k *identityKeeper) keep(ctx, _ context.Context, run *runSetup) error {
	if k.stop != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	for _, identity := range run.spec.ExposedIdentities() {
		if identity.TTL > 0 {
			renewing.Go(func() { k.renew(ctx, identity) })
		}
	}
	k.stop = func() { cancel(); renewing.Wait() }
	return nil
}

func (k *identityKeeper) tearDown() {
	if k.stop != nil {
		k.stop()
	}
}

// renew replaces a token each time that it is due, until ctx ends.
func (k *identityKeeper) renew(ctx context.Context, identity *model.WorkloadIdentity) {
	t, name := k.task, cmp.Or(identity.Name, model.DefaultIdentity)
	due := func() time.Time { return t.alloc.snapshot().Tasks[t.name].IdentitiesDue[identity.Name] }
	for retry := new(pace.Backoff); pace.Sleep(ctx, time.Until(due())); {
		if time.Now().Before(due()) {
			continue // a restart of the task has fetched one
		}
		if _, err := k.fetch(ctx, identity); err != nil {
			if !retry.Failing() && ctx.Err() == nil {
				t.tell(eventIdentity, fmt.Sprintf("Identity %q cannot be renewed: %v", name, err))
			}
			retry.Wait(ctx)
			continue
		}
		retry.Reset()
		t.credentialChanged(ctx, eventIdentity, identity.ChangeMode, identity.ChangeSignal, fmt.Sprintf("Identity %q was renewed", name))
	}
}

// fetch gets a new token, and puts it in its file.
func (k *identityKeeper) fetch(ctx context.Context, identity *model.WorkloadIdentity) (held heldIdentity, err error) {
	t := k.task
	if held.token, err = t.awaitIdentity(ctx, identity.Name); err != nil {
		return held, err
	}
	if err := k.write(identity, held.token); err != nil {
		return held, err
	}
	if identity.TTL > 0 {
		now := time.Now()
		held.expires = now.Add(identity.TTL)
		// Half of its life is left for an outage of the servers. Jitter keeps a service's members from restarting together.
		due := now.Add(identity.TTL/2 - rand.N(identity.TTL/10+1))
		t.alloc.change(func() { t.record.IdentitiesDue = with(t.record.IdentitiesDue, identity.Name, due) })
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.tokens[identity.Name] = held
	return held, nil
}

// with returns a changed copy of a map, since snapshots of a record share its maps.
func with[V any](old map[string]V, key string, value V) map[string]V {
	changed := map[string]V{}
	maps.Copy(changed, old)
	changed[key] = value
	return changed
}

func (k *identityKeeper) write(identity *model.WorkloadIdentity, token string) error {
	if !identity.File {
		return nil
	}
	t, path := k.task, filepath.Join(allocdir.Secrets, "nomad_token")
	account := runas.Agent
	switch {
	case identity.Filepath != "":
		account = runas.Of(t.alloc.Spec())
		path = t.env(t.alloc.snapshot(), driver.IsolationNone).Expand(identity.Filepath)
	case identity.Name != "":
		path = filepath.Join(allocdir.Secrets, "nomad_"+identity.Name+".jwt")
	}
	name, err := t.alloc.Dir.Resolve(t.name, path)
	if err != nil {
		return err
	}
	return t.alloc.Dir.WriteFileAs(account, name, []byte(token), 0o644, allocdir.Agent)
}

func identityVariable(identity *model.WorkloadIdentity) string {
	if identity.Name == "" {
		return "NOMAD_TOKEN"
	}
	return taskenv.CleanName("NOMAD_TOKEN_" + identity.Name)
}

// signIdentity asks the servers once for a new token.
func (t *task) signIdentity(ctx context.Context, name string) (string, error) {
	reply, err := nodeproto.SignIdentity.Call(ctx, t.alloc.host.Servers, &nodeproto.TaskQuery{AllocID: t.alloc.ID, Task: t.name, Name: name})
	if err != nil {
		return "", err
	}
	return reply.Token, nil
}

// awaitIdentity asks until a server answers.
func (t *task) awaitIdentity(ctx context.Context, name string) (string, error) {
	for retry := new(pace.Backoff); ; {
		token, err := t.signIdentity(ctx, name)
		if err == nil || nodeproto.Refused(err) || !retry.Wait(ctx) {
			return token, err
		}
	}
}

// credentialChanged does what a change_mode asks of a task that is running. It reports whether that was anything.
func (t *task) credentialChanged(ctx context.Context, kind model.TaskEventType, mode, signal, reason string) (handled bool) {
	if mode != "restart" && mode != "signal" {
		return false
	}
	if _, err := t.awaitHandle(ctx); err != nil { // a run that is being started has the old one
		return true
	}
	if mode == "restart" {
		t.alloc.change(func() {
			if t.up() {
				t.requestRestart(restartAsked, reason)
			}
		})
	} else if err := t.signal(ctx, signal, reason); err != nil && !errors.Is(err, ErrNotRunning) {
		t.complain(kind, err)
	}
	return true
}
