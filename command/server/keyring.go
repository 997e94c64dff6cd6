package server

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"

	"github.com/caravan-scheduler/nomad/command/cli"
)

var generateKey = cli.Command{
	Name:    "operator gossip keyring generate",
	Aliases: []string{"operator keygen", "keygen"},
	Summary: "Print a new gossip key",
	Example: "nomad operator gossip keyring generate",
	Local:   true,
	Setup: func(*cli.Flags) cli.Run {
		return func(_ context.Context, c *cli.Call) error {
			key := make([]byte, 32)
			_, _ = rand.Read(key) // never fails
			c.Printf("%s", base64.StdEncoding.EncodeToString(key))
			return nil
		}
	},
}

var listKeys = cli.Command{
	Name:    "operator gossip keyring list",
	Summary: "List the gossip keys, and how many servers hold each",
	Example: "nomad operator gossip keyring list",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			ring, err := c.API.GossipKeys().Get(ctx)
			if err != nil {
				return err
			}
			return c.Show(ring, func() error {
				cli.MapTable(c, ring.Keys, "Key|Servers", func(key string, holders int) cli.Row {
					return cli.Row{key, fmt.Sprintf("%d/%d", holders, ring.NumNodes)}
				})
				return nil
			})
		}
	},
}

var keyring = cli.Command{
	Name:    "operator keyring",
	Aliases: []string{"keyring"},
	Summary: `Do what "operator gossip keyring" does, in the words of Nomad 1.2`,
	Example: "nomad operator keyring -list",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		list := f.Bool("list", false, "List the keys.")
		changes := map[string]*string{
			"install": f.String("install", "", "Give every server this `key`."),
			"use":     f.String("use", "", "Encrypt with this `key`."),
			"remove":  f.String("remove", "", "Remove this `key`."),
		}
		return func(ctx context.Context, c *cli.Call) error {
			maps.DeleteFunc(changes, func(_ string, key *string) bool { return *key == "" })
			if len(changes) > 1 || *list == (len(changes) == 1) {
				return errors.New("give one of -list, -install, -use and -remove")
			}
			for action, key := range changes {
				return c.API.ChangeGossipKey(ctx, action, *key)
			}
			return c.Delegate(ctx, &listKeys)
		}
	},
}

func changeKey(action, summary string) cli.Command {
	name := "operator gossip keyring " + action
	return cli.Command{
		Name:    name,
		Args:    "<key>",
		Summary: summary,
		Help:    "To rotate: install the new key, use it, and remove the old one.",
		Example: "nomad " + name + ` "$KEY"`,
		Setup: func(*cli.Flags) cli.Run {
			return func(ctx context.Context, c *cli.Call) error { return c.API.ChangeGossipKey(ctx, action, c.Args[0]) }
		},
	}
}
