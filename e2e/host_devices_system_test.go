//go:build linux && system

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestAHostTaskOpensItsOwnGPUAndNoOther(t *testing.T) {
	t.Parallel()
	plugins, files, socket := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "api.sock")
	harness.Finish(t, exec.Command("go", "build", "-o", plugins+"/", "../plugins/fakegpu")).Exits(0)
	// No driver has this major number. So to open a file fails in one way if the cgroup allows it, and in another if not.
	const major = 60
	for minor := range 2 {
		harness.Must(0, syscall.Mknod(fmt.Sprint(files, "/g-", minor), syscall.S_IFCHR|0o666, major<<8|minor))(t)
	}
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: fmt.Sprintf(`
		socket_path = %q
		plugin_dir  = %q
		plugin "fakegpu" {
			config {
				count      = 2
				id_prefix  = "g"
				device_dir = %q
			}
		}`, socket, plugins, files)})
	harness.Await(t, "the GPUs", a.API.Node(a.NodeID()), func(n *model.Node) bool { return len(n.NodeResources.Devices) > 0 })

	script := fmt.Sprintf(`cd %s; export LC_ALL=C
		test "$FAKE_DEVICE_NUMBERS" = 0 || exit 10
		cat "$FAKE_VISIBLE_DEVICES" 2>&1 | grep -q 'No such device' || exit 11
		test "$(cat g-0 g-1 2>&1 | grep -c 'not permitted')" = 1 || exit 12`, files)
	a.CLI("submit", "-address", "unix://"+socket, "-gpus", "1", "-output", "/dev/null", "-wait", "--", "sh", "-c", script)
}
