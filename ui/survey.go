package ui

import (
	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

// surveyJobs searches, sorts and counts jobs. Like the other surveys it takes the
// parameters "q", "standing", "sort", "reverse", "offset" and "limit".
func surveyJobs(c *api.Client) api.Query[dashboard.Survey[*dashboard.JobRow]] {
	return api.NewQuery[dashboard.Survey[*dashboard.JobRow]](c, api.V1("survey", "jobs"))
}

// surveyAllocs searches, sorts and counts allocations.
func surveyAllocs(c *api.Client) api.Query[dashboard.Survey[*dashboard.AllocRow]] {
	return api.NewQuery[dashboard.Survey[*dashboard.AllocRow]](c, api.V1("survey", "allocations"))
}

// surveyWorkloads searches, sorts and counts workloads. Their standing is their phase.
func surveyWorkloads(c *api.Client) api.Query[dashboard.Survey[*model.Workload]] {
	return api.NewQuery[dashboard.Survey[*model.Workload]](c, api.V1("survey", "workloads"))
}

// surveyNodes searches, sorts and counts nodes, and adds up their load.
func surveyNodes(c *api.Client) api.Query[dashboard.NodeSurvey] {
	return api.NewQuery[dashboard.NodeSurvey](c, api.V1("survey", "nodes"))
}

// surveyEvictions searches, sorts and counts the evictions of jobs for others. Their standing is their reason.
func surveyEvictions(c *api.Client) api.Query[dashboard.Survey[*dashboard.EvictionRow]] {
	return api.NewQuery[dashboard.Survey[*dashboard.EvictionRow]](c, api.V1("survey", "evictions"))
}
