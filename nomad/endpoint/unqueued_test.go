package endpoint

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
)

func TestOwnCannotGetRoundQuotaByNamingNoQueue(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		ada, carol := root.user("ada", "ada", "own"), root.user("carol", "carol", "write")
		asking := func(id, device, queue string) model.JobRegisterRequest {
			return taskJob(t, id, "host", fmt.Sprintf("type = \"batch\"\nqueue = %q", queue), "", fmt.Sprintf("resources {\ndevice %q {}\n}", device), "")
		}
		ada.ok("PUT /v1/jobs", asking("early", "nvidia/gpu", ""))
		root.ok("PUT /v1/queue/lab", model.Queue{
			Name: "lab", Namespaces: []string{model.DefaultNamespace},
			Quotas: []*model.FlavorQuota{{Flavor: "any", Resources: []*model.ResourceQuota{{Name: "nvidia/gpu", Nominal: 4}}}},
		})

		const refusal = "queues that have quota for it: lab"
		for _, device := range []string{"gpu", "nvidia/gpu", "nvidia/gpu/H100"} {
			ada.expect("PUT /v1/jobs", asking("train", device, ""), http.StatusForbidden, refusal)
		}
		ada.ok("PUT /v1/jobs", asking("early", "nvidia/gpu", "lab"))
		ada.expect("PUT /v1/job/early/revert", model.JobRevertRequest{JobVersion: 0}, http.StatusForbidden, refusal)

		ada.ok("PUT /v1/jobs", asking("synthesis", "xilinx/fpga", ""))
		ada.ok("PUT /v1/jobs", taskJob(t, "report", "host", "", "", "", ""))
		carol.ok("PUT /v1/jobs", asking("trusted", "nvidia/gpu", ""))

		root.ok("PUT /v1/local-queue/default", model.LocalQueue{Name: "default", Queue: "lab"})
		ada.ok("PUT /v1/jobs", asking("train", "nvidia/gpu", ""))
	})
}
