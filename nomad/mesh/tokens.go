// Package mesh is what the servers keep in Consul for the service mesh: the configuration entries
// of gateways, and the tokens of proxies and native tasks that do not log in.
//
// Invariants:
//   - What is made in Consul is in the state first, so that any later leader can remove it.
//   - Only an entry that has this cluster's ID in its meta is ever changed or removed.
//   - Consul is not called while no job is in the mesh and nothing is left to remove.
package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Mesh is a server's side of the service mesh. It acts only on the leader.
type Mesh struct {
	Consul *consul.Client
	Store  *state.Store
	Commit func(context.Context, state.Command) (state.Result, error)
	Log    hclog.Logger

	// tokens is held for reading while one is made, and for writing while some are deleted. So no token is made after its deletion.
	tokens sync.RWMutex
	// entries keeps the leader from undoing an entry whose job is about to be committed.
	entries sync.Mutex
}

// ErrRefused is wrapped by an error that trying again will not mend.
var ErrRefused = errors.New("refused")

const (
	// gatherPause lets changes gather between two looks at the state.
	gatherPause = 250 * time.Millisecond
	retryPause  = 5 * time.Second
	// repairEvery bounds how long an entry stays as somebody else left it.
	repairEvery = time.Minute
	// maxDeletions bounds one Raft entry, and how long new tokens wait for it.
	maxDeletions = 100
)

// Run keeps Consul in line with the state until ctx, the leader's term, ends.
func (m *Mesh) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { m.repeat(ctx, "tasks' Consul tokens cannot be deleted; trying again", m.deleteSpentTokens) })
	loops.Go(func() { m.repeat(ctx, "gateways' entries cannot be updated in Consul; trying again", m.tendEntries) })
	loops.Wait()
}

// repeat runs a step again whenever what it read has changed.
func (m *Mesh) repeat(ctx context.Context, complaint string, step func(context.Context) (state.ReadTx, error)) {
	for failing := false; pace.Sleep(ctx, gatherPause); {
		tx, err := step(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			m.Log.Warn(complaint, "error", err)
		}
		failing = err != nil
		pause := repairEvery
		if failing {
			pause = retryPause
		}
		limited, cancel := context.WithTimeout(ctx, pause)
		_ = tx.Wait(limited) // either way it is time for the next step
		cancel()
	}
}

// Token returns the Consul token of an allocation's proxy or native task.
func (m *Mesh) Token(ctx context.Context, a *model.Allocation, task string) (string, error) {
	services := servicesOf(a.Group(), a.Group().Task(task))
	if len(services) == 0 {
		return "", fmt.Errorf("%w: task %q asks the servers for no Consul token", ErrRefused, task)
	}
	m.tokens.RLock()
	defer m.tokens.RUnlock()
	if _, err := m.Commit(ctx, state.AddConnectToken{AllocID: a.ID, Task: task, Namespace: a.Group().ConsulNamespace("")}); err != nil {
		return "", err
	}
	row := state.ConnectTokens.Get(m.Store.Read(), state.Key(a.ID, task))
	if row == nil {
		return "", fmt.Errorf("%w: allocation %s has ended", ErrRefused, a.ID)
	}
	// A caller that hangs up must not release the lock while Consul may still make the token.
	secret, err := m.Consul.EnsureToken(context.WithoutCancel(ctx), consul.ServiceToken{
		Accessor: row.Accessor, Namespace: row.Namespace, Services: services,
		Description: fmt.Sprintf("Caravan: task %q of allocation %s", task, a.ID),
	})
	if consul.Refused(err) {
		return "", fmt.Errorf(`%w: the servers' Consul token cannot make tokens; give it acl = "write", or have services log in: %w`, ErrRefused, err)
	}
	return secret, err
}

// servicesOf returns the services that a task acts as. There are none if it logs in, since Consul's binding rules then decide.
func servicesOf(g *model.TaskGroup, t *model.Task) (names []string) {
	own := g.ConnectService(t)
	if own == nil || own.Identity != nil {
		return nil
	}
	names = append(names, own.Name)
	for _, s := range g.Services {
		if s.ConnectRole() == model.ConnectNative && s.TaskName == t.Name && s.Identity == nil {
			names = append(names, s.Name)
		}
	}
	// A terminating gateway shows the certificates of the services behind it.
	for _, linked := range model.Value(model.Value(own.Connect.Gateway).Terminating).Services {
		if linked.Name != "*" {
			names = append(names, linked.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (m *Mesh) deleteSpentTokens(ctx context.Context) (_ state.ReadTx, failure error) {
	m.tokens.Lock()
	defer m.tokens.Unlock()
	tx := m.Store.Watch()
	var deleted []string
	for row := range state.ConnectTokens.All(tx) {
		if !row.Spent(tx) {
			continue
		}
		err := m.Consul.DeleteToken(ctx, row.Namespace, row.Accessor)
		if err == nil {
			deleted = append(deleted, state.ConnectTokens.KeyOf(row))
		}
		failure = cmp.Or(failure, err)
		// A refusal may concern this token alone, but a Consul that is away is so for all.
		if len(deleted) == maxDeletions || err != nil && !consul.Answered(err) {
			break
		}
	}
	if len(deleted) > 0 {
		_, err := m.Commit(ctx, state.DeleteConnectTokens{Keys: deleted})
		failure = cmp.Or(failure, err)
	}
	return tx, failure
}
