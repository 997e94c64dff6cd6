package endpoint

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"testing"

	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// laggard is a follower that hears nothing from its leader until it asks.
type laggard struct {
	*soleServer
	leader *state.Store
}

func (l laggard) CatchUp(context.Context) bool {
	var snapshot bytes.Buffer
	return errors.Join(l.leader.Save(&snapshot), l.store.Restore(io.NopCloser(&snapshot))) == nil
}

// follower returns a caller of another server, whose state stays as this one's is now.
func (c caller) follower() caller {
	l := laggard{&soleServer{store: state.New(), region: c.Region}, c.Store}
	l.CatchUp(c.t.Context())
	cfg := c.Config
	cfg.Store, cfg.Cluster = l.store, l
	c.Server = New(cfg)
	return c
}

func (n node) through(c caller) node {
	return c.agent(n.id, "first")
}

func TestAFollowerCatchesUpBeforeItDeniesKnowingSomething(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		user, agent := c.follower(), c.follower()
		n := c.join("n1")
		user.expect("GET /v1/client/stats?node_id=n1", nil, http.StatusOK, "n1 answers")
		n.through(agent).open()

		template := c.follower()
		c.run("web", "", "")
		id := c.allocs("web", live)[0].ID
		user.expect("GET /v1/client/fs/ls/"+id, nil, http.StatusOK, "n1 answers")
		ask(n.through(agent), nodeproto.AwaitPrevious, nodeproto.PreviousRequest{AllocID: id})
		ask(n.through(template), nodeproto.ListVariables, nodeproto.TaskQuery{AllocID: id, Task: "main"})

		user.expect("GET /v1/client/stats?node_id=n2", nil, http.StatusNotFound, "node not found")
	})
}

func TestAFollowerCatchesUpBeforeItRefusesAToken(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startWithACLs(t)
		follower := c.follower()
		follower.as(c.granted(`node { policy = "read" }`).token).ok("GET /v1/nodes?stale", nil)
		follower.as("a guess").expect("GET /v1/nodes?stale", nil, http.StatusForbidden, "ACL token not found")
	})
}
