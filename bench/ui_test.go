//go:build linux

package bench

import (
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/bench/fleet"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

var pageNodes = flag.Int("page-nodes", 5_000, "the number of nodes for BenchmarkPages, which has twice as many jobs")

func BenchmarkPages(b *testing.B) { servePages(b, *pageNodes, 2**pageNodes, 21) }

// TestPages has enough nodes for the maps to leave their names out, and enough rows for a second page.
func TestPages(t *testing.T) { servePages(t, 100, 120, 1) }

// servePages reports the median time of each page of the web UI, for a user who owns every job.
func servePages(tb testing.TB, nodes, jobs, samples int) {
	config := rigConfig("")
	config.HCL += "\nacl { enabled = true }"
	r := rigOn(tb, harness.StartCluster(tb, 1, 0, config).Leader())
	root := r.api.WithToken(harness.Must(r.api.BootstrapACL(r.ctx, ""))(r).SecretID)
	token := harness.Must(root.ApplyToken(r.ctx, &model.ACLToken{Type: model.ManagementToken, User: "ada"}))(r)
	r.api = r.api.WithToken(token.SecretID)
	r.leader.UseToken(token.SecretID)
	r.fillForPages(nodes, jobs)
	r.addVolumesAndVariables(jobs / 10)
	realAlloc := r.runOnARealNode()

	r.check(r.api.ApplyPolicy(r.ctx, &model.ACLPolicy{Name: "read", Rules: `node { policy = "read" }`}))
	role := harness.Must(r.api.ApplyRole(r.ctx, &model.ACLRole{Name: "readers", Policies: []*model.ACLLink{{Name: "read"}}}))(r)
	evalID := harness.Get(r, r.api.JobEvals("system"))[0].ID

	v := harness.NewVisitor(r, r.leader)
	v.Post("sign-in", "token", token.SecretID)
	alloc, lastPageOfLine := "allocations/"+realAlloc.ID, (jobs*2/5-1)/50+1
	nodeID := harness.Get(r, r.api.JobAllocs("job-0"))[0].NodeID
	for name, path := range map[string]string{
		"overview": "", "pulse": "pulse", "mine": "mine", "sign-in": "sign-in",
		"jobs": "jobs", "job-search": "jobs?q=job-1&order=-name&page=2", "waiting-jobs": "jobs?waiting=true",
		"run": "jobs/run", "submit": "submit", "job-edit": "jobs/job-0/edit", "job-definition": "jobs/job-0/definition",
		"job": "jobs/job-0", "job-events": "jobs/job-0/events", "job-versions": "jobs/job-0/versions",
		"job-evaluations": "jobs/job-0/evaluations", "job-services": "jobs/system/services", "job-actions": "jobs/system/actions",
		"waiting-job": fmt.Sprint("jobs/job-", jobs-1), "misfit-job": "jobs/misfit", "gang": "jobs/gang", "gang-logs": "jobs/gang/logs",
		"array": "jobs/array", "array-members": "jobs/array/members",
		"system-job": "jobs/system", "system-events": "jobs/system/events", "system-logs": "jobs/system/logs",
		"allocations": "allocations", "allocation": alloc, "allocation-logs": alloc + "/logs", "allocation-terminal": alloc + "/exec",
		"allocation-files": alloc + "/files", "server-log": "servers/" + r.leader.Name + ".global/monitor",
		"clients": "clients?order=-cpu", "client": "clients/" + nodeID, "client-log": "clients/" + nodeID + "/monitor", "servers": "servers",
		"queues": "queues", "queue": "queues/team", "queue-end": fmt.Sprint("queues/team?line=", lastPageOfLine), "queue-edit": "queues/team/edit",
		"topology": "topology?gang=gang@default", "timeline": "timeline",
		"usage": "usage", "usage-year": "usage?weeks=52", "budgets": "usage/budgets", "idle-gpus": "usage/idle",
		"evaluations": "evaluations", "evaluation": "evaluations/" + evalID,
		"variables": "variables", "variable": "variables/var/team/0", "variable-edit": "variables/var/team/0@default/edit", "variable-new": "variables/new",
		"services": "services", "service": "services/system", "volumes": "volumes", "volume": "volumes/data-0", "plugins": "plugins", "plugin": "plugins/disk",
		"tokens": "administration/tokens", "token": "administration/tokens/" + token.AccessorID,
		"roles": "administration/roles", "role": "administration/roles/" + role.ID,
		"policies": "administration/policies", "policy": "administration/policies/read",
	} {
		var times []time.Duration
		for range samples {
			start := time.Now()
			v.Page(path)
			times = append(times, time.Since(start))
		}
		r.report(percentileMS(times, 50), name+"-ms")
	}
}

// fillForPages adds nodes with 8 GPUs and a storage plugin each, and jobs. Half the jobs are services with a
// GPU; the rest go through one queue that admits a fifth of them. Besides there are a gang, an array, a
// job that runs on every node and one that fits on none. Each allocation that is no batch work registers
// a service with its job's name.
func (r *rig) fillForPages(nodes, jobs int) {
	const gangSize = 64
	r.equip = func(n *model.Node) {
		gpus := &model.DeviceGroup{Vendor: "fake", Type: "gpu", Name: "any"}
		for i := range 8 {
			gpus.Instances = append(gpus.Instances, &model.Device{ID: fmt.Sprint(n.Name, "-", i), Healthy: true})
		}
		n.NodeResources.Devices = []*model.DeviceGroup{gpus}
		n.CSINodePlugins = map[string]*model.CSIInfo{"disk": {
			PluginID: "disk", Provider: "disks", Healthy: true, NodeInfo: &model.CSINodeInfo{ID: n.Name},
		}}
	}
	arraySize := jobs / 10
	running := newGoal(nodes + jobs/2 + jobs/10 + gangSize + arraySize)
	var started sync.Map
	r.addNodes(nodes, func(n *fleet.Node, a *model.Allocation) {
		if _, again := started.LoadOrStore(a.ID, true); !again {
			r.pretendToRun(n, a)
			running.done()
		}
	})
	r.applyQueues(fmt.Sprintf(`
		topology "hall" { levels = ["rack", "host"] }
		flavor "any" { topology = "hall" }
		queue "team" {
		  cohort = "all"
		  budget "cpu" {
		    hours    = 1000000
		    per_user = true
		  }
		  quota "any" {
		    resource "allocations" { nominal = %d }
		  }
		}`, jobs/10))
	gang := newJob("gang", model.JobBatch, gangSize, 1000)
	gang.Gang = &model.Gang{WarmupGrace: new(time.Hour)}
	r.check(r.submit(gang))
	system := newJob("system", model.JobSystem, 1, 100)
	system.TaskGroups[0].Tasks[0].Actions = []*model.Action{{Name: "date", Command: "/bin/date"}}
	r.check(r.submit(system))
	r.check(r.submit(newJob("array", model.JobBatch, arraySize, 100)))
	r.check(r.submit(newJob("misfit", model.JobBatch, 1, 64_000)))
	r.each(jobs, func(i int) error {
		job := newJob(fmt.Sprint("job-", i), model.JobService, 1, 4000)
		if i%2 == 1 {
			job.Type, job.Queue = model.JobBatch, "team"
		} else {
			job.TaskGroups[0].Tasks[0].Resources.Devices = []*model.DeviceRequest{{Name: "gpu"}}
		}
		return r.submit(job)
	})
	r.await("allocations to reach their nodes", running)
	pending := r.api.Allocs().Filter(`ClientStatus == "pending"`).Page(1, "")
	harness.Await(r, "allocations to run", pending, func(allocs []*model.AllocListStub) bool { return len(allocs) == 0 })
}

func (r *rig) pretendToRun(n *fleet.Node, a *model.Allocation) {
	task := &model.TaskState{State: model.TaskRunning, StartedAt: time.Now()}
	n.Report(&inventory.AllocUpdate{ID: a.ID, ClientStatus: model.ClientRunning, TaskStates: map[string]*model.TaskState{"main": task}})
	if a.Job.Type == model.JobBatch {
		return
	}
	instance := &model.ServiceRegistration{ID: a.ID, AllocID: a.ID, ServiceName: a.JobID, Address: "127.0.0.1", Port: 8080}
	if err := n.RegisterService(r.ctx, instance); err != nil {
		r.Errorf("registering the service of %s: %v", a.Name, err)
	}
}

func (r *rig) addVolumesAndVariables(count int) {
	r.each(count, func(i int) error {
		id := fmt.Sprint("data-", i)
		_, err := r.api.RegisterVolume(r.ctx, &model.CSIVolume{
			ID: id, ExternalID: id, PluginID: "disk",
			RequestedCapabilities: []*model.CSICapability{{AccessMode: model.SingleNodeWriter, AttachmentMode: "file-system"}},
		})
		return err
	})
	r.each(count, func(i int) error {
		_, err := r.api.PutVariable(r.ctx, &model.Variable{Path: fmt.Sprint("team/", i), Items: map[string]string{"key": "value"}}, nil)
		return err
	})
}

// runOnARealNode returns an allocation that has files and statistics, which simulated nodes do not serve.
// Its node is in a pool of its own, so that it gets none of the other jobs.
func (r *rig) runOnARealNode() *model.Allocation {
	const pool = `node_pool = "real"`
	harness.Start(r, harness.Config{Client: true, Join: []*harness.Agent{r.leader}, HCL: "acl { enabled = true }", ClientHCL: pool})
	r.leader.CLI("node", "pool", "apply", harness.WriteFile(r, "pool.hcl", `node_pool "real" {}`))
	r.leader.Submit(harness.Job{ID: "real", Job: pool})
	return r.leader.AwaitAllocs("real", model.ClientRunning, 1)[0]
}
