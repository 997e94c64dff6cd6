//go:build linux

package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// checkpointing writes a file into its allocation's folder, and another when it is asked to stop.
const checkpointing = `trap 'echo saved > $NOMAD_ALLOC_DIR/data/last; echo stopped >> $OUT/life; exit 0' INT
echo step > $NOMAD_ALLOC_DIR/data/checkpoint; echo started >> $OUT/life; while :; do sleep 0.05; done`

func awaitLog(t *testing.T, a *harness.Agent, text string) {
	t.Helper()
	harness.Eventually(t, a.Name+" to log "+text, func() error {
		if !strings.Contains(a.Log(), text) {
			return errors.New("it has not")
		}
		return nil
	})
}

func stateDir(client *harness.Agent) string { return filepath.Join(client.Dir, "data", "client") }

func allocData(t *testing.T, client *harness.Agent, allocID, name string) string {
	t.Helper()
	return string(harness.Must(os.ReadFile(filepath.Join(client.Dir, "data", "alloc", allocID, "alloc", "data", name)))(t))
}

func awaitResult(t *testing.T, a *harness.Agent, jobID string, want model.JobResult) {
	t.Helper()
	harness.Await(t, jobID+" to have "+string(want), a.API.Job(jobID), func(job *model.Job) bool { return job.Result == want })
}

func TestACopyOfAClientIsRefusedUntilItIsReset(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 1, harness.Config{})
	original, clone := c.Clients[0], harness.New(t, harness.Config{Client: true, Join: c.Servers})
	id := original.NodeID()
	harness.Contains(t, c.Fails(1, "node", "reset", stateDir(original)), "state.db")
	harness.Contains(t, c.Fails(1, "node", "reset", original.Dir), "not a client's state_dir")

	original.Stop(syscall.SIGTERM)
	database := harness.Must(os.ReadFile(filepath.Join(stateDir(original), "state.db")))(t)
	harness.Must(0, os.MkdirAll(stateDir(clone), 0o700))(t)
	harness.Must(0, os.WriteFile(filepath.Join(stateDir(clone), "state.db"), database, 0o600))(t)
	original.Launch()
	c.Submit(harness.Job{ID: "first", Type: model.JobBatch, Script: "true"})
	awaitResult(t, c.Agent, "first", model.JobSucceeded)

	clone.Launch()
	awaitLog(t, clone, "another agent is running as this node")
	harness.Contains(t, clone.Log(), "nomad node reset "+stateDir(clone), original.Name)
	c.Submit(harness.Job{ID: "once", Type: model.JobBatch, Script: "echo $NODE >> $OUT/runs", Task: `env { NODE = "${node.unique.name}" }`})
	awaitResult(t, c.Agent, "once", model.JobSucceeded)
	c.AwaitOut("runs", original.Name+"\n")

	clone.Stop(syscall.SIGTERM)
	harness.Contains(t, c.CLI("node", "reset", stateDir(clone)), "Node "+id+" is now node")
	clone.Launch()
	if clone.NodeID() == id || original.NodeID() != id {
		t.Errorf("the nodes are %s and %s, want %s and a new one", original.NodeID(), clone.NodeID(), id)
	}
}

func TestServersOfAnotherClusterAreNotObeyedUntilTheNodeIsReset(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 1, harness.Config{})
	client := c.Clients[0]
	c.Submit(harness.Job{ID: "train", Type: model.JobBatch, Script: checkpointing})
	train := c.AwaitAllocs("train", model.ClientRunning, 1)[0]
	c.AwaitOut("life", "started\n")
	backup := c.Out("backup.snap")
	c.CLI("operator", "snapshot", "save", backup)
	loseServer := func() {
		c.Stop(syscall.SIGKILL)
		harness.Must(0, os.RemoveAll(filepath.Join(c.Dir, "data", "server")))(t)
		c.Launch()
		c.AwaitReady()
	}

	loseServer()
	awaitLog(t, client, "the servers are of another cluster")
	c.CLI("operator", "snapshot", "restore", backup)
	c.Submit(harness.Job{ID: "next", Type: model.JobBatch, Script: "true"})
	awaitResult(t, c.Agent, "next", model.JobSucceeded)
	if now := c.AwaitAllocs("train", model.ClientRunning, 1)[0]; now.ID != train.ID {
		t.Errorf("the task was replaced by %s", now.ID)
	}
	c.AwaitOut("life", "started\n")

	loseServer()
	client.Stop(syscall.SIGTERM)
	c.CLI("node", "reset", stateDir(client))
	client.Launch()
	client.AwaitReady()
	c.AwaitOut("life", "started\nstopped\n")
	harness.Contains(t, allocData(t, client, train.ID, "last"), "saved")
}

func TestARestoreKeepsResultsAndStopsUnknownWorkGracefully(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 1, harness.Config{})
	client := c.Clients[0]
	c.Submit(harness.Job{
		ID: "sweep", Type: model.JobBatch, Count: 3, Group: "parallelism = 1",
		Script: "echo $NOMAD_ALLOC_INDEX >> $OUT/runs; until [ -e $OUT/go ]; do sleep 0.05; done",
	})
	c.AwaitAllocs("sweep", model.ClientRunning, 1)
	backup := c.Out("backup.snap")
	c.CLI("operator", "snapshot", "save", backup)

	// By the restore, the sweep has finished and been collected, also from the node.
	harness.Must(0, os.WriteFile(c.Out("go"), nil, 0o644))(t)
	awaitResult(t, c.Agent, "sweep", model.JobSucceeded)
	c.CLI("system", "gc")
	harness.Eventually(t, "the sweep's folders to go", func() error {
		if left := harness.Must(filepath.Glob(filepath.Join(client.Dir, "data", "alloc", "*-*")))(t); len(left) > 0 {
			return errors.New(left[0])
		}
		return nil
	})
	c.Submit(harness.Job{ID: "later", Script: checkpointing})
	later := c.AwaitAllocs("later", model.ClientRunning, 1)[0]
	c.AwaitOut("life", "started\n")

	c.CLI("operator", "snapshot", "restore", backup)
	awaitResult(t, c.Agent, "sweep", model.JobSucceeded)
	c.AwaitOut("runs", "0\n1\n2\n")
	c.AwaitOut("life", "started\nstopped\n")
	c.Submit(harness.Job{ID: "next", Type: model.JobBatch, Script: "true"})
	awaitResult(t, c.Agent, "next", model.JobSucceeded)
	harness.Contains(t, allocData(t, client, later.ID, "checkpoint")+allocData(t, client, later.ID, "last"), "step saved")
}

func TestAClientThatLostItsStateStopsItsTasksBeforeItTakesWork(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 1, harness.Config{})
	client := c.Clients[0]
	c.Submit(harness.Job{ID: "old", Script: "trap 'echo stopped >> $OUT/life; exit 0' INT TERM; echo started >> $OUT/life; while :; do sleep 0.05; done"})
	c.AwaitOut("life", "started\n")
	id := client.NodeID()
	client.Stop(syscall.SIGKILL)
	harness.Must(0, os.Remove(filepath.Join(stateDir(client), "state.db")))(t)
	c.CLI("node", "eligibility", "-disable", id)
	c.Submit(harness.Job{ID: "new", Type: model.JobBatch, Script: "echo next >> $OUT/life"})

	client.Launch()
	c.AwaitOut("life", "started\nstopped\nnext\n")
}

func TestANodeDescribesItselfAgainAfterARestore(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 1, harness.Config{})
	client, backup := c.Clients[0], filepath.Join(t.TempDir(), "backup.snap")
	node := c.API.Node(client.NodeID())
	hasRack := func(n *model.Node) bool { return n.Meta["rack"] == "r7" }
	c.Submit(harness.Job{ID: "web", Script: "sleep 300"})
	c.AwaitAllocs("web", model.ClientRunning, 1)
	c.CLI("operator", "snapshot", "save", backup)
	client.CLI("node", "meta", "apply", "rack=r7")
	harness.Await(t, "the rack", node, hasRack)

	c.CLI("operator", "snapshot", "restore", backup)
	harness.Await(t, "the rack again", node, hasRack)
}
