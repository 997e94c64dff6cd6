package endpoint

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/nomad/leader"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// startFrom starts a new leader of a saved state, which has heard from no node.
func startFrom(t *testing.T, saved []byte, options ...func(*Config, *leader.Config)) caller {
	load := func(cfg *Config, _ *leader.Config) {
		if err := cfg.Store.Restore(io.NopCloser(bytes.NewReader(saved))); err != nil {
			t.Fatal(err)
		}
	}
	return start(t, append([]func(*Config, *leader.Config){load}, options...)...)
}

func restored(cfg *Config, _ *leader.Config) { cfg.Store.Execute(state.NewEntry(state.MarkRestored{})) }

func afterOutage(_ *Config, cfg *leader.Config) {
	cfg.LastLed = func() time.Time { return time.Time{} }
}

func defaultHeartbeats(_ *Config, cfg *leader.Config) { cfg.Heartbeats = leader.HeartbeatConfig{} }

// beatFor lets time pass in which the node sends its heartbeats.
func (n node) beatFor(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); n.caller.pass(time.Second) {
		ask(n, nodeproto.Heartbeat, struct{}{})
	}
}

func (c caller) nodesOf(job string) (names []string) {
	for _, a := range c.allocs(job, live) {
		names = append(names, a.NodeName)
	}
	return names
}

func (c caller) gang(job string) model.GangStatus {
	return *reply[model.Workload](c, "GET /v1/job/"+job+"/workload", nil).Gang
}

// twoNodes returns a saved state in which "dead" runs a service, so that packing prefers it to "alive".
func twoNodes(t *testing.T) (saved []byte, dead, alive node) {
	c := start(t)
	dead = c.join("dead")
	c.run("web", "", "")
	dead.startAll()
	alive = c.join("alive")
	return c.save(), dead, alive
}

func TestNewWorkMovesOnFromANodeThatDiedWithTheLeader(t *testing.T) {
	for name, job := range map[string]string{"a plain job": batch, "a gang": batch + "\ngang { retry_pause = \"0s\" }"} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				saved, _, alive := twoNodes(t)
				c := startFrom(t, saved, defaultHeartbeats)
				c.run("new", job, "")
				equal(t, "at first", c.nodesOf("new"), []string{"dead"})
				alive.through(c).beatFor(11 * time.Second)
				equal(t, "after the grace", c.nodesOf("new"), []string{"alive"})
				equal(t, "what ran there before", c.nodesOf("web"), []string{"dead"})
			})
		})
	}
}

func TestANodeThatHasNotAnsweredTheLeaderTakesNoWorkUntilItDoes(t *testing.T) {
	bubble(t, func(t *testing.T) {
		saved, slow, alive := twoNodes(t)
		c := startFrom(t, saved, defaultHeartbeats)
		slow, alive = slow.through(c), alive.through(c)
		alive.beatFor(31 * time.Second)
		c.run("new", batch, "")
		equal(t, "new work", c.nodesOf("new"), []string{"alive"})
		c.expect("GET /v1/node/dead", nil, http.StatusOK, "has not answered the new leader")

		equal(t, "its inventory is asked for", ask(slow, nodeproto.Heartbeat, struct{}{}).OwesInventory, true)
		slow.open(slow.has("web", model.ClientRunning)...)
		c.run("pinned", "", `constraint {
			attribute = "${node.unique.id}"
			value = "dead"
		}`)
		equal(t, "its old work and its new", append(c.nodesOf("web"), c.nodesOf("pinned")...), []string{"dead", "dead"})
	})
}

func TestAReportIsAnAnswerToANewLeader(t *testing.T) {
	bubble(t, func(t *testing.T) {
		saved, busy, _ := twoNodes(t)
		c := startFrom(t, saved, defaultHeartbeats)
		c.run("new", batch, "")
		busy.through(c).report(model.ClientPending, func(a *model.Allocation) bool { return a.JobID == "new" })
		c.pass(20 * time.Second)
		equal(t, "work that is slow to start", c.nodesOf("new"), []string{"dead"})
	})
}

func TestDeadlinesWaitForWhatHappenedInAnOutage(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("limited", batch+"\ngang {}", `max_run_duration = "1m"`)
		n.startAll()
		c.run("warming", batch+"\ngang { warmup_grace = \"1m\" }", "")
		saved := c.save()
		c.pass(time.Hour)

		c = startFrom(t, saved, afterOutage)
		c.pass(10 * time.Second)
		equal(t, "while the node looks for the leader", []model.GangPhase{c.gang("limited").Phase, c.gang("warming").Phase},
			[]model.GangPhase{model.GangRunning, model.GangStarting})
		n = n.through(c)
		n.finish("limited")
		n.startAll()
		c.pass(5 * time.Second)
		equal(t, "the gang that ended in time", c.result("limited"), model.JobSucceeded)
		equal(t, "the gang that started in time", []any{c.gang("warming").Phase, c.gang("warming").Retries}, []any{model.GangRunning, 0})
	})
}

func TestADeadNodeDelaysDeadlinesOnlyBriefly(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("limited", batch+"\ngang {}", `max_run_duration = "1m"`)
		n.startAll()
		saved := c.save()
		c.pass(time.Hour)

		c = startFrom(t, saved, afterOutage)
		c.pass(21 * time.Second)
		equal(t, "phase", c.gang("limited").Phase, model.GangFailed)
	})
}

func TestAGangThatWasFailedBeforeItsSuccessWasKnownHasSucceeded(t *testing.T) {
	for name, tell := range map[string]func(node, []*inventory.Alloc){
		"by a report": func(n node, members []*inventory.Alloc) {
			for _, member := range members {
				ask(n, nodeproto.UpdateAllocs, nodeproto.AllocUpdates{Updates: []*inventory.AllocUpdate{member.Status}})
			}
		},
		"by the inventory of a node that was given up": func(n node, members []*inventory.Alloc) {
			n.giveUp()
			n.open(members...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				c := start(t)
				n := c.join("n1")
				for _, id := range []string{"in-time", "overdue"} {
					c.run(id, batch+"\ngang {}", "count = 2\nmax_run_duration = \"1m\"")
				}
				n.startAll()
				members := append(n.has("in-time", model.ClientComplete), n.has("overdue", model.ClientComplete)...)
				members[3].Status.Interrupted = true
				c.pass(2 * time.Minute)
				equal(t, "phase meanwhile", c.gang("in-time").Phase, model.GangFailed)

				tell(n, members)
				equal(t, "results", []model.JobResult{c.result("in-time"), c.result("overdue")}, []model.JobResult{model.JobSucceeded, model.JobFailed})
				var recorded []model.JobResult
				for run := range state.FinishedRuns(c.Store.Read(), model.JobKey{Namespace: model.DefaultNamespace, ID: "in-time"}) {
					recorded = append(recorded, run.Result)
				}
				equal(t, "its record", recorded, []model.JobResult{model.JobSucceeded})
			})
		})
	}
}

func TestALostAllocationIsKeptUntilItsNodeHasSaidHowItEnded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("train", batch, "")
		n.startAll()
		done := n.has("train", model.ClientComplete)
		other := c.join("n2")
		n.giveUp()
		other.startAll()
		c.do(state.Collect{Allocs: []string{done[0].Status.ID}})
		n.open(done...)
		other.stopAll()
		equal(t, "result", c.result("train"), model.JobSucceeded)
	})
}

func TestAStopThatARestoreHasForgottenCostsNoRetry(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("gang", batch+"\ngang {\nretry_limit = 0\nretry_pause = \"0s\"\n}", "")
		n.startAll()
		member := n.has("gang", model.ClientComplete)
		member[0].Status.Interrupted = true

		c = startFrom(t, c.save(), restored)
		n.through(c).open(member...)
		c.pass(2 * time.Minute)
		equal(t, "run and retries", []int{c.gang("gang").Run, c.gang("gang").Retries}, []int{2, 0})
	})
}

func TestOfTwoCopiesThatStartTogetherOneTakesOver(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.join("n1")
		register := func(session string) error {
			node := describeNode("n1")
			node.SecretID, node.Session = "secret-of-n1", session
			_, err := c.Cluster.Commit(t.Context(), state.RegisterNode{Node: node, Replaces: new("first")})
			return err
		}
		equal(t, "the first copy", register("one"), nil)
		equal(t, "the second is refused", errors.Is(register("two"), state.ErrConflict), true)
		equal(t, "the first, repeating its request", register("one"), nil)
	})
}

func TestAServerThatIsBehindSendsItsNodesElsewhere(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.join("n1")
		request := httptest.NewRequest(http.MethodPost, nodeproto.Follow.Path, strings.NewReader(`{"Index": 1000000}`))
		request.Header.Set(nodeproto.HeaderNodeID, "n1")
		request.Header.Set(nodeproto.HeaderSecret, "secret-of-n1")
		request.Header.Set(nodeproto.HeaderSession, "first")
		answer := httptest.NewRecorder()
		c.Nodes.ServeHTTP(answer, request)
		equal(t, "answer", []any{answer.Code, answer.Header().Get(transport.HeaderNoLeader)}, []any{http.StatusServiceUnavailable, "true"})
	})
}
