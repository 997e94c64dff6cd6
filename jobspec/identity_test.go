package jobspec

import (
	"fmt"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
)

func jobWithTask(task string) (*model.Job, error) {
	job, err := Parse(Source{Text: []byte("job \"j\" {\ngroup \"g\" {\ntask \"t\" {\ndriver = \"other\"\n" + strings.ReplaceAll(task, ";", "\n") + "\n}\n}\n}")})
	if err == nil {
		SetDefaults(job)
	}
	return job, err
}

func TestWhatIsSaidOfIdentities(t *testing.T) {
	for task, want := range map[string]string{
		`identity { env = true }; identity {; name = "aws"; aud = ["sts"]; ttl = "1h"; file = true; }`: "",
		`vault { cluster = "default" }; consul { cluster = "default" }`:                                "",
		`identity { env = true }; identity { name = "default" }`:                                       "only one identity block can be the default",
		`identity { name = "a" }; identity { name = "a" }`:                                             `identity "a"`,
		`identity { name = "../a" }`:                                                                   "name must be",
		`identity {; name = "a"; file = true; }`:                                                       "without aud",
		`identity { filepath = "local/a" }`:                                                            "filepath needs file",
		`identity {; file = true; filepath = "../../a"; }`:                                             "leads out",
		`identity { ttl = "1s" }`:                                                                      "ttl",
		`identity {; env = true; ttl = "1h"; }`:                                                        "expires after 1h",
		`identity { change_mode = "signal" }`:                                                          "needs a change_signal",
		`identity {; file = true; change_mode = "restart"; }`:                                          "change_mode has no effect",
		`service {; provider = "nomad"; identity {}; }`:                                                `no effect without provider = "consul"`,
		`vault { cluster = "an other" }`:                                                               "cluster must be a name",
		`consul { cluster = "other" }`:                                                                 `cluster "other"`,
	} {
		job, err := jobWithTask(task)
		var warnings []string
		if err == nil {
			warnings, err = Validate(job)
		}
		if said := fmt.Sprint(warnings, err); want == "" && (err != nil || len(warnings) > 0) || !strings.Contains(said, want) {
			t.Errorf("%s: %s, want %q", task, said, want)
		}
	}
}

func TestAnExportThatSpellsOutTheDefaultsIsTheSameJob(t *testing.T) {
	exported, err := Parse(Source{Text: []byte(`{"ID": "j", "TaskGroups": [{"Name": "g", "Consul": {"Cluster": "default"}, "Tasks": [{
		"Name": "t", "Driver": "other", "Vault": {"Cluster": "default", "Role": ""},
		"Identity": {"Name": "default", "Audience": ["nomadproject.io"], "ChangeMode": "noop", "TTL": 0}}]}]}`)})
	if err != nil {
		t.Fatal(err)
	}
	SetDefaults(exported)
	written, err := jobWithTask("vault {}")
	if err != nil || !Equal(exported, written) {
		t.Errorf("they differ: %+v, %+v, %v", exported.TaskGroups[0].Tasks[0], written.TaskGroups[0].Tasks[0], err)
	}
}
