package variable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var put = cli.Command{
	Name:    "var put",
	Args:    "<variable> [key=value...]",
	Summary: "Create or replace a variable",
	Help: `A value of @file is that file's contents, and "-" is standard input. In place of
the path, or right after it, @file or "-" gives a whole variable as HCL or JSON.
One that exists is replaced only with -force, or with its index from -check-index
or the file.`,
	Example: "nomad var put nomad/jobs/web user=app password=@secret.txt\nnomad var put @spec.nv.hcl",
	Setup: func(f *cli.Flags) cli.Run {
		var checkIndex *uint64
		f.Index(&checkIndex, "check-index", "Replace it only if its modify `index` is this.")
		force := f.Bool("force", false, "Replace it whatever its index.")
		in := f.Choice("in", "The format of a whole variable, if its file name does not say", "hcl", "json")
		out := outputFlags(f, "none", "table", "hcl")
		return func(ctx context.Context, c *cli.Call) error {
			v, err := assemble(c, c.Args, *in)
			switch {
			case err != nil:
				return err
			case *force && checkIndex != nil:
				return errors.New("-force and -check-index cannot be used together")
			case !*force:
				checkIndex = cmp.Or(checkIndex, &v.ModifyIndex)
			}
			if v, err = c.API.PutVariable(ctx, v, checkIndex); err != nil {
				return explainConflict(err, "replace it with that -check-index, or with -force")
			}
			c.Notef("Wrote variable %q at index %d", v.Path, v.ModifyIndex)
			return out.variable(c, v)
		}
	},
}

// assemble builds a variable from the arguments: a path, a whole variable, and items, in that order.
func assemble(c *cli.Call, args []string, format string) (*model.Variable, error) {
	v, path := new(model.Variable), ""
	stdinUsed := false
	source := func(arg string) (file string, ok bool, _ error) {
		if arg != "-" {
			file, ok = strings.CutPrefix(arg, "@")
			return file, ok, nil
		}
		if stdinUsed {
			return "", false, errors.New("standard input can be read only once")
		}
		stdinUsed = true
		return arg, true, nil
	}
	whole := func(arg string) bool { return arg == "-" || strings.HasPrefix(arg, "@") }
	if !whole(args[0]) {
		path, args = args[0], args[1:]
	}
	if len(args) > 0 && whole(args[0]) {
		file, _, _ := source(args[0])
		read := c.ReadHCL
		if format == "json" || format == "" && filepath.Ext(file) == ".json" {
			read = c.ReadJSON
		}
		if err := read(file, v); err != nil {
			return nil, err
		}
		args = args[1:]
	}
	if v.Items == nil {
		v.Items = map[string]string{}
	}
	for i, pair := range args {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, fmt.Errorf("item %d is not of the form key=value", i+1) // it may be a secret
		}
		file, fromFile, err := source(value)
		if fromFile {
			var data []byte
			data, err = c.ReadFile(file)
			value = string(data)
		} else if strings.HasPrefix(value, `\@`) {
			value = value[1:]
		}
		if err != nil {
			return nil, err
		}
		if !utf8.ValidString(value) {
			return nil, fmt.Errorf("the value of %q is not text; encode it first, with base64 for example", key)
		}
		v.Items[key] = value
	}
	if path != "" && path != v.Path || c.Given("namespace") && c.API.CurrentNamespace() != v.Namespace {
		v.ModifyIndex = 0 // the file's index is another variable's
	}
	if c.Given("namespace") {
		v.Namespace = c.API.CurrentNamespace()
	}
	v.Path = cmp.Or(path, v.Path)
	if v.Path == "" {
		return nil, errors.New("the variable has no path")
	}
	return v, nil
}
