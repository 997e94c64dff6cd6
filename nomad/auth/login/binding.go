package login

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
)

// Bindings are what rules give to a user. Policies and roles are names, which may not exist.
type Bindings struct {
	Management      bool
	Policies, Roles []string
	Account         string
}

// Bind applies the rules of one method to a user.
func Bind(rules iter.Seq[*model.BindingRule], user *User) (Bindings, error) {
	var bound Bindings
	for rule := range rules {
		// The method may have lost a mapping since the rule was checked. Such a rule matches nobody.
		if matches, err := selects(rule, user); err != nil || !matches {
			continue
		}
		name, complete, err := expand(rule.BindName, valuesOf(user))
		if err != nil || !complete {
			continue
		}
		switch rule.BindType {
		case model.BindManagement:
			bound.Management = true
		case model.BindPolicy:
			bound.Policies = append(bound.Policies, name)
		case model.BindRole:
			bound.Roles = append(bound.Roles, name)
		case model.BindAccount:
			if bound.Account != "" && bound.Account != name {
				return Bindings{}, fmt.Errorf("%w: binding rules give two accounts, %q and %q", ErrRefused, bound.Account, name)
			}
			if err := acl.CheckAccountName(name); err != nil {
				return Bindings{}, fmt.Errorf("%w: %w", ErrRefused, err)
			}
			bound.Account = name
		}
	}
	bound.Policies, bound.Roles = distinct(bound.Policies), distinct(bound.Roles)
	return bound, nil
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func selects(rule *model.BindingRule, user *User) (bool, error) {
	matches, err := httpapi.Filter(rule.Selector)
	if err != nil || matches == nil {
		return err == nil, err
	}
	return matches(user)
}

// selected finds the values and lists that a selector names, outside its quoted texts.
var selected = regexp.MustCompile("\"(?:[^\"\\\\]|\\\\.)*\"|`[^`]*`|\\b(value|list)\\.(\\w+)")

// CheckRule refuses a rule that could give nothing, as one with a misspelt name would.
func CheckRule(rule *model.BindingRule, method *model.AuthMethod) error {
	switch rule.BindType {
	case model.BindManagement:
		if rule.BindName != "" {
			return errors.New("a rule of type management takes no BindName")
		}
	case model.BindRole, model.BindPolicy, model.BindAccount:
		if rule.BindName == "" {
			return fmt.Errorf("a rule of type %s needs a BindName", rule.BindType)
		}
	default:
		return fmt.Errorf(`BindType must be "role", "policy", "management" or "account", not %.100q`, rule.BindType)
	}
	if rule.BindType == model.BindAccount && method.Type == model.AuthUnix {
		return errors.New("the users of a unix method have their own accounts")
	}
	user := blank(method)
	if _, _, err := expand(rule.BindName, valuesOf(user)); err != nil {
		return fmt.Errorf("BindName: %w", err)
	}
	for _, found := range selected.FindAllStringSubmatch(rule.Selector, -1) {
		_, isValue := user.Values[found[2]]
		_, isList := user.Lists[found[2]]
		if found[1] == "value" && !isValue || found[1] == "list" && !isList {
			return fmt.Errorf("the selector names %s, and auth method %q maps no claim to that", found[0], method.Name)
		}
	}
	if _, err := selects(rule, user); err != nil {
		return fmt.Errorf("the selector: %w", err)
	}
	return nil
}

func valuesOf(user *User) map[string]string {
	values := map[string]string{}
	for name, value := range user.Values {
		values["value."+name] = value
	}
	return values
}

var reference = regexp.MustCompile(`\$\{[^}]*\}?`)

// expand replaces each ${NAME}. complete is false if one of them is empty.
func expand(text string, values map[string]string) (expanded string, complete bool, err error) {
	complete = true
	expanded = reference.ReplaceAllStringFunc(text, func(found string) string {
		value, known := values[strings.TrimSpace(strings.Trim(found, "${}"))]
		if !known || !strings.HasSuffix(found, "}") {
			err = fmt.Errorf("%s is not one of %q", found, slices.Sorted(maps.Keys(values)))
		}
		complete = complete && value != ""
		return value
	})
	return expanded, complete, err
}

// TokenName names the token that a login makes. The format was checked when its method was stored.
func TokenName(method *model.AuthMethod, user *User) string {
	name, _ := tokenName(method, user)
	return name
}

func tokenName(method *model.AuthMethod, user *User) (string, error) {
	values := valuesOf(user)
	values["auth_method_type"], values["auth_method_name"] = string(method.Type), method.Name
	name, _, err := expand(cmp.Or(method.TokenNameFormat, "${auth_method_type}-${auth_method_name}"), values)
	return name, err
}
