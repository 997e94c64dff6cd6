//go:build linux && system

package drivers_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func TestExecEntersAConfinedTasksFolderAsItsOwner(t *testing.T) {
	n := newNode(t, "exec", nil)
	for mode, want := range map[os.FileMode]string{0o755: "/local/outer/inner", 0o700: ""} {
		task := n.task("pwd")
		task.User, task.Confined, task.Config["work_dir"] = "nobody", true, "/local/outer/inner"
		outer := filepath.Join(task.Dir, "local", "outer")
		must(t, os.MkdirAll(filepath.Join(outer, "inner"), 0o755))
		must(t, os.Chmod(outer, mode))
		r := n.start(task)
		r.wait()
		equal(t, "the folder below one of mode "+mode.String(), strings.TrimSpace(r.log("stdout")), want)
	}
}

// newVolume returns a folder with another in it that belongs to somebody else, and a check that nothing was made there.
func newVolume(t *testing.T) (path string, untouched func(when string)) {
	path = t.TempDir()
	must(t, os.Chmod(path, 0o755))
	must(t, os.Mkdir(filepath.Join(path, "bob"), 0o700))
	return path, func(when string) {
		t.Helper()
		outer, _ := filepath.Glob(filepath.Join(path, "*"))
		inner, _ := filepath.Glob(filepath.Join(path, "*", "*"))
		equal(t, "the volume "+when, strings.Join(append(outer, inner...), " "), filepath.Join(path, "bob"))
	}
}

func TestExecMakesNoMountPointInAVolumeForAConfinedTask(t *testing.T) {
	n := newNode(t, "exec", nil)
	volume, untouched := newVolume(t)
	other := t.TempDir()
	for _, c := range []struct{ first, second, link, refusal string }{
		{first: "/data", second: "/data/bob/new", refusal: "lies inside the mount at /data"},
		{first: "/data", second: "/new", link: "new", refusal: "the task could change /new"},
		{first: "/data", second: "/local/new", link: "local/new", refusal: "the task could change /local/new"},
		{first: "/data", second: "/alloc/new", refusal: "lies inside the mount at /alloc"},
		{first: "/dev", second: "/other", refusal: "lies inside the mount at /dev"},
		{first: "/etc", second: "/other", refusal: "lies inside the mount at /etc"},
		{first: "/data", second: "/local/other"},
		{first: "/mnt/data", second: "/dev/shm"},
	} {
		task := n.task("ls " + c.first)
		task.User, task.Confined, task.DNS = "nobody", true, &model.DNSConfig{Servers: []string{"127.0.0.1"}}
		task.Mounts = []driver.Mount{{HostPath: volume, TaskPath: c.first}, {HostPath: other, TaskPath: c.second}}
		if c.link != "" {
			must(t, os.Symlink("/data/bob/new", filepath.Join(task.Dir, c.link)))
		}
		if c.refusal == "" {
			equal(t, "the volume at "+c.first, n.output(task), "bob")
		} else {
			_, err := n.tryStart(task)
			failsWith(t, err, c.refusal)
		}
		untouched("beside a mount at " + c.second)
	}
}

func TestADNSSettingAddsNoLineToTheResolversFile(t *testing.T) {
	n := newNode(t, "exec", nil)
	task := n.task("true")
	task.DNS = &model.DNSConfig{Searches: []string{"lab\nanything"}}
	_, err := n.tryStart(task)
	failsWith(t, err, "has a line break")
}

func TestAConfinedTaskSharesNoProcessesWhateverTheNodesDefault(t *testing.T) {
	n := newNode(t, "exec", object{"default_pid_mode": "host", "default_ipc_mode": "host"})
	task := n.task("readlink /proc/self/ns/pid /proc/self/ns/ipc")
	task.User, task.Confined = "nobody", true
	own := n.output(task)
	for _, kind := range []string{"pid", "ipc"} {
		nodes, err := os.Readlink("/proc/self/ns/" + kind)
		must(t, err)
		if !strings.Contains(own, kind) || strings.Contains(own, nodes) {
			t.Errorf("the task has the namespaces %q, and the node %s", own, nodes)
		}
	}
}
