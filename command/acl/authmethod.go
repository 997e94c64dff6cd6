package acl

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/format/strictjson"
)

// showAuthMethod prints the outcome of a call that returns an auth method.
var showAuthMethod = printing(func(c *cli.Call, m *model.AuthMethod) error {
	c.Fields("Name", m.Name, "Type", m.Type, "Locality", cli.Optional(m.TokenLocality),
		"Max Token TTL", cli.Optional(time.Duration(m.MaxTokenTTL)), "Token Name Format", cli.Optional(m.TokenNameFormat), "Default", m.Default)
	c.Section("Config")
	return c.Format(m.Config)
})

// authMethodFlags returns what writes the flags that were given into a method.
func authMethodFlags(f *cli.Flags) func(*cli.Call, *model.AuthMethod) error {
	kind := f.String("type", "", "Its type: `OIDC|JWT|unix`.")
	ttl := f.Duration("max-token-ttl", 0, "The `time` that its tokens last.")
	locality := f.Choice("token-locality", "Where its tokens work", model.LocalTokens, model.GlobalTokens)
	format := f.String("token-name-format", "", "The `format` of its tokens' names.")
	isDefault := f.Bool("default", false, `Have "nomad login" use it unless told another.`)
	config := f.String("config", "", "Its settings as `json`, @ and a file's name, or - for standard input.")
	f.Format()
	return func(c *cli.Call, m *model.AuthMethod) error {
		m.Type, m.MaxTokenTTL = cmp.Or(model.AuthMethodType(*kind), m.Type), cmp.Or(model.TTL(*ttl), m.MaxTokenTTL)
		m.TokenLocality, m.TokenNameFormat = cmp.Or(*locality, m.TokenLocality), cmp.Or(*format, m.TokenNameFormat)
		if c.Given("default") {
			m.Default = *isDefault
		}
		if *config == "" {
			return nil
		}
		m.Config = new(model.AuthMethodConfig)
		if path, isFile := strings.CutPrefix(*config, "@"); isFile || path == "-" {
			return c.ReadJSON(path, m.Config)
		}
		if err := strictjson.Unmarshal(bytes.TrimSpace([]byte(*config)), m.Config); err != nil {
			return fmt.Errorf("-config, which takes JSON or @file: %w", err)
		}
		return nil
	}
}

var authMethodCreate = cli.Command{
	Name:    "acl auth-method create",
	Summary: "Create an auth method",
	Example: "nomad acl auth-method create -name campus -type OIDC -max-token-ttl 12h -default -config @campus.json",
	Setup: func(f *cli.Flags) cli.Run {
		name := f.String("name", "", "Its `name`.")
		edit := authMethodFlags(f)
		return func(ctx context.Context, c *cli.Call) error {
			method := &model.AuthMethod{Name: *name}
			if *name == "" {
				return errors.New("give it a -name")
			}
			if err := edit(c, method); err != nil {
				return err
			}
			if _, err := c.API.AuthMethod(*name).Get(ctx); err == nil {
				return fmt.Errorf(`there is an auth method %q already; "nomad acl auth-method update" changes it`, *name)
			} else if !errors.Is(err, api.ErrNotFound) {
				return err
			}
			return showAuthMethod(c)(c.API.ApplyAuthMethod(ctx, method))
		}
	},
}

var authMethodUpdate = cli.Command{
	Name:    "acl auth-method update",
	Args:    "<method>",
	Summary: "Change an auth method",
	Help:    "-config replaces all its settings.",
	Example: "nomad acl auth-method update -max-token-ttl 8h campus",
	Setup: func(f *cli.Flags) cli.Run {
		edit := authMethodFlags(f)
		return func(ctx context.Context, c *cli.Call) error {
			method, err := c.API.AuthMethod(c.Arg(0)).Get(ctx)
			if err != nil {
				return err
			}
			if err := edit(c, method); err != nil {
				return err
			}
			return showAuthMethod(c)(c.API.ApplyAuthMethod(ctx, method))
		}
	},
}

var authMethodList = cli.Command{
	Name:    "acl auth-method list",
	Summary: "List auth methods",
	Example: "nomad acl auth-method list",
	Setup: listing((*api.Client).AuthMethods, "No auth methods", "Name|Type|Default",
		func(m *model.AuthMethod) cli.Row { return cli.Row{m.Name, m.Type, m.Default} }),
}

var authMethodInfo = cli.Command{
	Name:    "acl auth-method info",
	Args:    "<method>",
	Summary: "Show an auth method, without its client secret",
	Example: "nomad acl auth-method info campus",
	Setup:   showing((*api.Client).AuthMethod, showAuthMethod),
}

var authMethodDelete = cli.Command{
	Name:    "acl auth-method delete",
	Args:    "<method>",
	Summary: "Delete an auth method and its binding rules",
	Example: "nomad acl auth-method delete campus",
	Setup:   deleting((*api.Client).DeleteAuthMethod, "Deleted auth method %q"),
}
