//go:build linux

package drivers_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"github.com/caravan-scheduler/nomad/drivers"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// killPlugin kills the process that runs the binary at path.
func killPlugin(t *testing.T, path string) {
	links, _ := filepath.Glob("/proc/[0-9]*/exe")
	for _, link := range links {
		if target, _ := os.Readlink(link); target == path {
			pid, err := strconv.Atoi(strings.Split(link, "/")[2])
			must(t, err)
			must(t, syscall.Kill(pid, syscall.SIGKILL))
			eventually(t, "the plugin to die", func() bool { return !alive(pid) })
			return
		}
	}
	t.Fatalf("%s is not running", path)
}

func TestPlugins(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	if out, err := exec.Command("go", "build", "-o", dir+"/", "../plugins/exampledriver", "../plugins/fakegpu").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	must(t, os.WriteFile(filepath.Join(dir, "README"), []byte("not a program"), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "broken"), []byte("#!/bin/sh\nexit 1\n"), 0o755))
	open := func(t *testing.T, blocks ...drivers.Plugin) *node {
		return newNode(t, "timer", nil, func(c *drivers.Config) { c.PluginDir, c.Plugins = dir, blocks })
	}

	t.Run("a driver's task outlives a crash", func(t *testing.T) {
		n := open(t, drivers.Plugin{Name: "exampledriver", Config: object{"prefix": "> "}})
		task := n.task("")
		task.Config = object{"message": "hello", "duration": "1h"}
		r := n.start(task)
		equal(t, "output and events", append(r.events, r.log("stdout")), []string{"Timer set to 1h0m0s", "> hello\n"})

		exits := make(chan driver.Exit)
		go func() {
			exit, _ := n.Wait(t.Context(), r.h)
			exits <- exit
		}()
		killPlugin(t, filepath.Join(dir, "exampledriver"))
		must(t, n.Stop(t.Context(), r.h, "", time.Second))
		equal(t, "code", (<-exits).Code, 1)
		_, err := n.Stats(t.Context(), r.h)
		equal(t, "ErrNotRunning crosses over", errors.Is(err, driver.ErrNotRunning), true)

		task.Config["duration"] = "soon"
		_, err = n.tryStart(task)
		failsWith(t, err, `invalid duration "soon"`)
		equal(t, "ErrInvalid crosses over", errors.Is(err, driver.ErrInvalid), true)
	})

	t.Run("devices keep their IDs over a crash", func(t *testing.T) {
		broken := t.TempDir()
		gpus := open(t, drivers.Plugin{Name: "fakegpu", Config: object{"count": 2, "unhealthy_dir": broken}}).set.Devices["fakegpu"]
		before, err := gpus.Fingerprint(t.Context())
		must(t, err)
		equal(t, "group", before[0].ID(), "fake/gpu/Fake GPU")
		killPlugin(t, filepath.Join(dir, "fakegpu"))
		after, err := gpus.Fingerprint(t.Context())
		must(t, err)
		equal(t, "devices", after, before)

		id := after[0].Instances[1].ID
		reservation, err := gpus.Reserve(t.Context(), []string{id})
		must(t, err)
		equal(t, "environment", reservation.Env, map[string]string{"FAKE_VISIBLE_DEVICES": id})
		_, err = gpus.Reserve(t.Context(), []string{"other"})
		equal(t, "error", err.Error(), `there is no fake GPU "other"`)

		must(t, os.WriteFile(filepath.Join(broken, id), nil, 0o644))
		after, err = gpus.Fingerprint(t.Context())
		must(t, err)
		equal(t, "health", []bool{after[0].Instances[0].Healthy, after[0].Instances[1].Healthy}, []bool{true, false})
	})

	t.Run("a crash leaves no socket", func(t *testing.T) {
		sockets, err := os.MkdirTemp("", "s") // the name of a test's own folder may be too long for one
		must(t, err)
		t.Cleanup(func() { os.RemoveAll(sockets) })
		t.Setenv(plugin.EnvUnixSocketDir, sockets)
		gpus := open(t).set.Devices["fakegpu"]
		killPlugin(t, filepath.Join(dir, "fakegpu"))
		_, err = gpus.Fingerprint(t.Context())
		must(t, err)
		left, err := os.ReadDir(sockets)
		must(t, err)
		equal(t, "sockets of two running plugins", len(left), 2)
	})

	t.Run("what is no plugin is named", func(t *testing.T) {
		warnings := open(t, drivers.Plugin{Name: "absent"}).warnings.String()
		for name, want := range map[string]bool{"name=broken": true, "name=absent": true, "README": false} {
			equal(t, name, strings.Contains(warnings, name), want)
		}
	})

	t.Run("a bad setting stops the agent", func(t *testing.T) {
		for want, block := range map[string]drivers.Plugin{
			`plugin "fakegpu": bad config: json: unknown field "cuont"`: {Name: "fakegpu", Config: object{"cuont": 1}},
			`plugin "fakegpu": shares is 1`:                             {Name: "fakegpu", Config: object{"shares": 1}},
			`plugin "raw_exec": unknown key "enable"`:                   {Name: "raw_exec", Config: object{"enable": true}},
			`plugin "exec": default_pid_mode is "shared"`:               {Name: "exec", Config: object{"default_pid_mode": "shared"}},
			`plugin "docker": unknown capability "fly"`:                 {Name: "docker", Config: object{"allow_caps": []any{"fly"}}},
		} {
			_, err := drivers.Open(t.Context(), drivers.Config{StateDir: t.TempDir(), PluginDir: dir, Plugins: []drivers.Plugin{block}, Logger: hclog.NewNullLogger()})
			failsWith(t, err, want)
		}
	})
}

func TestArgsReachAPluginOrGetAWarning(t *testing.T) {
	dir, out := t.TempDir(), filepath.Join(t.TempDir(), "args")
	must(t, os.WriteFile(filepath.Join(dir, "noter"), []byte("#!/bin/sh\necho \"$@\" > "+out), 0o755))
	n := newNode(t, "raw_exec", nil, func(c *drivers.Config) {
		c.PluginDir, c.Plugins = dir, []drivers.Plugin{{Name: "noter", Args: []string{"-a", "b"}}, {Name: "raw_exec", Args: []string{"-c"}}}
	})
	got, _ := os.ReadFile(out)
	equal(t, "arguments", string(got), "-a b\n")
	equal(t, "warned", strings.Contains(n.warnings.String(), "args has no effect"), true)
}
