// Package cli is what all commands share: flags, help, completion, finding an
// object by a prefix of its ID, and printing.
//
// A verb is one [Command] value. Its usage line is also its specification: the
// number of arguments is checked against it, and a placeholder such as <job> or
// <file>, there or in a flag's help, selects what the shell completes.
//
// Whatever is printed through a [Call] has its terminal control codes
// neutralised. Only [Call.Stdout] passes bytes through, for logs and files.
package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/url"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
)

// Command is a verb, or without Setup the heading of a family of verbs.
type Command struct {
	// Name is what is typed after "nomad", such as "job status".
	Name string
	// Aliases are other names. Help does not list them as commands.
	Aliases []string
	// Args is the usage of the arguments: <required> [optional] [repeated...].
	Args string
	// Summary is one line with no full stop. Help, if any, says more.
	Summary string
	Help    string
	// Example is one or more command lines.
	Example string
	// Setup declares the flags and returns what runs once they are parsed. Help
	// and completion call it too, so it does nothing else.
	Setup func(*Flags) Run

	// Local commands call no agent: they have no [Call.API] nor its flags.
	Local bool
	// Verbatim commands take no flags after their first argument.
	Verbatim bool
	// Terse commands answer a bad command line with its cause alone, and not their usage too.
	Terse bool
	// FailureCode is the exit code after an error, if not 1.
	FailureCode int
}

// Run carries out a command. An error is printed, unless it is an [Exit].
// Signals keep their default action unless the command asks for them.
type Run func(ctx context.Context, c *Call) error

// Exit is an error that ends the program with this code and prints nothing.
type Exit int

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Streams are a program's standard input, output and error.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Call is one run of a command.
type Call struct {
	Streams
	API *api.Client
	// Args are the arguments that are not flags.
	Args []string
	// Verbose is -verbose, for commands that called [Flags.Verbose].
	Verbose bool

	flags *Flags
	// usesLogin says that the token is the one that "nomad login" saved.
	usesLogin bool
	// answers outlasts a question, since it may have read ahead to the next one's.
	answers *bufio.Reader
}

// Arg returns an argument, or "" if there are not that many.
func (c *Call) Arg(i int) string {
	if i >= len(c.Args) {
		return ""
	}
	return c.Args[i]
}

// Given reports whether a flag was on the command line.
func (c *Call) Given(flag string) bool { return c.flags.given(flag) }

// AfterDashes reports whether a "--" ended the flags.
func (c *Call) AfterDashes() bool { return c.flags.dashes }

// Config returns the settings that [Call.API] was made from.
func (c *Call) Config() api.Config { return c.flags.config }

// Delegate runs another command on this call, with its own flags at their defaults.
func (c *Call) Delegate(ctx context.Context, other *Command) error {
	_, run := other.flags()
	return run(ctx, c)
}

// arity returns how many arguments the usage line allows.
func (cmd *Command) arity() (least, most int) {
	for word := range strings.FieldsSeq(cmd.Args) {
		if word[0] == '<' {
			least++
		}
		most++
		if strings.Contains(word, "...") {
			return least, math.MaxInt
		}
	}
	return least, most
}

// prepare parses the command line.
func (cmd *Command) prepare(streams Streams, args []string) (*Call, Run, error) {
	flags, run := cmd.flags()
	args, err := flags.parse(args, cmd.Verbatim)
	if least, most := cmd.arity(); err == nil && len(args) < least {
		err = errors.New("an argument is missing")
	} else if err == nil && len(args) > most {
		err = fmt.Errorf("unexpected argument %q", args[most])
	}
	call := &Call{Streams: streams, Args: args, Verbose: flags.verbose, flags: flags}
	if err != nil && cmd.Terse {
		return call, nil, err
	} else if err != nil {
		return call, nil, fmt.Errorf("%w\n%s\nSee \"nomad %s -help\".", err, cmd.usage(), cmd.Name) //nolint:staticcheck // it ends in a sentence for people
	}
	if !cmd.Local {
		err = call.connect()
	}
	return call, run, err
}

// explain adds the likely remedy to the errors that any command can meet.
func (c *Call) explain(err error) string {
	if failure, ok := errors.AsType[*url.Error](err); ok && c.API != nil {
		return fmt.Sprintf("no answer from the agent at %s: %v\nIs it running? NOMAD_ADDR or -address names another.", c.API.Address(), failure.Err)
	}
	if errors.Is(err, api.ErrPermission) && c.usesLogin && strings.Contains(err.Error(), "ACL token") {
		return err.Error() + "\nThe saved login has ended. Run \"nomad login\" again, or \"nomad logout\" to forget it."
	}
	if errors.Is(err, api.ErrPermission) && c.flags.config.Token == "" && !strings.HasPrefix(c.flags.config.Address, api.SocketScheme) {
		return err.Error() + "\nNo ACL token was sent. Set NOMAD_TOKEN or -token, or run \"nomad login\"."
	}
	return err.Error()
}
