package alloc

import (
	"cmp"
	"context"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var files = cli.Command{
	Name:    "alloc fs",
	Aliases: []string{"fs"},
	Args:    "<allocation> [name]",
	Summary: "List a folder, or print a file, of an allocation",
	Example: "nomad alloc fs 0af3 alloc/logs\nnomad alloc fs -f -job web app/local/access.log",
	Setup: func(f *cli.Flags) cli.Run {
		stat := f.Bool("stat", false, "Describe it, and do not list or print it.")
		exact := f.Bool("H", false, "Give sizes in bytes.")
		part := tailFlags(f)
		f.Format()
		return onAllocOrJob(f, func(ctx context.Context, c *cli.Call, a *model.Allocation) error {
			path := cmp.Or(c.Arg(1), "/")
			file, err := c.API.AllocFile(a.ID, path).Get(ctx)
			if err != nil {
				return err
			}
			const header = "Mode|Size|Modified Time|Name"
			row := func(file *model.AllocFileInfo) cli.Row {
				row := cli.Row{file.FileMode, humanize.IBytes(uint64(file.Size)), file.ModTime, file.Name}
				if *exact {
					row[1] = file.Size
				}
				if file.IsDir {
					row[3] = file.Name + "/"
				}
				return row
			}
			switch {
			case file.IsDir && !*stat:
				return cli.List(ctx, c, c.API.AllocFiles(a.ID, path), "No files", header, row)
			case *stat || c.Formatted():
				return c.Show(file, func() error {
					cli.Table(c, []*model.AllocFileInfo{file}, header, row)
					return nil
				})
			}
			return part.copy(c, c.Stdout, func(window api.Window) (io.ReadCloser, error) { return c.API.ReadAllocFile(ctx, a.ID, path, window) })
		})
	},
}
