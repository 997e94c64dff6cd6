package acl

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/ast"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
)

// MaxPolicyBytes bounds a policy's text, and with it the depth of the parser's stack.
const MaxPolicyBytes = 128 << 10

// maxDepth is the number of names that lead to the deepest setting:
// namespace "a" { variables { path "b" { capabilities.
const maxDepth = 6

var validLabel = lazyregexp.New(`^[a-zA-Z0-9_.~/*-]{1,128}$`)

// Parse reads the rules of a policy, written in HCL or JSON.
func Parse(text string) (Rules, error) {
	if len(text) > MaxPolicyBytes {
		return nil, fmt.Errorf("the policy has %d bytes, and the limit is %d", len(text), MaxPolicyBytes)
	}
	file, err := hcl.Parse(strings.TrimPrefix(text, "\uFEFF"))
	if err != nil {
		return nil, err
	}
	rules := Rules{}
	if err := rules.walk(nil, file.Node); err != nil {
		return nil, err
	}
	return rules, nil
}

// walk visits each setting with the names that lead to it. HCL and JSON divide
// those names between labels and nesting differently, but agree on their order.
func (r Rules) walk(path []string, node ast.Node) error {
	if len(path) > maxDepth {
		return fmt.Errorf("%s: nested too deeply", strings.Join(path[:maxDepth], "."))
	}
	switch node := node.(type) {
	case *ast.ObjectType:
		return r.walk(path, node.List)
	case *ast.ObjectList:
		for _, item := range node.Items {
			inner := slices.Clip(path)
			for _, key := range item.Keys {
				inner = append(inner, strings.Trim(key.Token.Text, `"`))
			}
			if err := r.walk(inner, item.Val); err != nil {
				return err
			}
		}
		return nil
	}
	if err := r.set(path, node); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(path, "."), err)
	}
	return nil
}

func (r Rules) set(path []string, value ast.Node) error {
	k, label, err := locate(path)
	if err != nil {
		return err
	}
	var words map[string]Capability
	items := []ast.Node{value}
	switch path[len(path)-1] {
	case "policy":
		words = k.policies
	case "capabilities":
		list, ok := value.(*ast.ListType)
		if !ok {
			return errors.New("must be a list")
		}
		words, items = k.capabilities, list.List
	}
	if words == nil {
		return errors.New("unknown setting")
	}
	for _, item := range items {
		var word string
		if literal, ok := item.(*ast.LiteralType); ok {
			word = strings.Trim(literal.Token.Text, `"`)
		}
		granted, known := words[word]
		if word == "deny" {
			granted = deny
		} else if !known {
			return fmt.Errorf("%q is not one of deny, %s", word, strings.Join(slices.Sorted(maps.Keys(words)), ", "))
		}
		r.add(k.block, label, granted)
	}
	return nil
}

// locate returns the kind of rule that a setting belongs to, and the rule's label.
func locate(path []string) (k kind, label string, err error) {
	block, labels := path[0], path[min(1, len(path)-1):len(path)-1]
	if block == "namespace" {
		if len(labels) == 0 || len(labels) == 3 && labels[0] == variablesBlock {
			labels = append([]string{model.DefaultNamespace}, labels...)
		}
		if len(labels) == 4 && labels[1] == variablesBlock && labels[2] == "path" {
			block, labels = variablesBlock, []string{labels[0], labels[3]}
		}
	}
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.block == block })
	if i < 0 || path[0] == variablesBlock {
		return k, "", errors.New("unknown block")
	}
	for _, label := range labels {
		if !validLabel.MatchString(label) || label[0] == '/' {
			return k, "", fmt.Errorf("invalid name %q", label)
		}
	}
	switch k = kinds[i]; {
	case block == variablesBlock:
		return k, VariableScope(labels[0], labels[1]), nil
	case k.labelled && len(labels) == 1:
		return k, labels[0], nil
	case k.labelled:
		return k, "", errors.New("the block takes one label")
	case len(labels) > 0:
		return k, "", errors.New("the block takes no label")
	}
	return k, "", nil
}
