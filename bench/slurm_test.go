//go:build linux

package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func BenchmarkSqueue(b *testing.B) { squeue(b, 100_000, 100) }
func TestSqueue(t *testing.T)      { squeue(t, 30, 3) }

// squeue times the whole command, for one of the users who share the waiting jobs equally.
func squeue(tb testing.TB, jobs, users int) {
	config := rigConfig("")
	config.HCL += "\nacl { enabled = true }"
	r := rigOn(tb, harness.StartCluster(tb, 1, 0, config).Leader())
	root := harness.Must(api.Put[model.ACLToken](r.ctx, r.api, api.V1("acl", "bootstrap"), nil))(tb)
	r.api = r.api.WithToken(root.SecretID)
	r.applyQueues(`flavor "all" {}
		queue "main" {
			quota "all" {
				resource "cpu" { nominal = 1000 }
			}
		}
		local_queue "default" { queue = "main" }`)
	tokens := make([]string, users)
	for i := range tokens {
		token := model.ACLToken{Type: model.ManagementToken, User: fmt.Sprint("user", i)}
		tokens[i] = harness.Must(api.Put[model.ACLToken](r.ctx, r.api, api.V1("acl", "token"), token))(tb).SecretID
	}
	r.each(jobs, func(i int) error { // there are no nodes, so all of them wait
		_, err := r.api.WithToken(tokens[i%users]).RegisterJob(r.ctx, model.JobRegisterRequest{Job: newJob(fmt.Sprint("job-", i), model.JobBatch, 1, 100)})
		return err
	})

	program := filepath.Join(tb.TempDir(), "squeue")
	r.check(os.Symlink(harness.Binary(tb), program))
	median := func(rows int, args ...string) float64 {
		var took []time.Duration
		for range 11 {
			cmd := exec.CommandContext(r.ctx, program, append(args, "--noheader")...)
			cmd.Env = []string{"NOMAD_ADDR=" + r.leader.URL, "NOMAD_TOKEN=" + tokens[0]}
			began := time.Now()
			out, err := cmd.CombinedOutput()
			took = append(took, time.Since(began))
			if err != nil || bytes.Count(out, []byte(" PD ")) != rows {
				r.Fatalf("squeue %q did not print %d waiting jobs: %v\n%.500s", args, rows, err, out)
			}
		}
		return percentileMS(took, 50)
	}
	r.report(median(jobs/users, "--me"), "me-ms")
	r.report(median(1, "--jobs", strconv.Itoa(jobs/2)), "one-job-ms")
}
