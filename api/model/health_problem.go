package model

import (
	"fmt"
	"slices"
	"strings"
)

// HealthProblem is a verdict other than healthy, and who gave it: "operator", "agent" or "plugin".
type HealthProblem struct {
	ResourceHealth
	Source string
}

const sourcePlugin = "plugin"

// DeviceName returns the name under which a device of the group has its [HealthProblem].
func (g *DeviceGroup) DeviceName(d *Device) string { return g.ID() + "[" + d.ID + "]" }

// HealthProblems lists all that makes the node [Node.Unhealthy].
func (n *Node) HealthProblems() []HealthProblem {
	problems := []HealthProblem{}
	for _, h := range n.Health {
		problems = append(problems, HealthProblem{h, "operator"})
	}
	for _, h := range n.ReportedHealth {
		problems = append(problems, HealthProblem{h, "agent"})
	}
	return append(problems, n.DeviceHealthProblems()...)
}

// DeviceHealthProblems lists what the node's device plugins report.
func (n *Node) DeviceHealthProblems() (problems []HealthProblem) {
	for _, group := range n.NodeResources.Devices {
		if group.Health.AtLeast(HealthPreferAvoid) {
			problems = append(problems, HealthProblem{ResourceHealth{Resource: group.ID(), State: group.Health, Reason: group.HealthDescription}, sourcePlugin})
		}
		for _, d := range group.Instances {
			if d.Schedulable() {
				continue
			}
			state := HealthEvict
			if d.Healthy {
				state = HealthAvoid
			}
			problems = append(problems, HealthProblem{ResourceHealth{Resource: group.DeviceName(d), State: state, Reason: d.HealthDescription}, sourcePlugin})
		}
	}
	return problems
}

// DescribeHealthProblems returns one sentence for each set of problems that differ only in their resource.
func DescribeHealthProblems(problems []HealthProblem) (sentences []string) {
	var verdicts []HealthProblem
	resources := map[HealthProblem][]string{}
	for _, a := range problems {
		verdict := HealthProblem{ResourceHealth{State: a.State, Reason: a.Reason}, a.Source}
		if resources[verdict] == nil {
			verdicts = append(verdicts, verdict)
		}
		resources[verdict] = append(resources[verdict], a.Resource)
	}
	for _, verdict := range verdicts {
		state := "marked " + string(verdict.State)
		if verdict.Source == sourcePlugin && verdict.State == HealthEvict {
			state = "unhealthy"
		}
		if verdict.Reason != "" {
			state += ": " + verdict.Reason
		}
		sentences = append(sentences, NameResources(resources[verdict])+" "+state)
	}
	return sentences
}

// maxNamedResources keeps a sentence about a node with hundreds of devices readable.
const maxNamedResources = 8

// NameResources returns the subject and verb of a sentence about one resource or more, such as "cpu, disk are".
func NameResources(names []string) string {
	if len(names) == 1 {
		return names[0] + " is"
	}
	if len(names) > maxNamedResources {
		names = append(slices.Clone(names[:maxNamedResources]), fmt.Sprint("and ", len(names)-maxNamedResources, " more"))
	}
	return strings.Join(names, ", ") + " are"
}
