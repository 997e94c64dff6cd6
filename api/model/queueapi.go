package model

import "time"

// QueueResponse says what a write to queue objects did.
type QueueResponse struct {
	Changes  []QueueChange
	Warnings []string
	Index    uint64
}

// CheckActivation is a controller's word on whether it can answer its admission check.
type CheckActivation struct {
	Active  bool
	Message string
}

// CheckAnswer is a controller's verdict on one workload.
type CheckAnswer struct {
	Namespace string
	JobID     string
	// Evictions, if set, must equal the workload's, so that an answer meant for
	// one reservation cannot admit the next.
	Evictions *int
	State     Verdict
	Message   string
	// RequeueAfter delays the return to the line after [VerdictRetry].
	RequeueAfter time.Duration
}

// TaintChange edits the taints that operators have put on a node.
type TaintChange struct {
	// Add replaces any taint that has the same key and effect.
	Add []Taint
	// Remove matches by key, and by effect if one is given.
	Remove []Taint
}
