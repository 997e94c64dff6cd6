package snapshot

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/cluster"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

var stateCommand = cli.Command{
	Name:    "operator snapshot state",
	Args:    "<file>",
	Summary: "Print what a snapshot holds as JSON",
	Help: `The result is one object, with a list of rows for each table, and each row on a line.
The secrets of tokens and nodes are left out, and variables stay encrypted. The rows are
internal, and may change between releases.`,
	Example: `nomad operator snapshot state -filter 'JobID == "web"' backup.snap`,
	Local:   true,
	Setup: func(f *cli.Flags) cli.Run {
		filter := f.String("filter", "", "Keep the rows that match this `expression`. Rows that lack its fields are left out.")
		return func(_ context.Context, c *cli.Call) error { return printState(c, *filter) }
	},
}

func printState(c *cli.Call, expression string) error {
	matches, err := httpapi.Filter(expression)
	if err != nil {
		return err
	}
	file, err := os.Open(c.Args[0])
	if err != nil {
		return err
	}
	defer file.Close()
	_, store, err := cluster.ReadArchive(file)
	if err != nil {
		return err
	}

	// Rows are written one by one, since as JSON they take many times the memory that they share in the state.
	out, filter := bufio.NewWriter(c.Stdout), &rowFilter{matches: matches}
	separator := "{"
	for name, rows := range state.EachTable(store.Read()) {
		fmt.Fprintf(out, "%s\n%q: [", separator, tableTitle(name))
		if err := writeRows(out, rows, filter); err != nil {
			return fmt.Errorf("writing the table %s: %w", name, err)
		}
		separator = "],"
	}
	fmt.Fprintln(out, "]\n}")
	return errors.Join(out.Flush(), filter.err())
}

func writeRows(out io.Writer, rows iter.Seq[any], filter *rowFilter) error {
	separator := ""
	for row := range rows {
		row = jobspec.Redact(row)
		if !filter.keeps(row) {
			continue
		}
		text, err := json.Marshal(row)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "%s\n  %s", separator, text); err != nil {
			return err
		}
		separator = ","
	}
	return nil
}

// rowFilter applies one expression to rows of every kind. It is wrong only if it fits none of them.
type rowFilter struct {
	// matches is nil to keep every row.
	matches func(any) (bool, error)
	fitted  bool
	misfit  error
}

func (f *rowFilter) keeps(row any) bool {
	if f.matches == nil {
		return true
	}
	keep, err := f.matches(row)
	if err != nil {
		f.misfit = err
		return false
	}
	f.fitted = true
	return keep
}

func (f *rowFilter) err() error {
	if f.fitted || f.misfit == nil {
		return nil
	}
	return fmt.Errorf("the filter fits no row: %w", f.misfit)
}

// tableTitle turns "acl-tokens" into "ACLTokens", which is the spelling of Nomad's command.
func tableTitle(name string) (title string) {
	for word := range strings.SplitSeq(name, "-") {
		if word == "acl" {
			word = "ACL"
		}
		title += strings.ToUpper(word[:1]) + word[1:]
	}
	return title
}
