//go:build linux && system

package drivers_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// podman is Podman's API service with a store of its own, which has the image of .ci/with-docker.
type podman struct {
	t   *testing.T
	dir string
	cmd *exec.Cmd
}

func startPodman(t *testing.T) *podman {
	engine(t)                              // Podman's bridge and its files under /run then go with that script's namespaces
	dir, err := os.MkdirTemp("", "podman") // a test's own folder is too long for a socket
	must(t, err)
	p := &podman{t: t, dir: dir}
	p.shell("mount -t tmpfs tmpfs .")
	t.Cleanup(func() {
		p.stop()
		p.shell("cd /; umount --lazy " + dir + "; rmdir " + dir)
	})
	// Root may be unable to raise limits here, and there may be no systemd. Podman's own runtime, crun,
	// refuses a machine that has both versions of cgroups mounted.
	const settings = "[containers]\ndefault_ulimits = []\n[engine]\nruntime = \"runc\"\ncgroup_manager = \"cgroupfs\"\nevents_logger = \"file\"\n"
	must(t, os.WriteFile(filepath.Join(dir, "containers.conf"), []byte(settings), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "registries.conf"), fmt.Appendf(nil, "[[registry]]\nlocation = %q\ninsecure = true\n", os.Getenv("TEST_REGISTRY")), 0o644))
	p.launch()
	p.shell(`/usr/bin/docker save $COMPAT_IMAGE | /usr/bin/docker --host ` + p.endpoint() + ` load`)
	return p
}

func (p *podman) endpoint() string { return "unix://" + filepath.Join(p.dir, "sock") }

func (p *podman) launch() {
	p.cmd = exec.Command("podman", "--root", p.dir+"/root", "--runroot", p.dir+"/run", "--tmpdir", p.dir+"/tmp", "system", "service", "--time=0", p.endpoint())
	p.cmd.Env = append(os.Environ(), "CONTAINERS_CONF="+filepath.Join(p.dir, "containers.conf"), "CONTAINERS_REGISTRIES_CONF="+filepath.Join(p.dir, "registries.conf"))
	must(p.t, p.cmd.Start())
	eventually(p.t, "Podman to answer", func() bool { return exec.Command("/usr/bin/docker", "--host", p.endpoint(), "ps").Run() == nil })
}

func (p *podman) stop() {
	if p.cmd != nil {
		_ = p.cmd.Process.Signal(syscall.SIGKILL) // fails only if it has ended
		_ = p.cmd.Wait()                          // a killed one has no status worth reading
		p.cmd = nil
	}
}

func (p *podman) shell(script string) {
	p.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = p.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		p.t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func TestPodmanContract(t *testing.T) {
	testContract(t, "docker", object{"endpoint": startPodman(t).endpoint()})
}

func TestPodmanKeepsOutputAndResultsThroughARestartOfItsService(t *testing.T) {
	p := startPodman(t)
	n := newNode(t, "docker", object{"endpoint": p.endpoint()})
	if about := n.Fingerprint(t.Context()); about.Attributes["driver.docker.podman"] != "true" {
		t.Errorf("fingerprint: %+v", about)
	}
	// Each burst fills more than half of a log, so conmon begins a new one in every other.
	task := n.task("for i in 1 2 3 4; do seq 1500; echo end$i; " + pause("go$i") + "done; printf unfinished; exit 3")
	task.Config["logging"] = object{"type": "json-file", "config": object{"max-size": "128k"}}
	r := n.start(task)
	var want strings.Builder
	for _, burst := range []string{"1", "2", "3", "4"} {
		for line := range 1500 {
			want.WriteString(strconv.Itoa(line+1) + "\n")
		}
		want.WriteString("end" + burst + "\n")
		r.awaitLine("end" + burst)
		if burst == "4" {
			p.stop()
		}
		r.resume("go" + burst)
	}
	p.launch()
	exit := r.wait()
	equal(t, "the exit", []any{exit.Code, exit.Lost, exit.OutputError}, []any{3, false, ""})
	equal(t, "the output", r.log("stdout"), want.String()+"unfinished")
}
