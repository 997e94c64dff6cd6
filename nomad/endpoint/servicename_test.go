package endpoint

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func serving(t *testing.T, id, driver, name string) model.JobRegisterRequest {
	return taskJob(t, id, driver, "", "", fmt.Sprintf("service {\nname = %q\nprovider = \"nomad\"\n}", name), "")
}

func TestOwnTakesNoServiceNameOfAnotherUser(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		ada, bob := root.user("ada", "ada", "own"), root.user("bob", "bob", "own")
		ada.ok("PUT /v1/jobs", serving(t, "blue", "host", "web"))
		ada.ok("PUT /v1/jobs", serving(t, "green", "host", "web"))
		bob.expect("PUT /v1/jobs", serving(t, "other", "host", "web"), http.StatusConflict, "which is not yours")
		bob.expect("PUT /v1/jobs", serving(t, "web", "host", "${JOB}"), http.StatusConflict, "which is not yours")
		bob.expect("PUT /v1/jobs", serving(t, "web", "host", "${NOMAD_JOB_NAME}"), http.StatusForbidden, "can use only")
		bob.ok("PUT /v1/jobs", serving(t, "other", "host", "api"))

		ada.ok("DELETE /v1/job/blue?purge=true", nil)
		ada.ok("DELETE /v1/job/green?purge=true", nil)
		bob.ok("PUT /v1/jobs", serving(t, "other", "host", "web"))

		// Bob could revert to the version that served "api", and would share the traffic of a service that came later.
		ada.expect("PUT /v1/jobs", serving(t, "blue", "host", "api"), http.StatusConflict, "which is not yours")
		root.expect("PUT /v1/jobs", serving(t, "official", "docker", "web"), http.StatusConflict, `belongs to job "other"`)

		// Jobs that stand for nobody share names, as they always have.
		root.ok("PUT /v1/jobs", serving(t, "db1", "docker", "db"))
		root.user("carol", "carol", "write").ok("PUT /v1/jobs", serving(t, "db2", "docker", "db"))
		bob.expect("PUT /v1/jobs", serving(t, "db3", "docker", "db"), http.StatusConflict, "which is not yours")
	})
}

func TestOfTwoSubmissionsAtOnceOneGetsTheServiceName(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		bob := root.user("bob", "bob", "own")
		// This is Bob's job as it is once a server has admitted it, with the name still free.
		bob.ok("PUT /v1/jobs", serving(t, "late", "host", "web"))
		admitted := specOf(root.Store.Read(), model.JobKey{Namespace: model.DefaultNamespace, ID: "late"})
		bob.ok("DELETE /v1/job/late?purge=true", nil)

		root.user("ada", "ada", "own").ok("PUT /v1/jobs", serving(t, "early", "host", "web"))
		if _, err := root.Cluster.Commit(t.Context(), state.RegisterJob{Job: admitted}); !errors.Is(err, state.ErrConflict) {
			t.Errorf("the second entry got %v", err)
		}
	})
}

func TestAnOwnersJobGetsNoShareOfAServiceWhoseNameTheNodeFillsIn(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		n := root.join("n1")
		root.user("bob", "bob", "own").ok("PUT /v1/jobs", serving(t, "early", "raw_exec", "web"))
		root.ok("PUT /v1/jobs", serving(t, "official", "raw_exec", "${meta.role}"))
		for _, job := range []string{"early", "official"} {
			instance := &model.ServiceRegistration{ID: job, AllocID: root.allocs(job, live)[0].ID, ServiceName: "web"}
			ask(n, nodeproto.UpdateServices, nodeproto.ServiceUpdates{Register: []*model.ServiceRegistration{instance}})
			listed := reply[[]model.ServiceRegistration](root, "GET /v1/service/web", nil)
			equal(t, "how many instances, and whose", []any{len(listed), listed[0].JobID}, []any{1, job})
		}
	})
}
