package telemetry

import (
	"fmt"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/metrics"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

func TestJobSeriesAreBoundedAndLoseNothing(t *testing.T) {
	sums := groups{}
	add := func(id, parent string) {
		sums.add(&jobstate.Record{
			Versions: []jobstate.Version{{Spec: &model.Job{ID: id, ParentID: parent, TaskGroups: []*model.TaskGroup{{Name: "app"}}}}},
			Groups:   map[string]model.TaskGroupSummary{"app": {Running: 1}},
		})
	}
	for i := range 3 * maxGroups {
		add(fmt.Sprint("sweep/dispatch-", i), "sweep")
		add(fmt.Sprint("job-", i), "")
	}
	scrape := metrics.NewScrape("here")
	sums.collect(scrape)
	families, err := scrape.Gather()
	running := map[string]float64{}
	for _, gauge := range families.Summary(time.Now()).Gauges {
		if gauge.Name == "nomad.nomad.job_summary.running" {
			running[gauge.Labels["job"]] = gauge.Value
		}
	}
	if err != nil || len(running) != maxGroups+1 || running["sweep"] != 3*maxGroups || running[others] != 2*maxGroups+1 {
		t.Errorf("got %d series, %v for the parent and %v for the rest, and %v", len(running), running["sweep"], running[others], err)
	}
}
