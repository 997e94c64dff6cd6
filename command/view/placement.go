package view

import (
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/format/describe"
)

// Failures says, for each group, why its members could not be placed.
func Failures(c *cli.Call, groups map[string]*model.AllocMetrics) {
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		c.Printf("Task group %q: %s", name, cli.Yellow("failed to place "+Count(groups[name].CoalescedFailures+1, "allocation")))
		Metrics(c, groups[name])
	}
}

// Metrics lists which rule removed how many nodes.
func Metrics(c *cli.Call, m *model.AllocMetrics) {
	for _, line := range describe.Metrics(m) {
		c.Printf("  * %s", line)
	}
}
