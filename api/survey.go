package api

import "github.com/caravan-scheduler/nomad/api/model"

// SurveyJobs searches, sorts and counts jobs. Like the other surveys it takes the
// parameters "q", "standing", "sort", "reverse", "offset" and "limit".
func (c *Client) SurveyJobs() Query[model.Survey[*model.JobRow]] {
	return NewQuery[model.Survey[*model.JobRow]](c, V1("survey", "jobs"))
}

// SurveyAllocs searches, sorts and counts allocations.
func (c *Client) SurveyAllocs() Query[model.Survey[*model.AllocRow]] {
	return NewQuery[model.Survey[*model.AllocRow]](c, V1("survey", "allocations"))
}

// SurveyWorkloads searches, sorts and counts workloads. Their standing is their phase.
func (c *Client) SurveyWorkloads() Query[model.Survey[*model.Workload]] {
	return NewQuery[model.Survey[*model.Workload]](c, V1("survey", "workloads"))
}

// SurveyNodes searches, sorts and counts nodes, and adds up their load.
func (c *Client) SurveyNodes() Query[model.NodeSurvey] {
	return NewQuery[model.NodeSurvey](c, V1("survey", "nodes"))
}

// SurveyEvictions searches, sorts and counts the evictions of jobs for others. Their standing is their reason.
func (c *Client) SurveyEvictions() Query[model.Survey[*model.EvictionRow]] {
	return NewQuery[model.Survey[*model.EvictionRow]](c, V1("survey", "evictions"))
}
