// Package snapshot is "nomad operator snapshot": backups of a region's state.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/nomad/cluster"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Commands are the verbs of "operator snapshot".
var Commands = []cli.Command{
	{Name: "operator snapshot", Summary: "Back up and restore the servers' state"},
	{
		Name:    "operator snapshot save",
		Args:    "[file]",
		Summary: "Save the state to a file",
		Help: `The file appears only once it is whole and its checksums hold. It contains ACL
tokens. Variables, volumes' secrets and the environments of submitted scripts stay
encrypted, with keys that it does not contain: back up server/keystore too.`,
		Example: "nomad operator snapshot save backup.snap",
		Setup: func(f *cli.Flags) cli.Run {
			stale := f.Bool("stale", false, "Let any server answer, even without a leader.")
			return func(ctx context.Context, c *cli.Call) error { return save(ctx, c, *stale) }
		},
	},
	{
		Name:    "operator snapshot inspect",
		Args:    "<file>",
		Summary: "Check a snapshot and say what is in it",
		Example: "nomad operator snapshot inspect backup.snap",
		Local:   true,
		Setup: func(f *cli.Flags) cli.Run {
			f.Format()
			return inspect
		},
	},
	stateCommand,
	{
		Name:    "operator snapshot restore",
		Args:    "<file>",
		Summary: "Replace the state with a snapshot",
		Help: `Everything since the snapshot is lost, and tasks that it does not know are stopped.
Nothing changes if the file is damaged, or if the servers lack a key that it needs.`,
		Example: "nomad operator snapshot restore backup.snap",
		Setup: func(f *cli.Flags) cli.Run {
			withoutKeys := f.Bool("without-keys", false, "Restore although root keys are missing. The secrets that they encrypt cannot be read.")
			return func(ctx context.Context, c *cli.Call) error { return restore(ctx, c, *withoutKeys) }
		},
	},
}

func save(ctx context.Context, c *cli.Call, stale bool) error {
	path := cmp.Or(c.Arg(0), time.Now().Format("nomad-state-20060102-150405.snap"))
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists already", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".snapshot-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	archive, err := c.API.SaveSnapshot(ctx, stale)
	if err != nil {
		return err
	}
	defer archive.Close()
	if _, err := cluster.CheckArchive(io.TeeReader(archive, file), io.Discard); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	c.Printf("State file written to %s", path)
	return nil
}

// contents is what inspect reports.
type contents struct {
	ID                       string
	Size                     int64
	Index, Term              uint64
	Jobs, Allocations, Nodes int
	// RootKeys are the IDs of the keys that a restore needs.
	RootKeys []string
}

func inspect(_ context.Context, c *cli.Call) error {
	file, err := os.Open(c.Args[0])
	if err != nil {
		return err
	}
	defer file.Close()
	meta, store, err := cluster.ReadArchive(file)
	if err != nil {
		return err
	}
	tx := store.Read()
	in := contents{
		ID: meta.ID, Size: meta.Size, Index: meta.Index, Term: meta.Term,
		Jobs: count(state.Jobs.All(tx)), Allocations: count(state.Allocs.All(tx)), Nodes: count(state.Nodes.All(tx)),
	}
	for key := range state.RootKeys.All(tx) {
		in.RootKeys = append(in.RootKeys, key.KeyID)
	}
	return c.Show(in, func() error {
		c.Fields("ID", in.ID, "Size", humanize.IBytes(uint64(in.Size)), "Index", in.Index, "Term", in.Term,
			"Jobs", in.Jobs, "Allocations", in.Allocations, "Nodes", in.Nodes, "Root Keys", in.RootKeys)
		return nil
	})
}

func count[T any](rows iter.Seq[T]) (n int) {
	for range rows {
		n++
	}
	return n
}

func restore(ctx context.Context, c *cli.Call, withoutKeys bool) error {
	file, err := os.Open(c.Args[0])
	if err != nil {
		return err
	}
	defer file.Close()
	route := api.V1("operator", "snapshot")
	if withoutKeys {
		route = route.With("without_keys", "true")
	}
	if err := c.API.Write(ctx, http.MethodPut, route, file); err != nil {
		return err
	}
	c.Printf("Snapshot Restored")
	return nil
}
