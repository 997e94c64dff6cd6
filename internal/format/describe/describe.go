// Package describe words what the API returns. The command line and the web UI both use it, so they
// give the same figures and reasons.
package describe

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

// Wait says in a few sentences why a job waits, and what it lacks.
func Wait(why *model.Why) string {
	parts := []string{why.Reason}
	for _, group := range why.Groups {
		if group.TooLarge {
			parts = append(parts, TooLarge(group))
			continue
		}
		for _, short := range group.Shortfalls {
			parts = append(parts, fmt.Sprintf("It needs %d %s, and the closest node has %d free.", short.Need, short.Resource, short.Free))
		}
	}
	return strings.Join(parts, " ")
}

// TooLarge is the verdict on a group whose members are [model.GroupWhy.TooLarge].
func TooLarge(group model.GroupWhy) string {
	return fmt.Sprintf("No client is big enough for a member of group %q, even with nothing else on it.", group.Name)
}

// Metrics lists which rule removed how many nodes. m may be nil.
func Metrics(m *model.AllocMetrics) (lines []string) {
	if m == nil {
		return nil
	}
	if m.NodesEvaluated == 0 {
		lines = append(lines, "No node is ready and eligible in the job's datacenters and node pool")
	}
	for _, dc := range slices.Sorted(maps.Keys(m.NodesAvailable)) {
		if m.NodesAvailable[dc] == 0 {
			lines = append(lines, fmt.Sprintf("No node is available in datacenter %q", dc))
		}
	}
	each := func(counts map[string]int, format string) {
		for _, key := range slices.Sorted(maps.Keys(counts)) {
			lines = append(lines, fmt.Sprintf(format, key, english.Plural(counts[key], "node", "")))
		}
	}
	each(m.ConstraintFiltered, "Constraint %q excluded %s")
	each(m.ClassFiltered, "Class %q: %s excluded")
	each(m.DimensionExhausted, "Dimension %q is exhausted on %s")
	each(m.ClassExhausted, "Class %q: %s exhausted")
	return lines
}

// Part is one of the parts that add up to a [dashboard.Fill].
type Part struct {
	Use    dashboard.Use
	Amount int
	// Text is as in "3 held".
	Text string
}

// Parts divides a fill. What is held and what is free are always there, and the rest if there is any.
// amount writes a number in the resource's unit.
func Parts(fill dashboard.Fill, amount func(int) string) (parts []Part) {
	for _, part := range []Part{
		{Use: dashboard.UseHeld, Amount: fill.Used}, {Use: dashboard.UseReserved, Amount: fill.Reserved}, {Use: dashboard.UseBroken, Amount: fill.Broken},
		{Use: dashboard.UseClosed, Amount: fill.Closed}, {Use: dashboard.UseFree, Amount: fill.Free()},
	} {
		part.Text = amount(part.Amount) + " " + string(part.Use)
		if part.Use == dashboard.UseHeld && fill.UsedBroken > 0 {
			part.Text += " (" + amount(fill.UsedBroken) + " of them unhealthy)"
		}
		if part.Amount > 0 || part.Use == dashboard.UseHeld || part.Use == dashboard.UseFree {
			parts = append(parts, part)
		}
	}
	return parts
}

// Fill gives the [Parts] of a fill in one line.
func Fill(fill dashboard.Fill, amount func(int) string) string {
	var texts []string
	for _, part := range Parts(fill, amount) {
		texts = append(texts, part.Text)
	}
	return strings.Join(texts, ", ")
}
