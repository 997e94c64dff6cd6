//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// gangCluster is a server and four clients, each with two fake GPUs. Two clients share a rack.
type gangCluster struct {
	*harness.Cluster
	t *testing.T
	// programs holds what was built, and faults a file for each GPU that is broken.
	programs, faults string
}

// TestGangs tells its stories in turn on one cluster. The last one kills a node.
func TestGangs(t *testing.T) {
	t.Parallel()
	c := gangCluster{t: t, programs: t.TempDir(), faults: t.TempDir()}
	plugins := t.TempDir()
	for out, pkg := range map[string]string{
		filepath.Join(plugins, "nomad-device-fakegpu"): "../plugins/fakegpu",
		filepath.Join(c.programs, "rendezvous"):        "../examples/gang/rendezvous",
	} {
		harness.Finish(t, exec.CommandContext(t.Context(), "go", "build", "-o", out, pkg)).Exits(0)
	}
	c.Cluster = harness.StartCluster(t, 1, 0, harness.Config{ServerHCL: "min_heartbeat_ttl = \"2s\"\nheartbeat_grace = \"4s\""})
	for i := range 4 {
		c.AddClient(harness.Config{
			ClientHCL: fmt.Sprintf("meta { rack = \"r%d\" }", i/2),
			HCL: fmt.Sprintf("plugin_dir = %q\nplugin \"nomad-device-fakegpu\" {\n config {\n count = 2\n id_prefix = \"gpu%d\"\n unhealthy_dir = %q\n }\n}",
				plugins, i, c.faults),
		})
	}
	c.membersFindEachOther()
	c.aHelperIsStoppedWhenTheOthersSucceed()
	c.aGangThatHalfFitsStartsNothing()
	c.aKilledMemberResetsTheGang()
	c.aTerminalExitCodeIsNotRetried()
	c.anUnhealthyGPUMovesItsGang()
	c.aKilledNodeIsSwapped()
}

// submit runs a batch gang whose members hold GPUs. Each leaves its pid, its
// GPUs and its hosts file's path in $OUT/<job>.<run>.<rank>, and then runs script.
func (c gangCluster) submit(id string, count, gpus int, gang, group, script string) {
	c.t.Helper()
	c.CLI("job", "run", "-detach", harness.WriteFile(c.t, "job.nomad.hcl", fmt.Sprintf(`job %q {
  type = "batch"
  gang {
    failure_grace = "0s"
    retry_pause   = "0s"
    %s
  }
  group "w" {
    count = %d
    %s
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
      }
      resources {
        memory = 16
        device "fake/gpu" { count = %d }
      }
    }
  }
}`, id, gang, count, group,
		fmt.Sprintf("echo $$ $FAKE_VISIBLE_DEVICES $NOMAD_HOSTS_FILE > %s.$NOMAD_GANG_RUN.$NOMAD_RANK; %s", c.Out(id), script), gpus)))
}

type gangMember struct {
	pid         int
	gpus, hosts string
}

func (c gangCluster) member(id string, run, rank int) (m gangMember) {
	c.t.Helper()
	harness.Eventually(c.t, "a member's report", func() error {
		text, err := os.ReadFile(c.Out(fmt.Sprintf("%s.%d.%d", id, run, rank)))
		if err == nil {
			_, err = fmt.Sscanln(string(text), &m.pid, &m.gpus, &m.hosts)
		}
		return err
	})
	return m
}

func (c gangCluster) await(id string, phase model.GangPhase, run int) *model.GangStatus {
	c.t.Helper()
	return harness.Await(c.t, fmt.Sprintf("%s to be %s in run %d", id, phase, run), c.API.Workload(id), func(w *model.Workload) bool {
		return w.Gang != nil && w.Gang.Phase == phase && w.Gang.Run == run
	}).Gang
}

func (c gangCluster) stop(id string, run int) {
	c.t.Helper()
	c.CLI("job", "stop", "-detach", id)
	c.await(id, model.GangStopped, run)
}

func (c gangCluster) membersFindEachOther() {
	example := harness.Must(filepath.Abs("../examples/gang/rendezvous.nomad.hcl"))(c.t)
	c.CLI("job", "run", "-var", "program="+filepath.Join(c.programs, "rendezvous"), example)
	c.await("rendezvous", model.GangSucceeded, 1)
	nodes := map[string]bool{}
	for _, a := range c.AwaitAllocs("rendezvous", model.ClientComplete, 4) {
		nodes[a.NodeID] = true
		harness.Contains(c.t, c.CLI("alloc", "logs", a.ID), fmt.Sprintf("rank %d of 4: the ranks add up to 6", a.Index()))
	}
	if len(nodes) != 4 {
		c.t.Errorf("the members ran on %d nodes, want 4", len(nodes))
	}
}

func (c gangCluster) aHelperIsStoppedWhenTheOthersSucceed() {
	harness.Contains(c.t, c.CLI("job", "run", "-wait", c.JobFile(harness.Job{
		ID: "mpi", Type: model.JobBatch, Count: 2, Job: `gang { helpers = ["app"] }
  group "launcher" {
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "[ $NOMAD_RANK/$NOMAD_WORLD_SIZE/$(wc -l < $NOMAD_HOSTS_FILE_app) = 0/1/2 ] && sleep 0.5"]
      }
    }
  }`,
	})), `Job "mpi" succeeded`)
}

func (c gangCluster) aGangThatHalfFitsStartsNothing() {
	c.submit("vast", 8, 2, "", "", "true")
	c.await("vast", model.GangWaiting, 0)
	harness.Contains(c.t, c.CLI("job", "why", "vast"), "4 of 8 members fit")
	if allocs := harness.Get(c.t, c.API.JobAllocs("vast")); len(allocs) > 0 {
		c.t.Errorf("it has %d allocations, want none", len(allocs))
	}
	c.stop("vast", 0)
}

func (c gangCluster) aKilledMemberResetsTheGang() {
	c.submit("reset", 4, 1, "", `topology { required = "rack" }`, "exec sleep 600")
	var gpus []string
	for rank := range 4 {
		gpus = append(gpus, c.member("reset", 1, rank).gpus)
	}
	if got := strings.Join(gpus, " "); got != "gpu0-0 gpu0-1 gpu1-0 gpu1-1" && got != "gpu1-0 gpu1-1 gpu0-0 gpu0-1" {
		c.t.Errorf("the ranks have the GPUs %s, want each of one rack once, host by host", got)
	}
	if err := syscall.Kill(c.member("reset", 1, 2).pid, syscall.SIGKILL); err != nil {
		c.t.Fatal(err)
	}
	c.await("reset", model.GangRunning, 2)
	if syscall.Kill(c.member("reset", 1, 0).pid, 0) == nil {
		c.t.Error("a member of the first run is still alive")
	}
	harness.Contains(c.t, c.CLI("job", "status", "reset"), "Phase = running", "Retries = 1 of 3", "resetting w[2] failed")
	c.stop("reset", 2)
}

func (c gangCluster) aTerminalExitCodeIsNotRetried() {
	c.submit("doomed", 2, 1, "terminal_exit_codes = [3]", "", `[ $NOMAD_RANK = 1 ] && exit 3; exec sleep 600`)
	c.await("doomed", model.GangFailed, 1)
	job := harness.Await(c.t, "the job's result", c.API.Job("doomed"), func(j *model.Job) bool { return j.Result != "" })
	if job.Result != model.JobFailed || !strings.Contains(job.StatusDescription, "terminal exit code 3") {
		c.t.Errorf("the job has %s: %s", job.Result, job.StatusDescription)
	}
}

func (c gangCluster) anUnhealthyGPUMovesItsGang() {
	c.submit("gpu", 2, 2, "retry_limit = 0", "", "exec sleep 600")
	broken, _, _ := strings.Cut(c.member("gpu", 1, 1).gpus, ",")
	if err := os.WriteFile(filepath.Join(c.faults, broken), nil, 0o600); err != nil {
		c.t.Fatal(err)
	}
	c.await("gpu", model.GangRunning, 2)
	if moved := c.member("gpu", 2, 1); strings.Contains(moved.gpus, broken) {
		c.t.Errorf("rank 1 still has %s", moved.gpus)
	}

	node := c.AwaitAllocs("gpu", model.ClientRunning, 2)[0].NodeName
	harness.Contains(c.t, c.CLI("node", "health", "-reason", "too hot", node, "fake/gpu", "evict"), "fake/gpu evict operator")
	c.await("gpu", model.GangRunning, 3)
	harness.Contains(c.t, c.CLI("job", "status", "gpu"), "Retries = 0 of 0", "device "+broken, "marked evict (too hot)")
	harness.Contains(c.t, c.Fails(1, "node", "health", node, "tpu", "avoid"), `has no resource "tpu"`)
	harness.Contains(c.t, c.CLI("node", "health", node, "fake/gpu", "healthy"), "is healthy")
	c.stop("gpu", 3)
}

func (c gangCluster) aKilledNodeIsSwapped() {
	c.submit("swap", 2, 2, `on_node_failure = "replace"`, "", "exec sleep 600")
	c.await("swap", model.GangRunning, 1)
	before := c.AwaitAllocs("swap", model.ClientRunning, 2)
	slices.SortFunc(before, func(a, b *model.Allocation) int { return a.Index() - b.Index() })
	survivor, lost := c.member("swap", 1, 0), c.member("swap", 1, 1)
	if err := os.Remove(survivor.hosts); err != nil { // all addresses are alike, so only this shows that it is written again
		c.t.Fatal(err)
	}
	c.ClientNamed(before[1].NodeName).Stop(syscall.SIGKILL)
	c.AwaitAllocs("swap", model.ClientLost, 1)
	after := c.AwaitAllocs("swap", model.ClientRunning, 2)
	status := c.await("swap", model.GangRunning, 1)
	if status.Retries > 0 || syscall.Kill(survivor.pid, 0) != nil || !slices.ContainsFunc(after, func(a *model.Allocation) bool { return a.ID == before[0].ID }) {
		c.t.Errorf("the survivor was restarted, or a retry was charged: %+v", status)
	}
	harness.Eventually(c.t, "the new member, and the survivor's hosts file", func() error {
		hosts, err := os.ReadFile(survivor.hosts)
		if err == nil && (c.member("swap", 1, 1).pid == lost.pid || len(strings.Fields(string(hosts))) != 2) {
			return fmt.Errorf("rank 1 has not started again, or the hosts are %q", hosts)
		}
		return err
	})
}
