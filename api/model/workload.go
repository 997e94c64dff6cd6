package model

import "time"

// WorkloadPhase says where a workload is in its life. One write may take it
// through several phases, and a job that is run again starts over.
//
//	queued -> reserved -> admitted -> evicting -> queued | suspended | finished
type WorkloadPhase string

// The phases.
const (
	// WorkloadQueued holds nothing.
	WorkloadQueued WorkloadPhase = "queued"
	// WorkloadReserved holds quota and nodes, and waits for victims to stop or checks to pass.
	WorkloadReserved WorkloadPhase = "reserved"
	WorkloadAdmitted WorkloadPhase = "admitted"
	// WorkloadEvicting holds its quota until its last member has stopped.
	WorkloadEvicting WorkloadPhase = "evicting"
	// WorkloadSuspended is out of the line until it is resumed.
	WorkloadSuspended WorkloadPhase = "suspended"
	WorkloadFinished  WorkloadPhase = "finished"
)

// WorkloadReason names the cause of a workload's latest change.
type WorkloadReason string

// The reasons.
const (
	ReasonSubmitted WorkloadReason = "Submitted"
	ReasonReserved  WorkloadReason = "QuotaReserved"
	ReasonAdmitted  WorkloadReason = "Admitted"
	ReasonResized   WorkloadReason = "Resized"
	ReasonResumed   WorkloadReason = "Resumed"
	ReasonFinished  WorkloadReason = "Finished"

	// A workload was evicted for another.
	ReasonPreemptedInQueue     WorkloadReason = "InClusterQueue"
	ReasonReclaimed            WorkloadReason = "InCohortReclamation"
	ReasonReclaimedForBorrower WorkloadReason = "InCohortReclaimWhileBorrowing"
	// ReasonPreempted is for a gang without a queue, evicted by a job of higher priority.
	ReasonPreempted   WorkloadReason = "Preempted"
	ReasonFairSharing WorkloadReason = "InCohortFairSharing"

	// It was evicted for another cause.
	ReasonQueueStopped      WorkloadReason = "ClusterQueueStopped"
	ReasonLocalQueueStopped WorkloadReason = "LocalQueueStopped"
	ReasonCheckRetry        WorkloadReason = "AdmissionCheck"
	ReasonNotReady          WorkloadReason = "ReadinessTimeout"
	ReasonNodeFailures      WorkloadReason = "NodeFailures"
	ReasonJobChanged        WorkloadReason = "JobChanged"
	ReasonJobStopped        WorkloadReason = "JobStopped"
	ReasonTimeLimit         WorkloadReason = "TimeLimit"
	ReasonRemoteEnded       WorkloadReason = "RemoteRunEnded"

	// It was suspended.
	ReasonSuspended     WorkloadReason = "Suspended"
	ReasonCheckRejected WorkloadReason = "AdmissionCheckRejected"
	ReasonRequeueLimit  WorkloadReason = "RequeuingLimitExceeded"
	ReasonOutOfTime     WorkloadReason = "MaximumExecutionTimeExceeded"
)

// Workload is the record of a job that is admitted whole: one that has a queue,
// or is a gang, or both.
type Workload struct {
	Namespace string
	JobID     string
	// Owner is its job's.
	Owner string `cbor:",omitempty" json:",omitempty"`
	// CountedIn names the queue against whose max_waiting_jobs it counts while it holds nothing.
	CountedIn string `cbor:",omitempty" json:"-"`
	// LocalQueue is empty for a gang that has no queue.
	LocalQueue string `cbor:",omitempty"`
	// Priority is the value of PriorityClass, or the job's own priority without one.
	PriorityClass string `cbor:",omitempty"`
	Priority      int
	// Groups is what the job asks for now. Where that is more than an admitted
	// workload holds, it waits in line for the difference.
	Groups []WorkloadGroup
	// QueuedAt orders workloads of one priority. CreateIndex breaks ties.
	QueuedAt time.Time
	// TurnAt is when an array last went to the back of its queue to let other jobs
	// have a turn. If set, it orders the workload in place of QueuedAt.
	TurnAt time.Time `cbor:",omitzero" json:",omitzero"`
	// Turns counts the times that an array has given back quota that no member used.
	Turns int `cbor:",omitempty" json:",omitempty"`
	// KeptNodes has the IDs of the nodes on which a pending workload will fit once the
	// unqueued batch jobs of lower priority there have ended. No more of those start on them.
	KeptNodes []string `cbor:",omitempty" json:",omitempty"`

	Phase WorkloadPhase
	// Reason and Message describe the latest change only.
	Reason    WorkloadReason
	Message   string `cbor:",omitempty"`
	ChangedAt time.Time
	// Waiting says why the workload was not admitted when its job was last evaluated.
	Waiting string `cbor:",omitempty"`
	// Suspend is why the workload is to be suspended. It is empty for an active one.
	Suspend WorkloadReason `cbor:",omitempty"`
	// Admission is set while the workload is reserved, admitted or evicting.
	Admission *Admission `cbor:",omitempty"`
	// PreemptedBy is the job for which it was last evicted.
	PreemptedBy *JobKey `cbor:",omitempty"`
	// Preemptions has the latest [MaxPreemptions] times that it made room for another job, oldest first.
	Preemptions []Preemption    `cbor:",omitempty" json:",omitempty"`
	Checks      []WorkloadCheck `cbor:",omitempty"`
	// Guard names jobs of other namespaces, so the API leaves it out.
	Guard *PreemptionGuard `cbor:",omitempty" json:"-"`

	// Evictions counts the times that it gave up its quota, for whatever cause.
	Evictions int `cbor:",omitempty"`
	// Requeues counts readiness timeouts. The workload stays out of line until RequeueAt.
	Requeues  int       `cbor:",omitempty"`
	RequeueAt time.Time `cbor:",omitzero"`
	// RunTime is the time spent admitted, before the present admission.
	RunTime time.Duration `cbor:",omitempty"`

	Gang *GangStatus `cbor:",omitempty"`
	// Remote is the latest attempt to run the job in another region, and Guest is
	// set in that region.
	Remote *RemoteRun `cbor:",omitempty" json:",omitempty"`
	Guest  *Guest     `cbor:",omitempty" json:",omitempty"`

	CreateIndex uint64
	ModifyIndex uint64
}

// Key returns the key of the workload's job.
func (w *Workload) Key() JobKey { return JobKey{w.Namespace, w.JobID} }

// LocalQueueKey returns the key of the workload's local queue.
func (w *Workload) LocalQueueKey() LocalQueueKey { return LocalQueueKey{w.Namespace, w.LocalQueue} }

// WaitingSince returns the time that orders the workload among those of its priority.
func (w *Workload) WaitingSince() time.Time {
	if w.TurnAt.After(w.QueuedAt) {
		return w.TurnAt
	}
	return w.QueuedAt
}

// TotalRunTime returns the time spent admitted, the present admission included.
func (w *Workload) TotalRunTime(now time.Time) time.Duration {
	if w.Phase != WorkloadAdmitted {
		return w.RunTime
	}
	return w.RunTime + now.Sub(w.Admission.AdmittedAt)
}

// MaxPreemptions bounds a workload, which is written whole at every change.
const MaxPreemptions = 10

// Preemption records that a workload in Queue was evicted for a job in ByQueue.
type Preemption struct {
	Time           time.Time
	Reason         WorkloadReason
	By             JobKey
	Queue, ByQueue string
	// Members is how many of an array's went. It is zero if the whole workload did.
	Members int `cbor:",omitempty" json:",omitempty"`
}

// PreemptionGuard keeps jobs from evicting each other in a loop. A workload and
// the jobs that have evicted it leave each other alone while the epoch lasts.
type PreemptionGuard struct {
	// Epoch is a hash of the queues and of the unfinished workloads of the cohort
	// tree. It changes when a job there is submitted, ends or changes its priority.
	Epoch     uint64
	EvictedBy []JobKey
}

// WorkloadGroup is a number of like members. Kueue calls it a pod set.
type WorkloadGroup struct {
	Name  string
	Count int
	// MinCount is the fewest members that will do, or zero if only Count will.
	MinCount int `cbor:",omitempty"`
	// Array says that the members are independent, and are admitted and evicted one by one.
	Array bool `cbor:",omitempty" json:",omitempty"`
	// Requests is what one member is charged, by resource.
	Requests map[string]int64
}

// Admission is what a workload holds.
type Admission struct {
	// Queue is empty for a gang that has no queue.
	Queue  string `cbor:",omitempty"`
	Groups []AdmittedGroup
	// SpecIndex is the JobModifyIndex of the latest version that the admission covers.
	SpecIndex uint64
	// Awaits lists the evicted workloads whose quota this one needs.
	Awaits     []JobKey `cbor:",omitempty"`
	ReservedAt time.Time
	AdmittedAt time.Time `cbor:",omitzero"`
	// OverBudget says that a budget was spent when it was given. It is then the first to be evicted.
	OverBudget bool `cbor:",omitempty" json:",omitempty"`
	// Seen is the Raft index that the reservation was decided on. Its allocations are newer.
	Seen uint64
	// WasReady says that all members have run at once. UnreadySince is zero while they do.
	WasReady     bool      `cbor:",omitempty"`
	UnreadySince time.Time `cbor:",omitzero"`
	// ReleaseAt is when the quota of evicted members goes even if they have yet to stop.
	ReleaseAt time.Time `cbor:",omitzero"`
	// LastStart is when a member of an array that has a max_run_duration was last placed.
	LastStart time.Time `cbor:",omitzero" json:",omitzero"`
}

// Group returns what the group of that name holds, or nil.
func (a *Admission) Group(name string) *AdmittedGroup {
	for i := range a.Groups {
		if a.Groups[i].Name == name {
			return &a.Groups[i]
		}
	}
	return nil
}

// Uses reports whether any group was given the flavor.
func (a *Admission) Uses(flavor string) bool {
	for _, g := range a.Groups {
		for _, given := range g.Flavors {
			if given == flavor {
				return true
			}
		}
	}
	return false
}

// AdmittedGroup is what one group holds.
type AdmittedGroup struct {
	Name string
	// Count members are charged Requests each.
	Count    int
	Requests map[string]int64
	// Limit is the size at which the group runs, if it was admitted short of its count.
	Limit int `cbor:",omitempty"`
	// Floor is set for an array only. It can lose members until this many are left.
	Floor int `cbor:",omitempty" json:",omitempty"`
	// Evicting counts an array's evicted members that have yet to stop. They are not in Count.
	Evicting int `cbor:",omitempty" json:",omitempty"`
	// Flavors gives the flavor of each resource, under the name that the queue lists.
	Flavors map[string]string `cbor:",omitempty"`
}

// Verdict is a controller's answer for one workload.
type Verdict string

// The verdicts.
const (
	VerdictPending Verdict = "pending"
	VerdictReady   Verdict = "ready"
	// VerdictRetry evicts the workload and requeues it.
	VerdictRetry Verdict = "retry"
	// VerdictRejected suspends it.
	VerdictRejected Verdict = "rejected"
)

// WorkloadCheck is the state of one admission check for one workload.
type WorkloadCheck struct {
	Name    string
	State   Verdict
	Message string `cbor:",omitempty"`
	// RequeueAfter delays the return to the line after a retry.
	RequeueAfter time.Duration `cbor:",omitempty"`
	Retries      int           `cbor:",omitempty" model:"server"`
	ChangedAt    time.Time     `model:"server"`
}
