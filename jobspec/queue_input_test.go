package jobspec_test

import (
	"testing"

	"github.com/caravan-scheduler/nomad/internal/fixture"
	"github.com/caravan-scheduler/nomad/jobspec"
)

var queueFiles = []string{`# One of each.
topology "dc" { levels = ["rack", "host"] }
flavor "h100" {
  node_labels = { gpu = "h100" }
  topology = "dc"
}
cohort "lab" {}
priority_class "high" { value = 100 }
queue "research" {
  cohort = "lab"
  quota "h100" {
    resource "nvidia/gpu" {
      nominal = 8 * 8
      borrowing_limit = 32
    }
  }
  preemption { reclaim_within_cohort = "any" }
}
local_queue "ours" { queue = "research" }
`, `{
  "Flavors": [{"Name": "any"}],
  "Checks": [{"Name": "gate", "Controller": "nobody"}],
  "Queues": [{"Name": "team", "Namespaces": ["home"], "Checks": [{"Name": "gate"}],
    "Quotas": [{"Flavor": "any", "Resources": [{"Name": "cpu", "Nominal": 1000}]}]}]
}
`}

func TestQueueFilesAsPeopleSaveThem(t *testing.T) {
	for _, clean := range queueFiles {
		want, err := readQueues(clean)
		fixture.Check(t, err)
		for form, text := range fixture.AsSaved(clean) {
			if got, err := readQueues(text); err != nil || !jobspec.Equal(got, want) {
				t.Errorf("%s: %v, %s", form, err, asJSON(t, got))
			}
		}
	}
}

func FuzzQueues(f *testing.F) {
	for _, text := range queueFiles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		set, err := readQueues(text)
		if err != nil {
			return
		}
		// The CLI sends what it has read as JSON, and the server reads that.
		if _, err := readQueues(string(asJSON(t, set))); err != nil {
			t.Errorf("a valid set is refused as JSON: %v", err)
		}
	})
}
