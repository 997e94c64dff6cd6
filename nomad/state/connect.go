package state

import (
	"fmt"
	"iter"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// The rows of this file say what the servers have made in Consul, so that any later leader can
// remove it. Each is committed before Consul is asked, and deleted after Consul has removed it.

// ConnectToken names the Consul token of a proxy or native task. It cannot be used as the token.
type ConnectToken struct {
	AllocID, Task string
	Accessor      string
	// Namespace is Consul's.
	Namespace string `cbor:",omitempty"`
}

// GatewayEntry names the configuration entry of a gateway.
type GatewayEntry struct {
	// Namespace is Consul's.
	Kind, Namespace, Name string
	// Job is the one that last declared it.
	Job model.JobKey
}

var (
	// ConnectTokens holds tokens by Key(allocation, task).
	ConnectTokens = newTable("connect-tokens", func(t *ConnectToken) string { return Key(t.AllocID, t.Task) })
	// GatewayEntries holds entries by what makes them unique in Consul.
	GatewayEntries = newTable("gateway-entries", func(e *GatewayEntry) string { return Key(Key(e.Kind, e.Namespace), e.Name) })
)

func init() {
	register[AddConnectToken]("connect-token-add")
	register[DeleteConnectTokens]("connect-tokens-delete")
	register[PutGatewayEntry]("gateway-entry-put")
	register[DeleteGatewayEntry]("gateway-entry-delete")
}

const (
	roleConnect     = "connect"
	roleRunsGateway = "runs-gateway"
)

// ConnectJobs returns the jobs in the service mesh that are not stopped. A parent stands for its children.
func ConnectJobs(r Reader) iter.Seq[*jobstate.Record] { return jobsByRole.Find(r, roleConnect) }

// RunningGatewayJobs returns the jobs that have an ingress or terminating gateway, and allocations
// that have not ended. Stopped jobs and children are among them.
func RunningGatewayJobs(r Reader) iter.Seq[*jobstate.Record] {
	return jobsByRole.Find(r, roleRunsGateway)
}

func hasGatewayEntry(job *model.Job) bool {
	return slices.ContainsFunc(job.TaskGroups, func(g *model.TaskGroup) bool {
		return slices.ContainsFunc(g.Services, (*model.Service).HasConfigEntry)
	})
}

// Spent reports whether the token is due to be deleted.
func (t *ConnectToken) Spent(r Reader) bool {
	a := Allocs.Get(r, t.AllocID)
	return a == nil || a.Ended()
}

// AddConnectToken chooses the accessor of a task's token, unless the task has one.
type AddConnectToken struct{ AllocID, Task, Namespace string }

func (c AddConnectToken) apply(tx *Txn) error {
	token := &ConnectToken{AllocID: c.AllocID, Task: c.Task, Namespace: c.Namespace}
	if token.Spent(tx) {
		return fmt.Errorf("%w: allocation %s has ended", ErrInvalid, c.AllocID)
	}
	if ConnectTokens.Get(tx, ConnectTokens.KeyOf(token)) == nil {
		token.Accessor = tx.newID()
		ConnectTokens.put(tx, token)
	}
	return nil
}

// DeleteConnectTokens forgets tokens that Consul has deleted.
type DeleteConnectTokens struct{ Keys []string }

func (c DeleteConnectTokens) apply(tx *Txn) error {
	for _, key := range c.Keys {
		if token := ConnectTokens.Get(tx, key); token != nil {
			ConnectTokens.delete(tx, token)
		}
	}
	return nil
}

// PutGatewayEntry records an entry that is about to be written.
type PutGatewayEntry struct{ Entry GatewayEntry }

func (c PutGatewayEntry) apply(tx *Txn) error {
	GatewayEntries.put(tx, &c.Entry)
	return nil
}

// DeleteGatewayEntry forgets an entry that Consul no longer has, or that is no longer this cluster's.
type DeleteGatewayEntry struct{ Key string }

func (c DeleteGatewayEntry) apply(tx *Txn) error {
	if entry := GatewayEntries.Get(tx, c.Key); entry != nil {
		GatewayEntries.delete(tx, entry)
	}
	return nil
}
