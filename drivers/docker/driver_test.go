//go:build linux

package docker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"
	"github.com/moby/moby/api/types/container"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/drivers/supervisor"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

type object = map[string]any

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPlan(t *testing.T, config object) *plan {
	allocation := t.TempDir()
	task := &driver.Task{ID: "run", AllocID: "a1", Name: "main", Dir: filepath.Join(allocation, "main"), AllocDir: filepath.Join(allocation, "alloc")}
	local := filepath.Join(task.Dir, "local")
	must(t, errors.Join(os.MkdirAll(local, 0o755), os.Chmod(task.Dir, 0o777), os.Chmod(local, 0o777))) // open to any user, as on a node
	p := &plan{node: DefaultConfig(), task: task, owner: "us", runDir: t.TempDir()}
	all := object{"image": "app:1"}
	maps.Copy(all, config)
	must(t, jobspec.DecodeConfig(all, &p.config))
	return p
}

func TestTheHostIsOffLimitsUntilAllowed(t *testing.T) {
	outside := t.TempDir()
	for name, c := range map[string]struct {
		config object
		needs  string
	}{
		"privileged":     {object{"privileged": true}, "allow_privileged"},
		"host pids":      {object{"pid_mode": "host"}, "allow_privileged"},
		"another's ipc":  {object{"ipc_mode": "container:x"}, "allow_privileged"},
		"no seccomp":     {object{"security_opt": []any{"seccomp=unconfined"}}, "allow_privileged"},
		"capability":     {object{"cap_add": []any{"sys_admin"}}, "allow_caps"},
		"runtime":        {object{"runtime": "runsc"}, "allow_runtimes"},
		"absolute path":  {object{"volumes": []any{outside + ":/x"}}, "volumes"},
		"dots":           {object{"volumes": []any{"../..:/x"}}, "volumes"},
		"the top":        {object{"volumes": []any{"..:/x"}}, "volumes"},
		"link":           {object{"volumes": []any{"local/out:/x"}}, "volumes"},
		"through a link": {object{"mount": object{"type": "bind", "source": "local/out/new", "target": "/x"}}, "volumes"},
		"volume options": {object{"mount": object{"target": "/x", "volume_options": object{"driver_config": object{"options": object{"o": "bind"}}}}}, "volumes"},
		"volume driver":  {object{"volume_driver": "nfs"}, "volumes"},
		"device":         {object{"devices": []any{object{"host_path": "/dev/null"}}}, "volumes"},
	} {
		p := newPlan(t, c.config)
		must(t, os.Symlink(outside, filepath.Join(p.task.Dir, "local", "out")))
		if err := p.build(); err == nil || !strings.Contains(err.Error(), c.needs) {
			t.Errorf("%s: got %v, want an error that names %s", name, err, c.needs)
		}
		p.node.AllowPrivileged, p.node.Volumes.Enabled = true, true
		p.node.AllowCaps, p.node.AllowRuntimes = []string{"all"}, []string{"runsc"}
		if err := p.build(); err != nil {
			t.Errorf("%s, when allowed: %v", name, err)
		}
	}
	if made, _ := os.ReadDir(outside); len(made) > 0 {
		t.Errorf("%s was made outside the allocation", made[0].Name())
	}
}

func TestALinkInPlaceOfATasksFolderIsNotMounted(t *testing.T) {
	for _, name := range []string{"local", "secrets"} {
		p := newPlan(t, object{"volumes": []any{".:/task"}})
		must(t, p.build())
		folder := filepath.Join(p.task.Dir, name)
		must(t, errors.Join(os.RemoveAll(folder), os.Symlink(t.TempDir(), folder)))
		if err := p.build(); err == nil || !strings.Contains(err.Error(), name+" is no longer a folder") {
			t.Errorf("with %s a link, the next run got %v", name, err)
		}
	}
}

func TestLimitsThatAreNotSetAreNotSent(t *testing.T) {
	for name, c := range map[string]struct {
		config object
		given  driver.Resources
		want   container.Resources
	}{
		"none":       {},
		"plain":      {nil, driver.Resources{CPUShares: 1, MemoryMB: 1}, container.Resources{CPUShares: 2, Memory: 1 << 20, MemorySwap: 1 << 20}},
		"memory_max": {nil, driver.Resources{MemoryMB: 1, MemoryMaxMB: 2}, container.Resources{Memory: 2 << 20, MemorySwap: 2 << 20, MemoryReservation: 1 << 20}},
		"pids":       {config: object{"pids_limit": 9}, want: container.Resources{PidsLimit: new(int64(9))}},
		"one bound":  {config: object{"ulimit": object{"nproc": "42"}}, want: container.Resources{Ulimits: []*container.Ulimit{{Name: "nproc", Soft: 42, Hard: 42}}}},
		"a real 0":   {config: object{"ulimit": object{"core": "0:-1"}}, want: container.Resources{Ulimits: []*container.Ulimit{{Name: "core", Hard: -1}}}},
		"half a core": {
			object{"cpu_hard_limit": true}, driver.Resources{CPUShares: 1000, NodeCPUShares: 2000 * runtime.NumCPU()},
			container.Resources{CPUShares: 1000, CPUPeriod: 100_000, CPUQuota: 50_000},
		},
	} {
		p := newPlan(t, c.config)
		p.task.Resources = c.given
		must(t, p.build())
		if diff := cmp.Diff(c.want, p.create.HostConfig.Resources); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAJobCannotHelpItselfToGPUs(t *testing.T) {
	p := newPlan(t, object{"runtime": "nvidia"})
	p.task.Env = map[string]string{visibleGPUs: "all"}
	must(t, p.build())
	if want := []string{visibleGPUs + "=void"}; !slices.Equal(p.create.Config.Env, want) {
		t.Errorf("environment = %v, want %v", p.create.Config.Env, want)
	}
}

func TestPorts(t *testing.T) {
	p := newPlan(t, object{"ports": []any{"http", "same"}, "port_map": object{"db": 5432}})
	p.task.Ports = []model.PortMapping{
		{Label: "http", Value: 20001, To: 80}, {Label: "same", Value: 20002, To: -1}, {Label: "unlisted", Value: 20003},
		{Label: "db", Value: 20004, Task: "main"}, {Label: "db", Value: 20005, Task: "other"},
	}
	must(t, p.build())
	got := map[string]string{}
	for port, bindings := range p.create.HostConfig.PortBindings {
		for _, binding := range bindings {
			got[port.String()] += binding.HostPort
		}
	}
	want := map[string]string{"80/tcp": "20001", "80/udp": "20001", "20002/tcp": "20002", "20002/udp": "20002", "5432/tcp": "20004", "5432/udp": "20004"}
	if diff := cmp.Diff(want, got); diff != "" || p.env["NOMAD_PORT_db"] != "5432" {
		t.Errorf("NOMAD_PORT_db = %q; bindings (-want +got):\n%s", p.env["NOMAD_PORT_db"], diff)
	}
	p.config.Ports = []string{"htp"}
	if err := p.build(); err == nil || !strings.Contains(err.Error(), `port "htp" is not declared`) {
		t.Errorf("a misspelt port gave %v", err)
	}
}

func newDriver(t *testing.T, endpoint string) *Driver {
	config := DefaultConfig()
	config.Endpoint = endpoint
	logs := supervisor.NewClient(t.TempDir(), hclog.NewNullLogger())
	logs.Close() // nothing here gets as far as logs
	d, err := New(logs, config, t.TempDir(), hclog.NewNullLogger())
	must(t, err)
	return d
}

func TestADeadDaemonIsNamedAndLosesNoTask(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "d")
	d := newDriver(t, "unix://"+socket)
	if info := d.Fingerprint(t.Context()); info.Healthy || !strings.Contains(info.HealthDescription, socket) {
		t.Errorf("fingerprint = %+v", info)
	}
	task := newPlan(t, nil).task
	task.Config = object{"image": "app:1"}
	if _, err := d.Start(t.Context(), task, nil); err == nil || !strings.Contains(err.Error(), socket) || errors.Is(err, driver.ErrInvalid) {
		t.Errorf("Start gave %v, want an error that names the socket and may be retried", err)
	}
	must(t, d.Recover(t.Context(), driver.Handle{ID: "earlier"}))
}

func TestStatsTellAnEndFromAFailure(t *testing.T) {
	for _, ends := range []bool{true, false} {
		asked := make(chan bool, 1)
		daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/stats") {
				asked <- true
				_, _ = io.WriteString(w, `{"read": `)
				return
			}
			_ = json.NewEncoder(w).Encode(container.InspectResponse{ID: "c", State: &container.State{Running: !ends || len(asked) == 0}})
		}))
		_, err := newDriver(t, "tcp://"+daemon.Listener.Addr().String()).Stats(t.Context(), driver.Handle{State: []byte(`{"ContainerID": "c"}`)})
		daemon.Close()
		if err == nil || errors.Is(err, driver.ErrNotRunning) != ends {
			t.Errorf("a reply cut short, when the container ends = %v: got %v", ends, err)
		}
	}
}

func TestAnUpgradedDaemonIsSpokenToInItsOwnVersion(t *testing.T) {
	var version atomic.Value
	daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		only := version.Load().(string)
		w.Header().Set("Api-Version", only)
		if r.URL.Path != "/_ping" && !strings.HasPrefix(r.URL.Path, "/v"+only+"/") {
			http.Error(w, "client version is too old", http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(object{"ServerVersion": only, "Id": "c", "State": object{"Running": true}})
	}))
	defer daemon.Close()
	d := newDriver(t, "tcp://"+daemon.Listener.Addr().String())
	for _, want := range []string{"1.41", "1.44"} {
		version.Store(want)
		if info := d.Fingerprint(t.Context()); !info.Healthy || info.Attributes["driver.docker.version"] != want {
			t.Errorf("at %s, the fingerprint is %+v", want, info)
		}
	}
	version.Store("1.47") // a task is reached before the next fingerprint too
	must(t, d.Signal(t.Context(), driver.Handle{State: []byte(`{"ContainerID": "c"}`)}, "SIGHUP"))
}

func TestAnotherTasksFolderIsNotMountedWhole(t *testing.T) {
	for source, allowed := range map[string]bool{"../other": false, "../other/local": true, "../alloc": true, ".": true} {
		p := newPlan(t, object{"volumes": []any{source + ":/x"}})
		must(t, errors.Join(os.MkdirAll(filepath.Join(p.task.Dir, "../other/local"), 0o755), os.Mkdir(p.task.AllocDir, 0o755)))
		if err := p.build(); (err == nil) != allowed {
			t.Errorf("mounting %s: %v", source, err)
		}
	}
}

// This is how an agent without root keeps a source from being replaced.
func TestAnUnpinnedSourceIsRefusedIfItCouldBeReplaced(t *testing.T) {
	p := newPlan(t, nil)
	allocation, err := filepath.EvalSymlinks(filepath.Dir(p.task.Dir))
	must(t, err)
	shared := filepath.Join(allocation, "alloc")
	must(t, os.MkdirAll(filepath.Join(shared, "data"), 0o755))
	must(t, os.Symlink(t.TempDir(), filepath.Join(shared, "link")))
	for _, c := range []struct {
		source  string
		sibling container.ContainerState
		want    string
	}{
		{"alloc/data", container.StateRunning, "another running task"},
		{"alloc/data", container.StateExited, "<nil>"},
		{"alloc", container.StateRunning, "<nil>"},
		{"main/local", container.StateRunning, "<nil>"},
		{"alloc/link", container.StateExited, "was replaced"},
	} {
		daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_ = json.NewEncoder(w).Encode([]container.Summary{{State: c.sibling, Mounts: []container.MountPoint{{Source: shared, RW: true}}}})
		}))
		p.unpinned = []string{filepath.Join(allocation, c.source)}
		err := newDriver(t, "tcp://"+daemon.Listener.Addr().String()).checkUnpinned(t.Context(), p)
		daemon.Close()
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s beside a task that is %s: got %v, want %s", c.source, c.sibling, err, c.want)
		}
	}
}
