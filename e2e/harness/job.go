//go:build linux

package harness

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// Job is the job that most tests need: the group "app", whose task "main" runs
// a shell script. The task is not restarted unless Task has a restart block.
type Job struct {
	ID string
	// Type is service, Count 1, MemoryMB 16 and Script one that idles, unless they are set.
	Type     model.JobType
	Count    int
	MemoryMB int
	Script   string
	// Job, Group and Task are HCL that is added to those blocks.
	Job, Group, Task string
}

// JobFile writes the job's file, and returns its path.
func (a *Agent) JobFile(j Job) string {
	a.t.Helper()
	return WriteFile(a.t, "job.nomad.hcl", a.JobText(j))
}

// JobText returns the job in HCL.
func (a *Agent) JobText(j Job) string {
	script := strings.NewReplacer("${", "$${", "%{", "%%{").Replace(cmp.Or(j.Script, "exec sleep 600"))
	if !strings.Contains(j.Group+j.Task, "restart {") {
		j.Group += "\nrestart {\n attempts = 0\n mode = \"fail\"\n}"
	}
	return fmt.Sprintf(`job %q {
  type = %q
  %s
  group "app" {
    count = %d
    ephemeral_disk { size = 110 }
    %s
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
      }
      resources {
        cpu    = 20
        memory = %d
      }
      %s
    }
  }
}
`, j.ID, cmp.Or(j.Type, model.JobService), j.Job, cmp.Or(j.Count, 1), j.Group,
		"OUT="+a.Out("")+"; "+script, cmp.Or(j.MemoryMB, 16), j.Task)
}

// Submit registers the job, and does not wait for it.
func (a *Agent) Submit(j Job) {
	a.t.Helper()
	a.CLI("job", "run", "-detach", a.JobFile(j))
}

// AwaitAllocs waits until exactly count of a job's allocations have a status, and returns those.
func (a *Agent) AwaitAllocs(jobID string, status model.ClientStatus, count int) []*model.Allocation {
	a.t.Helper()
	matching := func(allocs []*model.Allocation) []*model.Allocation {
		return slices.DeleteFunc(slices.Clone(allocs), func(a *model.Allocation) bool { return a.ClientStatus != status })
	}
	query := api.NewQuery[[]*model.Allocation](a.API, api.V1("job", jobID, "allocations"))
	return matching(Await(a.t, fmt.Sprintf("%d %s allocations of %s", count, status, jobID), query,
		func(allocs []*model.Allocation) bool { return len(matching(allocs)) == count }))
}

// AwaitOut waits until a file in $OUT holds exactly want.
func (a *Agent) AwaitOut(name, want string) {
	a.t.Helper()
	Eventually(a.t, "$OUT/"+name, func() error {
		got, err := os.ReadFile(a.Out(name))
		if err == nil && string(got) != want {
			return fmt.Errorf("it holds %q, want %q", got, want)
		}
		return err
	})
}
