package agent

import (
	"encoding/json"
	"log"
	"log/slog"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/command/cli"
)

func TestStandardLoggersWriteJSONToo(t *testing.T) {
	defer log.SetOutput(log.Writer())
	var out strings.Builder
	code := cli.Main(t.Context(), Commands, []string{"agent", "-log-json"}, cli.Streams{Stdout: &out, Stderr: &out})
	log.Print("[ERR] from a library")
	slog.Info("from another")

	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if code != 1 || len(lines) != 3 || !strings.Contains(lines[0], "data_dir is required") {
		t.Fatalf("exit code %d after %q", code, lines)
	}
	for _, line := range lines {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}
