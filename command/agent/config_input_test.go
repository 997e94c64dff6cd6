package agent

import (
	"reflect"
	"testing"

	"github.com/caravan-scheduler/nomad/internal/fixture"
)

var agentFiles = []string{`# A server that is also a client.
data_dir = "/data"
ports { http = 1 }
server {
  enabled = true
  heartbeat_grace = "1m"
  server_join { retry_join = ["a", "b"] }
}
client {
  enabled = true
  meta { rack = "r1" }
  reserved { cpu = 100 }
  host_volume "one" { path = "/one" }
}
plugin "raw_exec" {
  config { enabled = true }
}
`, `{
  "data_dir": "/data",
  "server": [{"enabled": true, "bootstrap_expect": 3}],
  "client": {"host_volume": {"two": {"path": "/two"}}, "servers": ["a:1"]}
}
`}

func TestAgentFilesAsPeopleSaveThem(t *testing.T) {
	settings := func(text string) fixture.Record {
		cfg, err := load(t, map[string]string{"agent.hcl": text})
		fixture.Check(t, err)
		record := fixture.Record{}
		record.AddValue("config", cfg)
		return record
	}
	for _, clean := range agentFiles {
		want := settings(clean)
		for form, text := range fixture.AsSaved(clean) {
			if got := settings(text); !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %v, want %v", form, got, want)
			}
		}
	}
}

func FuzzConfig(f *testing.F) {
	for _, text := range agentFiles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if cfg, err := load(t, map[string]string{"agent.hcl": text}); err == nil && !cfg.Server.Enabled && !cfg.Client.Enabled {
			t.Error("an agent without a role was accepted")
		}
	})
}
