//go:build linux

package harness

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// shownLogLines is how much of an agent's log a failed test prints.
const shownLogLines = 60

func (a *Agent) cgroup() string { return "e2e-" + filepath.Base(a.Dir) }

// RaceOptions keeps a binary that was built with -race from idling for a second as it exits.
const RaceOptions = "GORACE=atexit_sleep_ms=0"

func (a *Agent) cleanUp() {
	if a.cmd != nil {
		if _, report, found := strings.Cut(a.Log(), "WARNING: DATA RACE"); found {
			report, _, _ = strings.Cut(report, "==================")
			a.t.Errorf("%s has a data race:%s", a.Name, report)
		}
	}
	if a.t.Failed() && a.cmd != nil {
		lines := strings.SplitAfter(a.Log(), "\n")
		a.t.Logf("log of %s:\n%s", a.Name, strings.Join(lines[max(0, len(lines)-shownLogLines):], ""))
	}
	deadline := time.Now().Add(Patience)
	for pids := a.Processes(); len(pids) > 0; pids = a.Processes() {
		if time.Now().After(deadline) {
			a.t.Fatalf("processes %v of %s outlived SIGKILL", pids, a.Name)
		}
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may just have ended
		}
		time.Sleep(5 * time.Millisecond)
	}
	if a.cmd != nil {
		<-a.exited
	}
	a.removeCgroups()
	mounts, _ := os.ReadFile("/proc/self/mounts")
	for _, line := range slices.Backward(strings.Split(string(mounts), "\n")) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasPrefix(fields[1], a.Dir+"/") {
			if err := syscall.Unmount(fields[1], syscall.MNT_DETACH); err != nil {
				a.t.Errorf("unmounting %s: %v", fields[1], err)
			}
		}
	}
}

// Processes returns the pids of the agent and all that it started. They outlive
// it by design, so they are known by its folder in their environment or
// arguments, by its cgroup, or by having such a parent.
func (a *Agent) Processes() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	children := map[int][]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		read := func(name string) string {
			data, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), name)) // gone, or another user's
			return string(data)
		}
		stat, state, parent := read("stat"), "", 0
		if _, err := fmt.Sscan(stat[strings.LastIndexByte(stat, ')')+1:], &state, &parent); err != nil || state == "Z" {
			continue
		}
		if strings.Contains(read("environ"), "="+a.Dir+"/") || strings.Contains(read("cgroup"), "/"+a.cgroup()+"/") ||
			parent == 1 && strings.Contains(read("cmdline"), a.Dir+"/data/") {
			pids = append(pids, pid)
		} else {
			children[parent] = append(children[parent], pid)
		}
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}

// ProcessesWith returns those of [Agent.Processes] whose command line holds a text.
func (a *Agent) ProcessesWith(text string) []int {
	return slices.DeleteFunc(a.Processes(), func(pid int) bool {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // it may have ended
		return !strings.Contains(string(line), text)
	})
}

func (a *Agent) removeCgroups() {
	parents, _ := filepath.Glob("/sys/fs/cgroup/*/" + a.cgroup())
	var dirs []string
	for _, parent := range append(parents, "/sys/fs/cgroup/"+a.cgroup()) {
		_ = filepath.WalkDir(parent, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	for _, dir := range slices.Backward(dirs) {
		// A cgroup stays busy for a moment after its last process was killed.
		Eventually(a.t, dir+" to go", func() error {
			if err := os.Remove(dir); !os.IsNotExist(err) {
				return err
			}
			return nil
		})
	}
}
