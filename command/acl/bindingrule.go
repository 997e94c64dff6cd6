package acl

import (
	"cmp"
	"context"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// showBindingRule prints the outcome of a call that returns a binding rule.
var showBindingRule = printing(func(c *cli.Call, r *model.BindingRule) error {
	c.Fields("ID", r.ID, "Description", r.Description, "Auth Method", r.AuthMethod, "Selector", r.Selector,
		"Bind Type", r.BindType, "Bind Name", r.BindName)
	return nil
})

// bindingRuleFlags returns what writes the flags that were given into a rule.
func bindingRuleFlags(f *cli.Flags) func(*cli.Call, *model.BindingRule) *model.BindingRule {
	description := f.String("description", "", "What it is for, as `text`.")
	selector := f.String("selector", "", "Apply it only to the users that match an `expression`.")
	kind := f.Choice("bind-type", "What it gives", "role", "policy", "management", "account")
	name := f.String("bind-name", "", "The `name` of what it gives, which may have ${value.NAME} in it.")
	f.Format()
	return func(c *cli.Call, r *model.BindingRule) *model.BindingRule {
		r.Description, r.BindType = cmp.Or(*description, r.Description), cmp.Or(model.BindType(*kind), r.BindType)
		if c.Given("selector") {
			r.Selector = *selector
		}
		if c.Given("bind-name") || r.BindType == model.BindManagement {
			r.BindName = *name
		}
		return r
	}
}

var bindingRuleCreate = cli.Command{
	Name:    "acl binding-rule create",
	Summary: "Give something to the users of an auth method",
	Example: "nomad acl binding-rule create -auth-method campus -selector 'vision in list.groups' -bind-type policy -bind-name vision",
	Setup: func(f *cli.Flags) cli.Run {
		method := f.String("auth-method", "", "The auth `method` whose users it applies to.")
		edit := bindingRuleFlags(f)
		return func(ctx context.Context, c *cli.Call) error {
			return showBindingRule(c)(c.API.ApplyBindingRule(ctx, edit(c, &model.BindingRule{AuthMethod: *method})))
		}
	},
}

var bindingRuleUpdate = cli.Command{
	Name:    "acl binding-rule update",
	Args:    "<rule-id>",
	Summary: "Change a binding rule",
	Example: "nomad acl binding-rule update -bind-name speech 9d1c5f0e-...",
	Setup: func(f *cli.Flags) cli.Run {
		edit := bindingRuleFlags(f)
		replace := f.Bool("no-merge", false, "Replace the whole rule with what the flags give.")
		return func(ctx context.Context, c *cli.Call) error {
			rule, err := c.API.BindingRule(c.Arg(0)).Get(ctx)
			if err != nil {
				return err
			}
			if *replace {
				rule = &model.BindingRule{ID: rule.ID, AuthMethod: rule.AuthMethod}
			}
			return showBindingRule(c)(c.API.ApplyBindingRule(ctx, edit(c, rule)))
		}
	},
}

var bindingRuleList = cli.Command{
	Name:    "acl binding-rule list",
	Summary: "List binding rules",
	Example: "nomad acl binding-rule list",
	Setup: listing((*api.Client).BindingRules, "No binding rules", "ID|Description|Auth Method|Selector|Bind Type|Bind Name",
		func(r *model.BindingRule) cli.Row {
			return cli.Row{r.ID, r.Description, r.AuthMethod, r.Selector, r.BindType, r.BindName}
		}),
}

var bindingRuleInfo = cli.Command{
	Name:    "acl binding-rule info",
	Args:    "<rule-id>",
	Summary: "Show a binding rule",
	Example: "nomad acl binding-rule info 9d1c5f0e-...",
	Setup:   showing((*api.Client).BindingRule, showBindingRule),
}

var bindingRuleDelete = cli.Command{
	Name:    "acl binding-rule delete",
	Args:    "<rule-id>",
	Summary: "Delete a binding rule",
	Example: "nomad acl binding-rule delete 9d1c5f0e-...",
	Setup:   deleting((*api.Client).DeleteBindingRule, "Deleted binding rule %s"),
}
