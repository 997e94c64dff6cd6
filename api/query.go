package api

import (
	"context"
	"iter"
	"net/http"
	"reflect"
	"strconv"
	"time"
)

// Query is a read that has not been sent yet. Its methods return changed
// copies, so a query can be kept and sent many times.
type Query[T any] struct {
	client *Client
	route  Route
}

// NewQuery returns a read of a route whose reply is a T.
func NewQuery[T any](c *Client, route Route) Query[T] { return Query[T]{c, route} }

// With sets a query parameter, as [Route.With] does.
func (q Query[T]) With(name string, value any) Query[T] {
	return Query[T]{q.client, q.route.With(name, value)}
}

// Prefix narrows a list to the IDs that start with prefix.
func (q Query[T]) Prefix(prefix string) Query[T] { return q.With("prefix", prefix) }

// Filter narrows a list with an expression such as `Status == "running"`.
func (q Query[T]) Filter(expression string) Query[T] { return q.With("filter", expression) }

// Page asks for at most size rows, starting at the [Meta.NextToken] of the page before.
func (q Query[T]) Page(size int, token string) Query[T] {
	return q.With("per_page", size).With("next_token", token)
}

// Stale lets any server answer from what it has, even without a leader.
func (q Query[T]) Stale() Query[T] { return q.With("stale", true) }

// After makes the query block until its result is newer than index, or wait has
// passed. With a wait of zero the server chooses.
func (q Query[T]) After(index uint64, wait time.Duration) Query[T] {
	return q.With("index", index).With("wait", wait)
}

// Meta is what a server says about a result.
type Meta struct {
	// Index is the Raft index of the result, for [Query.After].
	Index uint64
	// NextToken is empty on the last page of a list.
	NextToken   string
	KnownLeader bool
	// LastContact is how long ago the server that answered heard from the leader.
	LastContact time.Duration
}

// Get sends the query.
func (q Query[T]) Get(ctx context.Context) (T, error) {
	result, _, err := q.Fetch(ctx)
	return result, err
}

// Fetch is [Query.Get] that also returns the result's [Meta].
func (q Query[T]) Fetch(ctx context.Context) (T, Meta, error) {
	result, header, err := exchange[T](ctx, q.client, http.MethodGet, q.route, nil)
	// Routes that are not backed by Raft send none of these.
	index, _ := strconv.ParseUint(header.Get("X-Nomad-Index"), 10, 64)
	contactMS, _ := strconv.Atoi(header.Get("X-Nomad-LastContact"))
	return result, Meta{
		Index:       index,
		NextToken:   header.Get("X-Nomad-NextToken"),
		KnownLeader: header.Get("X-Nomad-KnownLeader") == "true",
		LastContact: time.Duration(contactMS) * time.Millisecond,
	}, err
}

// pollInterval paces a watch of a route that cannot block.
const pollInterval = time.Second

// Watch yields the result now and again whenever it may have changed. Changes
// that follow each other closely can arrive as one. It goes on until the caller
// stops it or it yields an error, which it does when ctx ends.
func (q Query[T]) Watch(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var last T
		for seen := uint64(0); ; {
			began := time.Now()
			result, meta, err := q.After(seen, 0).Fetch(ctx)
			// The index stands still when the server's wait runs out, and on a route that cannot block.
			still := meta.Index == seen
			if news := err != nil || seen == 0 || !still || !reflect.DeepEqual(result, last); news && (!yield(result, err) || err != nil) {
				return
			}
			last, seen = result, meta.Index
			if still {
				select {
				case <-ctx.Done():
				case <-time.After(pollInterval - time.Since(began)):
				}
			}
		}
	}
}

// Until watches the query and returns the first result that done accepts. With
// an error it returns the last result that it saw.
func (q Query[T]) Until(ctx context.Context, done func(T) bool) (last T, _ error) {
	for result, err := range q.Watch(ctx) {
		if err != nil {
			return last, err
		}
		last = result
		if done(result) {
			break
		}
	}
	return last, nil
}
