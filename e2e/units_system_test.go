//go:build linux && system

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestSystemdAcceptsThePackagedUnits(t *testing.T) {
	t.Parallel()
	dir, verify := t.TempDir(), exec.CommandContext(t.Context(), "systemd-analyze", "verify")
	for _, name := range []string{"nomad.service", "nomad.socket", "nomad-port.service"} {
		unit := string(harness.Must(os.ReadFile("../packaging/" + name))(t))
		path := filepath.Join(dir, name)
		harness.Must(0, os.WriteFile(path, []byte(strings.ReplaceAll(unit, "/usr/bin/nomad", harness.Binary(t))), 0o644))(t)
		verify.Args = append(verify.Args, path)
	}
	// It only warns of a setting that it does not know, and may warn of the machine's own units too.
	if out, err := verify.CombinedOutput(); err != nil || strings.Contains(string(out), "nomad") {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}
}
