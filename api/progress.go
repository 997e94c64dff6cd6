package api

import (
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// ProgressFilter picks jobs. What is left empty picks all.
type ProgressFilter struct {
	// Numbers are those of jobs, or of members of arrays.
	Numbers []uint64
	// JobID is in the client's namespace. A query with it blocks on that job alone.
	JobID string
	// User is an owner's name or account.
	User, Name string
	// Unfinished leaves out the jobs that have a result, and Since those that had it before then.
	Unfinished bool
	Since      time.Time
	// Steps has each member's steps listed too.
	Steps bool
}

// JobProgress lists jobs with the state of each member, in order of their numbers.
func (c *Client) JobProgress(f ProgressFilter) Query[[]*model.JobProgress] {
	numbers := make([]string, len(f.Numbers))
	for i, number := range f.Numbers {
		numbers[i] = strconv.FormatUint(number, 10)
	}
	route := V1("jobs", "progress").With("numbers", strings.Join(numbers, ",")).With("job", f.JobID).
		With("user", f.User).With("name", f.Name).With("unfinished", f.Unfinished).With("steps", f.Steps)
	if !f.Since.IsZero() {
		route = route.With("since", f.Since.UTC().Format(time.RFC3339))
	}
	return NewQuery[[]*model.JobProgress](c, route)
}

// NodeOccupancy lists the nodes with what they offer, and what is taken.
func (c *Client) NodeOccupancy() Query[[]*model.NodeOccupancy] {
	return NewQuery[[]*model.NodeOccupancy](c, V1("nodes", "occupancy"))
}
