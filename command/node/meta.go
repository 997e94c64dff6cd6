package node

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

const nodeFlagHelp = "The `node`, if not the agent's own."

// metaNode returns "" for the agent's own node, which it can answer for without the servers.
func metaNode(ctx context.Context, c *cli.Call, prefix string) (string, error) {
	if prefix == "" {
		return "", nil
	}
	return nodeID(ctx, c, prefix)
}

var metaRead = cli.Command{
	Name:    "node meta read",
	Summary: "Show a node's metadata, and where each key comes from",
	Example: "nomad node meta read -node-id gpu-17",
	Setup: func(f *cli.Flags) cli.Run {
		node := f.String("node-id", "", nodeFlagHelp)
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			id, err := metaNode(ctx, c, *node)
			if err != nil {
				return err
			}
			meta, err := c.API.NodeMeta(id).Get(ctx)
			if err != nil {
				return err
			}
			return c.Show(meta, func() error {
				sources := map[string]string{}
				for key := range meta.Meta {
					sources[key] = "static"
				}
				for key, value := range meta.Dynamic {
					sources[key] = "dynamic"
					if value == nil {
						sources[key] = "unset"
					}
				}
				cli.MapTable(c, sources, "Key|Value|Source", func(key, source string) cli.Row { return cli.Row{key, meta.Meta[key], source} })
				return nil
			})
		}
	},
}

var metaApply = cli.Command{
	Name:    "node meta apply",
	Args:    "[key=value...]",
	Summary: "Change a node's metadata without restarting it",
	Example: "nomad node meta apply -node-id gpu-17 -unset burn_in rack=r12",
	Setup: func(f *cli.Flags) cli.Run {
		node := f.String("node-id", "", nodeFlagHelp)
		unset := f.String("unset", "", "Remove these comma-separated `keys`.")
		return func(ctx context.Context, c *cli.Call) (err error) {
			req := model.NodeMetaRequest{Meta: map[string]*string{}}
			for key := range strings.SplitSeq(*unset, ",") {
				if key = strings.TrimSpace(key); key != "" {
					req.Meta[key] = nil
				}
			}
			for _, pair := range c.Args {
				key, value, ok := strings.Cut(pair, "=")
				if !ok {
					return fmt.Errorf("%q is not of the form key=value", pair)
				}
				req.Meta[key] = &value
			}
			if len(req.Meta) == 0 {
				return errors.New("give at least one key=value, or -unset")
			}
			if req.NodeID, err = metaNode(ctx, c, *node); err != nil {
				return err
			}
			_, err = c.API.SetNodeMeta(ctx, req)
			return c.Done(err, "Metadata applied")
		}
	},
}
