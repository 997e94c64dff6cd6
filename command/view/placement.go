package view

import (
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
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
	if m == nil {
		return
	}
	if m.NodesEvaluated == 0 {
		c.Printf("  * No node is ready and eligible in the job's datacenters and node pool")
	}
	for _, dc := range slices.Sorted(maps.Keys(m.NodesAvailable)) {
		if m.NodesAvailable[dc] == 0 {
			c.Printf("  * No node is available in datacenter %q", dc)
		}
	}
	each := func(counts map[string]int, format string) {
		for _, key := range slices.Sorted(maps.Keys(counts)) {
			c.Printf("  * "+format, key, Count(counts[key], "node"))
		}
	}
	each(m.ConstraintFiltered, "Constraint %q excluded %s")
	each(m.ClassFiltered, "Class %q: %s excluded")
	each(m.DimensionExhausted, "Dimension %q is exhausted on %s")
	each(m.ClassExhausted, "Class %q: %s exhausted")
}
