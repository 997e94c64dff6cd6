//go:build linux && system

package volumes

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/dockerd"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// loopDevices returns those that the site's plugin has set up. They are the machine's, and outlast any process.
func (s *site) loopDevices() (devices []string) {
	disks, _ := filepath.Glob(filepath.Join(s.storage, "*", "disk")) // the pattern is sound
	for _, disk := range disks {
		listed := harness.Must(exec.Command("losetup", "--noheadings", "--output", "NAME", "--associated", disk).Output())(s.t)
		devices = append(devices, strings.Fields(string(listed))...)
	}
	return devices
}

func TestABlockDeviceIsWrittenGrownAndReadUnderBothDrivers(t *testing.T) {
	t.Parallel()
	s := newDockerSite(t)
	t.Cleanup(func() {
		for _, device := range s.loopDevices() {
			t.Errorf("%s was left; detaching it: %v", device, exec.Command("losetup", "--detach", device).Run())
		}
	})
	var devices string
	for _, path := range harness.Must(filepath.Glob("/dev/loop*"))(t) {
		devices += fmt.Sprintf("\ndevices { host_path = %q }", path)
	}
	s.runDockerPlugin(devices)
	volumeFile := func(size string) string {
		return harness.WriteFile(t, "volume.hcl", fmt.Sprintf(`id = "disk"
			type         = "csi"
			plugin_id    = "folders"
			capacity_min = %q
			capability {
			  access_mode     = "single-node-writer"
			  attachment_mode = "block-device"
			}`, size))
	}
	run := func(j job, replacements ...string) {
		j.volume, j.mode = "disk", model.SingleNodeWriter
		text := string(harness.Must(os.ReadFile(s.jobFile(j)))(t))
		text = strings.NewReplacer(append(replacements, model.AttachFileSystem, model.AttachBlockDevice, `"/data"`, `"/dev/xvda"`)...).Replace(text)
		s.nomad("job", "run", "-detach", harness.WriteFile(t, "job.nomad.hcl", text))
	}
	s.nomad("volume", "create", volumeFile("1MiB"))

	run(job{id: "write", kind: "service", script: "test -b /dev/xvda && printf diary >/dev/xvda; while :; do echo has $(wc -c </dev/xvda); sleep 0.2; done"})
	writer := s.awaitHolder("disk")
	s.awaitLog(writer.AllocID, "has 1048576")
	s.nomad("volume", "create", volumeFile("2MiB"))
	s.awaitLog(writer.AllocID, "has 2097152")
	s.CLI("job", "stop", "-detach", "write")
	s.awaitAllReleased()

	reader := job{kind: "batch", inVolume: "read_only = true", script: "head -c 5 /dev/xvda; printf spoil >/dev/xvda || echo ' is read-only'"}
	for driver, replacements := range map[string][]string{"exec": nil, "docker": underDocker} {
		reader.id = driver
		run(reader, replacements...)
		s.awaitLog(s.AwaitAllocs(driver, model.ClientComplete, 1)[0].ID, "diary is read-only")
	}

	run(job{id: "on-disk", kind: "batch", inGroup: "reschedule { attempts = 0 }"}, `"/data"`, `"/local/disk"`)
	harness.Contains(t, s.CLI("alloc", "status", s.AwaitAllocs("on-disk", model.ClientFailed, 1)[0].ID), "must be below /dev")
	s.awaitAllReleased()
}

// underDocker are the replacements that turn a [job] into one for Docker.
var underDocker = []string{`"exec"`, `"docker"`, "command =", fmt.Sprintf("image = %q\nnetwork_mode = \"none\"\ncommand =", dockerd.Image)}
