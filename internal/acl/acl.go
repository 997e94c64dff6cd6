// Package acl reads policies and decides what a caller may do. It knows nothing
// of where tokens are kept.
//
// A capability is held within a scope: a namespace, a queue, a node pool, a host
// volume, a variable's path, or the whole cluster. Invariants:
//   - What no rule grants is refused.
//   - For a scope, the rule that names it decides, or else the longest pattern
//     that matches it. Rules of different policies with one label add up.
//   - Among those, "deny" wins.
package acl

import (
	"errors"
	"strings"
)

// ErrDenied is wrapped by every refusal. Nomad's tools look for its text.
var ErrDenied = errors.New("Permission denied") //nolint:staticcheck // the capital is part of the API

// ACL is who a caller is and what they may do. It is not changed once in use,
// and servers send it to nodes as JSON.
type ACL struct {
	// Accessor identifies the token or the workload. It is empty for an anonymous
	// caller, and when ACLs are off.
	Accessor string
	// User is the person that the caller is known to be, and Account their Unix account.
	User       string   `json:",omitempty"`
	Account    string   `json:",omitempty"`
	Groups     []string `json:",omitempty"`
	Management bool
	// Unproven means that the caller has Management only because ACLs are off.
	Unproven bool `json:",omitempty"`
	Rules    Rules
	// StepsIn is set for a task that may run commands inside the tasks of its own job.
	StepsIn *JobRef `json:",omitempty"`
}

// Unrestricted is the ACL of every caller while ACLs are off.
var Unrestricted = &ACL{Management: true, Unproven: true}

// WithoutACLs returns the ACL of an unknown caller while ACLs are off. That of a development agent
// is an administrator, since raw_exec gives them the agent's account there in any case.
func WithoutACLs(dev bool) *ACL {
	if dev {
		return &ACL{Management: true}
	}
	return Unrestricted
}

// Rules holds capabilities by the type of a policy's block, then by its label.
type Rules map[string]map[string]Capability

// Grant adds capabilities, all of one kind, to what the rules give in scope.
func (r Rules) Grant(scope string, granted Capability) {
	for _, k := range kinds {
		if granted&k.all != 0 {
			r.add(k.block, scope, closest(r[k.block], scope)|granted)
		}
	}
}

// Merge adds the rules of another policy.
func (r Rules) Merge(other Rules) {
	for block, rules := range other {
		for label, granted := range rules {
			r.add(block, label, granted)
		}
	}
}

func (r Rules) add(block, label string, granted Capability) {
	if r[block] == nil {
		r[block] = map[string]Capability{}
	}
	r[block][label] |= granted
}

// VariableScope names a variable's path as a scope.
func VariableScope(namespace, path string) string { return namespace + ":" + path }

// Allows reports whether the caller holds one of the capabilities within scope.
// Capabilities for the whole cluster ignore scope.
func (a *ACL) Allows(scope string, need Capability) bool {
	if a.outright(need) {
		return true
	}
	for _, k := range kinds {
		if need&k.all == 0 {
			continue
		}
		held := a.Rules[k.block][""]
		if k.labelled {
			held = closest(a.Rules[k.block], scope)
		}
		if held.meets(need & k.all) {
			return true
		}
	}
	return false
}

// AllowsSomewhere reports whether the caller holds one of the capabilities in any scope.
func (a *ACL) AllowsSomewhere(need Capability) bool {
	if a.outright(need) || a.StepsIn != nil && need&AllocExec != 0 {
		return true
	}
	for _, k := range kinds {
		for _, held := range a.Rules[k.block] {
			if held.meets(need & k.all) {
				return true
			}
		}
	}
	return false
}

func (a *ACL) outright(need Capability) bool {
	return a.Management || need&Public != 0 || need&Authenticated != 0 && a.Accessor != ""
}

func (c Capability) meets(need Capability) bool { return c&deny == 0 && c&need != 0 }

// closest returns what the rules that describe scope best hold between them.
func closest(rules map[string]Capability, scope string) Capability {
	held, exact := rules[scope]
	if exact {
		return held
	}
	best := -1
	for pattern, granted := range rules {
		literal := len(pattern) - strings.Count(pattern, "*")
		if literal < best || !matches(pattern, scope) {
			continue
		}
		if literal > best {
			best, held = literal, 0
		}
		held |= granted
	}
	return held
}

// matches reports whether name fits pattern, in which "*" stands for any text.
func matches(pattern, name string) bool {
	parts := strings.Split(pattern, "*")
	rest, ok := strings.CutPrefix(name, parts[0])
	if len(parts) == 1 {
		return ok && rest == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, rest, ok = strings.Cut(rest, part)
		}
	}
	return ok && strings.HasSuffix(rest, parts[len(parts)-1])
}
