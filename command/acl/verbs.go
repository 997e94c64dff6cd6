package acl

import (
	"context"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/command/cli"
)

// This file has what the verbs of policies, roles, tokens, auth methods and binding rules have in common.

// printer prints the outcome of a call that returns a T.
type printer[T any] func(*cli.Call) func(T, error) error

// printing returns the printer that uses human unless -json or -t is given.
func printing[T any](human func(*cli.Call, T) error) printer[T] {
	return func(c *cli.Call) func(T, error) error {
		return func(object T, err error) error {
			if err != nil {
				return err
			}
			return c.Show(object, func() error { return human(c, object) })
		}
	}
}

// listing sets up a verb that prints a table of all objects.
func listing[T any](all func(*api.Client) api.Query[[]T], none, header string, row func(T) cli.Row) func(*cli.Flags) cli.Run {
	return func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error { return cli.List(ctx, c, all(c.API), none, header, row) }
	}
}

// showing sets up a verb that prints the object which its argument names.
func showing[T any](one func(*api.Client, string) api.Query[T], show printer[T]) func(*cli.Flags) cli.Run {
	return func(f *cli.Flags) cli.Run {
		f.Format()
		return func(ctx context.Context, c *cli.Call) error { return show(c)(one(c.API, c.Arg(0)).Get(ctx)) }
	}
}

// deleting sets up a verb that deletes the object which its argument names. done formats that argument.
func deleting(remove func(*api.Client, context.Context, string) error, done string) func(*cli.Flags) cli.Run {
	return func(*cli.Flags) cli.Run {
		return func(ctx context.Context, c *cli.Call) error {
			return c.Done(remove(c.API, ctx, c.Arg(0)), done, c.Arg(0))
		}
	}
}
