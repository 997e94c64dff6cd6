package acl

import (
	"context"
	"errors"
	"fmt"
)

type doubtedKey struct{}

// WithDoubtedCaller marks a request whose caller another agent named, over a connection that proves nothing.
func WithDoubtedCaller(ctx context.Context) context.Context {
	return context.WithValue(ctx, doubtedKey{}, true)
}

// ExplainDoubt adds the likely cause to the refusal of such a request. It leaves other errors as they are.
func ExplainDoubt(ctx context.Context, err error) error {
	if ctx.Value(doubtedKey{}) == nil || !errors.Is(err, ErrDenied) {
		return err
	}
	return fmt.Errorf("%w; another agent answers this request, and without TLS it does not believe which account you are: "+
		"set up tls.rpc, or give a token", err)
}
