package model

import (
	"cmp"
	"time"
)

// Names that apply when a job or an agent gives none.
const (
	DefaultRegion    = "global"
	DefaultNamespace = "default"
	DefaultPriority  = 50
)

// JobType selects the scheduler of a job.
type JobType string

// The job types.
const (
	JobService  JobType = "service"
	JobBatch    JobType = "batch"
	JobSystem   JobType = "system"
	JobSysBatch JobType = "sysbatch"
)

// RunsOnce reports whether a task that succeeds is finished for good.
func (t JobType) RunsOnce() bool { return t == JobBatch || t == JobSysBatch }

// PerNode reports whether the job runs on every node that suits it.
func (t JobType) PerNode() bool { return t == JobSystem || t == JobSysBatch }

// JobStatus says whether a job has work waiting or running.
type JobStatus string

// The job statuses.
const (
	JobPending JobStatus = "pending"
	JobRunning JobStatus = "running"
	JobDead    JobStatus = "dead"
)

// JobResult says how a dead job ended. It is empty until then.
type JobResult string

// The job results.
const (
	JobSucceeded JobResult = "succeeded"
	JobFailed    JobResult = "failed"
	JobStopped   JobResult = "stopped"
)

// JobKey identifies a job within a region.
type JobKey struct {
	Namespace string
	ID        string
}

// String returns the key as people write it.
func (k JobKey) String() string { return k.Namespace + "/" + k.ID }

// Compare orders keys by namespace, then by ID.
func (k JobKey) Compare(other JobKey) int {
	return cmp.Or(cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.ID, other.ID))
}

// Job is one version of what a user asked to run.
type Job struct {
	ID               string               `hcl:"id,optional"`
	Name             string               `hcl:"name,optional" model:"inplace"`
	Region           string               `hcl:"region,optional"`
	Namespace        string               `hcl:"namespace,optional"`
	Type             JobType              `hcl:"type,optional"`
	Priority         int                  `hcl:"priority,optional" model:"inplace"`
	AllAtOnce        bool                 `hcl:"all_at_once,optional" model:"inplace"`
	Datacenters      []string             `hcl:"datacenters,optional" model:"inplace"`
	NodePool         string               `hcl:"node_pool,optional" model:"inplace"`
	Constraints      []*Constraint        `hcl:"constraint,block" model:"inplace"`
	Affinities       []*Affinity          `hcl:"affinity,block"`
	Spreads          []*Spread            `hcl:"spread,block"`
	Tolerations      []*Toleration        `hcl:"toleration,block" model:"inplace"`
	TaskGroups       []*TaskGroup         `hcl:"group,block"`
	Update           *UpdateStrategy      `hcl:"update,block" model:"inplace"`
	Reschedule       *ReschedulePolicy    `hcl:"reschedule,block" model:"inplace"`
	Migrate          *MigrateStrategy     `hcl:"migrate,block" model:"inplace"`
	Periodic         *PeriodicConfig      `hcl:"periodic,block" model:"inplace"`
	ParameterizedJob *ParameterizedConfig `hcl:"parameterized,block" model:"inplace"`
	Multiregion      *Multiregion         `hcl:"multiregion,block" model:"unsupported"`
	Meta             map[string]string    `hcl:"meta,block"`
	UI               *JobUI               `hcl:"ui,block" model:"inplace" cbor:",omitempty"`
	ConsulToken      string               `hcl:"consul_token,optional" model:"secret,transient"`
	VaultToken       string               `hcl:"vault_token,optional" model:"secret,transient"`

	// Queue names the local queue that admits the job whole, under quota.
	Queue         string        `hcl:"queue,optional" model:"inplace"`
	PriorityClass string        `hcl:"priority_class,optional" model:"inplace"`
	After         []*Dependency `hcl:"after,block" model:"inplace"`
	Gang          *Gang         `hcl:"gang,block"`
	// MaxExecutionTime suspends a queued job once it has been admitted for this long in all.
	MaxExecutionTime time.Duration `hcl:"max_execution_time,optional" model:"inplace"`
	// OnRegionLost applies to a job that its queue has sent to another region.
	OnRegionLost RegionLoss `hcl:"on_region_lost,optional" model:"inplace"`

	// Hold keeps a batch job from starting until a version without it, and StartAt until a time in
	// RFC 3339's form. Singleton has it wait for its owner's earlier singleton jobs of the same name.
	Hold      bool   `hcl:"hold,optional" model:"inplace" json:",omitempty"`
	StartAt   string `hcl:"start_at,optional" model:"inplace" json:",omitempty"`
	Singleton bool   `hcl:"singleton,optional" model:"inplace" json:",omitempty"`

	// Exclusive gives each member a node to itself, but for system and sysbatch jobs.
	Exclusive bool `hcl:"exclusive,optional" json:",omitempty"`

	Notify []*Notify `hcl:"notify,block" model:"inplace" json:",omitempty"`
	// SecretEnv holds variables for every task, which only the job's nodes can read back. A job
	// that has them runs as its owner.
	SecretEnv map[string]string `model:"secret,transient" json:",omitempty"`
	// SecretEnvID stands for them in the stored job. A new version that repeats it keeps them.
	SecretEnvID string     `json:",omitempty"`
	SealedEnv   *SealedEnv `model:"server,secret" json:"-" cbor:"SealedEnv,omitempty"`

	Stop bool `model:"inplace"`

	// Number is given once, and to no other job of the region. It is zero for a job that is older than
	// numbers. The MemberNumbers numbers after it belong to the members of an array, in order.
	Number        uint64 `model:"server" json:",omitempty"`
	MemberNumbers int    `model:"server" json:",omitempty"`

	// Owner is the user who first submitted the job, and OwnerAccount their Unix account.
	// Later versions and children keep both. Either is empty if the caller had none.
	Owner        string `model:"server" json:",omitempty" cbor:",omitempty"`
	OwnerAccount string `model:"server" json:",omitempty" cbor:",omitempty"`
	RunsAs       RunsAs `model:"server" json:",omitempty" cbor:",omitempty"`
	// SparesOtherNamespaces means that the job's priority evicts only work of its own namespace, since
	// its submitter may not evict others. A queue's rules apply all the same.
	SparesOtherNamespaces bool `model:"server" json:",omitempty" cbor:",omitempty"`
	// SubmittedBy is the user who made this version, if Submitter stands for one.
	SubmittedBy string `model:"server" json:",omitempty" cbor:",omitempty"`
	// Sponsor is the Submitter of the tasks, in a version that only stopped or scaled them.
	Sponsor string `model:"server" json:",omitempty" cbor:",omitempty"`

	ParentID                 string    `model:"server"`
	Dispatched               bool      `model:"server"`
	DispatchIdempotencyToken string    `model:"server"`
	Payload                  []byte    `model:"server"`
	Submitter                string    `model:"server"` // accessor of whoever made this version
	Origin                   string    `model:"server"` // the region that sent the job here
	Status                   JobStatus `model:"server"`
	StatusDescription        string    `model:"server"`
	Result                   JobResult `model:"server"`
	Stable                   bool      `model:"server"`
	Version                  uint64    `model:"server"`
	SubmitTime               int64     `model:"server"`
	CreateIndex              uint64    `model:"server"`
	ModifyIndex              uint64    `model:"server"`
	// JobModifyIndex is the Raft index that wrote this version. Unlike Version
	// it is never reused, even after a purge, so allocations name a spec by it.
	JobModifyIndex uint64 `model:"server"`
	// VersionTag is stored beside the version, since it can change.
	VersionTag *JobVersionTag `model:"server" cbor:"-"`

	// Only Nomad Enterprise sets these two.
	ConsulNamespace, VaultNamespace string        `model:"unsupported" cbor:",omitempty"`
	NomadTokenID                    Blank[string] `model:"server" cbor:"-"`
}

// Key returns the job's namespace and ID.
func (j *Job) Key() JobKey { return JobKey{j.Namespace, j.ID} }

// Group returns the task group of that name, or nil.
func (j *Job) Group(name string) *TaskGroup {
	for _, g := range j.TaskGroups {
		if g.Name == name {
			return g
		}
	}
	return nil
}

// StartTime returns StartAt of a valid job, or zero if it has none.
func (j *Job) StartTime() time.Time {
	if j.StartAt == "" {
		return time.Time{}
	}
	at, _ := time.Parse(time.RFC3339, j.StartAt)
	return at
}

// IsParameterized reports whether the job waits to be dispatched.
func (j *Job) IsParameterized() bool { return j.ParameterizedJob != nil && !j.Dispatched }

// IsParent reports whether the job only launches children and never runs itself.
func (j *Job) IsParent() bool { return j.Periodic != nil || j.IsParameterized() }

// SealedEnv is a job's secret variables, encrypted with a root key.
type SealedEnv struct {
	KeyID      string
	Ciphertext []byte
}

// PeriodicConfig launches a child job on a schedule.
type PeriodicConfig struct {
	Enabled         *bool    `hcl:"enabled,optional"`
	Spec            string   `hcl:"cron,optional"`
	Specs           []string `hcl:"crons,optional"`
	SpecType        string
	ProhibitOverlap bool   `hcl:"prohibit_overlap,optional"`
	TimeZone        string `hcl:"time_zone,optional"`
}

// ParameterizedConfig says what a dispatch may and must bring.
type ParameterizedConfig struct {
	Payload      string   `hcl:"payload,optional"`
	MetaRequired []string `hcl:"meta_required,optional"`
	MetaOptional []string `hcl:"meta_optional,optional"`
}

// Condition is the outcome that a job awaits of another.
type Condition string

// The conditions of a dependency.
const (
	AfterSuccess Condition = "success"
	AfterFailure Condition = "failure"
	AfterEnd     Condition = "end"
)

// Dependency keeps a job waiting for another job of its namespace.
type Dependency struct {
	JobID     string    `hcl:",label"`
	Condition Condition `hcl:"condition,optional"`
}

// JobUI is what is shown about a job beside its status.
type JobUI struct {
	Description string     `hcl:"description,optional"`
	Links       []*JobLink `hcl:"link,block"`
}

// JobLink leads to a page about a job, such as its dashboard.
type JobLink struct {
	Label string `hcl:"label,optional"`
	URL   string `hcl:"url,optional"`
}

// JobVersionTag names a version of a job, which is then kept.
type JobVersionTag struct {
	Name        string
	Description string
	TaggedTime  int64
}

// JobSubmission is the text that a version of a job was made from.
type JobSubmission struct {
	// A reply says which version the text is of. A request may repeat that, and its own job decides.
	Namespace, JobID, Version, JobModifyIndex Blank[any] `json:",omitzero" cbor:"-"`

	Source        string
	Format        string
	VariableFlags map[string]string
	Variables     string
	// Withheld names the sensitive variables that were given a value, which is not kept.
	Withheld []string `cbor:",omitempty" json:",omitempty"`
}
