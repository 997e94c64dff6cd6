package node

import (
	"cmp"
	"context"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var taint = cli.Command{
	Name:    "node taint",
	Args:    "<node> [taint...]",
	Summary: "Keep the jobs that do not tolerate it off a node",
	Help: `A taint is key[=value][:effect], and a "-" at its end removes it. The effect is
NoSchedule (the default), PreferNoSchedule, or NoExecute, which also moves what
runs there. With no taint it lists those of the node.`,
	Example: "nomad node taint gpu-7 repair=fan:NoExecute\nnomad node taint gpu-7 repair-",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error {
			stub, err := c.FindNode(ctx, c.Arg(0))
			if err == nil && len(c.Args) > 1 {
				_, err = c.API.TaintNode(ctx, stub.ID, parseTaints(c.Args[1:]))
			}
			if err != nil {
				return err
			}
			n, err := c.API.Node(stub.ID).Get(ctx)
			if err != nil {
				return err
			}
			return printTaints(c, n)
		}
	},
}

func parseTaints(args []string) (change model.TaintChange) {
	for _, arg := range args {
		arg, remove := strings.CutSuffix(arg, "-")
		pair, effect, _ := strings.Cut(arg, ":")
		key, value, _ := strings.Cut(pair, "=")
		if t := (model.Taint{Key: key, Value: value, Effect: model.TaintEffect(effect)}); remove {
			change.Remove = append(change.Remove, t)
		} else {
			t.Effect = cmp.Or(t.Effect, model.NoSchedule)
			change.Add = append(change.Add, t)
		}
	}
	return change
}

func printTaints(c *cli.Call, n *model.Node) error {
	type sourced struct {
		model.Taint
		Source string
	}
	taints := []sourced{}
	for _, t := range n.Taints {
		taints = append(taints, sourced{t, "configuration"})
	}
	for _, t := range n.AddedTaints {
		taints = append(taints, sourced{t, "operator"})
	}
	return c.Show(taints, func() error {
		if len(taints) == 0 {
			c.Printf("Node %s has no taints", n.Name)
			return nil
		}
		cli.Table(c, taints, "Key|Value|Effect|Source", func(t sourced) cli.Row { return cli.Row{t.Key, t.Value, t.Effect, t.Source} })
		return nil
	})
}
