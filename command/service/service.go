// Package service is the "nomad service" family.
package service

import (
	"context"
	"net"
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// Commands are the verbs of the family.
var Commands = []cli.Command{
	{Name: "service", Summary: "Look up the services that jobs announce"},
	list, info, remove,
}

var list = cli.Command{
	Name:    "service list",
	Summary: "List services",
	Example: "nomad service list -namespace '*'",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			lists, err := cli.Page(ctx, c, c.API.Services())
			if err != nil {
				return err
			}
			return c.Show(lists, func() error {
				var rows []cli.Row
				for _, list := range lists {
					for _, s := range list.Services {
						rows = append(rows, cli.Row{s.ServiceName, list.Namespace, s.Tags})
					}
				}
				if len(rows) == 0 {
					c.Printf("No services")
				} else {
					cli.Table(c, rows, "Service Name|Namespace|Tags", func(row cli.Row) cli.Row { return row })
				}
				return nil
			})
		}
	},
}

var info = cli.Command{
	Name:    "service info",
	Args:    "<service>",
	Summary: "List the instances of a service",
	Example: "nomad service info web",
	Setup: func(f *cli.Flags) cli.Run {
		f.Verbose()
		f.Format()
		f.Paging()
		return func(ctx context.Context, c *cli.Call) error {
			header := "Job ID|Address|Tags|Node ID|Alloc ID"
			if c.Verbose {
				header += "|Datacenter|ID"
			}
			return cli.List(ctx, c, c.API.Service(c.Arg(0)), "No instances", header, func(s *model.ServiceRegistration) cli.Row {
				row := cli.Row{s.JobID, s.Address, s.Tags, c.ID(s.NodeID), c.ID(s.AllocID)}
				if s.Port != 0 {
					row[1] = net.JoinHostPort(s.Address, strconv.Itoa(s.Port))
				}
				if c.Verbose {
					row = append(row, s.Datacenter, s.ID)
				}
				return row
			})
		}
	},
}

var remove = cli.Command{
	Name:    "service delete",
	Args:    "<service> <instance>",
	Summary: "Remove an instance of a service from the catalogue",
	Help:    "\"service info -verbose\" gives the instance's ID.",
	Example: "nomad service delete web _nomad-task-0af3...-group-app-web-http",
	Setup: func(*cli.Flags) cli.Run {
		return func(ctx context.Context, c *cli.Call) error {
			return c.Done(c.API.DeleteService(ctx, c.Arg(0), c.Arg(1)), "Deleted the instance")
		}
	},
}
