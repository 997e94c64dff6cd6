//go:build linux && system

package volumes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestRemovingAnAllocationsFolderSparesWhatIsMountedInIt(t *testing.T) {
	for _, remove := range []func(allocdir.Dir) error{allocdir.Dir.Remove, allocdir.Dir.RemoveAllButLogs} {
		volume, dir := t.TempDir(), allocdir.Dir(filepath.Join(t.TempDir(), "alloc"))
		point, file := dir.Path("main", "local", "my data"), filepath.Join(volume, "file")
		err := errors.Join(dir.Build([]string{"main"}), os.Mkdir(point, 0o755), os.WriteFile(file, nil, 0o644), syscall.Mount(volume, point, "", syscall.MS_BIND, ""))
		t.Cleanup(func() { _ = syscall.Unmount(point, syscall.MNT_DETACH) })
		if err := errors.Join(err, remove(dir)); err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(file); err != nil {
			t.Errorf("the volume has lost its file: %v", err)
		}
		if _, err := os.Stat(point); err == nil {
			t.Error("the task's folder is still there")
		}
	}
}

func TestPluginsAndVolumesInJobsNeedTheirCapabilities(t *testing.T) {
	s := &site{t: t, Cluster: harness.StartCluster(t, 1, 0, harness.Config{HCL: "acl { enabled = true }"})}
	admin := s.API.WithToken(harness.Must(s.API.BootstrapACL(t.Context(), ""))(t).SecretID)
	become := func(name, rules string) {
		if err := admin.ApplyPolicy(t.Context(), &model.ACLPolicy{Name: name, Rules: rules + "\nhost_volume \"*\" { policy = \"write\" }"}); err != nil {
			t.Fatal(err)
		}
		s.UseToken(harness.Must(admin.ApplyToken(t.Context(), &model.ACLToken{Type: model.ClientToken, Policies: []string{name}}))(t).SecretID)
	}
	plugin, user := example(t, "plugin.nomad.hcl"), example(t, "diary.nomad.hcl")

	become("submit", `namespace "default" { capabilities = ["submit-job"] }`)
	harness.Contains(t, s.Fails(1, "job", "run", "-detach", user), "csi-mount-volume")
	become("write", `namespace "default" { policy = "write" }`)
	s.CLI("job", "run", "-detach", user)
	harness.Contains(t, s.Fails(1, "job", "run", "-detach", plugin), "csi-register-plugin")
	harness.Contains(t, s.Fails(1, "volume", "create", example(t, "volume.hcl")), "plugin:read")
	text := string(harness.Must(os.ReadFile(user))(t))
	changed := func(key, more string) string {
		return harness.WriteFile(t, "job.nomad.hcl", strings.Replace(text, key, more+"\n"+key, 1))
	}
	reaching := []string{
		changed("attachment_mode", `mount_options { fs_type = "devtmpfs" }`),
		changed("attachment_mode", `mount_options { mount_flags = ["ro,bind"] }`),
		changed("destination", `propagation_mode = "bidirectional"`),
	}
	for _, file := range reaching {
		harness.Contains(t, s.Fails(1, "job", "run", "-detach", file), "csi-register-plugin")
	}
	s.CLI("job", "run", "-detach", changed("attachment_mode", `mount_options { mount_flags = ["noatime"] }`))
	become("create", "namespace \"default\" { policy = \"write\" }\nplugin { policy = \"read\" }")
	harness.Contains(t, s.Fails(1, "volume", "create", s.volumeFile("v", `mount_options { fs_type = "proc" }`)), "csi-register-plugin")
	become("operate", "namespace \"default\" {\n policy = \"write\"\n capabilities = [\"csi-register-plugin\"]\n}\nplugin { policy = \"read\" }")
	s.CLI("job", "run", "-detach", plugin)
	for _, file := range reaching {
		s.CLI("job", "run", "-detach", file)
	}
	harness.Contains(t, s.Fails(1, "volume", "create", s.volumeFile("v", `namespace = "other"`)), `csi-write-volume for "other"`)
}

func TestANamespaceCannotCopyTheVolumesOfAnother(t *testing.T) {
	s := newSite(t, 1, 1, harness.Config{HCL: "acl { enabled = true }"})
	s.UseToken(harness.Must(s.API.BootstrapACL(t.Context(), ""))(t).SecretID)
	s.runPlugin()
	s.CLI("namespace", "apply", "other")
	s.CLI("volume", "create", s.volumeFile("diary", ""))
	external := harness.Get(t, s.API.Volume("diary")).ExternalID
	snapshotID := regexp.MustCompile(`snap-\w+`)
	s.CLI("volume", "snapshot", "create", "diary", "monday")
	snapshot := snapshotID.FindString(s.CLI("volume", "snapshot", "list", "-verbose", "-plugin", "folders"))

	policy := &model.ACLPolicy{Name: "other", Rules: "namespace \"other\" { policy = \"write\" }\nplugin { policy = \"read\" }"}
	if err := s.API.ApplyPolicy(t.Context(), policy); err != nil {
		t.Fatal(err)
	}
	s.UseToken(harness.Must(s.API.ApplyToken(t.Context(), &model.ACLToken{Type: model.ClientToken, Policies: []string{"other"}}))(t).SecretID)

	const refusal = `csi-write-volume for "default"`
	for _, source := range []string{fmt.Sprintf("clone_id = %q", external), fmt.Sprintf("snapshot_id = %q", snapshot), `snapshot_id = "unlisted"`} {
		harness.Contains(t, s.Fails(1, "volume", "create", "-namespace=other", s.volumeFile("copy", source)), refusal)
	}
	for _, id := range []string{snapshot, "unlisted"} {
		harness.Contains(t, s.Fails(1, "volume", "snapshot", "delete", "-namespace=other", "folders", id), refusal)
	}
	harness.Contains(t, s.Fails(1, "volume", "create", "-namespace=other", s.volumeFile("diary", "")), "give this one another name")

	s.CLI("volume", "create", "-namespace=other", s.volumeFile("diary", `name = "other-diary"`))
	s.CLI("volume", "snapshot", "create", "-namespace=other", "diary", "tuesday")
	visible := snapshotID.FindAllString(s.CLI("volume", "snapshot", "list", "-namespace=other", "-verbose", "-plugin", "folders"), -1)
	if len(visible) != 1 || visible[0] == snapshot {
		t.Fatalf("the namespace sees the snapshots %q, want only its own", visible)
	}
	s.CLI("volume", "create", "-namespace=other", s.volumeFile("copy", fmt.Sprintf("snapshot_id = %q", visible[0])))
}

func TestAPlanWarnsOfAConfigThatARunIsRefusedFor(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true})
	file := func(inGroup string) string {
		return harness.WriteFile(t, "job.nomad.hcl", `job "plugin" {
		  group "g" {
		    `+inGroup+`
		    task "t" {
		      driver = "docker"
		      csi_plugin {
		        id   = "p"
		        type = "monolith"
		      }
		    }
		  }
		}`)
	}
	harness.Contains(t, a.Fails(1, "job", "plan", file("")), "Scheduler dry-run", `"job run" will refuse this job: group "g" > task "t" > config:`, "image")
	harness.Contains(t, a.Fails(1, "job", "validate", file("")), "image")
	harness.Contains(t, a.Fails(1, "job", "run", file("")), "the job is invalid", "image")
	harness.Contains(t, a.Fails(255, "job", "plan", file("count = -1")), "count", "image")
}
