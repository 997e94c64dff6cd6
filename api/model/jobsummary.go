package model

import "time"

// JobSummary counts a job's allocations and children.
type JobSummary struct {
	JobID     string
	Namespace string
	Summary   map[string]TaskGroupSummary
	Children  JobChildrenSummary
	// StoppedMembers lists, by group, the members that were stopped for good, as in "3,10-20".
	StoppedMembers map[string]string `json:",omitempty"`
	CreateIndex    uint64
	ModifyIndex    uint64
}

// TaskGroupSummary counts one group's allocations by client status.
type TaskGroupSummary struct {
	Queued, Starting, Running, Complete, Failed, Lost, Unknown int
}

// JobChildrenSummary counts launched and dispatched jobs by status.
type JobChildrenSummary struct {
	Pending, Running, Dead int
}

// ScalingEvent records one request to scale a group.
type ScalingEvent struct {
	Count         *int
	PreviousCount int
	Error         bool
	Message       string
	Meta          map[string]any
	EvalID        *string
	Time          int64
	CreateIndex   uint64
}

// FinishedJob is what is remembered of a batch job after garbage collection.
type FinishedJob struct {
	Namespace   string
	ID          string
	ParentID    string
	Owner       string `json:",omitempty" cbor:",omitempty"`
	Queue       string
	Version     uint64
	Result      JobResult
	Reason      string
	SubmittedAt time.Time
	StartedAt   time.Time
	FinishedAt  time.Time
	// RunTime is for how long any member ran. It leaves out the time in line after an
	// eviction, and is zero in records from before it was kept.
	RunTime time.Duration `cbor:",omitempty" json:",omitempty"`
	Groups  []FinishedGroup
	// Number and MemberNumbers are the job's.
	Number        uint64 `json:",omitempty"`
	MemberNumbers int    `json:",omitempty"`
	CreateIndex   uint64
}

// FinishedGroup is one group of a [FinishedJob].
type FinishedGroup struct {
	Name      string
	Count     int
	Succeeded int
	// SucceededIndexes lists those members, as in "0-7,9", if the job as a whole did not succeed.
	SucceededIndexes string `cbor:",omitempty" json:",omitempty"`
	// ExitCodes counts the last exits of tasks by code.
	ExitCodes map[int]int
	// What one member asked for.
	CPU      int
	MemoryMB int
	Devices  map[string]int
}
