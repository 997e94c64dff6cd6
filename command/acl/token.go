package acl

import (
	"cmp"
	"context"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// showToken prints the outcome of a call that returns a token.
var showToken = printing(func(c *cli.Call, t *model.ACLToken) error {
	c.Fields("Accessor ID", t.AccessorID, "Secret ID", t.SecretID, "Name", t.Name, "Type", t.Type, "Global", t.Global,
		"Create Time", t.CreateTime, "Expiry Time", t.ExpirationTime, "Policies", t.Policies, "Roles", namesOf(t.Roles),
		"User", cli.Optional(t.User), "Account", cli.Optional(t.Account))
	return nil
})

// tokenFlags returns what writes the flags that were given into a token.
func tokenFlags(f *cli.Flags) func(*cli.Call, *model.ACLToken) *model.ACLToken {
	name := f.String("name", "", "Its `name`.")
	kind := f.String("type", "", "Its type: `client|management`. A new one is a client token.")
	user := f.String("user", "", "The `user` that it stands for, who will own its jobs.")
	account := f.String("account", "", "With -user, the Unix `account` that their tasks run as.")
	global := f.Bool("global", false, "Make it work in every region.")
	policies := f.Strings("policy", "Give it this `policy`.")
	roleNames := f.Strings("role-name", "Give it the role of this `name`.")
	roleIDs := f.Strings("role-id", "Give it the role with this `role-id`.")
	f.Format()
	return func(c *cli.Call, t *model.ACLToken) *model.ACLToken {
		t.Name, t.Type = cmp.Or(*name, t.Name), cmp.Or(model.TokenType(*kind), t.Type)
		t.User, t.Account = cmp.Or(*user, t.User), cmp.Or(*account, t.Account)
		if c.Given("global") {
			t.Global = *global
		}
		becomesManagement := model.TokenType(*kind) == model.ManagementToken
		if len(*policies) > 0 || becomesManagement {
			t.Policies = *policies
		}
		if len(*roleNames)+len(*roleIDs) > 0 || becomesManagement {
			t.Roles = linksNamed(*roleNames)
			for _, id := range *roleIDs {
				t.Roles = append(t.Roles, &model.ACLLink{ID: id})
			}
		}
		return t
	}
}

var tokenCreate = cli.Command{
	Name:    "acl token create",
	Summary: "Create a token",
	Example: "nomad acl token create -name ci -policy developer -ttl 8h",
	Setup: func(f *cli.Flags) cli.Run {
		edit := tokenFlags(f)
		ttl := f.Duration("ttl", 0, "Let it expire after this `time`.")
		return func(ctx context.Context, c *cli.Call) error {
			return showToken(c)(c.API.ApplyToken(ctx, edit(c, &model.ACLToken{Type: model.ClientToken, ExpirationTTL: model.TTL(*ttl)})))
		}
	},
}

var tokenUpdate = cli.Command{
	Name:    "acl token update",
	Args:    "<accessor>",
	Summary: "Change a token",
	Help:    "Policies or roles that are given replace those that it had.",
	Example: "nomad acl token update -policy reader 5b7fd453-...",
	Setup: func(f *cli.Flags) cli.Run {
		edit := tokenFlags(f)
		return func(ctx context.Context, c *cli.Call) error {
			token, err := c.API.Token(c.Arg(0)).Get(ctx)
			if err != nil {
				return err
			}
			return showToken(c)(c.API.ApplyToken(ctx, edit(c, token)))
		}
	},
}

var tokenList = cli.Command{
	Name:    "acl token list",
	Summary: "List tokens, without their secrets",
	Example: "nomad acl token list",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		f.Paging()
		return func(ctx context.Context, c *cli.Call) error {
			return cli.List(ctx, c, c.API.Tokens(), "No tokens", "Name|Type|Global|Accessor ID|Expired",
				func(t *model.ACLToken) cli.Row {
					return cli.Row{t.Name, t.Type, t.Global, t.AccessorID, t.Expired(time.Now())}
				})
		}
	},
}

var tokenInfo = cli.Command{
	Name:    "acl token info",
	Args:    "<accessor>",
	Summary: "Show a token",
	Example: "nomad acl token info 5b7fd453-...",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error { return showToken(c)(c.API.Token(c.Arg(0)).Get(ctx)) }
	},
}

var tokenSelf = cli.Command{
	Name:    "acl token self",
	Summary: "Show the token in use",
	Example: "nomad acl token self",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error { return showToken(c)(c.API.OwnToken().Get(ctx)) }
	},
}

var tokenDelete = cli.Command{
	Name:    "acl token delete",
	Args:    "<accessor>",
	Summary: "Revoke a token",
	Example: "nomad acl token delete 5b7fd453-...",
	Setup:   deleting((*api.Client).DeleteToken, "Deleted token %s"),
}
