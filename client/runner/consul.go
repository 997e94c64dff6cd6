package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// A task or service that has an identity for Consul logs in with it, and acts with a token of its
// own. The tokens are in the allocation's record, so that they outlast the agent and are logged
// out when the allocation ends.

// eventConsul is the type of the events about a task's Consul token.
const eventConsul model.TaskEventType = "Consul"

// consulHolder is a task, or a service of a task or of the group.
type consulHolder struct{ task, service string }

// key is unique, since a task's name has no slash.
func (h consulHolder) key() string { return h.task + "/" + h.service }

// consulToken returns the holder's token. It logs in if there is none, or only the one that Consul has rejected.
func (a *Alloc) consulToken(ctx context.Context, holder consulHolder, rejected string) (string, error) {
	if token := a.storedConsulToken(holder); token != "" && token != rejected {
		return token, nil
	}
	// A service's registration and its proxy ask at the same moment. If both logged in, the
	// record would keep one token, and the other would never be logged out.
	if err := a.loggingIn.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer a.loggingIn.Release(1)
	if token := a.storedConsulToken(holder); token != "" && token != rejected {
		return token, nil
	}
	return a.logInToConsul(ctx, holder)
}

func (a *Alloc) storedConsulToken(holder consulHolder) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.record.ConsulTokens[holder.key()]
}

func (a *Alloc) logInToConsul(ctx context.Context, holder consulHolder) (string, error) {
	route, query := nodeproto.SignIdentity, &nodeproto.TaskQuery{AllocID: a.ID, Task: holder.task, Name: model.ConsulIdentity}
	if holder.service != "" {
		route, query.Name = nodeproto.SignServiceIdentity, holder.service
	}
	identity, err := route.Call(ctx, a.host.Servers, query)
	if err != nil {
		return "", fmt.Errorf("getting an identity for Consul: %w", err)
	}
	token, err := a.host.Consul.Login(ctx, consul.Login{
		Identity: identity.Token, ForService: holder.service != "", Namespace: a.Spec().Group().ConsulNamespace(holder.task),
		Meta: map[string]string{"allocation": a.ID},
	})
	if err != nil {
		return "", fmt.Errorf("logging in to Consul: %w", err)
	}
	var kept bool
	a.change(func() {
		if !a.loggedOut {
			a.record.ConsulTokens = with(a.record.ConsulTokens, holder.key(), token)
			kept = true
		}
	})
	if !kept {
		return "", errors.Join(errors.New("the allocation has ended"), a.host.LogOutLater([]string{token}))
	}
	return token, nil
}

// provideConsulToken waits until a task that logs in to Consul has its token.
func (t *task) provideConsulToken(_, wanted context.Context, run *runSetup) (err error) {
	if run.spec.IdentityNamed(model.ConsulIdentity) == nil {
		return nil
	}
	if t.alloc.host.Consul == nil {
		if run.spec.Consul != nil {
			return errors.New("the task has a consul block, and this node's configuration has no consul address")
		}
		return nil // servers give every task with a template the identity, whatever the template reads
	}
	for retry := new(pace.Backoff); ; {
		if run.consulToken, err = t.alloc.consulToken(wanted, consulHolder{task: t.name}, ""); err == nil {
			break
		}
		if nodeproto.Refused(err) || consul.Refused(err) {
			return err
		}
		if !retry.Failing() && wanted.Err() == nil {
			t.tell(eventConsul, "Waiting for a Consul token: "+err.Error())
		}
		if !retry.Wait(wanted) {
			return err
		}
	}
	run.env["CONSUL_TOKEN"], run.env["CONSUL_HTTP_TOKEN"] = run.consulToken, run.consulToken
	return t.alloc.Dir.WriteFile(filepath.Join(t.name, allocdir.Secrets, "consul_token"), []byte(run.consulToken), 0o644, allocdir.Agent)
}

func (t *task) restoreConsulToken(_, _ context.Context, run *runSetup) error {
	run.consulToken = run.record.ConsulTokens[consulHolder{task: t.name}.key()]
	return nil
}

// logOutOfConsul destroys the allocation's tokens. A Consul that is away must not keep the
// allocation's room from others, so it is tried once, and the node takes over what is left.
func (a *Alloc) logOutOfConsul(ctx context.Context) (err error) {
	a.mu.Lock()
	tokens := slices.Collect(maps.Values(a.record.ConsulTokens))
	a.loggedOut = true
	a.mu.Unlock()
	if len(tokens) == 0 {
		return nil
	}
	if left := a.host.LogOut(ctx, tokens); len(left) > 0 {
		err = a.host.LogOutLater(left)
	}
	a.mu.Lock()
	a.record.ConsulTokens = nil // the record is stored again as the allocation ends
	a.mu.Unlock()
	return err
}

// LogOut destroys Consul tokens, and returns those that are worth another attempt.
func (h *Host) LogOut(ctx context.Context, tokens []string) (left []string) {
	if h.Consul == nil {
		return tokens // the agent's configuration may get its Consul back
	}
	// A service is removed with its own token, so the removals go first.
	if h.ConsulRegistry != nil && !h.ConsulRegistry.AwaitRound(ctx) {
		return tokens
	}
	for i, token := range tokens {
		err := h.Consul.Logout(ctx, token)
		if consul.Refused(err) {
			h.Logger.Warn("Consul refuses to log out the token of an allocation that has ended", "error", err)
		} else if err != nil {
			return tokens[i:]
		}
	}
	return nil
}
