package model

import "strings"

// The operators of constraints and affinities, beside the six comparisons.
const (
	OpDistinctHosts    = "distinct_hosts"
	OpDistinctProperty = "distinct_property"
	OpRegexp           = "regexp"
	OpVersion          = "version"
	OpSemver           = "semver"
	OpSetContains      = "set_contains"
	OpSetContainsAll   = "set_contains_all"
	OpSetContainsAny   = "set_contains_any"
	OpIsSet            = "is_set"
	OpIsNotSet         = "is_not_set"
)

// Constraint rules out nodes or devices.
type Constraint struct {
	LTarget string `hcl:"attribute,optional"`
	RTarget string `hcl:"value,optional"`
	Operand string `hcl:"operator,optional"`
}

// String returns the constraint as placement failures name it.
func (c *Constraint) String() string {
	return strings.TrimSpace(c.LTarget + " " + c.Operand + " " + c.RTarget)
}

// Affinity prefers nodes or devices, or with a negative weight avoids them.
type Affinity struct {
	LTarget string `hcl:"attribute,optional"`
	RTarget string `hcl:"value,optional"`
	Operand string `hcl:"operator,optional"`
	Weight  *int   `hcl:"weight,optional"`
}

// Spread distributes members over the values of a node attribute.
type Spread struct {
	Attribute    string          `hcl:"attribute,optional"`
	Weight       *int            `hcl:"weight,optional"`
	SpreadTarget []*SpreadTarget `hcl:"target,block"`
}

// SpreadTarget is the share of members that one value should get.
type SpreadTarget struct {
	Value   string `hcl:",label"`
	Percent int    `hcl:"percent,optional"`
}

// TaintEffect says what a taint does to work that does not tolerate it.
type TaintEffect string

// The taint effects, under their Kubernetes names.
const (
	PreferNoSchedule TaintEffect = "PreferNoSchedule"
	NoSchedule       TaintEffect = "NoSchedule"
	NoExecute        TaintEffect = "NoExecute"
)

// Taint keeps work off a node or a flavor unless the work tolerates it.
type Taint struct {
	Key    string      `hcl:",label"`
	Value  string      `hcl:"value,optional"`
	Effect TaintEffect `hcl:"effect,optional"`
}

// String returns the taint as key=value:effect.
func (t Taint) String() string {
	if t.Value == "" {
		return t.Key + ":" + string(t.Effect)
	}
	return t.Key + "=" + t.Value + ":" + string(t.Effect)
}

// The operators of a toleration.
const (
	TolerateEqual  = "Equal"
	TolerateExists = "Exists"
)

// Toleration lets work run in spite of a taint. An empty Key or Effect matches any.
type Toleration struct {
	Key      string      `hcl:"key,optional"`
	Operator string      `hcl:"operator,optional"`
	Value    string      `hcl:"value,optional"`
	Effect   TaintEffect `hcl:"effect,optional"`
}

// ToleratedBy reports whether one of the tolerations matches the taint.
func (t Taint) ToleratedBy(tolerations []*Toleration) bool {
	for _, o := range tolerations {
		if (o.Key == "" || o.Key == t.Key) && (o.Effect == "" || o.Effect == t.Effect) &&
			(o.Operator == TolerateExists || o.Value == t.Value) {
			return true
		}
	}
	return false
}
