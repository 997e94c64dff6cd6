//go:build linux

package harness

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Result is how a run of the CLI ended.
type Result struct {
	Stdout, Stderr string
	Code           int

	t    testing.TB
	args []string
}

// Exits fails the test unless the run exited with code. It returns all that was printed.
func (r Result) Exits(code int) string {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("nomad %q exited with %d, want %d\n%s%s", r.args, r.Code, code, r.Stdout, r.Stderr)
	}
	return r.Stdout + r.Stderr
}

// Command prepares a run of the CLI against the agent. It is killed after [Patience].
func (a *Agent) Command(args ...string) *exec.Cmd {
	a.t.Helper()
	binary := Binary(a.t)
	ctx, cancel := context.WithTimeout(a.t.Context(), Patience)
	a.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir = a.Dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "NOMAD_ADDR=" + a.URL, "NOMAD_TOKEN=" + a.token, RaceOptions,
		"NOMAD_CACERT=" + a.TLS.CACert, "NOMAD_CLIENT_CERT=" + a.TLS.ClientCert, "NOMAD_CLIENT_KEY=" + a.TLS.ClientKey,
	}
	return cmd
}

// Finish runs a command to its end.
func Finish(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		t.Fatalf("nomad %q did not finish: %v\n%s%s", cmd.Args[1:], err, &stdout, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), t, cmd.Args[1:]}
}

// Try runs the CLI against the agent, with stdin as its standard input.
func (a *Agent) Try(stdin string, args ...string) Result {
	a.t.Helper()
	cmd := a.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	return Finish(a.t, cmd)
}

// CLI runs a command that must succeed, and returns its standard output.
func (a *Agent) CLI(args ...string) string {
	a.t.Helper()
	result := a.Try("", args...)
	result.Exits(0)
	return result.Stdout
}

// Fails runs a command that must exit with code, and returns all that it printed.
func (a *Agent) Fails(code int, args ...string) string {
	a.t.Helper()
	return a.Try("", args...).Exits(code)
}
