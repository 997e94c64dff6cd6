package submit

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/hclprint"
)

// JobFile returns a job of [Request.Job] as HCL that reads back as the same job, but for its secret variables.
func JobFile(job *model.Job) string {
	body := *job
	body.ID = ""
	return hclprint.BlockNamed("job", job.ID, body)
}
