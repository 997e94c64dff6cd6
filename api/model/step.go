package model

import (
	"slices"
	"time"
)

// The limits of an allocation's steps.
const (
	// MaxRunningSteps is how many may run at once.
	MaxRunningSteps = 1024
	// KeptSteps is how many of those that have ended are remembered.
	KeptSteps = 256
	// MaxStepName is in bytes.
	MaxStepName = 256
)

// Step is a command that runs inside the tasks of a job, on one or more of its members. It is
// recorded on one allocation, which for a gang is that of the first member.
type Step struct {
	// Number counts the allocation's steps from 0.
	Number int
	Name   string
	// Nodes names those of the members that it runs on.
	Nodes []string
	// Processes counts them over all members, and CPUs how many of the job's they are meant to use.
	Processes int
	CPUs      int `json:",omitempty"`
	// Claims are dropped when the step ends.
	Claims map[string]StepClaim `json:",omitempty"`

	Start time.Time
	End   time.Time `json:",omitzero"`
	// Outcome is running, succeeded, failed, stopped, timed-out, or lost if whoever ran it went away.
	Outcome RunOutcome
	// ExitCode is the highest among its processes.
	ExitCode int `json:",omitempty"`
}

// StepRequest starts a step.
type StepRequest struct {
	Name string
	// AllocIDs are the members that it will run on.
	AllocIDs  []string
	Processes int
	CPUs      int `json:",omitempty"`
	// Claims, by allocation ID, are what the step will not share with other steps that claim. It is refused
	// as a conflict if another holds one of the devices, or they would hold more than MemberCPUs of a member.
	Claims     map[string]StepClaim `json:",omitempty"`
	MemberCPUs int                  `json:",omitempty"`
}

// StepClaim is a part of what one member holds. It is an agreement among steps, which no node enforces.
type StepClaim struct {
	CPUs int
	// Devices are places in the list of the member's devices.
	Devices []int `json:",omitempty"`
}

// MaxClaimedDevices is for one member.
const MaxClaimedDevices = 256

// Claimed adds up, by allocation ID, the claims of the steps that run.
func Claimed(steps []*Step) map[string]StepClaim {
	sums := map[string]StepClaim{}
	for _, step := range steps {
		if step.Outcome != RunRunning {
			continue
		}
		for id, claim := range step.Claims {
			sums[id] = StepClaim{CPUs: sums[id].CPUs + claim.CPUs, Devices: append(sums[id].Devices, claim.Devices...)}
		}
	}
	return sums
}

// StepEnd ends a step. The outcome "stopped" has whoever runs the step kill its processes.
type StepEnd struct {
	Outcome  RunOutcome
	ExitCode int `json:",omitempty"`
}

// Step returns the step of that number, or nil. See [Allocation.Settled].
func (a *Allocation) Step(number int) *Step {
	at, found := slices.BinarySearchFunc(a.Steps, number, func(s *Step, number int) int { return s.Number - number })
	if !found {
		return nil
	}
	return a.Steps[at]
}

// Settled returns a step as users see it. One that is recorded as running has stopped if its allocation has ended.
func (a *Allocation) Settled(step *Step) *Step {
	if step.Outcome != RunRunning || !a.Ended() {
		return step
	}
	stopped := *step
	stopped.Outcome, stopped.End = RunStopped, time.Unix(0, max(a.EndTime, step.Start.UnixNano())).UTC()
	return &stopped
}
