package jobspec_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
)

func readQueues(text string) (*model.QueueSet, error) {
	set, err := jobspec.ParseQueues(jobspec.Source{Text: []byte(text)})
	if err == nil {
		jobspec.SetQueueDefaults(set, "team")
		_, err = jobspec.ValidateQueues(set)
	}
	return set, err
}

func TestQueueDefaults(t *testing.T) {
	set, err := readQueues(`
queue "q" {
  cohort = "lab"
  quota "f" {
    resource "memory" { nominal = 64 * 1024 }
    resource "cpu" { borrowing_limit = 0 }
  }
}
local_queue "l" { queue = "q" }`)
	if err != nil {
		t.Fatal(err)
	}
	q, resources := set.Queues[0], set.Queues[0].Quotas[0].Resources
	if !slices.Equal(q.Namespaces, []string{"default"}) || set.LocalQueues[0].Namespace != "team" ||
		resources[0].Nominal != 65536 || resources[0].BorrowingLimit != nil || resources[1].BorrowingLimit == nil {
		t.Errorf("got %s", asJSON(t, set))
	}
	if again, err := readQueues(string(asJSON(t, set))); err != nil || !jobspec.Equal(set, again) {
		t.Errorf("as JSON the set reads differently: %v", err)
	}
}

func TestWeightsNearZeroAreRefused(t *testing.T) {
	for _, block := range []string{`queue "a" {`, `cohort "a" {`, "local_queue \"a\" {\nqueue = \"q\""} {
		const refused = "weight must be 0, or above 1e-09"
		for weight, want := range map[string]string{"-1": refused, "1e-9": refused, "1e-10": refused, "0": "", "2e-9": "", "5000": ""} {
			_, err := readQueues(fmt.Sprintf("%s\nweight = %s\n}", block, weight))
			wantError(t, err, want)
		}
	}
}

func TestValidateQueues(t *testing.T) {
	quota := func(flavor string, resources ...string) (text string) {
		for _, resource := range resources {
			text += "resource " + resource + "\n"
		}
		return fmt.Sprintf("quota %q {\n%s}\n", flavor, text)
	}
	queue := func(body string) string { return "queue \"q\" {\n" + body + "\n}\n" }
	for text, want := range map[string]string{
		``:                         "want from 1 to",
		`queue "a b" {}`:           `name "a b" is not a name`,
		queue("") + queue(""):      `queue "q" is declared twice`,
		queue(`strategy = "fifo"`): `strategy must be one of "best_effort_fifo", "strict_fifo"`,
		queue(quota("f", `"cpu" { nominal = -1 }`)):                                                                   `queue "q" > quota "f" > resource "cpu": nominal must be from 0`,
		queue(quota("f", `"cpu" { nominal = 1.5 }`)):                                                                  `nominal: want a whole number`,
		queue(quota("f", `"cpu" { borrowing_limit = 1 }`)):                                                            "borrowing_limit has no meaning without a cohort",
		queue("cohort = \"c\"\n" + quota("f", `"cpu" { lending_limit = 1 }`)):                                         "lends 1 but owns only 0",
		queue(quota("f", `"cpu" {}`, `"memory" {}`) + quota("g", `"cpu" {}`)):                                         "the same resources or share none",
		queue(quota("f", `"cpu" {}`, `"memory" {}`) + quota("g", `"memory" {}`, `"cpu" {}`) + quota("h", `"gpu" {}`)): "",
		queue(`preemption { borrow_within_cohort = "lower_priority" }`):                                               "needs reclaim_within_cohort",
		queue(`preemption { within_queue = "any" }`):                                                                  "within_queue must be one of",
		queue(`flavor_fungibility { prefer = "borrowing" }`):                                                          "prefer needs",
		`topology "t" { levels = ["host", "rack"] }`:                                                                  "must come last",
		"flavor \"f\" {\ntaint \"k\" { effect = \"Never\" }\n}":                                                       "effect must be one of",
		`priority_class "p" {}`:                                                                                       `"value" is required`,
		`settings { fair_sharing = true }`:                                                                            "",
	} {
		_, err := readQueues(text)
		wantError(t, err, want)
	}
}
