package model

import "time"

// JobProgress says where a job and each of its members stand. It is what a batch system's
// listings need, in one reply, and is also given for a job that has been collected.
type JobProgress struct {
	Namespace, ID, Name string
	Number              uint64
	MemberNumbers       int `json:",omitempty"`
	Type                JobType
	Singleton           bool `json:",omitempty"`
	Exclusive           bool `json:",omitempty"`
	Owner, OwnerAccount string
	// Queue is the one that the job's local queue leads to.
	Queue         string
	PriorityClass string `json:",omitempty"`
	Priority      int
	Meta          map[string]string `json:",omitempty"`

	SubmittedAt time.Time
	FinishedAt  time.Time `json:",omitzero"`
	Result      JobResult `json:",omitempty"`
	Stop        bool      `json:",omitempty"`
	// Held covers a suspended workload too. StartAt is set until that time has come.
	Held    bool      `json:",omitempty"`
	StartAt time.Time `json:",omitzero"`
	// Awaiting has the numbers of the jobs that it still waits for, by condition.
	Awaiting map[Condition][]uint64 `json:",omitempty"`

	// Members counts those of all groups. The rest describes the first group.
	Members int
	// Indexes is set for an array, and Stopped lists its members that were stopped for good.
	Indexes     string        `json:",omitempty"`
	Stopped     string        `json:",omitempty"`
	Parallelism int           `json:",omitempty"`
	TimeLimit   time.Duration `json:",omitempty"`
	MemoryMB    int
	Devices     map[string]int `json:",omitempty"`

	// Runs has the latest allocation of each member that has had one, by group and index.
	Runs []MemberRun `json:",omitempty"`
	// LeftOut has, by group, the members that are not to run, if there are any.
	LeftOut map[string]MembersLeftOut `json:",omitempty"`
}

// MembersLeftOut lists members of one group, as in "0-7,9".
type MembersLeftOut struct {
	// Stopped were stopped for good.
	Stopped string `json:",omitempty"`
	// Succeeded did so in another region, or in the run before a rerun of the failed members.
	Succeeded string `json:",omitempty"`
}

// MemberRun is the latest allocation of one member.
type MemberRun struct {
	AllocID  string
	Group    string
	Index    int
	NodeName string
	// Start is zero until its tasks have started.
	Start, End time.Time `json:",omitzero"`
	Outcome    RunOutcome
	Stopping   bool `json:",omitempty"`
	Cores      float64
	// ExitCode and Signal are those of the task that failed, if one did.
	ExitCode     int  `json:",omitempty"`
	Signal       int  `json:",omitempty"`
	OutOfMemory  bool `json:",omitempty"`
	Predecessors int  `json:",omitempty"`
	// Steps are listed only on request.
	Steps []*Step `json:",omitempty"`
}

// NodeOccupancy says what a node offers to jobs, and how much of that is taken.
type NodeOccupancy struct {
	ID, Name    string
	Status      NodeStatus
	Closed      bool              // ineligible or draining
	Description string            `json:",omitempty"`
	Meta        map[string]string `json:",omitempty"`
	// Exclusive says that one job has the node to itself.
	Exclusive bool `json:",omitempty"`
	// Queues are those that have a flavor which suits it.
	Queues []string `json:",omitempty"`
	// TotalMHz includes what the node keeps for itself.
	TotalMHz, CoreMHz int
	// System is the part of Used that system jobs hold.
	Offered, Used, System Amounts
}

// Amounts are quantities of a node's resources. Devices counts by "vendor/type/model".
type Amounts struct {
	CPU      int // MHz
	MemoryMB int
	Devices  map[string]int `json:",omitempty"`
}
