package placement

import (
	"maps"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

// RulesOut reports whether a constraint refuses every node on which its attribute has this value.
func RulesOut(c *model.Constraint, value string) bool {
	if c.Operand == model.OpDistinctHosts || c.Operand == model.OpDistinctProperty || strings.HasPrefix(c.RTarget, "${") {
		return false
	}
	known := rule{Constraint: model.Constraint{LTarget: value, Operand: c.Operand, RTarget: c.RTarget}}
	return !known.holds(&Node{Node: &model.Node{}})
}

// OnFlavors returns the rules that keep members on the nodes of these flavors.
func OnFlavors(flavors []*model.Flavor) (extra Extra) {
	for _, flavor := range flavors {
		for _, key := range slices.Sorted(maps.Keys(flavor.NodeLabels)) {
			extra.Constraints = append(extra.Constraints, &model.Constraint{LTarget: model.LabelTarget(key), Operand: "=", RTarget: flavor.NodeLabels[key]})
		}
		extra.Tolerations = append(extra.Tolerations, flavor.Tolerations...)
	}
	return extra
}
