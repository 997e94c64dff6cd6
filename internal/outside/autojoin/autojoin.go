// Package autojoin finds servers from the strings that retry_join and servers take besides
// addresses: go-discover's, such as "provider=aws tag_key=role tag_value=server", and "exec=PROGRAM".
//
// It takes go-discover's keys and does not import it. That module's root package links every
// provider, and the SDKs of Amazon, Google and Azure alone would add tens of megabytes to the
// binary and minutes to a build, all to make one or two listing calls each. So those calls are
// made here, as each cloud documents them, with small libraries for signatures and OAuth.
//
// Invariants:
//   - Every key of a string takes effect or is refused by name, before the agent starts.
//   - Only the provider that a string names is contacted. Its metadata service is asked only for
//     what neither the string nor the environment gives.
//   - No error, and no JSON, holds a secret of a string or a credential that was got for it.
package autojoin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/internal/machine/hostenv"
)

// lookupTimeout bounds one query, with its credentials and all its pages.
const lookupTimeout = time.Minute

// ErrNotAddress refuses a query that comes through the API. Its caller must not be able to run a
// program on the agent's machine, or to use the machine's credentials.
var ErrNotAddress = errors.New("give an address; provider= and exec= work only in an agent's configuration")

// List holds addresses and queries, as a configuration gives them.
type List []string

// IsQuery reports whether an entry says how to find servers. No address has an equals sign, so a
// query with a mistake in it is never dialled, or logged, as an address.
func IsQuery(entry string) bool { return strings.Contains(entry, "=") }

// Addresses returns the entries that need no lookup.
func (l List) Addresses() []string { return slices.DeleteFunc(slices.Clone(l), IsQuery) }

// Queries returns the entries that need a lookup.
func (l List) Queries() List {
	return slices.DeleteFunc(slices.Clone(l), func(entry string) bool { return !IsQuery(entry) })
}

// Check reports what is wrong with the queries. It contacts nothing.
func (l List) Check() error {
	var errs []error
	for _, entry := range l.Queries() {
		if _, err := parse(entry); err != nil {
			errs = append(errs, fmt.Errorf("auto-join: %w", err))
		}
	}
	return errors.Join(errs...)
}

// MarshalJSON shows the list without its secrets.
func (l List) MarshalJSON() ([]byte, error) {
	shown := slices.Clone([]string(l))
	for i, entry := range shown {
		if !IsQuery(entry) {
			continue
		}
		shown[i] = hostenv.Redacted
		if q, err := parse(entry); err == nil {
			shown[i] = q.shown
		}
	}
	return json.Marshal(shown)
}

// Resolve returns the list's addresses and those that its queries find. An address may lack its
// port. The error names each query that failed or found nothing; the others' addresses come with it.
func (l List) Resolve(ctx context.Context) ([]string, error) {
	queries := l.Queries()
	found, errs := make([][]string, len(queries)), make([]error, len(queries))
	var lookups sync.WaitGroup
	for i, entry := range queries {
		lookups.Go(func() { found[i], errs[i] = resolve(ctx, entry) })
	}
	lookups.Wait()
	addrs := append(l.Addresses(), slices.Concat(found...)...)
	slices.Sort(addrs)
	return slices.Compact(addrs), errors.Join(errs...)
}

func resolve(ctx context.Context, entry string) ([]string, error) {
	q, err := parse(entry)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addrs, err := q.find(ctx, q)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", q.shown, q.explain(err))
	}
	addrs = slices.DeleteFunc(addrs, func(addr string) bool { return addr == "" })
	if len(addrs) == 0 {
		return nil, fmt.Errorf("%s: found no server", q.shown)
	}
	return addrs, nil
}
