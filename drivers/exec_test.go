//go:build linux && system

package drivers_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/cgroups"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/drivers"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func TestExecContract(t *testing.T) { testContract(t, "exec", nil) }

func TestExecKeepsALastingTerminal(t *testing.T) { testLastingTerminal(t, newNode(t, "exec", nil)) }

func TestExecTasksLeakNothing(t *testing.T) { testNothingLeaks(t, "exec", 24) }

func BenchmarkExecTask(b *testing.B) {
	n := newNode(b, "exec", nil)
	must(b, churn(n, 1))
	b.ResetTimer()
	must(b, churn(n, b.N))
}

// cgroupFile reads a file of the task's cgroup.
func (r *run) cgroupFile(name string) string {
	controller, _, _ := strings.Cut(name, ".")
	if cgroups.IsCgroup2UnifiedMode() {
		controller = ""
	}
	text, err := os.ReadFile(filepath.Join("/sys/fs/cgroup", controller, r.config.CgroupParent, r.ID, name))
	must(r.t, err)
	return strings.TrimSpace(string(text))
}

func TestExecIsolation(t *testing.T) {
	n := newNode(t, "exec", nil)
	out := n.output(n.task(`
		id -un; grep CapEff /proc/self/status; cat /proc/1/comm
		[ -e ` + n.config.DataDir + ` ] || echo hidden
		ls /proc/1/root/ 2>/dev/null; cat /proc/1/environ 2>/dev/null
		touch /local/a /secrets/a /tmp/a /alloc/a /dev/shm/a && echo writable
		awk '$2 == "/etc" { print substr($4, 1, 2) }' /proc/mounts`))
	equal(t, "output", strings.Fields(out), []string{"nobody", "CapEff:", "0000000000000400", "nomad-reaper", "hidden", "writable", "ro"})
}

func TestExecFiltersSystemCalls(t *testing.T) {
	const script = `grep Seccomp: /proc/self/status | cut -f2; unshare --user true 2>/dev/null && echo unshared; `
	n := newNode(t, "exec", nil)
	r := n.start(n.task(script + "ls /proc/self/fd | wc -l; echo ready; " + pause("never")))
	r.awaitLine("ready")
	equal(t, "the task's mode and descriptors", r.log("stdout"), "2\n4\nready\n")
	var output strings.Builder
	_, err := n.Exec(t.Context(), r.h, driver.Command{Args: []string{"/bin/sh", "-c", script}, Stdout: &output, Stderr: &output})
	must(t, err)
	equal(t, "a command's mode", output.String(), "2\n")

	off := newNode(t, "exec", object{"no_seccomp": true})
	equal(t, "the mode with no_seccomp", off.output(off.task("grep Seccomp: /proc/self/status | cut -f2")), "0")
}

// The filter lets mount through, for the container's own setup.
func TestExecTasksCannotMount(t *testing.T) {
	n := newNode(t, "exec", nil, allowRoot)
	task := n.task("mount -t tmpfs none /tmp 2>/dev/null || echo refused; unshare --user --map-root-user --mount true 2>/dev/null || echo refused")
	task.User = "root"
	equal(t, "output", n.output(task), "refused\nrefused")
}

func TestExecSignalsReachATaskWithoutHandlers(t *testing.T) {
	n := newNode(t, "exec", nil)
	mark := newMark()
	r := n.start(n.task("exec sleep " + mark))
	eventually(t, "the task to start", func() bool { return sleepers(mark) == 1 })
	must(t, n.Stop(t.Context(), r.h, "SIGTERM", time.Hour))
	exit := r.wait()
	equal(t, "exit", exit, driver.Exit{Code: 143, Signal: 15, At: exit.At})
}

func TestExecReportsOutOfMemory(t *testing.T) {
	n := newNode(t, "exec", nil)
	const hungry = "exec dd if=/dev/zero of=/dev/null bs=96M count=1"
	task := n.task(hungry)
	task.Resources.MemoryMB = 64 // enough to start it under the race detector
	exit := n.start(task).wait()
	equal(t, "exit", exit, driver.Exit{Code: 137, Signal: 9, OOMKilled: true, At: exit.At})

	task = n.task(hungry)
	task.Resources.MemoryMB, task.Resources.MemoryMaxMB = 64, 192
	equal(t, "success below memory_max", n.start(task).wait().Successful(), true)
}

func TestExecCPUReservationBecomesAWeight(t *testing.T) {
	n := newNode(t, "exec", nil)
	for _, c := range []struct {
		mhz            int
		shares, weight string
	}{{1, "2", "1"}, {1024, "1024", "100"}, {1 << 20, "262144", "10000"}} {
		task := n.task("exec sleep 600")
		task.Resources.CPUShares = c.mhz
		if r := n.start(task); cgroups.IsCgroup2UnifiedMode() {
			equal(t, "cpu.weight", r.cgroupFile("cpu.weight"), c.weight)
		} else {
			equal(t, "cpu.shares", r.cgroupFile("cpu.shares"), c.shares)
		}
	}
}

func TestExecReservedCoresAreExclusive(t *testing.T) {
	if runtime.NumCPU() < 2 {
		t.Fatal("this test needs two cores")
	}
	n := newNode(t, "exec", nil)
	earlier := n.start(n.task("exec sleep 600"))
	task := n.task("exec sleep 600")
	task.Resources.Cores = []uint16{0}
	owner := n.start(task)
	equal(t, "the owner's cores", owner.cgroupFile("cpuset.cpus"), "0")
	for _, other := range []*run{earlier, n.start(n.task("exec sleep 600"))} {
		eventually(t, "another task to leave the core", func() bool { return strings.HasPrefix(other.cgroupFile("cpuset.cpus"), "1") })
	}
	must(t, n.Destroy(t.Context(), owner.h))
	eventually(t, "the core to come back", func() bool { return strings.HasPrefix(earlier.cgroupFile("cpuset.cpus"), "0-") })
}

func TestExecNeverShowsTheDataDir(t *testing.T) {
	n := newNode(t, "exec", nil, func(c *drivers.Config) {
		c.ChrootEnv = map[string]string{filepath.Dir(c.DataDir): "/host"}
		for _, dir := range []string{"/bin", "/lib", "/lib64", "/usr", "/absent"} {
			c.ChrootEnv[dir] = dir
		}
	})
	parent := filepath.Dir(n.config.DataDir)
	must(t, os.Chmod(parent, 0o755))
	must(t, os.WriteFile(filepath.Join(parent, "neighbour"), []byte("seen"), 0o644))
	task := n.task("cat /host/neighbour; ls -A /host/long*/ /volume/long*/ /etc 2>/dev/null | grep -v ^/; true")
	task.Mounts = []driver.Mount{{HostPath: parent, TaskPath: "/volume"}}
	equal(t, "output", n.output(task), "seen")

	n.config.ChrootEnv = map[string]string{n.config.StateDir: "/state"}
	_, err := drivers.Open(t.Context(), n.config)
	failsWith(t, err, "part of data_dir")
}

func TestExecMounts(t *testing.T) {
	n := newNode(t, "exec", nil)
	volume, outside := t.TempDir(), t.TempDir()
	must(t, os.Chmod(volume, 0o777))
	task := n.task("echo kept >/rw/file; echo more 2>/dev/null >>/ro/file; cat /ro/file /etc/resolv.conf")
	must(t, os.Symlink(outside, filepath.Join(task.Dir, "link")))
	task.Mounts = []driver.Mount{
		{HostPath: volume, TaskPath: "/rw"},
		{HostPath: volume, TaskPath: "ro", ReadOnly: true},
		{HostPath: volume, TaskPath: "/link/made"},
		{HostPath: volume, TaskPath: "../../up"},
	}
	task.DNS = &model.DNSConfig{Servers: []string{"127.0.0.53"}, Searches: []string{"a.test"}, Options: []string{"ndots:2"}}
	equal(t, "output", n.output(task), "kept\nnameserver 127.0.0.53\nsearch a.test\noptions ndots:2")
	for _, path := range []string{filepath.Join(outside, "made"), filepath.Join(task.Dir, "../../up")} {
		_, err := os.Lstat(path)
		equal(t, path+" is absent", errors.Is(err, os.ErrNotExist), true)
	}
}

// testOnlyItsOwnDevices needs a task that runs as root, which may make device nodes.
func testOnlyItsOwnDevices(t *testing.T, n *node) {
	node := filepath.Join(t.TempDir(), "gpu")
	must(t, syscall.Mknod(node, syscall.S_IFCHR|0o600, 1<<8|11)) // /dev/kmsg, which no task has by default
	const script = `[ -e /dev/nvidia0 ] && echo listed; mknod /dev/made c 1 11; (: >/dev/made) 2>/dev/null && echo opened; true`
	with, without := n.task(script), n.task(script)
	with.User, without.User = "0", "0"
	with.Devices = []driver.Device{{HostPath: node, TaskPath: "/dev/nvidia0", Permissions: "rw"}}
	equal(t, "with the device", n.output(with), "listed\nopened")
	equal(t, "without it", n.output(without), "")
}

func allowRoot(c *drivers.Config) { c.Options["user.denylist"] = "" }

func TestExecGivesOnlyItsOwnDevices(t *testing.T) {
	testOnlyItsOwnDevices(t, newNode(t, "exec", nil, allowRoot))
}

func TestExecUsersAndCapabilities(t *testing.T) {
	n := newNode(t, "exec", object{"allow_caps": []any{"chown", "net_raw", "dac_override"}})
	task := n.task("grep -E 'Cap(Eff|Bnd)' /proc/self/status | cut -f2")
	task.Config["cap_add"], task.Config["cap_drop"] = []any{"NET_RAW", "dac_override"}, []any{"chown"}
	equal(t, "effective and bounding", n.output(task), "0000000000002000\n0000000000002002")

	for want, change := range map[string]func(*driver.Task){
		"CAP_SYS_ADMIN is not in this node's allow_caps": func(task *driver.Task) { task.Config["cap_add"] = []any{"sys_admin"} },
		`"root" is in this node's user.denylist`:         func(task *driver.Task) { task.User = "root" },
		`"0" is in this node's user.denylist`:            func(task *driver.Task) { task.User = "0" },
		`user "no-such-user"`:                            func(task *driver.Task) { task.User = "no-such-user" },
	} {
		task := n.task("true")
		change(task)
		_, err := n.tryStart(task)
		failsWith(t, err, want)
	}
}

func TestExecAndRawExecJoinNamespaces(t *testing.T) {
	holder := exec.Command("sleep", "600")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	must(t, holder.Start())
	defer func() { _, _ = holder.Process.Kill(), holder.Wait() }()
	link := func(pid int, kind string) string {
		target, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
		must(t, err)
		return target
	}
	for _, name := range []string{"exec", "raw_exec"} {
		n := newNode(t, name, nil)
		task := n.task("for kind in net pid ipc; do readlink /proc/self/ns/$kind; done; id -un")
		task.User, task.Network = "nobody", &driver.Network{Path: fmt.Sprintf("/proc/%d/ns/net", holder.Process.Pid)}
		must(t, os.Chmod(filepath.Dir(filepath.Dir(n.config.DataDir)), 0o755))
		if name == "exec" {
			task.Config["pid_mode"], task.Config["ipc_mode"] = "host", "host"
		}
		want := []string{link(holder.Process.Pid, "net"), link(os.Getpid(), "pid"), link(os.Getpid(), "ipc"), "nobody"}
		equal(t, name, strings.Fields(n.output(task)), want)
	}
}
