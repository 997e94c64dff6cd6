package cli

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api"
)

// call runs a command "try" that has these arguments, and returns its exit code and all that it printed.
func call(t *testing.T, cmd Command, args ...string) (int, string) {
	t.Helper()
	var out strings.Builder
	cmd.Name = "try"
	code := Main(t.Context(), []Command{cmd}, append([]string{"try"}, args...), Streams{strings.NewReader(""), &out, &out})
	return code, out.String()
}

func printing(print func(*Call)) Command {
	return Command{Local: true, Setup: func(*Flags) Run {
		return func(_ context.Context, c *Call) error {
			print(c)
			return nil
		}
	}}
}

func TestCommandLines(t *testing.T) {
	echo := func(f *Flags) Run {
		n := f.Int("n", 0, "")
		f.Format()
		return func(_ context.Context, c *Call) error { return c.Done(nil, "%d %q", *n, c.Args) }
	}
	two := Command{Args: "<a> [b]", Setup: echo}
	verbatim := Command{Args: "<a> [rest...]", Setup: echo, Verbatim: true}
	for _, test := range []struct {
		cmd        Command
		line, want string
		code       int
	}{
		{two, "-n 1 x", `1 ["x"]`, 0},
		{two, "x --n=2 -", `2 ["x" "-"]`, 0},
		{two, "-- -n -h", `0 ["-n" "-h"]`, 0},
		{two, "", "an argument is missing", 1},
		{two, "x y z", `unexpected argument "z"`, 1},
		{two, "-m x", "not defined: -m", 1},
		{two, "-json -t . x", "cannot be used together", 1},
		{two, "-address nowhere x", "not of the form", 1},
		{two, "x -h", "Usage: nomad try [options] <a> [b]", 0},
		{verbatim, "-n 1 x df -h -n 2", `1 ["x" "df" "-h" "-n" "2"]`, 0},
		{verbatim, "-h", "Usage: nomad try", 0},
		{Command{Setup: echo, FailureCode: 255}, "x", "unexpected argument", 255},
	} {
		if code, out := call(t, test.cmd, strings.Fields(test.line)...); code != test.code || !strings.Contains(out, test.want) {
			t.Errorf("%q exited with %d and printed %q; want %d and %q", test.line, code, out, test.code, test.want)
		}
	}
}

func TestHelpNeverShowsTheToken(t *testing.T) {
	t.Setenv("NOMAD_TOKEN", "hunter2")
	cmd := printing(nil)
	cmd.Local = false
	if _, out := call(t, cmd, "-help"); !strings.Contains(out, "-token") || strings.Contains(out, "hunter2") {
		t.Errorf("help is:\n%s", out)
	}
}

func TestTextCannotCommandTheTerminal(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\r\u202eb\nc"
	_, out := call(t, printing(func(c *Call) {
		Table(c, []string{hostile}, "Name|N", func(s string) Row { return Row{Red(s), 1} })
		c.Fields("Tags", []string{hostile})
		c.Printf("%v", errors.New(hostile))
	}))
	const want = `Name                        N
a\x1b[2J\u009b\r\u202eb\nc  1
Tags = a\x1b[2J\u009b\r\u202eb\nc
a\x1b[2J\u009b\r\u202eb
c
`
	if out != want {
		t.Errorf("printed\n%s\nwant\n%s", out, want)
	}
}

func TestColourKeepsColumnsAligned(t *testing.T) {
	table := printing(func(c *Call) {
		Table(c, []string{"failed", "odd", ""}, "Status|N", func(s string) Row { return Row{Status(s), len(s)} })
	})
	const plain = "Status  N\nfailed  6\nodd     3\n<none>  0\n"
	coloured := strings.Replace(plain, "failed", "\x1b[31mfailed\x1b[0m", 1)
	t.Setenv("NO_COLOR", "1")
	for line, want := range map[string]string{"": plain, "-force-color": coloured, "-force-color -no-color": plain} {
		if _, out := call(t, table, strings.Fields(line)...); out != want {
			t.Errorf("with %q it printed %q, want %q", line, out, want)
		}
	}
}

func TestChoose(t *testing.T) {
	describe := func(id string) (string, string) { return id, "" }
	if got, err := Choose("job", "web", []string{"web", "web-2"}, describe); got != "web" || err != nil {
		t.Errorf("an exact match gave %q, %v", got, err)
	}
	if _, err := Choose("job", "w", []string{"web", "web-2"}, describe); err == nil || !strings.Contains(err.Error(), "web-2") {
		t.Errorf("two matches gave %v", err)
	}
	if _, err := Choose("job", "x", nil, describe); !errors.Is(err, api.ErrNotFound) {
		t.Errorf("no match gave %v", err)
	}
}

func TestShellJoinSurvivesAShell(t *testing.T) {
	words := []string{"plain", "", "two words", "it's", "$HOME;`id`", "*"}
	out, err := exec.Command("sh", "-c", `printf '%s\n' `+ShellJoin(words...)).Output()
	if want := strings.Join(words, "\n") + "\n"; err != nil || string(out) != want {
		t.Errorf("the shell saw %q, %v; want %q", out, err, want)
	}
}
