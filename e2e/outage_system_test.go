//go:build linux && system

package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// It is slow, since each read first waits for an election.
func TestADebugBundleNeedsNoLeader(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2, 0, harness.Config{})
	c.Submit(harness.Job{ID: "stranded"})
	harness.Await(t, "the first server to have the job", c.API.Jobs().Stale(), func(jobs []*model.JobListStub) bool { return len(jobs) == 1 })
	c.Servers[1].Stop(syscall.SIGKILL)
	harness.Await(t, "the leader to be lost", c.API.Leader().Stale(), func(addr string) bool { return addr == "" })

	dir := t.TempDir()
	c.CLI("operator", "debug", "-duration=1s", "-output", dir)
	read := func(name string) string {
		return string(harness.Must(os.ReadFile(harness.Must(filepath.Glob(filepath.Join(dir, "*", name)))(t)[0]))(t))
	}
	t.Log(read("summary.txt"))
	harness.Contains(t, read("summary.txt"), "there is no leader", "may be stale", "server "+c.Servers[1].Name)
	harness.Contains(t, read("interval/0000/jobs.json"), `"ID":"stranded"`)
}
