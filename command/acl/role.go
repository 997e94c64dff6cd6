package acl

import (
	"cmp"
	"context"
	"slices"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// showRole prints the outcome of a call that returns a role.
var showRole = printing(func(c *cli.Call, r *model.ACLRole) error {
	c.Fields("ID", r.ID, "Name", r.Name, "Description", r.Description, "Policies", namesOf(r.Policies))
	return nil
})

func roleFlags(f *cli.Flags) (role *model.ACLRole, policies *[]string) {
	role = new(model.ACLRole)
	f.StringVar(&role.Name, "name", "", "Its `name`.")
	f.StringVar(&role.Description, "description", "", "What it is for, as `text`.")
	f.Format()
	return role, f.Strings("policy", "Give it this `policy`.")
}

var roleCreate = cli.Command{
	Name:    "acl role create",
	Summary: "Create a role",
	Example: "nomad acl role create -name researcher -policy developer -policy gpu-queue",
	Setup: func(f *cli.Flags) cli.Run {
		role, policies := roleFlags(f)
		return func(ctx context.Context, c *cli.Call) error {
			role.Policies = linksNamed(*policies)
			return showRole(c)(c.API.ApplyRole(ctx, role))
		}
	},
}

var roleUpdate = cli.Command{
	Name:    "acl role update",
	Args:    "<role-id>",
	Summary: "Change a role, or add policies to it",
	Example: "nomad acl role update -policy logs 9d1c5f0e-...",
	Setup: func(f *cli.Flags) cli.Run {
		role, policies := roleFlags(f)
		replace := f.Bool("no-merge", false, "Replace the whole role with what the flags give.")
		return func(ctx context.Context, c *cli.Call) error {
			stored, err := c.API.Role(c.Arg(0)).Get(ctx)
			if err != nil {
				return err
			}
			role.ID = stored.ID
			if !*replace {
				role.Name, role.Description = cmp.Or(role.Name, stored.Name), cmp.Or(role.Description, stored.Description)
				*policies = append(*policies, namesOf(stored.Policies)...)
			}
			slices.Sort(*policies)
			role.Policies = linksNamed(slices.Compact(*policies))
			return showRole(c)(c.API.ApplyRole(ctx, role))
		}
	},
}

var roleList = cli.Command{
	Name:    "acl role list",
	Summary: "List roles",
	Example: "nomad acl role list",
	Setup: listing((*api.Client).Roles, "No roles", "ID|Name|Description|Policies",
		func(r *model.ACLRole) cli.Row { return cli.Row{r.ID, r.Name, r.Description, namesOf(r.Policies)} }),
}

var roleInfo = cli.Command{
	Name:    "acl role info",
	Args:    "<role-id>",
	Summary: "Show a role",
	Example: "nomad acl role info -by-name researcher",
	Setup: func(f *cli.Flags) cli.Run {
		byName := f.Bool("by-name", false, "The argument is its name.")
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			query := c.API.Role(c.Arg(0))
			if *byName {
				query = c.API.RoleNamed(c.Arg(0))
			}
			return showRole(c)(query.Get(ctx))
		}
	},
}

var roleDelete = cli.Command{
	Name:    "acl role delete",
	Args:    "<role-id>",
	Summary: "Delete a role",
	Example: "nomad acl role delete 9d1c5f0e-...",
	Setup:   deleting((*api.Client).DeleteRole, "Deleted role %s"),
}
