package variable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

var lock = cli.Command{
	Name:    "var lock",
	Args:    "<variable> <command> [argument...]",
	Summary: "Run a command while holding a variable's lock",
	Help: `It waits for the lock, runs the command, and exits with the command's code. In
place of the path, @file gives a whole variable, whose items are stored.
If the lock is lost, the command and its children get SIGTERM, and after half
the delay SIGKILL. If this process is killed, so are they. The command cannot
read from a terminal, and Ctrl-Z does not suspend it.`,
	Example:  "nomad var lock locks/migrate ./migrate.sh",
	Verbatim: true,
	Setup: func(f *cli.Flags) cli.Run {
		var w lockWaiter
		ttl := f.Duration("ttl", model.DefaultLockTime, "The `duration` for which the lock lasts without a renewal.")
		delay := f.Duration("delay", model.DefaultLockTime, "The `duration` for which nobody gets the lock after it has run out.")
		f.IntVar(&w.retries, "max-retry", 5, "Give up after this `number` of retries in a row, when no server answers.")
		f.DurationVar(&w.backoff, "backoff", time.Second, "The `duration` between those retries.")
		f.BoolVar(&w.earlyReturn, "early-return", false, "Exit with 0, and run nothing, if another holds the lock.")
		shell := f.Bool("shell", true, "Join the command and its arguments, and have $SHELL run them.")
		f.Verbose()
		return func(ctx context.Context, c *cli.Call) error {
			words := c.Args[1:]
			if len(words) > 1 && words[0] == "--" {
				words = words[1:]
			}
			if *shell {
				words = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", strings.Join(words, " ")}
			}
			v, err := assemble(c, c.Args[:1], "")
			if err != nil {
				return err
			}
			v.Lock = &model.VariableLock{TTL: ttl.String(), LockDelay: delay.String()}

			ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			lease, err := w.acquire(ctx, c, v)
			if lease == nil {
				return err
			}
			if c.Verbose {
				c.Notef("Holding the lock on %q", v.Path)
			}
			err = lease.Hold(ctx, func(ctx context.Context) error { return runChild(ctx, c, words, *delay/2) })
			if exit, ended := errors.AsType[*exec.ExitError](err); ended && !errors.Is(err, api.ErrLockLost) {
				return cli.Exit(max(exit.ExitCode(), 1))
			}
			return err
		}
	},
}

// lockWaiter is the flags that say how long a lock is waited for.
type lockWaiter struct {
	retries     int
	backoff     time.Duration
	earlyReturn bool
}

// acquire returns neither a lease nor an error if -early-return applies.
func (w lockWaiter) acquire(ctx context.Context, c *cli.Call, v *model.Variable) (*api.Lease, error) {
	for failures := 0; ; {
		lease, err := c.API.AcquireLock(ctx, v)
		switch {
		case err == nil, errors.Is(err, api.ErrInvalid), errors.Is(err, api.ErrPermission):
			return lease, err
		case ctx.Err() != nil:
			return nil, errors.New("interrupted while waiting for the lock")
		case errors.Is(err, api.ErrConflict) && w.earlyReturn:
			c.Notef("Another holds the lock on %q, so nothing was run", v.Path)
			return nil, nil
		case errors.Is(err, api.ErrConflict):
			failures = 0
			if c.Verbose {
				c.Notef("Waiting for the lock on %q", v.Path)
			}
			if awaitRelease(ctx, c.API.InNamespace(cmp.Or(v.Namespace, c.API.CurrentNamespace())), v.Path) == nil {
				continue
			}
		case failures >= w.retries:
			return nil, fmt.Errorf("asking for the lock: %w", err)
		default:
			failures++
		}
		pace.Sleep(ctx, w.backoff)
	}
}

// awaitRelease watches the list, which a caller who may write but not read can see too.
func awaitRelease(ctx context.Context, client *api.Client, path string) error {
	_, err := client.Variables().Prefix(path).Page(1, "").Until(ctx, func(vars []*model.Variable) bool {
		return len(vars) == 0 || vars[0].Path != path || vars[0].Lock == nil
	})
	return err
}

// runChild runs a command until it ends, or until ctx does. It leaves none of the command's children behind.
func runChild(ctx context.Context, c *cli.Call, words []string, grace time.Duration) error {
	group, err := newProcessGroup()
	if err != nil {
		return err
	}
	defer group.dismiss()
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Stdout, cmd.Stderr = c.Stdout, c.Stderr
	if !cli.IsTerminal(c.Stdin) { // reading one from outside the foreground would stop the command
		cmd.Stdin = c.Stdin
	}
	var killAt time.Time // Wait returns only after Cancel has
	cmd.Cancel = func() error {
		killAt = time.Now().Add(grace)
		return group.signal(syscall.SIGTERM)
	}
	cmd.WaitDelay = max(grace, time.Millisecond) // zero would mean for ever
	if err := group.start(cmd); err != nil {
		return err
	}
	err = cmd.Wait()
	// A shell ends at once on SIGTERM, while its children may still be cleaning up. They are not
	// this process's children, so they cannot be waited for; signal 0 tells whether any is left.
	for time.Now().Before(killAt) && group.signal(0) == nil {
		time.Sleep(10 * time.Millisecond)
	}
	_ = group.signal(syscall.SIGKILL) // usually nothing is left of it
	return err
}
