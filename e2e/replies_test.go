//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// fieldOf follows a path such as "Servers.0.Datacenter" through a JSON document, and returns the JSON that is there.
func fieldOf(t *testing.T, document, path string) string {
	t.Helper()
	value := json.RawMessage(document)
	for step := range strings.SplitSeq(path, ".") {
		var object map[string]json.RawMessage
		var list []json.RawMessage
		if json.Unmarshal(value, &list) == nil {
			object = map[string]json.RawMessage{}
			for i, item := range list {
				object[fmt.Sprint(i)] = item
			}
		} else {
			harness.Must(0, json.Unmarshal(value, &object))(t)
		}
		if value = object[step]; value == nil {
			t.Fatalf("%s has no %s", document, path)
		}
	}
	return string(value)
}

func TestRepliesHaveTheFieldsThatNomadDerives(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: `client { reserved { cores = "0", cpu = 1 } }`})
	a.Submit(harness.Job{ID: "web", Script: `test "$NOMAD_UNIX_ADDR" = "unix://$NOMAD_SECRETS_DIR/api.sock" && echo same >$OUT/socket; sleep 600`})
	a.AwaitOut("socket", "same\n")
	a.AwaitAllocs("web", model.ClientRunning, 1)
	call := func(method, path, body string) string {
		return a.Try(body, "operator", "api", "-X", method, "/v1/"+path).Exits(0)
	}
	node, leader := "node/"+a.NodeID(), strings.TrimSpace(call("GET", "status/leader", ""))
	for reply, fields := range map[string]map[string]string{
		call("GET", node, ""):                   {"CSINodePlugins": "{}", "CSIControllerPlugins": "{}", "ReservedResources.Cpu.ReservedCpuCores": "[0]"},
		call("GET", "nodes?resources=true", ""): {"0.ReservedResources.Cpu.ReservedCpuCores": "[0]", "0.ReservedResources.Cpu.CpuShares": "1"},
		call("PUT", node+"/evaluate", ""): {
			"LeaderRPCAddr": leader, "Servers.0.RPCAdvertiseAddr": leader, "Servers.0.Datacenter": `"dc1"`,
			"NumNodes": "1", "SchedulingEligibility": `"eligible"`, "KnownLeader": "true", "HeartbeatTTL": "0",
		},
		call("GET", "job/web/submission", ""):                           {"JobID": `"web"`, "Namespace": `"default"`, "Version": "0", "Format": `"hcl2"`},
		call("GET", "job/web/allocations", ""):                          {"0.TaskStates.main.Events.1.Details.message": `"Building Task Directory"`},
		call("GET", "agent/self", ""):                                   {"stats.client.num_allocations": `"1"`},
		call("GET", "metrics", ""):                                      {"Points": "[]"},
		call("PUT", "search/fuzzy", `{"Text": "zz", "Context": "all"}`): {"Truncations.jobs": "false", "Matches.evals": "[]"},
	} {
		for path, want := range fields {
			if got := fieldOf(t, reply, path); got != want {
				t.Errorf("%s is %s, want %s", path, got, want)
			}
		}
	}

	var stats model.HostStats
	harness.Must(0, json.Unmarshal([]byte(call("GET", "client/stats", "")), &stats))(t)
	has := harness.Get(t, a.API.Node(a.NodeID())).NodeResources.CPU
	for _, core := range stats.CPU {
		if want := core.Total / 100 * float64(has.Shares) / float64(has.TotalCores); math.Abs(core.TotalTicks-want) > 1 {
			t.Errorf("%s is %.0f%% busy, which is %.0f MHz, not %.0f", core.CPU, core.Total, want, core.TotalTicks)
		}
	}
}
