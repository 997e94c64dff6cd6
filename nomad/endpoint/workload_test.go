package endpoint

import (
	"strings"
	"testing"
)

func TestAWorkloadNamesNoJobThatItsReaderMayNotList(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := startWithACLs(t)
		c.ok("PUT /v1/namespace/other", nil)
		c.ok("PUT /v1/queue-set", `{"Flavors": [{"Name": "any"}], "Queues": [{"Name": "q", "Namespaces": ["default", "other"],
			"Preemption": {"WithinQueue": "lower_priority"}, "Quotas": [{"Flavor": "any", "Resources": [{"Name": "cpu", "Nominal": 100}]}]}]}`)
		n := c.join("n1")
		c.run("victim", "queue = \"q\"\npriority = 10", "")
		n.startAll()
		c.run("winner", "queue = \"q\"\nnamespace = \"other\"", "")
		c.pass(0)

		for namespace, hidden := range map[string]string{"default": "winner", "other": "victim"} {
			reader := c.granted(`namespace "` + namespace + `" { policy = "read" }`)
			own := map[string]string{"default": "victim", "other": "winner"}[namespace]
			for _, route := range []string{"GET /v1/workloads", "GET /v1/job/" + own + "/workload"} {
				route += "?namespace=" + namespace
				equal(t, route+" tells a reader", strings.Contains(reader.ok(route, nil), hidden), false)
				equal(t, route+" tells management", strings.Contains(c.ok(route, nil), hidden), true)
			}
			stream := reader.subscribe("topic=Workload&index=1&namespace=" + namespace)()
			equal(t, "the events name", []bool{strings.Contains(stream, own), strings.Contains(stream, hidden)}, []bool{true, false})
		}
	})
}
