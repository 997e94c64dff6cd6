package fingerprint

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
)

func TestFailingProbesLeaveAUsableNode(t *testing.T) {
	t.Setenv("HOST_PROC", t.TempDir()) // where the probes look for /proc
	t.Setenv("PATH", "")
	node := &model.Node{Attributes: map[string]string{}}
	if err := Run(t.Context(), Config{AllocDir: filepath.Join(t.TempDir(), "absent"), Logger: hclog.NewNullLogger()}, node); err != nil {
		t.Fatal(err)
	}
	if _, has := node.Attributes["unique.storage.bytesfree"]; has || node.NodeResources.CPU.Shares <= 0 || node.Attributes["kernel.name"] == "" {
		t.Errorf("got %v with %+v", node.Attributes, node.NodeResources)
	}
}

func TestOddLinkSpeedsGiveTheDefault(t *testing.T) {
	for text, want := range map[string]int{"25000\n": 25000, "-1\n": 1000, "10 Gb/s": 1000, "": 1000} {
		sysfs := t.TempDir()
		if err := errors.Join(os.Mkdir(sysfs+"/eth0", 0o755), os.WriteFile(sysfs+"/eth0/speed", []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
		if got := linkSpeed(sysfs, "eth0"); got != want {
			t.Errorf("speed %q = %d, want %d", text, got, want)
		}
	}
}

func TestDefaultLinkFollowsTheDefaultRoute(t *testing.T) {
	all := []link{{Interface: net.Interface{Name: "lo", Flags: net.FlagLoopback}}, {Interface: net.Interface{Name: "docker0"}}, {Interface: net.Interface{Name: "eth0"}}}
	for routes, want := range map[string]int{"docker0\t000011AC\t00000000\t1\t0\t0\t0\t0000FFFF\neth0\t00000000\t0100000A\t3\t0\t0\t0\t00000000\n": 2, "nonsense": 1} {
		if got := defaultLink(all, routes); got != want {
			t.Errorf("with %q it picked %s", routes, all[got].Name)
		}
	}
}

func TestUnknownInterfaceIsAnError(t *testing.T) {
	err := Run(t.Context(), Config{Interface: "nonesuch0", Logger: hclog.NewNullLogger()}, &model.Node{Attributes: map[string]string{}})
	if err == nil || !strings.Contains(err.Error(), `network_interface: "nonesuch0"`) {
		t.Errorf("error = %v", err)
	}
}
