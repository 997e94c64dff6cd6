package variable

import (
	"context"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// KeyringCommands manage the keys that encrypt variables.
var KeyringCommands = []cli.Command{
	{Name: "operator root", Summary: "Manage the encryption of variables"},
	{Name: "operator root keyring", Summary: "Manage the keys that encrypt variables and sign workload identities"},
	listKeys, rotateKey, removeKey,
}

var listKeys = cli.Command{
	Name:    "operator root keyring list",
	Summary: "List the root keys",
	Example: "nomad operator root keyring list",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		f.Verbose()
		return func(ctx context.Context, c *cli.Call) error {
			return cli.List(ctx, c, c.API.RootKeys(), "No key has been needed yet", "Key|State|Create Time", func(k *model.RootKeyMeta) cli.Row {
				return cli.Row{c.ID(k.KeyID), k.State, time.Unix(0, k.CreateTime)}
			})
		}
	},
}

var rotateKey = cli.Command{
	Name:    "operator root keyring rotate",
	Summary: "Make a new root key the active one",
	Example: "nomad operator root keyring rotate -full",
	Setup: func(f *cli.Flags) cli.Run {
		f.Verbose()
		full := f.Bool("full", false, "Encrypt every variable again with the new key.")
		return func(ctx context.Context, c *cli.Call) error {
			key, err := c.API.RotateRootKey(ctx, *full)
			return c.Done(err, "Key %s is now active; back up the keystore again", c.ID(model.Value(key).KeyID))
		}
	},
}

var removeKey = cli.Command{
	Name:    "operator root keyring remove",
	Args:    "<key>",
	Summary: "Forget a root key that nothing depends on",
	Example: "nomad operator root keyring remove 8d87a371",
	Setup: func(*cli.Flags) cli.Run {
		return func(ctx context.Context, c *cli.Call) error {
			key, err := cli.Find(ctx, "root key", c.Arg(0), c.API.RootKeys(), func(k *model.RootKeyMeta) (string, string) {
				return k.KeyID, "(" + string(k.State) + ")"
			})
			if err != nil {
				return err
			}
			return c.Done(c.API.RemoveRootKey(ctx, key.KeyID), "Removed key %s", key.KeyID)
		}
	},
}
