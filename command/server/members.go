// Package server is the commands that look after the servers: their membership,
// Raft peers, autopilot and gossip keys.
package server

import (
	"cmp"
	"context"
	"errors"
	"net"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// Commands are "server" and the parts of "operator" that concern servers.
var Commands = []cli.Command{
	{Name: "server", Summary: "Work with the servers"}, members, join, forceLeave,
	{Name: "operator raft", Summary: "Inspect and repair the Raft configuration and log"}, listPeers, raftLogs, removePeer, transferLeadership,
	{Name: "operator autopilot", Summary: "Control how servers are promoted and removed"}, getConfig, setConfig, health,
	{Name: "operator gossip", Summary: "Manage the encryption of gossip"},
	{Name: "operator gossip keyring", Summary: "Manage the gossip keys"}, generateKey, listKeys, keyring,
	changeKey("install", "Give every server another gossip key"),
	changeKey("use", "Make every server encrypt with an installed key"),
	changeKey("remove", "Remove a key that is not in use from every server"),
}

var members = cli.Command{
	Name:    "server members",
	Aliases: []string{"server-members"},
	Summary: "List the servers of all regions",
	Example: "nomad server members",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		f.Verbose()
		return func(ctx context.Context, c *cli.Call) error {
			pool, err := c.API.ProbeMembers().Get(ctx)
			if err != nil {
				return err
			}
			return c.Show(pool.Members, func() error { return printMembers(ctx, c, pool.Members) })
		}
	},
}

func printMembers(ctx context.Context, c *cli.Call, members []*model.Member) error {
	leaders := map[string]string{}
	for _, m := range members {
		if m.Silent {
			c.Warn("server " + m.Name + " is not answering")
		}
		region := m.Tags["region"]
		if _, asked := leaders[region]; !asked && m.Status == "alive" {
			var err error
			if leaders[region], err = c.API.InRegion(region).Leader().Get(ctx); err != nil {
				c.Warn("region " + region + ": " + err.Error())
			}
		}
	}
	header := "Name|Address|Port|Status|Leader|Raft Version|Build|Datacenter|Region"
	if c.Verbose {
		header += "|Tags"
	}
	cli.Table(c, members, header, func(m *model.Member) cli.Row {
		tags := m.Tags
		leads := m.Status == "alive" && leaders[tags["region"]] == net.JoinHostPort(tags["rpc_addr"], tags["port"])
		row := cli.Row{m.Name, m.Addr, m.Port, cli.Status(m.Status), leads, tags["raft_vsn"], cmp.Or(tags["caravan"], tags["build"]), tags["dc"], tags["region"]}
		if c.Verbose {
			row = append(row, tags)
		}
		return row
	})
	return nil
}

var join = cli.Command{
	Name:    "server join",
	Aliases: []string{"server-join"},
	Args:    "<address>...",
	Summary: "Introduce this server to others, in any region",
	Help:    "An address is that of a server's gossip port, which is 4648 unless it says otherwise.",
	Example: "nomad server join 10.0.0.2 10.0.0.3:4648",
	Setup: func(*cli.Flags) cli.Run {
		return func(ctx context.Context, c *cli.Call) error {
			reply, err := c.API.Join(ctx, c.Args...)
			if err != nil {
				return err
			}
			if reply.Error != "" {
				return errors.New(reply.Error)
			}
			c.Printf("Joined %d servers successfully", reply.Joined)
			return nil
		}
	},
}

var forceLeave = cli.Command{
	Name:    "server force-leave",
	Aliases: []string{"server-force-leave"},
	Args:    "<name>",
	Summary: "Declare that a failed server is not coming back",
	Help:    "The leader then removes it from Raft. A server that is in fact alive joins again.",
	Example: "nomad server force-leave server3.global",
	Setup: func(f *cli.Flags) cli.Run {
		prune := f.Bool("prune", false, "Also remove it from the list of members at once.")
		return func(ctx context.Context, c *cli.Call) error { return c.API.ForceLeave(ctx, c.Args[0], *prune) }
	},
}
