// Package slurm is sbatch, srun, salloc, squeue, scancel, sacct, sinfo and scontrol: the binary
// becomes one of them when it is started under that name.
//
// They are clients of the API, and the server knows nothing of Slurm. A submission is an ordinary
// batch job, whose task is a few lines of bash that set Slurm's variables and then start the
// script. A step is a command that is run inside those tasks, and that the server numbers and records.
//
// Invariants:
//   - An option, a field or a state is either obeyed or refused by name.
//   - A step, and the lease by which srun or salloc holds a job, outlast the restart of any agent but not their program.
//   - What a user typed reaches a shell only through quote.
package slurm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// dialect is the release of Slurm whose behaviour the commands follow. Tools read it from --version.
const dialect = "22.05.8"

// program is one of Slurm's commands.
type program struct {
	usage   string
	options []option
	// verbatim programs take no options after their first argument.
	verbatim bool
	run      func(context.Context, *session) error
}

var programs = map[string]program{
	"sbatch": sbatch, "srun": srun, "salloc": salloc, "squeue": squeue,
	"scancel": scancel, "sacct": sacct, "sinfo": sinfo, "scontrol": scontrol,
}

// session is one run of a program.
type session struct {
	*cli.Call
	name  string
	flags settings
}

// everywhere is the client that looks for jobs. A number is unique across namespaces.
func (s *session) everywhere() *api.Client { return s.API.InNamespace(model.AllNamespaces) }

// notef prints a line on standard error, under the program's name.
func (s *session) notef(format string, args ...any) {
	s.Notef("%s: %s", s.name, fmt.Sprintf(format, args...))
}

// runProgram runs the command of that name, and returns its exit code.
func runProgram(ctx context.Context, name string, args []string, streams cli.Streams) int {
	// Going through package cli finds the agent and the saved login as "nomad" does.
	command := cli.Command{Name: name, Args: "[argument...]", Verbatim: true, Setup: func(*cli.Flags) cli.Run {
		return func(ctx context.Context, c *cli.Call) error {
			s := &session{Call: c, name: name}
			err := s.start(ctx, programs[name])
			if _, isExit := errors.AsType[cli.Exit](err); err == nil || isExit {
				return err
			}
			s.notef("error: %v", err)
			return cli.Exit(1)
		}
	}}
	return cli.Main(ctx, []cli.Command{command}, append([]string{name, "--"}, args...), streams)
}

var commonOptions = []option{{name: "help"}, {name: "usage"}, {name: "version", letter: 'V'}}

func (s *session) start(ctx context.Context, p program) (err error) {
	options := slices.Concat(p.options, commonOptions)
	s.flags, s.Args, err = parseOptions(options, s.Args, p.verbatim)
	if err != nil {
		return err
	}
	switch {
	case s.flags.has("version"):
		_, err = fmt.Fprintln(s.Stdout, "slurm", dialect)
	case s.flags.has("help"), s.flags.has("usage"):
		_, err = io.WriteString(s.Stdout, "Usage: "+s.name+" "+p.usage+"\n\nCaravan has these of Slurm's options:\n"+describeOptions(options))
	default:
		err = p.run(ctx, s)
	}
	return err
}

// Commands are those of "nomad" that concern Slurm's.
var Commands = []cli.Command{
	{Name: "slurm", Summary: "Offer Slurm's commands"},
	{
		Name:    "slurm link",
		Args:    "<folder>",
		Summary: "Make sbatch, srun and the rest in a folder",
		Help:    "They are links to this program. A file that is already there is never replaced.",
		Example: "nomad slurm link /usr/local/bin",
		Local:   true,
		Setup:   func(*cli.Flags) cli.Run { return link },
	},
}

func link(_ context.Context, c *cli.Call) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(programs)) {
		path := filepath.Join(c.Arg(0), name)
		if _, err := os.Lstat(path); err != nil {
			missing = append(missing, path)
		} else if target, _ := filepath.EvalSymlinks(path); target != self {
			return fmt.Errorf("%s exists and is not this program; remove it, or name another folder", path)
		}
	}
	if err := os.MkdirAll(c.Arg(0), 0o755); err != nil {
		return err
	}
	for _, path := range missing {
		if err := os.Symlink(self, path); err != nil {
			return err
		}
	}
	c.Printf("Slurm's commands are in %s", c.Arg(0))
	return nil
}
