package simulate

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/jobspec/kueue"
)

func playScenario(text string) (states []Settled, err error) {
	s, err := ReadScenario("s.json", []byte(text))
	if err != nil {
		return nil, err
	}
	err = s.Play(kueue.Units{}, func(c *Cluster, settled Settled) error {
		states = append(states, settled)
		return errors.Join(c.Check(), c.CheckQuota())
	})
	return states, err
}

func exampleScenario(t *testing.T) string {
	text, err := os.ReadFile("../../examples/queues/scenario.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheExampleScenario(t *testing.T) {
	states, err := playScenario("\uFEFF" + strings.ReplaceAll(exampleScenario(t), "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	train := map[string]map[string]Assignment{"train": {"worker": {Count: 3, Flavors: map[string]string{"nvidia.com/gpu": "default"}}}}
	if !reflect.DeepEqual(states[0].Admitted, train) || !reflect.DeepEqual(states[1].Pending, []string{"train"}) || !reflect.DeepEqual(states[2].Admitted, train) {
		t.Errorf("states = %+v", states)
	}
}

func TestABadScenarioIsRefusedWithItsCause(t *testing.T) {
	for _, test := range [][3]string{
		{`"finish": "serve"`, `"finnish": "serve"`, `unknown field "finnish"`},
		{`"finish": "serve"`, `"finish": "serve", "activate": "train"`, "step 3 needs exactly one"},
		{`"finish": "serve"`, `"finish": "other"`, `step 3: "other" has not been submitted`},
		{`"finish": "serve"`, `"fail_node": "n1"`, `there is no node "n1"`},
		{`"name": "serve"`, `"name": "train"`, "submitted already"},
		{`"count": 3`, `"count": -3`, "count"},
		{`gpu": 2}`, `gpu": "lots"}`, `step 1: "train": group "worker": request for nvidia.com/gpu`},
		{`gpu": 2}`, `gpu": 1e9}`, "more devices than"},
		{`"nominalQuota": 4`, `"nominalQuota": -4`, "nominalQuota"},
	} {
		if _, err := playScenario(strings.Replace(exampleScenario(t), test[0], test[1], 1)); err == nil || !strings.Contains(err.Error(), test[2]) {
			t.Errorf("with %s: %v, want an error that says %s", test[1], err, test[2])
		}
	}
}

// Fair sharing over two flavors and two resources, with weights of 0, has no
// argument for ending but the rule that two workloads fight only once.
func TestFairSharingComesToRest(t *testing.T) {
	const object = `{"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": %q, "metadata": {"name": %q}, "spec": {%s}}`
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 0))
		flavor := func(name string) string {
			return fmt.Sprintf(`{"name": %q, "resources": [{"name": "cpu", "nominalQuota": %d}, {"name": "gpu", "nominalQuota": %d}]}`, name, rng.IntN(4), rng.IntN(4))
		}
		objects := []string{fmt.Sprintf(object, "ResourceFlavor", "f", ""), fmt.Sprintf(object, "ResourceFlavor", "g", "")}
		for _, q := range []string{"a", "b", "c", "idle"} {
			objects = append(objects, fmt.Sprintf(object, "LocalQueue", q, fmt.Sprintf(`"clusterQueue": %q`, q)), fmt.Sprintf(object, "ClusterQueue", q, fmt.Sprintf(
				`"cohortName": "all", "namespaceSelector": {}, "fairSharing": {"weight": %d},
				"preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
				"resourceGroups": [{"coveredResources": ["cpu", "gpu"], "flavors": [%s, %s]}]`, rng.IntN(3), flavor("f"), flavor("g"))))
		}
		var steps []string
		for i := range 16 {
			steps = append(steps, fmt.Sprintf(`{"submit": {"name": "w%d", "queue": "%c", "priority": %d, "groups": [{"count": 1, "requests": {"cpu": %d, "gpu": %d}}]}}`,
				i, 'a'+rng.IntN(3), rng.IntN(3), rng.IntN(4), rng.IntN(4)))
		}
		if _, err := playScenario(fmt.Sprintf(`{"fair_sharing": true, "objects": [%s], "steps": [%s]}`, strings.Join(objects, ","), strings.Join(steps, ","))); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}
