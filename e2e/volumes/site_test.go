//go:build linux && system

// Package volumes tests CSI volumes with real agents, real mounts and the plugin of examples/csi.
package volumes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/machine/mounts"
)

const examples = "../../examples/csi"

// pluginBinary is built once, and linked into each site's storage.
var pluginBinary string

var buildPlugin = sync.OnceValue(func() error {
	if out, err := exec.Command("go", "build", "-o", pluginBinary, examples+"/plugin").CombinedOutput(); err != nil {
		return fmt.Errorf("building the plugin: %w\n%s", err, out)
	}
	return nil
})

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "plugin")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	pluginBinary = filepath.Join(dir, "plugin")
	harness.Main(m)
}

// site is a cluster whose clients share one storage folder.
type site struct {
	*harness.Cluster
	t       *testing.T
	storage string
}

// newSite starts a cluster, without the plugin. config is added to what every agent has.
func newSite(t *testing.T, servers, clients int, config harness.Config) *site {
	s := &site{t: t, storage: t.TempDir()}
	err := errors.Join(buildPlugin(), os.Chmod(s.storage, 0o777), os.Link(pluginBinary, filepath.Join(s.storage, "plugin")))
	if err != nil {
		t.Fatal(err)
	}
	config.ClientHCL += fmt.Sprintf("host_volume \"storage\" { path = %q }", s.storage)
	config.HCL += "\nplugin \"exec\" {\n config { allow_caps = [\"sys_admin\"] }\n}"
	s.Cluster = harness.StartCluster(t, servers, clients, config)
	return s
}

func example(t *testing.T, name string) string {
	return harness.Must(filepath.Abs(filepath.Join(examples, name)))(t)
}

// runPlugin runs the example's job, and waits until it is healthy on every client.
func (s *site) runPlugin(flags ...string) {
	list := harness.Must(json.Marshal(append([]string{}, flags...)))(s.t)
	s.CLI("job", "run", "-detach", "-var", "command=/storage/plugin", "-var", "flags="+string(list), example(s.t, "plugin.nomad.hcl"))
	s.awaitPlugin(len(s.Clients))
}

func (s *site) awaitPlugin(nodes int) {
	s.t.Helper()
	harness.Await(s.t, "the plugin", s.API.Plugin("folders"), func(p *model.CSIPlugin) bool {
		return p.NodesHealthy == nodes && p.ControllersHealthy > 0
	})
}

// volumeFile writes the file of a volume that has every access mode, and more HCL.
func (s *site) volumeFile(id, more string) string {
	text := fmt.Sprintf("id = %q\ntype = \"csi\"\nplugin_id = \"folders\"\n%s\n", id, more)
	for _, mode := range []string{model.SingleNodeWriter, model.MultiNodeReaderOnly, model.MultiNodeMultiWriter} {
		text += fmt.Sprintf("capability {\n access_mode = %q\n attachment_mode = \"file-system\"\n}\n", mode)
	}
	return harness.WriteFile(s.t, "volume.hcl", text)
}

// job is a group whose exec task runs a script with a volume at /data.
type job struct {
	id, kind, volume, mode, script string
	// inVolume and inGroup are HCL that is added to those blocks.
	inVolume, inGroup string
}

func (s *site) jobFile(j job) string {
	return harness.WriteFile(s.t, "job.nomad.hcl", fmt.Sprintf(`job %q {
  type = %q
  group "app" {
    %s
    ephemeral_disk { size = 110 }
    volume "data" {
      type            = "csi"
      source          = %q
      access_mode     = %q
      attachment_mode = "file-system"
      %s
    }
    task "main" {
      driver = "exec"
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
      }
      volume_mount {
        volume      = "data"
        destination = "/data"
      }
      resources {
        cpu    = 20
        memory = 128
      }
    }
  }
}`, j.id, j.kind, j.inGroup, j.volume, j.mode, j.inVolume, cmp.Or(j.script, "exec sleep 600")))
}

func (s *site) submit(j job) { s.CLI("job", "run", "-detach", s.jobFile(j)) }

// runToEnd runs a batch job, and returns its output.
func (s *site) runToEnd(j job) string {
	s.t.Helper()
	j.kind = "batch"
	s.submit(j)
	return s.CLI("alloc", "logs", s.AwaitAllocs(j.id, model.ClientComplete, 1)[0].ID)
}

func (s *site) awaitLog(allocID string, wants ...string) {
	s.t.Helper()
	harness.Eventually(s.t, fmt.Sprintf("%q in the log", wants), func() error {
		log := s.Try("", "alloc", "logs", allocID).Stdout
		if slices.ContainsFunc(wants, func(want string) bool { return !strings.Contains(log, want) }) {
			return fmt.Errorf("it holds %q", log)
		}
		return nil
	})
}

// awaitHolder waits until an allocation other than these runs with the volume, and returns its claim.
func (s *site) awaitHolder(volume string, not ...string) (holder *model.CSIClaim) {
	s.t.Helper()
	harness.Await(s.t, "a holder of "+volume, s.API.Volume(volume), func(v *model.CSIVolumeStatus) bool {
		return slices.ContainsFunc(v.Claims, func(claim *model.CSIClaim) bool {
			holder = claim
			return claim.State == model.ClaimHeld && !slices.Contains(not, claim.AllocID) &&
				slices.ContainsFunc(v.Allocations, func(a *model.AllocListStub) bool {
					return a.ID == claim.AllocID && a.ClientStatus == model.ClientRunning
				})
		})
	})
	return holder
}

// providerVolume is what the plugin's catalog says of a volume.
type providerVolume struct {
	Bytes, NodeBytes int64
	Generation       int
	Nodes            map[string]any
}

func (s *site) catalog() map[string]providerVolume {
	var catalog struct{ Volumes map[string]providerVolume }
	if err := json.Unmarshal(harness.Must(os.ReadFile(filepath.Join(s.storage, "catalog.json")))(s.t), &catalog); err != nil {
		s.t.Fatal(err)
	}
	return catalog.Volumes
}

// read returns a file of a volume, from the storage's side.
func (s *site) read(volume, name string) string {
	id := harness.Get(s.t, s.API.Volume(volume)).ExternalID
	return string(harness.Must(os.ReadFile(filepath.Join(s.storage, fmt.Sprint(id, ".", s.catalog()[id].Generation), name)))(s.t))
}

// awaitAllReleased waits until no claim, attachment, mount or record of one is left, and checks
// that the plugin never saw a call in the wrong order.
func (s *site) awaitAllReleased() {
	s.t.Helper()
	for _, stub := range harness.Get(s.t, s.API.Volumes()) {
		harness.Await(s.t, "the release of "+stub.ID, s.API.Volume(stub.ID), func(v *model.CSIVolumeStatus) bool {
			return len(v.Claims)+len(v.Attachments) == 0
		})
	}
	harness.Eventually(s.t, "every mount to go", func() error {
		for _, client := range s.Clients {
			records, _ := filepath.Glob(filepath.Join(client.Dir, "data/client/csi/mounts/*")) // the pattern is sound
			if left := append(s.volumeMounts(client), records...); len(left) > 0 {
				return fmt.Errorf("%q are left", left)
			}
		}
		for id, v := range s.catalog() {
			if len(v.Nodes) > 0 {
				return fmt.Errorf("the provider has %s on %v", id, v.Nodes)
			}
		}
		return nil
	})
	if noted, err := os.ReadFile(filepath.Join(s.storage, "violations")); !errors.Is(err, fs.ErrNotExist) {
		s.t.Fatalf("the plugin was called in the wrong order (%v):\n%s", err, noted)
	}
}

func (s *site) volumeMounts(client *harness.Agent) []string {
	return slices.DeleteFunc(harness.Must(mounts.Under(client.Dir))(s.t), func(point string) bool {
		return filepath.Base(point) != "staging" && filepath.Base(point) != "target"
	})
}
