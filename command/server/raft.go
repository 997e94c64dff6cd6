package server

import (
	"context"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var listPeers = cli.Command{
	Name:    "operator raft list-peers",
	Summary: "List the servers that replicate the log",
	Example: "nomad operator raft list-peers -stale",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		stale := f.Bool("stale", false, "Let any server answer, even without a leader.")
		return func(ctx context.Context, c *cli.Call) error {
			config, err := c.API.RaftConfiguration().With("stale", *stale).Get(ctx)
			if err != nil {
				return err
			}
			return c.Show(config, func() error {
				cli.Table(c, config.Servers, "Node|ID|Address|State|Voter|RaftProtocol", func(s *model.RaftServer) cli.Row {
					role := "follower"
					if s.Leader {
						role = "leader"
					}
					return cli.Row{s.Node, s.ID, s.Address, role, s.Voter, s.RaftProtocol}
				})
				return nil
			})
		}
	},
}

var removePeer = cli.Command{
	Name:    "operator raft remove-peer",
	Summary: "Take a dead server out of the Raft configuration",
	Help:    `For a server that "nomad server members" still lists, use "nomad server force-leave".`,
	Example: "nomad operator raft remove-peer -peer-address 10.0.0.3:4647",
	Setup:   onPeer((*api.Client).RemovePeer, "Removed peer %s"),
}

var transferLeadership = cli.Command{
	Name:    "operator raft transfer-leadership",
	Summary: "Make another server the leader",
	Example: "nomad operator raft transfer-leadership -peer-address 10.0.0.2:4647",
	Setup:   onPeer((*api.Client).TransferLeadership, "Transferred leadership to %s"),
}

func onPeer(do func(c *api.Client, ctx context.Context, id, address string) error, done string) func(*cli.Flags) cli.Run {
	return func(f *cli.Flags) cli.Run {
		id := f.String("peer-id", "", "The server's Raft `id`.")
		address := f.String("peer-address", "", "The server's RPC `address`, in place of its ID.")
		return func(ctx context.Context, c *cli.Call) error {
			if err := do(c.API, ctx, *id, *address); err != nil {
				return err
			}
			c.Printf(done, *id+*address)
			return nil
		}
	}
}
