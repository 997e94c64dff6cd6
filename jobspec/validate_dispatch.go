package jobspec

import (
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

// maxWorkerRegions is above Kueue's limit of 20 clusters.
const maxWorkerRegions = 64

func (r *report) queueDispatch(d *model.QueueDispatch) {
	if d == nil {
		return
	}
	r.enter("dispatch", "")
	defer r.leave()
	r.require(len(d.Regions) > 0, "regions must name at least one worker region")
	if r.atMost("regions", len(d.Regions), maxWorkerRegions) {
		unique(r, "region", d.Regions, strings.Clone)
		for _, region := range d.Regions {
			r.name("a region", region)
		}
	}
	oneOf(r, "mode", d.Mode, "", model.DispatchAllAtOnce, model.DispatchIncremental, model.DispatchExternal)
	r.require(d.Mode == model.DispatchIncremental || d.StepSize == 0 && d.StepInterval == 0, `step_size and step_interval need mode = "incremental"`)
	r.between("step_size", d.StepSize, 0, maxWorkerRegions)
	r.atLeast("step_interval", &d.StepInterval, 0)
	r.atLeast("worker_lost_timeout", &d.WorkerLostTimeout, 0)
}
