package endpoint

import (
	"fmt"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/leader"
)

const withSidecar = "network {\nmode = \"bridge\"\n}\nservice {\nname = \"api\"\nconnect {\nsidecar_service {}\n}\n}"

func TestAJobWithASidecarCanBeReadBackAndRunAgain(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t, func(cfg *Config, _ *leader.Config) {
			cfg.DefaultServiceProvider = model.ProviderNomad
			cfg.Identity.ConsulServices = &model.WorkloadIdentity{Audience: []string{"consul.io"}}
		})
		equal(t, "the errors", reply[model.JobValidateResponse](c, "PUT /v1/validate/job", taskJob(t, "a", "exec", "", withSidecar, "", "")).Error, "")
		c.expect("PUT /v1/job/a/plan", model.JobPlanRequest{Job: taskJob(t, "a", "exec", "", withSidecar, "", "").Job, Diff: true}, 200, "connect-proxy-api")
		c.ok("PUT /v1/jobs", taskJob(t, "a", "exec", "", withSidecar, "", ""))
		stored := reply[*model.Job](c, "GET /v1/job/a", nil)
		equal(t, "the provider", stored.TaskGroups[0].Services[0].Provider, model.ProviderConsul)
		c.ok("PUT /v1/jobs", model.JobRegisterRequest{Job: stored})
		c.ok("PUT /v1/jobs", taskJob(t, "a", "exec", "", withSidecar, "", ""))
		equal(t, "the version", reply[*model.Job](c, "GET /v1/job/a", nil).Version, 0)
	})
}

func TestASidecarCountsAgainstQuota(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.join("n1")
		set, err := jobspec.ParseQueues(jobspec.Source{Text: []byte("flavor \"f\" {}\nqueue \"q\" {\nquota \"f\" {\nresource \"cpu\" { nominal = 300 }\n}\n}")})
		if err != nil {
			t.Fatal(err)
		}
		c.ok("PUT /v1/queue-set", set)
		// The task asks for 100 MHz, and its proxy for 250.
		c.ok("PUT /v1/jobs", taskJob(t, "a", "exec", `queue = "q"`, withSidecar, "", ""))
		c.pass(time.Second)
		c.expect("GET /v1/job/a/why", nil, 200, "350 MHz")
	})
}

func TestOwnGetsNoIdentityInTheMesh(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		ada := root.user("ada", "ada", "own")
		const native = "service {\nname = \"payroll\"\n%s\nconnect {\nnative = true\n}\n}"
		ada.expect("PUT /v1/jobs", taskJob(t, "a", "exec", "", withSidecar, "", ""), 403, "connect block")
		ada.expect("PUT /v1/jobs", taskJob(t, "a", "exec", "", fmt.Sprintf(native, ""), "", ""), 403, "connect block")
		ada.expect("PUT /v1/jobs", taskJob(t, "a", "exec", "", fmt.Sprintf(native, `provider = "nomad"`), "", ""), 400, "needs provider")
		ada.expect("PUT /v1/jobs", taskJob(t, "a", "exec", "", "", `kind = "connect-native:payroll"`, ""), 400, "names no service")

		// Nor can she bring back what an administrator once gave her job.
		ada.ok("PUT /v1/jobs", taskJob(t, "a", "exec", "", "", "", ""))
		change := func(group string) {
			version := taskJob(t, "a", "exec", "", group, "", "")
			version.Job.Owner = "ada"
			root.ok("PUT /v1/jobs", version)
		}
		change(withSidecar)
		equal(t, "the proxy's user", reply[*model.Job](root, "GET /v1/job/a", nil).TaskGroups[0].Tasks[1].User, "ada")
		change("")
		ada.expect("PUT /v1/job/a/revert", model.JobRevertRequest{JobVersion: 1}, 403, "connect block")
	})
}
