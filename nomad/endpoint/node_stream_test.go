package endpoint

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (c caller) do(command state.Command) {
	c.t.Helper()
	if _, err := c.Cluster.Commit(c.t.Context(), command); err != nil {
		c.t.Fatal(err)
	}
	c.pass(0)
}

func (n node) giveUp() {
	n.caller.do(state.SetNodeStatus{NodeIDs: []string{n.id}, Status: model.NodeDown})
}

// has returns the node's account of the allocations of a job that have not ended, all in one status.
func (n node) has(job string, status model.ClientStatus) (all []*inventory.Alloc) {
	for a := range state.AllocsOfNode(n.caller.Store.Read(), n.id) {
		if a.JobID == job && !a.Ended() && a.Hold == nil {
			all = append(all, inventory.Of(a, &inventory.AllocUpdate{ID: a.ID, ClientStatus: status}))
		}
	}
	return all
}

func (c caller) save() []byte {
	var snapshot bytes.Buffer
	if err := c.Store.Save(&snapshot); err != nil {
		c.t.Fatal(err)
	}
	return snapshot.Bytes()
}

func (c caller) result(job string) model.JobResult {
	return reply[model.Job](c, "GET /v1/job/"+job, nil).Result
}

func TestAStreamCarriesAFullSetThenChangesAndEachSpecOnce(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("web", "", "count = 2")
		stream, full := n.open()
		equal(t, "the first message", []any{full.Full, len(full.Allocs), len(full.Specs)}, []any{true, 2, 1})

		n.startAll() // its own reports are no news to a node
		stopped := full.Allocs[0].ID
		c.ok("PUT /v1/allocation/"+stopped+"/stop", nil)
		var change *nodeproto.Assignments
		for change = n.next(stream); change.Allocs[0].Live(); change = n.next(stream) {
			equal(t, "specs sent again", len(change.Specs), 0)
		}
		equal(t, "a change", []any{change.Full, len(change.Allocs), len(change.Specs), change.Allocs[0].ID, change.Allocs[0].Job.ID}, []any{false, 1, 0, stopped, "web"})

		n.stopAll()
		equal(t, "the replacement", n.next(stream).Allocs[0].PreviousAllocation, stopped)
		c.do(state.Collect{Allocs: []string{stopped}})
		equal(t, "collected", n.next(stream).Collected, []string{stopped})
	})
}

func TestAStreamOutlastsMoreJobsThanItRemembers(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		stream, _ := n.open()
		c.run("first", batch, "")
		n.next(stream)
		for i := range 300 {
			c.run(fmt.Sprint("job-", i), batch, "")
			equal(t, "job", n.next(stream).Allocs[0].Job.ID, fmt.Sprint("job-", i))
			n.finish("job-")
		}
		c.ok("DELETE /v1/job/first", nil)
		equal(t, "a job whose spec was forgotten", n.next(stream).Allocs[0].Job.ID, "first")
	})
}

func TestANodeThatReturnsKeepsWorkThatNothingReplaced(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("train", batch, "")
		c.run("done", batch, "")
		n.startAll()
		stream, _ := n.open(append(n.has("train", model.ClientRunning), n.has("done", model.ClientRunning)...)...)
		train, done := n.has("train", model.ClientRunning), n.has("done", model.ClientComplete)

		n.giveUp()
		if message, err := stream.Next(); err == nil {
			t.Fatalf("the node was told of its loss: %+v", message)
		}
		stream, _ = n.open(train[0], done[0])
		equal(t, "strays", len(stream.Strays), 0)
		all := c.allocs("train", "Name != none")
		equal(t, "train", []any{len(all), all[0].ID, all[0].ClientStatus, all[0].DesiredStatus}, []any{1, train[0].Status.ID, model.ClientRunning, model.DesiredRun})
		equal(t, "runs of the job that finished meanwhile", len(c.allocs("done", "Name != none")), 1)
		equal(t, "its result", c.result("done"), model.JobSucceeded)
	})
}

func TestALateSuccessStopsTheReplacement(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("train", batch, "")
		n.startAll()
		done := n.has("train", model.ClientComplete)
		other := c.join("n2")
		n.giveUp()
		other.startAll()
		n.open(done...)
		other.stopAll()
		equal(t, "result", c.result("train"), model.JobSucceeded)
	})
}

func TestNothingStartsOnANodeOrInAGangUntilItsStraysHaveEnded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("gang", batch+"\ngang { retry_pause = \"1m\" }", "")
		n.startAll()
		member := n.has("gang", model.ClientRunning)
		c.join("n2")
		n.giveUp()
		stream, _ := n.open(member...)
		equal(t, "strays", stream.Strays, []string{member[0].Status.ID})

		c.run("pinned", "", `constraint {
			attribute = "${node.unique.id}"
			value = "n1"
		}`)
		c.pass(5 * time.Minute)
		equal(t, "members sent to nodes", len(n.has("gang", "")), 0)
		equal(t, "members sent to the other node", len(c.agent("n2", "first").has("gang", "")), 0)
		equal(t, "work on the node", len(c.allocs("pinned", live)), 0)
		c.expect("GET /v1/node/n1", nil, http.StatusOK, "still stopping")
		c.expect("GET /v1/job/pinned/why", nil, http.StatusOK, "still stopping")
		c.expect("GET /v1/job/gang/why", nil, http.StatusOK, "earlier run")

		member[0].Status = &inventory.AllocUpdate{ID: member[0].Status.ID, ClientStatus: model.ClientComplete, Interrupted: true}
		n.open(member...)
		equal(t, "members sent afterwards", len(c.agent("n2", "first").has("gang", "")), 1)
		equal(t, "work on the node afterwards", len(c.allocs("pinned", live)), 1)
	})
}

func TestAGangThatSucceededOutOfTouchHasSucceeded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("gang", batch+"\ngang {}", "count = 2")
		n.startAll()
		members := n.has("gang", model.ClientComplete)
		n.giveUp()
		n.open(members...)
		equal(t, "result", c.result("gang"), model.JobSucceeded)
		equal(t, "allocations", len(c.allocs("gang", "Name != none")), 2)
	})
}

func TestAfterARestoreNothingFinishedRunsAgain(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("sweep", batch, "count = 3\nparallelism = 1")
		n.startAll()
		backup := c.save()
		var history []*inventory.Alloc
		for range 3 {
			history = append(history, n.has("sweep", model.ClientComplete)...)
			n.finish("sweep")
		}
		c.run("later", "", "")
		later := n.has("later", model.ClientRunning)

		c = startFrom(t, backup, restored)
		stream, _ := n.through(c).open(append(history, later...)...)
		c.pass(time.Minute)
		equal(t, "strays", stream.Strays, []string{later[0].Status.ID})
		equal(t, "result", c.result("sweep"), model.JobSucceeded)
		equal(t, "runs", []int{len(c.allocs("sweep", "Name != none")), len(c.allocs("sweep", "ClientStatus == complete"))}, []int{3, 3})
	})
}

func TestANodeCannotInventResultsWithoutARestore(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("sweep", batch, "count = 2\nparallelism = 1")
		invented := n.has("sweep", model.ClientComplete)[0]
		invented.Status.ID, invented.Index = "invented", 1
		n.open(invented)
		equal(t, "complete", len(c.allocs("sweep", "ClientStatus == complete")), 0)

		invented.Status = &inventory.AllocUpdate{ID: "invented", ClientStatus: model.ClientRunning}
		stream, _ := n.open(invented)
		equal(t, "strays", stream.Strays, []string{"invented"})
		invented.Status = &inventory.AllocUpdate{ID: "invented", ClientStatus: model.ClientComplete}
		n.open(invented)
		equal(t, "complete, after it was a stray", len(c.allocs("sweep", "ClientStatus == complete")), 0)
	})
}

func TestARunningAllocationThatItsNodeLacksIsReplaced(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("web", "", "")
		n.startAll()
		n.open()
		equal(t, "lost and live", []int{len(c.allocs("web", "ClientStatus == lost")), len(c.allocs("web", live))}, []int{1, 1})
	})
}

func TestASecondAgentForOneNodeIsRefused(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		first := c.join("n1")
		stream, _ := first.open()
		register := func(session string, onlyIfDown bool) int {
			_, err := nodeproto.Register.Call(t.Context(), c.agent("n1", session).Client, &nodeproto.Registration{Node: *describeNode("n1"), OnlyIfDown: onlyIfDown})
			return nodeproto.StatusOf(err)
		}
		alive := &c.Cluster.(*soleServer).alive
		alive.Store(sessionOf(state.Nodes.Get(c.Store.Read(), "n1")), true)
		equal(t, "while the first answers", register("copy", false), nodeproto.StatusDuplicateNode)
		_, err := nodeproto.UpdateAllocs.Call(t.Context(), c.agent("n1", "copy").Client, &nodeproto.AllocUpdates{})
		equal(t, "its reports", nodeproto.StatusOf(err), nodeproto.StatusUnknownNode)

		alive.Clear()
		equal(t, "a refused copy, while the first reconnects", register("copy", true), nodeproto.StatusDuplicateNode)
		equal(t, "a restart", register("restarted", false), 0)
		if _, err := stream.Next(); err == nil {
			t.Error("the stream of the first agent goes on")
		}
		first.giveUp()
		equal(t, "the copy, once the node is down", register("copy", true), 0)
	})
}

func TestANodeJoinsOnlyItsOwnCluster(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.do(state.InitCluster{Format: state.FormatVersion})
		own := state.Cluster(c.Store.Read()).ID
		register := func(id, cluster string, onlyIfKnown bool) (string, int) {
			caller := nodeproto.Caller{NodeID: id, Secret: "secret", Session: "first", ClusterID: func() string { return cluster }}
			lease, err := nodeproto.Register.Call(t.Context(), nodeproto.NewClient(inProcess{c.Nodes}, caller),
				&nodeproto.Registration{Node: *describeNode(id), OnlyIfKnown: onlyIfKnown})
			return model.Value(lease).ClusterID, nodeproto.StatusOf(err)
		}
		for _, try := range []struct {
			what, cluster string
			runsTasks     bool
			want          int
		}{
			{"of another cluster", "another", false, nodeproto.StatusOtherCluster},
			{"unknown, with tasks and no cluster", "", true, nodeproto.StatusOtherCluster},
			{"new", "", false, 0},
			{"known, with tasks and no cluster", "", true, 0},
			{"known, and of another cluster", "another", false, nodeproto.StatusOtherCluster},
			{"of this cluster", own, false, 0},
		} {
			cluster, status := register("n1", try.cluster, try.runsTasks)
			equal(t, try.what, status, try.want)
			equal(t, try.what+": told the cluster's ID", cluster == own, status == 0)
		}
	})
}

func TestAnOlderClientKeepsItsTasksAndGetsNoMore(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("web", "", "")
		n.startAll()
		old, description := c.agent("n1", ""), describeNode("n1")
		description.Attributes["caravan.version"] = "0.1.0"
		ask(old, nodeproto.Register, nodeproto.Registration{Node: *description})
		ask(old, nodeproto.Heartbeat, struct{}{})

		c.run("more", "", "")
		equal(t, "running and new", []int{len(c.allocs("web", "ClientStatus == running")), len(c.allocs("more", live))}, []int{1, 0})
		c.ok("DELETE /v1/job/web", nil)
		for _, line := range []string{"GET /v1/node/n1", "GET /v1/nodes", "GET /v1/job/more/why", "GET /v1/job/web/why"} {
			if text := c.ok(line, nil); !strings.Contains(text, "upgrade") {
				t.Errorf("%s does not mention the upgrade: %s", line, text)
			}
		}
		ask(c.agent("n1", "upgraded"), nodeproto.Register, nodeproto.Registration{Node: *description})
		equal(t, "new work after the upgrade", len(c.allocs("more", live)), 1)
	})
}
