package acl

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var policyApply = cli.Command{
	Name:    "acl policy apply",
	Args:    "<policy> <file>",
	Summary: "Create or replace a policy",
	Help:    "The file, or standard input for \"-\", holds its rules. With -job, that job's tasks\nget the policy too.",
	Example: "nomad acl policy apply -description 'Submit jobs' developer developer.hcl",
	Setup: func(f *cli.Flags) cli.Run {
		var policy model.ACLPolicy
		var tasks model.JobACL
		f.StringVar(&policy.Description, "description", "", "What it is for, as `text`.")
		f.StringVar(&tasks.JobID, "job", "", "Give it to the tasks of this `job`, in the namespace of -namespace.")
		f.StringVar(&tasks.Owner, "owner", "", "With -job, only while this `user` owns it. A job that runs as its owner needs this.")
		f.StringVar(&tasks.Group, "group", "", "With -job, only to this `group`.")
		f.StringVar(&tasks.Task, "task", "", "With -group, only to this `task`.")
		return func(ctx context.Context, c *cli.Call) error {
			if tasks.Task != "" && tasks.Group == "" || tasks.Group != "" && tasks.JobID == "" {
				return errors.New("-task needs -group, and -group needs -job")
			}
			if tasks.JobID != "" {
				tasks.Namespace, policy.JobACL = cmp.Or(c.API.CurrentNamespace(), model.DefaultNamespace), &tasks
			}
			rules, err := c.ReadText(c.Arg(1))
			if err != nil {
				return err
			}
			policy.Name, policy.Rules = c.Arg(0), string(rules)
			return c.Done(c.API.ApplyPolicy(ctx, &policy), "Applied policy %q", policy.Name)
		}
	},
}

var policyList = cli.Command{
	Name:    "acl policy list",
	Summary: "List policies",
	Example: "nomad acl policy list",
	Setup: listing((*api.Client).Policies, "No policies", "Name|Description",
		func(p *model.ACLPolicy) cli.Row { return cli.Row{p.Name, p.Description} }),
}

var policyInfo = cli.Command{
	Name:    "acl policy info",
	Args:    "<policy>",
	Summary: "Show a policy and its rules",
	Example: "nomad acl policy info developer",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			p, err := c.API.Policy(c.Arg(0)).Get(ctx)
			if err != nil {
				return err
			}
			return c.Show(p, func() error {
				tasks := model.Value(p.JobACL)
				c.Fields("Name", p.Name, "Description", p.Description, "Namespace", cli.Optional(tasks.Namespace),
					"Job ID", cli.Optional(tasks.JobID), "Group", cli.Optional(tasks.Group), "Task", cli.Optional(tasks.Task))
				c.Section("Rules")
				c.Printf("%s", strings.ReplaceAll(strings.TrimSpace(p.Rules), "\r\n", "\n"))
				return nil
			})
		}
	},
}

var policyDelete = cli.Command{
	Name:    "acl policy delete",
	Args:    "<policy>",
	Summary: "Delete a policy",
	Example: "nomad acl policy delete developer",
	Setup:   deleting((*api.Client).DeletePolicy, "Deleted policy %q"),
}
