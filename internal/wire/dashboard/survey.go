// Package dashboard declares the replies of the routes under /v1/survey, which sum up whole tables
// for the web UI and the command line. Their JSON is promised to other programs, and these Go types are not.
package dashboard

import (
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// MaxSurveyRows is the most rows that one survey returns.
const MaxSurveyRows = 10_000

// Survey is a sorted window on a table that may be too large to fetch, with
// counts of the whole.
type Survey[Row any] struct {
	// Standings counts the rows that meet every condition but the one on their standing.
	Standings map[Standing]int
	// Total counts those that meet them all. Rows is a part of those.
	Total int
	Rows  []Row
}

// JobRow is a job in a [Survey].
type JobRow struct {
	*model.JobListStub
	Standing Standing
	Gang     bool
	// Waiting is its workload's reason for waiting, if it has one.
	Waiting string `json:",omitempty"`
	// WaitingSince is when it got in line, if it or any of its members waits. Edits do not change it.
	WaitingSince time.Time `json:",omitzero"`
	// NextLaunch is when a periodic job is next due.
	NextLaunch time.Time `json:",omitzero"`
}

// AllocRow is an allocation in a [Survey].
type AllocRow struct {
	ID, Namespace, JobID, TaskGroup string
	Index                           int
	JobVersion                      uint64
	NodeID, NodeName                string
	Standing                        Standing
	Canary                          bool `json:",omitempty"`
	Restarts                        uint64
	CreateTime                      int64
}

// NodeRow is a node in a [Survey].
type NodeRow struct {
	ID, Name                                 string
	Datacenter, NodePool, NodeClass, Version string `json:",omitempty"`
	Standing                                 Standing
	// Labels holds the value of each label that was asked for.
	Labels []string `json:",omitempty"`
	// HealthProblems is set for a node that is [StandingUnhealthy].
	HealthProblems []model.HealthProblem `json:",omitempty"`
	// DeviceUses is by [model.DeviceGroup.DeviceName]. It is set in a survey of one node.
	DeviceUses map[string]Use `json:",omitempty"`
	NodeLoad
}

// NodeSurvey is a survey of nodes, with the load of all those found that are not down.
type NodeSurvey struct {
	Survey[*NodeRow]
	NodeLoad
	DeviceHolders DeviceHolders
}

// EvictionRow is a preemption in a [Survey]. Job is empty if the caller may not list it.
type EvictionRow struct {
	Job model.JobKey
	// Phase is the one that the job's workload is in now.
	Phase model.WorkloadPhase `json:",omitempty"`
	model.Preemption
}
