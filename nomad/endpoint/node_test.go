package endpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/leader"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func TestSilentNodesGoDownAndComeBack(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t, func(_ *Config, l *leader.Config) { l.Heartbeats = leader.HeartbeatConfig{} })
		n := c.join("n1")
		c.run("web", "", "")
		status := func() model.NodeStatus { return reply[model.Node](c, "GET /v1/node/n1", nil).Status }
		var ttl time.Duration
		for range 5 {
			ttl = ask(n, nodeproto.Heartbeat, struct{}{}).TTL
			c.pass(ttl + 8*time.Second)
			equal(t, "status within the grace", status(), model.NodeReady)
		}
		c.pass(2 * time.Second)
		equal(t, "status after it", status(), model.NodeDown)
		equal(t, "lost", len(c.allocs("web", "ClientStatus == lost")), 1)

		equal(t, "owes its inventory", ask(n, nodeproto.Heartbeat, struct{}{}).OwesInventory, true)
		equal(t, "status after a heartbeat", status(), model.NodeDown)
		n.open()
		equal(t, "status after its inventory", status(), model.NodeReady)
		equal(t, "replacements", len(c.allocs("web", live)), 1)

		c.pass(25 * time.Hour)
		if _, err := nodeproto.Heartbeat.Call(t.Context(), n.Client, &struct{}{}); !errors.Is(err, nodeproto.ErrUnknownNode) {
			t.Errorf("a collected node's heartbeat got %v", err)
		}
	})
}

func TestANodeTouchesOnlyWhatIsItsOwn(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.join("owner")
		c.run("web", "", "")
		id := c.allocs("web", live)[0].ID
		other := c.join("other")

		impostor := nodeproto.NewClient(inProcess{c.Nodes}, nodeproto.Caller{NodeID: "owner", Secret: "a guess", Session: "first"})
		for _, route := range c.Nodes.Routes() {
			body, _ := json.Marshal(describeNode("owner"))
			req := httptest.NewRequest(route.Method, strings.Replace(route.Path, "{alloc}", id, 1), bytes.NewReader(body))
			resp, _ := impostor.Transport.RoundTrip(req)
			_ = resp.Body.Close()
			equal(t, route.Path+" with a wrong secret", resp.StatusCode, http.StatusForbidden)
		}

		ask(other, nodeproto.UpdateAllocs, nodeproto.AllocUpdates{Updates: []*inventory.AllocUpdate{{ID: id, ClientStatus: model.ClientFailed}}})
		equal(t, "still pending", len(c.allocs("web", "ClientStatus == pending")), 1)
		ask(other, nodeproto.UpdateServices, nodeproto.ServiceUpdates{Register: []*model.ServiceRegistration{{ID: "s", AllocID: id, ServiceName: "db"}}})
		equal(t, "services", c.ok("GET /v1/services", nil), "[]")
		_, full := other.open(&inventory.Alloc{Status: &inventory.AllocUpdate{ID: id, ClientStatus: model.ClientComplete}})
		equal(t, "allocations sent", len(full.Allocs), 0)
		equal(t, "still pending after an inventory", len(c.allocs("web", "ClientStatus == pending")), 1)
		if _, err := nodeproto.SignIdentity.Call(t.Context(), other.Client, &nodeproto.TaskQuery{AllocID: id, Task: "main"}); !nodeproto.Refused(err) {
			t.Errorf("signing for another node's task: %v", err)
		}

		for _, line := range []string{"GET /v1/node/owner", "GET /v1/nodes?resources=true", "GET /v1/nodes?filter=SecretID+contains+secret"} {
			if text := c.ok(line, nil); strings.Contains(text, "secret-of") || strings.Contains(line, "filter") && text != "[]" {
				t.Errorf("%s gives the secret away: %s", line, text)
			}
		}
		c.expect("GET /v1/client/fs/logs/"+id, nil, 200, "owner answers /v1/client/fs/logs/"+id)
		c.expect("PUT /v1/client/metadata", `{"NodeID": "other"}`, 200, "other answers")
	})
}

func TestDrainMovesServicesSlowlyLeavesBatchAndStopsSystemJobsLast(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		old := c.join("old")
		c.run("web", "", "count = 3\nmigrate { max_parallel = 2 }")
		c.run("train", batch, "")
		c.run("agent", `type = "system"`, "")
		old.startAll()
		fresh := c.join("fresh")
		left := func() (counts [3]int) {
			for i, job := range []string{"web", "train", "agent"} {
				counts[i] = len(c.allocs(job, "NodeID == old and "+live))
			}
			return counts
		}

		c.ok("PUT /v1/node/old/drain", model.NodeDrainRequest{DrainSpec: &model.DrainSpec{Deadline: time.Hour}})
		equal(t, "at first", left(), [3]int{1, 1, 1})
		old.stopAll()
		c.pass(time.Minute)
		equal(t, "until the replacements are healthy", left(), [3]int{1, 1, 1})
		fresh.startAll()
		equal(t, "once they are", left(), [3]int{0, 1, 1})
		old.stopAll()
		c.pass(55 * time.Minute)
		equal(t, "before the deadline", left(), [3]int{0, 1, 1})
		c.pass(5 * time.Minute)
		equal(t, "after it", left(), [3]int{0, 0, 0})
		c.expect("GET /v1/node/old", nil, 200, `"Drain":true`)
		old.stopAll()
		equal(t, "drain", reply[model.Node](c, "GET /v1/node/old", nil).LastDrain.Status, model.DrainComplete)
		equal(t, "drained batch work shown as complete", len(c.allocs("train", "ClientStatus == complete")), 0)
		equal(t, "batch work moved", len(c.allocs("train", "NodeID == fresh and "+live)), 1)

		// Without a deadline, system jobs wait for the batch work to finish.
		fresh.startAll()
		c.ok("DELETE /v1/job/web", nil)
		fresh.stopAll()
		c.ok("PUT /v1/node/fresh/drain", model.NodeDrainRequest{DrainSpec: &model.DrainSpec{}})
		c.pass(100 * time.Hour)
		equal(t, "system job beside batch work", len(c.allocs("agent", live)), 1)
		fresh.finish("train")
		equal(t, "system job alone", len(c.allocs("agent", live)), 0)
	})
}

func TestServicesOfDeadAllocationsAreNeverListed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("web", batch, "count = 2")
		var instances []*model.ServiceRegistration
		for i, a := range c.allocs("web", live) {
			instances = append(instances, &model.ServiceRegistration{ID: a.Name, AllocID: a.ID, ServiceName: "web", Tags: []string{"http", fmt.Sprint(i)}})
		}
		ask(n, nodeproto.UpdateServices, nodeproto.ServiceUpdates{Register: instances})
		equal(t, "list", c.ok("GET /v1/services", nil), `[{"Namespace":"default","Services":[{"ServiceName":"web","Tags":["0","1","http"]}]}]`)
		equal(t, "chosen", len(reply[[]model.ServiceRegistration](c, "GET /v1/service/web?choose=1|key", nil)), 1)

		// The node never deregisters: it only reports the end, and a waiting reader is told.
		index, woken := c.send("GET /v1/service/web", nil).Header().Get("X-Nomad-Index"), make(chan string, 1)
		go func() { woken <- c.send("GET /v1/service/web?index="+index, nil).Body.String() }()
		c.pass(time.Second)
		equal(t, "answers before a change", len(woken), 0)
		n.finish("web")
		equal(t, "answers after it", len(woken), 1)
		equal(t, "instances", <-woken, "[]")
		c.pass(10 * time.Minute)
		equal(t, "rows", len(slices.Collect(state.Services.All(c.Store.Read()))), 0)
	})
}
