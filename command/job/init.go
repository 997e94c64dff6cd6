package job

import (
	"cmp"
	"context"
	_ "embed"
	"regexp"

	"github.com/caravan-scheduler/nomad/command/cli"
)

var (
	//go:embed example.nomad.hcl
	example string
	//go:embed short.nomad.hcl
	shortExample string
	//go:embed connect.nomad.hcl
	connectExample string
)

var commentLine = regexp.MustCompile(`(?m)^ *#.*\n`)

var initCommand = cli.Command{
	Name:    "job init",
	Aliases: []string{"init"},
	Args:    "[file]",
	Summary: "Write an example job file",
	Help:    "The file is example.nomad.hcl unless another is named. It is never overwritten.",
	Example: "nomad job init web.nomad.hcl",
	Local:   true,
	Setup: func(f *cli.Flags) cli.Run {
		short := f.Bool("short", false, "Write only what a job needs, without comments.")
		mesh := f.Bool("connect", false, "Write two services that talk through Consul's service mesh.")
		return func(_ context.Context, c *cli.Call) error {
			text := example
			switch {
			case *mesh && *short:
				text = commentLine.ReplaceAllString(connectExample, "")
			case *mesh:
				text = connectExample
			case *short:
				text = shortExample
			}
			return c.CreateFile(cmp.Or(c.Arg(0), "example.nomad.hcl"), text)
		}
	},
}
