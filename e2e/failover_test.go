//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/jobspec"
)

const tenAtATime = `
flavor "any" {}
queue "team" {
  namespaces = ["*"]
  quota "any" {
    resource "allocations" { nominal = 10 }
  }
}`

// awaitHealthy waits as an operator does between two restarts.
func awaitHealthy(t *testing.T, a *harness.Agent) {
	t.Helper()
	harness.Eventually(t, "healthy servers", func() error {
		health, err := a.API.ClusterHealth(t.Context())
		if err == nil && (!health.Healthy || health.FailureTolerance == 0) {
			return fmt.Errorf("%+v", health)
		}
		return err
	})
}

// submitGangs registers a queued gang of two through a, again and again until
// ctx ends. Each is to be created, so a write that is applied twice is refused.
func submitGangs(ctx context.Context, t *testing.T, a *harness.Agent, job *model.Job) (acknowledged []string) {
	for pace := time.Tick(150 * time.Millisecond); ctx.Err() == nil && len(acknowledged) < 100; <-pace {
		job.ID = fmt.Sprint("gang-", len(acknowledged))
		if _, err := a.API.RegisterJob(t.Context(), model.JobRegisterRequest{Job: job, EnforceIndex: true}); err != nil {
			t.Errorf("submitting %s: %v", job.ID, err)
			break
		}
		acknowledged = append(acknowledged, job.ID)
	}
	return acknowledged
}

func TestQueuedGangsRunOnceWhileServersFail(t *testing.T) {
	t.Parallel()
	for name, disrupt := range map[string]func(*testing.T, *harness.Cluster){
		"leader killed": func(_ *testing.T, c *harness.Cluster) {
			c.Leader().Stop(syscall.SIGKILL)
			c.Leader()
		},
		"rolling restart": func(t *testing.T, c *harness.Cluster) {
			for _, server := range c.Servers {
				server.Restart(syscall.SIGTERM)
				awaitHealthy(t, server)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.StartCluster(t, 3, 1, harness.Config{})
			a := c.Clients[0]
			a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", tenAtATime))
			a.Submit(harness.Job{ID: "holder", Count: 3, Job: `queue = "team"`})
			holders := a.AwaitAllocs("holder", model.ClientRunning, 3)

			text := harness.Must(os.ReadFile(a.JobFile(harness.Job{
				ID: "gang", Type: model.JobBatch, Count: 2, Job: "queue = \"team\"\ngang {}",
				Script: "echo $NOMAD_JOB_ID/$NOMAD_ALLOC_INDEX >> $OUT/starts; sleep 0.2",
			})))(t)
			job := harness.Must(jobspec.Parse(jobspec.Source{Text: text}))(t)
			var (
				jobs []string
				wg   sync.WaitGroup
			)
			ctx, stop := context.WithCancel(t.Context())
			defer wg.Wait()
			defer stop()
			wg.Go(func() { jobs = submitGangs(ctx, t, a, job) })
			harness.Await(t, "the stream to flow", a.API.Job("gang-3"), func(*model.Job) bool { return true })
			disrupt(t, c)
			stop()
			wg.Wait()

			var want []string
			for _, id := range jobs {
				a.AwaitAllocs(id, model.ClientComplete, 2)
				harness.Await(t, id+" to return its quota", a.API.Workload(id), func(w *model.Workload) bool { return w.Phase == model.WorkloadFinished })
				want = append(want, id+"/0", id+"/1")
			}
			got := strings.Fields(string(harness.Must(os.ReadFile(a.Out("starts")))(t)))
			if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
				t.Errorf("members started: %v\nwant each once: %v", got, want)
			}
			harness.Await(t, "only the holder to use quota", a.API.QueueStatus("team"), func(q *model.QueueStatus) bool {
				return q.Pending == 0 && q.Admitted == 1 && q.Resources[0].Used == 3
			})
			if now := a.AwaitAllocs("holder", model.ClientRunning, 3); now[0].ID != holders[0].ID {
				t.Errorf("the holder's member %s was replaced by %s", holders[0].ID, now[0].ID)
			}
		})
	}
}

func TestNewLeaderAdmitsWithWhatItLearnedAsAFollower(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 0, harness.Config{})
	leader := c.Leader()
	late := strings.Replace(tenAtATime, `flavor "any" {}`, "topology \"dc\" { levels = [\"host\"] }\nflavor \"any\" { topology = \"dc\" }", 1)
	leader.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", late))
	leader.Submit(harness.Job{ID: "waiting", Count: 2, Job: `queue = "team"`, Group: `topology { required = "host" }`})

	leader.Restart(syscall.SIGTERM)
	if c.Leader() == leader {
		t.Fatal("the leader did not hand over")
	}
	c.AddClient(harness.Config{})
	c.AwaitAllocs("waiting", model.ClientRunning, 2)
}

func TestTasksOutlastALostQuorumAndAMoveOfAllServers(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1, harness.Config{})
	client := c.Clients[0]
	client.Submit(harness.Job{ID: "web"})
	client.Submit(harness.Job{ID: "short", Type: model.JobBatch, Script: "until [ -e $OUT/end ]; do sleep 0.1; done; echo done > $OUT/ended"})
	web := client.AwaitAllocs("web", model.ClientRunning, 1)[0]
	client.AwaitAllocs("short", model.ClientRunning, 1)
	harness.Await(t, "the job on a follower", c.API.Job("short").Stale(), func(*model.Job) bool { return true })

	c.Servers[1].Stop(syscall.SIGKILL)
	c.Servers[2].Stop(syscall.SIGKILL)
	harness.Contains(t, c.Fails(1, "namespace", "apply", "refused"), "No cluster leader")
	if _, meta, err := c.API.Job("web").Stale().Fetch(t.Context()); err != nil || meta.KnownLeader {
		t.Errorf("a stale read: %+v, %v", meta, err)
	}
	harness.Must(0, os.WriteFile(client.Out("end"), nil, 0o644))(t)
	client.AwaitOut("ended", "done\n")

	c.Servers[0].Stop(syscall.SIGKILL)
	for _, server := range c.Servers {
		server.RPCPort, server.SerfPort = harness.FreePort(t), harness.FreePort(t)
	}
	for _, server := range c.Servers {
		server.Launch()
	}
	c.Leader()
	client.CLI("operator", "api", "-X", "PUT", "/v1/agent/servers?address="+harness.Loopback(c.RPCPort))
	client.AwaitAllocs("short", model.ClientComplete, 1)
	if now := client.AwaitAllocs("web", model.ClientRunning, 1)[0]; now.ID != web.ID {
		t.Errorf("%s was replaced by %s", web.ID, now.ID)
	}
}

func TestClientLeavesAServerThatHangs(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 0, harness.Config{ServerHCL: `min_heartbeat_ttl = "1s"`})
	leader := c.Leader()
	follower := c.Servers[(slices.Index(c.Servers, leader)+1)%3]
	client := harness.Start(t, harness.Config{Client: true, Join: []*harness.Agent{follower}})
	harness.Await(t, "it to learn the others", api.NewQuery[[]string](client.API, api.V1("agent", "servers")),
		func(servers []string) bool { return len(servers) == 3 })
	client.Submit(harness.Job{ID: "web"})
	web := client.AwaitAllocs("web", model.ClientRunning, 1)[0]

	follower.Signal(syscall.SIGSTOP)
	client.Submit(harness.Job{ID: "later"})
	leader.AwaitAllocs("later", model.ClientRunning, 1)
	if now := harness.Get(t, leader.API.JobAllocs("web")); len(now) != 1 || now[0].ID != web.ID || now[0].ClientStatus != model.ClientRunning {
		t.Errorf("the node was given up meanwhile: %+v", now)
	}
}

func TestOperatorRemovesADeadServer(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 0, harness.Config{})
	awaitHealthy(t, c.Agent)
	c.CLI("operator", "raft", "transfer-leadership", "-peer-address", harness.Loopback(c.RPCPort))
	c.CLI("operator", "autopilot", "set-config", "-cleanup-dead-servers=false", "-min-quorum=2")
	harness.Contains(t, c.Servers[1].CLI("operator", "autopilot", "get-config"), "CleanupDeadServers = false", "MinQuorum = 2", "MaxTrailingLogs = 250")
	harness.Contains(t, c.Fails(1, "server", "force-leave", "nobody"), "no member is named")
	harness.Contains(t, c.Fails(1, "operator", "raft", "remove-peer", "-peer-id", "nobody"), "not in the Raft configuration")

	dead := c.Servers[2]
	dead.Stop(syscall.SIGKILL)
	harness.Eventually(t, "autopilot to notice", func() error {
		if c.Try("", "operator", "autopilot", "health").Code != 2 {
			return errors.New("it has not")
		}
		return nil
	})
	c.CLI("server", "force-leave", dead.Name+".global")
	harness.Eventually(t, "a quorum of two", func() error {
		if peers := c.CLI("operator", "raft", "list-peers"); strings.Contains(peers, dead.Name) {
			return errors.New(peers)
		}
		return nil
	})
}

func TestRestoreIntoAFreshClusterAsksForTheKeyFirst(t *testing.T) {
	t.Parallel()
	old, fresh := harness.Start(t, harness.Config{Server: true}), harness.Start(t, harness.Config{Server: true})
	old.CLI("var", "put", "db", "password=hunter2")
	backup := old.Out("backup.snap")
	old.CLI("operator", "snapshot", "save", backup)
	harness.Contains(t, old.Fails(1, "operator", "snapshot", "save", backup), "exists already")
	key := strings.TrimSpace(old.CLI("operator", "snapshot", "inspect", "-t", "{{index .RootKeys 0}}", backup))

	fresh.Submit(harness.Job{ID: "earlier"})
	harness.Contains(t, fresh.Fails(1, "operator", "snapshot", "restore", backup), key+".key")
	harness.Contains(t, fresh.CLI("job", "status"), "earlier")

	harness.Must(0, os.CopyFS(fresh.Dir+"/data/server/keystore", os.DirFS(old.Dir+"/data/server/keystore")))(t)
	fresh.CLI("operator", "snapshot", "restore", backup)
	fresh.Restart(syscall.SIGKILL)
	harness.Contains(t, fresh.CLI("var", "get", "-item=password", "db"), "hunter2")
	fresh.Fails(1, "job", "status", "earlier")
}

func TestRestoreWithoutTheKeysLosesOnlyTheSecrets(t *testing.T) {
	t.Parallel()
	old, fresh := harness.Start(t, harness.Config{Server: true}), harness.Start(t, harness.Config{Server: true})
	old.CLI("var", "put", "db", "password=hunter2")
	old.CLI("var", "put", "unused", "password=hunter2")
	old.Submit(harness.Job{ID: "kept"})
	backup := old.Out("backup.snap")
	old.CLI("operator", "snapshot", "save", backup)

	harness.Contains(t, fresh.Fails(1, "operator", "snapshot", "restore", backup), "-without-keys")
	fresh.CLI("operator", "snapshot", "restore", "-without-keys", backup)
	harness.Contains(t, fresh.CLI("job", "status"), "kept")
	harness.Contains(t, fresh.CLI("var", "list"), "db")
	harness.Contains(t, fresh.Fails(1, "var", "get", "db"), "no server has root key")

	fresh.CLI("var", "purge", "unused")
	fresh.CLI("var", "put", "-force", "db", "password=new")
	harness.Contains(t, fresh.CLI("var", "get", "-item=password", "db"), "new")
	fresh.CLI("operator", "root", "keyring", "rotate", "-full")
}
