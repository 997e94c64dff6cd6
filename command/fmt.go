package command

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

var fmtCommand = cli.Command{
	Name:    "fmt",
	Args:    "[path...]",
	Summary: "Rewrite HCL files in the canonical layout",
	Help:    "A folder, by default the current one, stands for its .nomad and .hcl files.\n\"-\" formats standard input to standard output.",
	Example: "nomad fmt -recursive -check jobs/",
	Local:   true,
	Setup: func(f *cli.Flags) cli.Run {
		check := f.Bool("check", false, "Change nothing, and exit with 1 if a file is not formatted.")
		list := f.Bool("list", true, "Name the files that are not formatted.")
		write := f.Bool("write", true, "Rewrite them. With -write=false -list=false, they are printed.")
		recursive := f.Bool("recursive", false, "Go into folders within folders.")
		return func(_ context.Context, c *cli.Call) error {
			files, err := hclFiles(c.Args, *recursive)
			errs, unformatted := []error{err}, false
			for _, path := range files {
				text, formatted, err := format(c, path)
				changed := err == nil && !bytes.Equal(text, formatted)
				unformatted = unformatted || changed
				if changed && *list && path != "-" {
					c.Printf("%s", path)
				}
				switch {
				case err != nil || *check:
				case path == "-" || !*write && !*list:
					_, err = c.Stdout.Write(formatted)
				case changed && *write:
					err = os.WriteFile(path, formatted, 0) // it exists, and keeps its mode
				}
				errs = append(errs, err)
			}
			if err := errors.Join(errs...); err != nil || !*check || !unformatted {
				return err
			}
			return cli.Exit(1)
		}
	},
}

func format(c *cli.Call, path string) (text, formatted []byte, err error) {
	if text, err = c.ReadText(path); err != nil {
		return nil, nil, err
	}
	if err := hclfile.CheckSyntax(path, text); err != nil {
		return nil, nil, err
	}
	return text, hclwrite.Format(text), nil
}

func hclFiles(paths []string, recursive bool) (files []string, err error) {
	if len(paths) == 0 {
		paths = []string{"."}
	}
	for _, root := range paths {
		if info, err := os.Stat(root); err != nil || !info.IsDir() {
			files = append(files, root) // reading it says what is wrong
			continue
		}
		err = errors.Join(err, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || path == ".":
			case entry.IsDir() && (!recursive || strings.HasPrefix(entry.Name(), ".")):
				return fs.SkipDir
			case entry.Type().IsRegular() && (filepath.Ext(path) == ".nomad" || filepath.Ext(path) == ".hcl"):
				files = append(files, filepath.Join(root, path))
			}
			return err
		}))
	}
	return files, err
}
