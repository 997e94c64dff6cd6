//go:build linux && system

package volumes

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/dockerd"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/machine/mounts"
)

// nomad runs the CLI that NOMAD_CLI names, such as Nomad's own, or else ours.
func (s *site) nomad(args ...string) string {
	s.t.Helper()
	cmd := s.Command(args...)
	if other := os.Getenv("NOMAD_CLI"); other != "" {
		cmd.Path = other
	}
	return harness.Finish(s.t, cmd).Exits(0)
}

func TestDataFollowsItsJobToAnotherNodeAndIntoASnapshot(t *testing.T) {
	s := newSite(t, 1, 2, harness.Config{})
	s.runPlugin()
	harness.Contains(t, s.nomad("plugin", "status"), "folders", "2/2")
	harness.Contains(t, s.nomad("plugin", "status", "-verbose", "folders"), "Provider = folders.csi.example", "Nodes Healthy = 2")
	s.nomad("volume", "create", example(t, "volume.hcl"))
	s.nomad("job", "run", "-detach", example(t, "diary.nomad.hcl"))
	first := s.awaitHolder("diary")
	s.awaitLog(first.AllocID, "ran on "+first.NodeName)
	harness.Contains(t, s.nomad("volume", "status", "diary"), "Access Mode = single-node-writer", "Schedulable = true", first.AllocID[:8])
	harness.Contains(t, s.nomad("volume", "status", "-verbose"), "diary")
	harness.Contains(t, s.nomad("node", "status", "-verbose", first.NodeID), "folders")
	s.nomad("alloc", "status", "-verbose", first.AllocID)
	harness.Contains(t, s.Fails(1, "volume", "delete", "diary"), "is in use by allocation "+first.AllocID[:8])
	harness.Contains(t, s.Fails(1, "volume", "detach", "diary", first.NodeID), "has not ended")

	// At its deadline a drain stops everything, and yet the plugin must outlast the volume.
	s.nomad("node", "drain", "-enable", "-force", "-yes", "-detach", first.NodeID)
	second := s.awaitHolder("diary", first.AllocID)
	s.awaitLog(second.AllocID, "ran on "+first.NodeName, "ran on "+second.NodeName)
	harness.Await(t, "the drain", s.API.Node(first.NodeID), func(n *model.Node) bool { return !n.Drain })
	if left := harness.Must(mounts.Under(filepath.Join(s.ClientNamed(first.NodeName).Dir, "data/client/csi")))(t); len(left) > 0 {
		t.Errorf("the drained node still has %q", left)
	}
	s.nomad("volume", "detach", "diary", first.NodeID)

	s.nomad("volume", "snapshot", "create", "diary", "monday")
	snapshot := regexp.MustCompile(`snap-\w+`).FindString(s.nomad("volume", "snapshot", "list", "-verbose", "-plugin", "folders"))
	s.nomad("volume", "create", s.volumeFile("copy", fmt.Sprintf("snapshot_id = %q", snapshot)))
	harness.Contains(t, s.runToEnd(job{id: "read", volume: "copy", mode: model.MultiNodeReaderOnly, inVolume: "read_only = true",
		script: "cat /data/diary; touch /data/more || echo read-only"}), "ran on "+first.NodeName, "ran on "+second.NodeName, "read-only")
	s.nomad("volume", "snapshot", "delete", "folders", snapshot)

	// Collecting the allocations' folders leaves the data alone.
	s.nomad("job", "stop", "-detach", "diary")
	s.awaitAllReleased()
	for _, client := range s.Clients {
		client.CLI("operator", "api", "-X", "PUT", "/v1/client/gc")
	}
	harness.Contains(t, s.read("diary", "diary"), "ran on "+second.NodeName)

	externalID := harness.Get(t, s.API.Volume("diary")).ExternalID
	s.nomad("volume", "deregister", "diary")
	harness.Contains(t, s.CLI("volume", "status", "-external", "folders"), externalID)
	s.nomad("volume", "register", s.volumeFile("again", fmt.Sprintf("external_id = %q", externalID)))
	harness.Contains(t, s.Fails(1, "volume", "register", s.volumeFile("twin", fmt.Sprintf("external_id = %q", externalID))), "already registered")
	harness.Contains(t, s.Fails(1, "volume", "register", s.volumeFile("none", `external_id = "vol-0"`)), `there is no volume "vol-0"`)
	s.nomad("volume", "delete", "again")
	s.nomad("volume", "delete", "copy")
	if left := s.catalog(); len(left) > 0 {
		t.Errorf("the provider still has %v", left)
	}
}

func TestSecretsReachThePluginAndNobodyElseWhileAVolumeGrows(t *testing.T) {
	const secret, hidden = "hunter2-xyzzy", "secrets { password = \"hunter2-xyzzy\" }\nmount_options { mount_flags = [\"noexec\"] }\n"
	s := newSite(t, 1, 1, harness.Config{})
	s.runPlugin()
	s.nomad("volume", "create", s.volumeFile("v", hidden+`capacity_min = "1GiB"`))
	s.CLI("operator", "root", "keyring", "rotate", "-full")
	for _, key := range harness.Get(t, s.API.RootKeys()) {
		if key.State != model.KeyActive {
			s.CLI("operator", "root", "keyring", "remove", key.KeyID)
		}
	}
	s.submit(job{id: "j", kind: "service", volume: "v", mode: model.SingleNodeWriter, script: "grep ' /data ' /proc/mounts; exec sleep 600"})
	s.awaitLog(s.awaitHolder("v").AllocID, "noexec")

	s.nomad("volume", "create", s.volumeFile("v", hidden+`capacity_min = "2GiB"`))
	v := harness.Get(t, s.API.Volume("v"))
	if grown := s.catalog()[v.ExternalID]; v.Capacity != 2<<30 || grown.Bytes != 2<<30 || grown.NodeBytes != 2<<30 {
		t.Errorf("the volume has %d bytes, and its provider says %+v", v.Capacity, grown)
	}
	harness.Contains(t, s.Fails(1, "volume", "create", s.volumeFile("v", hidden+`capacity_max = "1GiB"`)), "cannot shrink")
	harness.Contains(t, s.Fails(1, "volume", "create", s.volumeFile("v", `secrets { password = "wrong" }`)), "not the secrets")
	leak := s.Fails(1, "volume", "create", s.volumeFile("w", `mount_options { mount_flags = ["password=`+secret+`"] }`))
	harness.Contains(t, leak, "unknown mount flag")

	shown := leak + s.CLI("volume", "status", "-json", "v") + s.Log() + s.Clients[0].Log()
	for _, stored := range []string{filepath.Join(s.Dir, "data/server/raft/raft.db"), filepath.Join(s.Clients[0].Dir, "data/client/state.db")} {
		shown += string(harness.Must(os.ReadFile(stored))(t))
	}
	if strings.Contains(shown, secret) {
		t.Error("the secret is shown, logged or stored in the clear")
	}
	s.CLI("job", "stop", "-detach", "j")
	s.awaitAllReleased()
	s.nomad("volume", "delete", "v")
}

func TestAClaimEndsEvenIfItsPluginWasStoppedFirst(t *testing.T) {
	s := newSite(t, 1, 1, harness.Config{})
	s.runPlugin()
	s.CLI("volume", "create", s.volumeFile("v", ""))
	s.submit(job{id: "j", kind: "service", volume: "v", mode: model.MultiNodeMultiWriter, inGroup: "count = 2", script: "echo kept > /data/file; echo done; exec sleep 600"})
	for _, a := range s.AwaitAllocs("j", model.ClientRunning, 2) {
		s.awaitLog(a.ID, "done")
	}
	s.CLI("job", "stop", "-detach", "folders")
	s.AwaitAllocs("folders", model.ClientComplete, 1)
	s.CLI("job", "stop", "-detach", "j")
	harness.Await(t, "the claims to end", s.API.Volume("v"), func(v *model.CSIVolumeStatus) bool { return len(v.Claims) == 0 })
	if left := s.volumeMounts(s.Clients[0]); len(left) > 0 {
		t.Errorf("%q are still mounted", left)
	}
	s.runPlugin()
	s.awaitAllReleased()
	harness.Contains(t, s.runToEnd(job{id: "read", volume: "v", mode: model.SingleNodeWriter, script: "cat /data/file"}), "kept")
	s.awaitAllReleased()
}

// quickLoss has a silent node given up after a few seconds.
var quickLoss = harness.Config{ServerHCL: "min_heartbeat_ttl = \"2s\"\nheartbeat_grace = \"6s\""}

func TestWithoutAControllerOnlyAnOperatorTakesAVolumeFromALostNode(t *testing.T) {
	s := newSite(t, 1, 2, quickLoss)
	s.runPlugin("-attach=false")
	s.CLI("volume", "create", s.volumeFile("v", ""))
	s.submit(job{id: "j", kind: "service", volume: "v", mode: model.SingleNodeWriter})
	first := s.awaitHolder("v")
	lost := s.ClientNamed(first.NodeName)
	lost.Stop(syscall.SIGKILL)
	s.AwaitAllocs("j", model.ClientLost, 1)
	harness.Contains(t, s.CLI("job", "why", "j"), `volume "v"`, first.AllocID[:8], "nomad volume detach")
	if v := harness.Get(t, s.API.Volume("v")); len(v.Claims) != 1 || v.Claims[0].State != model.ClaimLost {
		t.Fatalf("the claims are %+v, want only the lost one", v.Claims)
	}

	s.nomad("volume", "detach", "v", first.NodeID)
	s.awaitHolder("v", first.AllocID)
	lost.Launch()
	lost.AwaitReady()
	s.CLI("job", "stop", "-detach", "j")
	s.awaitAllReleased()
}

func newDockerSite(t *testing.T) *site {
	engine := dockerd.Start(t)
	return newSite(t, 1, 1, harness.Config{
		Env: []string{"DOCKER_HOST=" + engine.Host},
		HCL: "plugin \"docker\" {\n config {\n allow_privileged = true\n allow_caps = [\"all\"]\n volumes { enabled = true }\n}\n}",
	})
}

// runDockerPlugin runs a controller, and a node plugin whose config has more.
func (s *site) runDockerPlugin(more string) {
	plugin := func(kind, rights string) string {
		return fmt.Sprintf(`task %q {
			driver = "docker"
			config {
				image        = %q
				network_mode = "none"
				command      = "/storage/plugin"
				args         = ["-node", "n"]
				%s
				volumes      = ["%s:/storage", "/lib:/lib:ro", "/lib64:/lib64:ro"]
			}
			csi_plugin {
				id   = "folders"
				type = %[1]q
			}
		}`, kind, dockerd.Image, rights, s.storage)
	}
	// Not "privileged", which fails wherever root itself lacks a capability.
	const mayMount = "cap_add = [\"sys_admin\"]\nsecurity_opt = [\"seccomp=unconfined\", \"apparmor=unconfined\"]"
	s.CLI("job", "run", "-detach", harness.WriteFile(s.t, "plugin.nomad.hcl",
		"job \"folders\" {\ngroup \"g\" {\n"+plugin("controller", "")+"\n"+plugin("node", mayMount+more)+"\n}\n}"))
	s.awaitPlugin(1)
}

func TestDockerRunsAControllerANodePluginAndTheirVolume(t *testing.T) {
	t.Parallel()
	s := newDockerSite(t)
	s.runDockerPlugin("")
	s.CLI("volume", "create", s.volumeFile("v", ""))

	text := string(harness.Must(os.ReadFile(s.jobFile(job{id: "j", kind: "batch", volume: "v", mode: model.SingleNodeWriter, script: "echo from docker > /data/file"})))(t))
	text = strings.NewReplacer(underDocker...).Replace(text)
	s.CLI("job", "run", "-detach", harness.WriteFile(t, "job.nomad.hcl", text))
	s.AwaitAllocs("j", model.ClientComplete, 1)
	s.awaitAllReleased()
	harness.Contains(t, s.read("v", "file"), "from docker")
}
