package model

import (
	"slices"
	"time"
)

// Gang places a job whole and supervises it as one.
type Gang struct {
	// Helpers names the groups that serve the others. They have no rank, and are
	// stopped when the others have succeeded.
	Helpers []string `hcl:"helpers,optional"`
	// LeaderPort is the label of the port at which the member of rank 0 listens.
	LeaderPort    string       `hcl:"leader_port,optional"`
	OnNodeFailure GangRecovery `hcl:"on_node_failure,optional" model:"inplace"`

	// WarmupGrace is how long members have to be running once they are started.
	WarmupGrace *time.Duration `hcl:"warmup_grace,optional" model:"inplace"`
	// FailureGrace is how long the others run on after a member has failed. It
	// lets a dying node be seen as the cause.
	FailureGrace *time.Duration `hcl:"failure_grace,optional" model:"inplace"`
	// RetryPause is the least time from a failure to the next run.
	RetryPause         *time.Duration `hcl:"retry_pause,optional" model:"inplace"`
	RetryLimit         *int           `hcl:"retry_limit,optional" model:"inplace"`
	TerminalExitCodes  []int          `hcl:"terminal_exit_codes,optional" model:"inplace"`
	RetryableExitCodes []int          `hcl:"retryable_exit_codes,optional" model:"inplace"`
	// ForceStopAfter is how long members may take to stop before they are killed.
	ForceStopAfter *time.Duration `hcl:"force_stop_after,optional" model:"inplace"`
	// HoldOnFailure keeps a failed gang's members and quota for inspection.
	HoldOnFailure time.Duration `hcl:"hold_on_failure,optional" model:"inplace"`
	// SuccessTTL is how long a gang that succeeded is kept before it is collected.
	SuccessTTL *time.Duration `hcl:"success_ttl,optional" model:"inplace"`
}

// GangRecovery says what a gang does when it loses a node or a device.
type GangRecovery string

// The ways to recover.
const (
	// GangReset stops every member and starts a new run.
	GangReset GangRecovery = "reset"
	// GangReplace moves the members concerned while the others keep running.
	GangReplace GangRecovery = "replace"
)

// IsHelper reports whether the group of that name is a helper.
func (g *Gang) IsHelper(group string) bool { return slices.Contains(g.Helpers, group) }

// Terminal reports whether a main task that exits with this code must not be tried again.
func (g *Gang) Terminal(exitCode int) bool {
	return exitCode != 0 && (slices.Contains(g.TerminalExitCodes, exitCode) ||
		len(g.RetryableExitCodes) > 0 && !slices.Contains(g.RetryableExitCodes, exitCode))
}

// LeaderGroup returns the group of a gang that holds rank 0: the first that has
// members and is no helper. It is nil if there is none.
func (j *Job) LeaderGroup() *TaskGroup {
	for _, g := range j.TaskGroups {
		if !j.Gang.IsHelper(g.Name) && (g.Count == nil || *g.Count > 0) {
			return g
		}
	}
	return nil
}

// HostLevel is the topology level whose domains are single nodes.
const HostLevel = "host"

// TopologyRequest asks for a group's members to be close together. At most one
// of Required, Preferred and Unconstrained is set.
type TopologyRequest struct {
	// Required keeps all members in one domain of this level.
	Required string `hcl:"required,optional"`
	// Preferred tries this level, then each wider one, then several domains.
	Preferred string `hcl:"preferred,optional"`
	// Unconstrained uses up the smallest gaps, wherever they are.
	Unconstrained bool `hcl:"unconstrained,optional"`
	// Slices divide the members, widest first; each divides the one before.
	Slices []*TopologySlice `hcl:"slice,block"`
	// Leader names a group of one member that is placed together with this group.
	Leader string `hcl:"leader,optional"`
}

// TopologySlice keeps each run of Size ranks inside one domain of Level.
type TopologySlice struct {
	Level string `hcl:"level,optional"`
	Size  int    `hcl:"size,optional"`
}

// Levels returns the levels that the request names, widest first.
func (r *TopologyRequest) Levels() []string {
	if r == nil {
		return nil
	}
	levels := []string{r.Required, r.Preferred}
	for _, s := range r.Slices {
		levels = append(levels, s.Level)
	}
	return slices.Compact(slices.DeleteFunc(levels, func(l string) bool { return l == "" }))
}

// GangPhase is where a gang stands in its life.
type GangPhase string

// The phases of a gang.
const (
	// GangWaiting has no members: it is not admitted.
	GangWaiting GangPhase = "waiting"
	// GangStarting has room for every member, and not all of them run yet.
	GangStarting GangPhase = "starting"
	GangRunning  GangPhase = "running"
	// GangUnhealthy has a failed member, and waits out the failure grace.
	GangUnhealthy GangPhase = "unhealthy"
	// GangResetting stops one run and keeps its quota and nodes for the next.
	GangResetting GangPhase = "resetting"
	// GangStopping has lost its admission, and waits for its members to stop.
	GangStopping GangPhase = "stopping"
	// GangHeld has failed, and is left as it is for inspection.
	GangHeld      GangPhase = "held"
	GangSucceeded GangPhase = "succeeded"
	GangFailed    GangPhase = "failed"
	// GangStopped had its job stopped, or scaled to nothing.
	GangStopped GangPhase = "stopped"
)

var nextGangPhases = map[GangPhase][]GangPhase{
	GangWaiting:   {GangStarting, GangSucceeded}, // a node returns with the last run's results
	GangStarting:  {GangRunning, GangUnhealthy, GangResetting, GangStopping, GangHeld, GangSucceeded, GangFailed},
	GangRunning:   {GangStarting, GangUnhealthy, GangResetting, GangStopping, GangSucceeded, GangFailed},
	GangUnhealthy: {GangStarting, GangResetting, GangStopping, GangHeld, GangSucceeded, GangFailed},
	GangResetting: {GangStarting, GangStopping, GangSucceeded},
	GangStopping:  {GangWaiting, GangSucceeded},
	GangHeld:      {GangFailed, GangSucceeded},
	GangSucceeded: {GangWaiting}, // the job is run again
	GangFailed:    {GangWaiting, GangSucceeded},
	GangStopped:   {GangWaiting},
}

// CanBecome reports whether a gang may go from this phase straight to the next.
func (p GangPhase) CanBecome(next GangPhase) bool {
	return p == next || next == GangStopped && !p.Final() || slices.Contains(nextGangPhases[p], next)
}

// Final reports whether the gang will not run again.
func (p GangPhase) Final() bool { return p == GangSucceeded || p == GangFailed || p == GangStopped }

// GangStatus is all that recovery knows of a gang, so a new leader carries on
// where the last one stopped.
type GangStatus struct {
	Phase GangPhase
	// Run counts the starts, from 1. Retries counts those that a failure was charged for.
	Run     int
	Retries int
	// Deadline is when the phase's period ends: the warm-up, the failure grace,
	// the retry pause, the hold, or the time to live. It is zero if none runs.
	Deadline time.Time `json:",omitzero"`
	// StartedAt is when this run was released to its nodes.
	StartedAt time.Time `json:",omitzero"`
	// FailedAt is when this run's first failed member was seen.
	FailedAt time.Time `json:",omitzero"`
	// ReplacedAt is when members of this run were last replaced.
	ReplacedAt time.Time `json:",omitzero"`
	// ForceAt is when members that are still stopping are killed.
	ForceAt time.Time `json:",omitzero"`
	Roster  *Roster   `json:",omitempty"`
	// Failure says why a gang is held or has failed.
	Failure string `json:",omitempty"`
	// TimedOut says that it has failed by running out of time.
	TimedOut bool `json:",omitempty"`
	// Events holds the latest transitions, oldest first.
	Events []GangEvent
}

// GangEvent is one step in a gang's life.
type GangEvent struct {
	Time    time.Time
	Phase   GangPhase
	Run     int
	Message string
}

// GangMember is an allocation's place in its gang.
type GangMember struct {
	Run int
	// Roster is stored once, in the gang's status. It is joined to the
	// allocation only on the node that runs it.
	Roster *Roster `json:",omitempty"`
}

// Roster says where the members of a run are. Ranks count through the groups
// that are no helpers, in the job's order, and through each group by index.
type Roster struct {
	Groups     []RosterGroup
	LeaderPort int
	// StartTime is when the run began, in Unix nanoseconds. Time limits count from then.
	StartTime int64 `json:",omitempty"`
}

// RosterGroup lists the address of each member of a group, by index.
type RosterGroup struct {
	Name      string
	Helper    bool
	Addresses []string
	// Nodes has the names of the members' nodes.
	Nodes []string `json:",omitempty"`
}

// Hosts returns the address of each rank. Its length is the world size.
func (r *Roster) Hosts() []string {
	var hosts []string
	for _, g := range r.Groups {
		if !g.Helper {
			hosts = append(hosts, g.Addresses...)
		}
	}
	return hosts
}

// Rank returns the rank of a group's member. A helper has none.
func (r *Roster) Rank(group string, index int) (rank int, ranked bool) {
	for _, g := range r.Groups {
		if g.Name == group {
			return rank + index, !g.Helper
		}
		if !g.Helper {
			rank += len(g.Addresses)
		}
	}
	return 0, false
}
