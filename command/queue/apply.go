package queue

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/jobspec/kueue"
)

var applyCommand = cli.Command{
	Name:    "queue apply",
	Args:    "<file>",
	Summary: "Create or replace queues and the objects around them",
	Help: `The file is HCL, the JSON of "queue inspect", or Kueue's v1beta1 or v1beta2
manifests; "-" is standard input. It applies whole or not at all. Objects that
it does not mention stay as they are.`,
	Example: "nomad queue apply queues.hcl\nnomad queue apply -mhz-per-cpu=2500 cluster-queues.yaml",
	Setup: func(f *cli.Flags) cli.Run {
		f.Format()
		mhz := f.Int64("mhz-per-cpu", kueue.DefaultMHzPerCPU, "The `MHz` that one CPU of a Kueue manifest is worth.")
		vars := f.Pairs("var", "Set a variable of an HCL file, as `name=value`.")
		varFiles := f.Strings("var-file", "Read variables from a `file`.")
		dryRun := f.Bool("dry-run", false, "Check the file and print it as JSON. No agent is contacted.")
		return func(ctx context.Context, c *cli.Call) (err error) {
			if *mhz < 1 {
				return errors.New("-mhz-per-cpu must be 1 or more")
			}
			src := jobspec.Source{Path: c.Arg(0), Vars: vars, Env: os.Environ(), Strict: true, AllowFiles: true}
			if src.Text, err = c.ReadFile(src.Path); err != nil {
				return err
			}
			for _, path := range *varFiles {
				text, err := c.ReadFile(path)
				if err != nil {
					return err
				}
				src.VarFiles = append(src.VarFiles, jobspec.File{Path: path, Text: text})
			}
			set, err := read(c, src, kueue.Units{MHzPerCPU: *mhz})
			if err != nil {
				return err
			} else if *dryRun {
				return check(c, set)
			}
			return apply(ctx, c, set)
		}
	},
}

func read(c *cli.Call, src jobspec.Source, units kueue.Units) (*model.QueueSet, error) {
	if !kueue.IsManifest(src.Text) && !slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(src.Path)) {
		if c.Given("mhz-per-cpu") {
			return nil, fmt.Errorf("-mhz-per-cpu is for Kueue's manifests, and %s is none", src.Path)
		}
		return jobspec.ParseQueues(src)
	}
	if len(src.Vars)+len(src.VarFiles) > 0 {
		return nil, fmt.Errorf("%s is a manifest, which has no variables", src.Path)
	}
	set, notes, err := kueue.Read(src.Path, src.Text, units)
	for _, note := range notes {
		c.Warn(note)
	}
	return set, err
}

func check(c *cli.Call, set *model.QueueSet) error {
	jobspec.SetQueueDefaults(set, c.API.CurrentNamespace())
	warnings, err := jobspec.ValidateQueues(set)
	printChanges(c, model.QueueResponse{Warnings: warnings})
	if err != nil {
		return err
	}
	return c.Format(set)
}

func apply(ctx context.Context, c *cli.Call, set *model.QueueSet) error {
	reply, err := c.API.ApplyQueues(ctx, set)
	if err != nil {
		return err
	}
	return c.Show(reply, func() error {
		printChanges(c, reply)
		return nil
	})
}
