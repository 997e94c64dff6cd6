package node

import (
	"cmp"
	"context"
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/view"
)

// onPool makes a command whose first argument is a prefix of a pool's name.
func onPool(run func(ctx context.Context, c *cli.Call, pool *model.NodePool) error) cli.Run {
	return func(ctx context.Context, c *cli.Call) error {
		pool, err := cli.Find(ctx, "node pool", c.Arg(0), c.API.NodePools(), func(p *model.NodePool) (string, string) { return p.Name, p.Description })
		if err != nil {
			return err
		}
		return run(ctx, c, pool)
	}
}

var poolList = cli.Command{
	Name:    "node pool list",
	Summary: "List node pools",
	Example: "nomad node pool list",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		f.Paging()
		return func(ctx context.Context, c *cli.Call) error {
			return cli.List(ctx, c, c.API.NodePools(), "No node pools", "Name|Description",
				func(p *model.NodePool) cli.Row { return cli.Row{p.Name, p.Description} })
		}
	},
}

var poolInfo = cli.Command{
	Name:    "node pool info",
	Args:    "<pool>",
	Summary: "Show a node pool",
	Example: "nomad node pool info gpu",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		return onPool(func(_ context.Context, c *cli.Call, pool *model.NodePool) error {
			return c.Show(pool, func() error {
				c.Fields("Name", pool.Name, "Description", pool.Description)
				cli.MapSection(c, "Metadata", pool.Meta)
				return nil
			})
		})
	},
}

var poolNodes = cli.Command{
	Name:    "node pool nodes",
	Args:    "<pool>",
	Summary: "List the nodes of a pool",
	Example: "nomad node pool nodes gpu",
	Setup: func(f *cli.Flags) cli.Run {
		f.Verbose()
		f.Format()
		f.Paging()
		return onPool(func(ctx context.Context, c *cli.Call, pool *model.NodePool) error {
			return listing{}.print(ctx, c, c.API.NodePoolNodes(pool.Name))
		})
	},
}

var poolJobs = cli.Command{
	Name:    "node pool jobs",
	Args:    "<pool>",
	Summary: "List the jobs that use a pool",
	Example: "nomad node pool jobs -namespace '*' gpu",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		f.Paging()
		return onPool(func(ctx context.Context, c *cli.Call, pool *model.NodePool) error {
			return view.Jobs(ctx, c, c.API.NodePoolJobs(pool.Name))
		})
	},
}

var poolApply = cli.Command{
	Name:    "node pool apply",
	Args:    "<file>",
	Summary: "Create or change the node pools of a file",
	Example: "nomad node pool apply pool.nomad.hcl",
	Setup: func(f *cli.Flags) cli.Run {
		asJSON := f.Bool("json", false, "Read one pool in the JSON of the API.")
		return func(ctx context.Context, c *cli.Call) (err error) {
			var file struct {
				Pools []*model.NodePool `hcl:"node_pool,block"`
			}
			if *asJSON {
				file.Pools = []*model.NodePool{{}}
				err = c.ReadJSON(c.Arg(0), file.Pools[0])
			} else if err = c.ReadHCL(c.Arg(0), &file); err == nil && len(file.Pools) == 0 {
				err = fmt.Errorf("%s has no node_pool block", c.Arg(0))
			}
			for _, pool := range file.Pools {
				if err == nil {
					err = c.Done(c.API.ApplyNodePool(ctx, pool), "Applied node pool %q", pool.Name)
				}
			}
			return err
		}
	},
}

var poolDelete = cli.Command{
	Name:    "node pool delete",
	Args:    "<pool>",
	Summary: "Delete a node pool that no node or job uses",
	Example: "nomad node pool delete gpu",
	Setup: func(*cli.Flags) cli.Run {
		return func(ctx context.Context, c *cli.Call) error {
			return c.Done(c.API.DeleteNodePool(ctx, c.Arg(0)), "Deleted node pool %q", c.Arg(0))
		}
	},
}

const examplePool = `# Nodes join a pool with node_pool in their client block, and jobs ask for it
# with node_pool in theirs.
node_pool "example" {
  description = "An example pool"

  meta {
    owner = "sre"
  }
}
`

var poolInit = cli.Command{
	Name:    "node pool init",
	Args:    "[file]",
	Summary: "Write an example node pool file, by default pool.nomad.hcl",
	Example: "nomad node pool init",
	Local:   true,
	Setup: func(*cli.Flags) cli.Run {
		return func(_ context.Context, c *cli.Call) error {
			return c.CreateFile(cmp.Or(c.Arg(0), "pool.nomad.hcl"), examplePool)
		}
	},
}
