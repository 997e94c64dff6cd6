package model

import "time"

// Why explains what a job is waiting for.
type Why struct {
	Namespace string
	JobID     string
	Waiting   bool
	// Reason is one sentence, and Details adds to it.
	Reason  string
	Details []string
	// Position is the job's place among InLine jobs that wait for the same, from 1.
	Position int
	InLine   int
	// ExpectedStart is the latest start of the first job of a backfill queue, if that can be told.
	ExpectedStart time.Time `json:",omitzero"`
	// RoomBy is the same for the first job of any queue. Only a backfill queue keeps that room for it.
	RoomBy time.Time `json:",omitzero"`
	Groups []GroupWhy
}

// GroupWhy explains why members of one group have no node.
type GroupWhy struct {
	Name    string
	Waiting int
	// Nodes says which rule removed how many nodes.
	Nodes *AllocMetrics
	// Shortfalls says what is missing on the node that comes closest.
	ClosestNode string
	Shortfalls  []Shortfall
	// TooLarge says that no node could take a member even if nothing ran on it.
	TooLarge bool `json:",omitempty"`
	// Holders are the jobs that use most of the nodes that would suit, and are large enough.
	Holders []Holder
}

// Shortfall is the gap between what one member needs and what is free.
type Shortfall struct {
	Resource   string
	Need, Free int
}

// Holder is a job that occupies room which another waits for.
type Holder struct {
	Namespace   string
	JobID       string
	Priority    int
	Allocations int
	CPU         int
	MemoryMB    int
	Devices     int
}

// Start returns when the job can be expected to have started, or zero if time limits do not tell.
func (w *Why) Start() time.Time {
	if w.ExpectedStart.IsZero() {
		return w.RoomBy
	}
	return w.ExpectedStart
}
