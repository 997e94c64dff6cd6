//go:build linux

package e2e

import (
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestDrainingANode(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 2, harness.Config{})
	c.Submit(harness.Job{ID: "web", Group: quickUpdate + "\nmigrate { min_healthy_time = \"50ms\" }"})
	c.Submit(harness.Job{ID: "agent", Type: model.JobSystem})
	c.AwaitAllocs("agent", model.ClientRunning, 2)
	old := c.AwaitAllocs("web", model.ClientRunning, 1)[0]
	node := c.ClientNamed(old.NodeName)
	harness.Contains(t, c.CLI("node", "status", "-allocs"), node.Name+" <none> false eligible ready 2")
	harness.Contains(t, c.Fails(1, "node", "status", "-self"), "is not a client")
	node.CLI("node", "config", "-update-servers", harness.Loopback(c.RPCPort))
	harness.Contains(t, node.CLI("node", "config", "-servers"), harness.Loopback(c.RPCPort))
	harness.Contains(t, c.Fails(1, "node", "drain", "-enable", old.NodeID[:8]), "not confirmed")
	harness.Contains(t, c.Fails(1, "node", "drain", "-enable", "-force", "-deadline", "1m", node.Name), "only one of")

	harness.Contains(t, node.CLI("node", "drain", "-enable", "-self", "-m", "new fans"), "(agent.app[0]) stopped", "Drain complete")
	if moved := c.AwaitAllocs("web", model.ClientRunning, 1)[0]; moved.NodeID == old.NodeID {
		t.Errorf("%s still runs on the drained node", moved.Name)
	}
	harness.Contains(t, c.CLI("node", "status", "-t", "{{.SchedulingEligibility}} {{.LastDrain.Meta.message}}", node.Name), "ineligible new fans")
	c.CLI("node", "eligibility", "-enable", node.Name)
	c.AwaitAllocs("agent", model.ClientRunning, 2)
}

func TestNodeMetaAndPools(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, Client: true, ClientHCL: "node_pool = \"gpu\"\nmeta { rack = \"r1\" }"})
	a.CLI("node", "meta", "apply", "-node-id", a.Name, "-unset", "rack", "note=\x1b[31mred")
	harness.Contains(t, a.CLI("node", "meta", "read"), `note \x1b[31mred dynamic`, "rack <none> unset")
	harness.Contains(t, a.CLI("node", "status", "-stats", "-self"), "Node Pool = gpu", "CPU = 0/4000 MHz", "Host Resource Utilization", "CPU Stats")

	a.CLI("node", "pool", "init")
	a.CLI("node", "pool", "apply", "pool.nomad.hcl")
	harness.Contains(t, a.CLI("node", "pool", "info", "exa"), "An example pool", "owner = sre")
	harness.Contains(t, a.CLI("node", "pool", "nodes", "gpu"), a.Name)
	a.Submit(harness.Job{ID: "train", Job: `node_pool = "gpu"`})
	harness.Contains(t, a.CLI("node", "pool", "jobs", "gpu"), "train")
	a.Fails(1, "node", "pool", "delete", "gpu")
	a.CLI("node", "pool", "delete", "example")
	harness.Contains(t, a.CLI("node", "pool", "list", "-t", "{{range .}}{{.Name}} {{end}}"), "all default gpu")
}
