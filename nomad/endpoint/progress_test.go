package endpoint

import (
	"bytes"
	"io"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func TestJobsAreFoundByNumber(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.do(state.InitCluster{Format: state.FormatVersion}) // from then on, collected jobs are in the history
		n := c.join("n1")
		c.run("first", `type = "batch"`, "")
		c.run("array", `type = "batch"`, `indexes = "5,9"`)
		c.run("purged", `type = "batch"`, "")
		c.ok("DELETE /v1/job/purged?purge=true", nil)
		c.run("purged", `type = "batch"`, "")
		check := func(when string) {
			t.Helper()
			for numbers, want := range map[string][]string{"1": {"first"}, "4": {"array"}, "2,3,6": {"array", "purged"}, "5": nil, "7": nil} {
				var got []string
				for _, job := range reply[[]*model.JobProgress](c, "GET /v1/jobs/progress?numbers="+numbers, nil) {
					got = append(got, job.ID)
				}
				equal(t, when+": "+numbers, got, want)
			}
		}
		check("at first")
		n.startAll()
		n.finish("first")
		c.ok("PUT /v1/system/gc", nil)
		check("after a collection")

		var snapshot bytes.Buffer
		if err := c.Store.Save(&snapshot); err != nil {
			t.Fatal(err)
		}
		if err := c.Store.Restore(io.NopCloser(&snapshot)); err != nil {
			t.Fatal(err)
		}
		check("after a restore")
	})
}
