package cli

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	hcli "github.com/hashicorp/cli"

	"github.com/caravan-scheduler/nomad/internal/version"
)

// Main runs the command that args name, and returns the program's exit code.
func Main(ctx context.Context, commands []Command, args []string, streams Streams) int {
	app := &hcli.CLI{
		Name:         "nomad",
		Version:      version.String(),
		Args:         args,
		Commands:     map[string]hcli.CommandFactory{},
		Autocomplete: true,
		HelpFunc:     listCommands,
		HelpWriter:   streams.Stdout,
		ErrorWriter:  streams.Stderr,
	}
	byName, completing := map[string]*runner{}, os.Getenv("COMP_LINE") != ""
	for i := range commands {
		r := &runner{ctx, &commands[i], streams}
		for _, name := range append([]string{r.Name}, r.Aliases...) {
			byName[name] = r
			app.Commands[name] = func() (hcli.Command, error) { return r, nil }
		}
		if !completing { // the library completes nothing after a hidden command
			app.HiddenCommands = append(app.HiddenCommands, r.Aliases...)
		}
	}
	// The library would take the -h of "alloc exec ID df -h" for its own.
	if r := byName[app.Subcommand()]; r != nil && r.Verbatim && !completing && app.IsHelp() {
		return r.Run(app.SubcommandArgs())
	}
	code, err := app.Run()
	if err != nil {
		fmt.Fprintln(streams.Stderr, "Error:", err)
	} else if name := app.Subcommand(); code != 0 && name != "" && byName[name] == nil {
		fmt.Fprintf(streams.Stderr, "\nError: there is no command %q\n", name)
	}
	return code
}

// runner presents a [Command] to hashicorp/cli.
type runner struct {
	ctx context.Context
	*Command
	streams Streams
}

func (r *runner) Synopsis() string { return r.Summary }

func (r *runner) Help() string { return r.help() }

func (r *runner) Run(args []string) int {
	if r.Setup == nil {
		if len(args) > 0 {
			fmt.Fprintf(r.streams.Stderr, "Error: \"nomad %s\" has no command %q\n\n", r.Name, args[0])
		}
		return hcli.RunResultHelp
	}
	call, run, err := r.prepare(r.streams, args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(r.streams.Stdout, r.help())
		return 0
	}
	if err == nil {
		err = run(r.ctx, call)
	}
	if f := call.flags; err == nil && !f.paged && (f.filter+f.pageToken != "" || f.perPage != 0) {
		call.Warn("-filter, -per-page and -page-token apply only to lists")
	}
	if code, ok := errors.AsType[Exit](err); ok || err == nil {
		return int(code)
	}
	call.Notef("%s %s", Red("Error:"), call.explain(err))
	return cmp.Or(r.FailureCode, 1)
}
