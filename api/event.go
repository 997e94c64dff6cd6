package api

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"

	"github.com/caravan-scheduler/nomad/api/model"
)

// ErrStreamEnded is wrapped when a server ends an event stream: it is stopping,
// the token has lapsed, or the reader fell too far behind.
var ErrStreamEnded = errors.New("the event stream ended")

// Subscription says which events to read, of the client's namespace and of none.
type Subscription struct {
	// Topics are such as "Node" or "Allocation:web". None means all.
	Topics []string
	// Index is the first Raft index to read. The stream starts at the oldest that
	// the server has kept if that is later, and now if Index is yet to come.
	Index uint64
	// Exact refuses, with status 410, to start later than Index.
	Exact bool
}

// Events yields the events of one Raft entry at a time, until the caller stops
// it or it yields an error. To resume, subscribe from the last Index plus one.
func (c *Client) Events(ctx context.Context, s Subscription) iter.Seq2[model.Events, error] {
	route := V1("event", "stream")
	route.Params = url.Values{"topic": s.Topics}
	route = route.With("index", s.Index).With("exact", s.Exact)
	return func(yield func(model.Events, error) bool) {
		end := ErrStreamEnded
		for line, err := range Stream[model.Events](ctx, c, route) {
			switch {
			case err != nil:
				end = err
			case line.Error != "":
				end = fmt.Errorf("%w: %s", ErrStreamEnded, line.Error)
			case len(line.Events) > 0 && !yield(line, nil):
				return
			}
		}
		yield(model.Events{}, end)
	}
}
