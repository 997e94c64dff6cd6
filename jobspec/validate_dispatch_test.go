package jobspec

import (
	"strings"
	"testing"
)

func TestADispatchBlockIsChecked(t *testing.T) {
	for block, want := range map[string]string{
		`regions = []`:                                        "at least one worker region",
		`regions = ["east", "east"]`:                          `"east"`,
		"regions = [\"east\"]\nmode = \"some\"":               "all_at_once",
		"regions = [\"east\"]\nstep_size = 2":                 `need mode = "incremental"`,
		"regions = [\"east\"]\nworker_lost_timeout = \"-1s\"": "worker_lost_timeout",
	} {
		set, err := ParseQueues(Source{Path: "queues.hcl", Text: []byte("queue \"team\" {\ndispatch {\n" + block + "\n}\n}")})
		if err == nil {
			_, err = ValidateQueues(set)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", block, err, want)
		}
	}
}
