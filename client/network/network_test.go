package network

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNetworksComeFromTheNodesSettings(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "fast.conflist"), []byte(`{"cniVersion": "0.4.0", "name": "fast", "plugins": [{"type": "own"}]}`), 0o644),
		os.WriteFile(filepath.Join(dir, "own"), nil, 0o755),
	); err != nil {
		t.Fatal(err)
	}
	m := &Manager{PluginDirs: []string{dir}, ConfigDir: dir, Bridge: "br7", Subnet: "10.7.0.0/24", Hairpin: true}
	lists := m.lists()
	for _, want := range []string{`"bridge":"br7"`, `"subnet":"10.7.0.0/24"`, `"hairpinMode":true`} {
		if got := string(lists[ModeBridge].Bytes); !strings.Contains(got, want) {
			t.Errorf("want %s in %s", want, got)
		}
	}
	if lists["cni/fast"] == nil || !m.hasPlugin("own") || m.hasPlugin("bridge") {
		t.Errorf("the operator's network or its plugin is not found among %v", lists)
	}
}
