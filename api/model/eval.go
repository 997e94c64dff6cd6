package model

import "time"

// EvalStatus says how far an evaluation has come.
type EvalStatus string

// The evaluation statuses.
const (
	EvalPending  EvalStatus = "pending"
	EvalBlocked  EvalStatus = "blocked"
	EvalComplete EvalStatus = "complete"
	EvalFailed   EvalStatus = "failed"
	EvalCanceled EvalStatus = "canceled"
)

// Trigger names what caused an evaluation.
type Trigger string

// The triggers.
const (
	TriggerRegister   Trigger = "job-register"
	TriggerDeregister Trigger = "job-deregister"
	TriggerScaling    Trigger = "job-scaling"
	TriggerPeriodic   Trigger = "periodic-job"
	TriggerNodeUpdate Trigger = "node-update"
	TriggerNodeDrain  Trigger = "node-drain"
	TriggerAllocStart Trigger = "alloc-start"
	TriggerAllocStop  Trigger = "alloc-stop"
	TriggerAllocFail  Trigger = "alloc-failure"
	TriggerAllocEnd   Trigger = "alloc-complete"
	TriggerReconnect  Trigger = "reconnect"
	TriggerDeployment Trigger = "deployment-watcher"
	TriggerQueued     Trigger = "queued-allocs"
	TriggerPreemption Trigger = "preemption"
	TriggerWorkload   Trigger = "workload"
	TriggerDependency Trigger = "job-dependency"
)

// Evaluation is a request to bring a job's allocations in line with its spec.
type Evaluation struct {
	ID                string
	Namespace         string
	JobID             string
	Type              JobType
	Priority          int
	TriggeredBy       Trigger
	JobModifyIndex    uint64
	NodeID            string `cbor:",omitempty"`
	DeploymentID      string `cbor:",omitempty"`
	Status            EvalStatus
	StatusDescription string                   `cbor:",omitempty"`
	WaitUntil         time.Time                `cbor:",omitzero"`
	PreviousEval      string                   `cbor:",omitempty"`
	BlockedEval       string                   `cbor:",omitempty"`
	FailedTGAllocs    map[string]*AllocMetrics `cbor:",omitempty"`
	QueuedAllocations map[string]int           `cbor:",omitempty"`
	CreateIndex       uint64
	ModifyIndex       uint64
	CreateTime        int64
	ModifyTime        int64

	SnapshotIndex    Blank[int] `model:"server" cbor:"-"`
	ClassEligibility Blank[any] `model:"server" cbor:"-"`
}

// JobKey returns the key of the evaluation's job.
func (e *Evaluation) JobKey() JobKey { return JobKey{e.Namespace, e.JobID} }

// Open reports whether the scheduler has yet to finish with the evaluation.
func (e *Evaluation) Open() bool { return e.Status == EvalPending || e.Status == EvalBlocked }

// DesiredUpdates counts what a plan does to one group.
type DesiredUpdates struct {
	Ignore, Place, Migrate, Stop, InPlaceUpdate, DestructiveUpdate, Canary, Preemptions int
}

// The scheduling algorithms.
const (
	AlgorithmBinpack = "binpack"
	AlgorithmSpread  = "spread"
)

// SchedulerConfig holds the cluster's scheduling settings.
type SchedulerConfig struct {
	SchedulerAlgorithm            string           `hcl:"scheduler_algorithm,optional"`
	PreemptionConfig              PreemptionConfig `hcl:"preemption_config,block"`
	MemoryOversubscriptionEnabled bool             `hcl:"memory_oversubscription_enabled,optional"`
	RejectJobRegistration         bool             `hcl:"reject_job_registration,optional"`
	PauseEvalBroker               bool             `hcl:"pause_eval_broker,optional"`
	CreateIndex                   uint64           `model:"server"`
	ModifyIndex                   uint64           `model:"server"`
}

// DefaultSchedulerConfig returns the settings of a new cluster.
func DefaultSchedulerConfig() *SchedulerConfig {
	return &SchedulerConfig{
		SchedulerAlgorithm: AlgorithmBinpack,
		PreemptionConfig:   PreemptionConfig{SystemSchedulerEnabled: true},
	}
}

// PreemptionConfig says which types of job may evict work of lower priority.
type PreemptionConfig struct {
	SystemSchedulerEnabled   bool `hcl:"system_scheduler_enabled,optional"`
	SysBatchSchedulerEnabled bool `hcl:"sysbatch_scheduler_enabled,optional"`
	BatchSchedulerEnabled    bool `hcl:"batch_scheduler_enabled,optional"`
	ServiceSchedulerEnabled  bool `hcl:"service_scheduler_enabled,optional"`
}

// Allows reports whether jobs of this type may preempt.
func (p PreemptionConfig) Allows(t JobType) bool {
	switch t {
	case JobSystem:
		return p.SystemSchedulerEnabled
	case JobSysBatch:
		return p.SysBatchSchedulerEnabled
	case JobBatch:
		return p.BatchSchedulerEnabled
	default:
		return p.ServiceSchedulerEnabled
	}
}
