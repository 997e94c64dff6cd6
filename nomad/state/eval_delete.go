package state

import (
	"fmt"
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
)

func init() { register[DeleteEvals]("eval-delete") }

// DeleteEvals deletes evaluations that the scheduler has finished with, and
// passes over the others. The result's Value is how many went.
type DeleteEvals struct {
	IDs []string
	// Each, if set, refuses the command unless every one can go.
	Each bool `cbor:",omitempty"`
}

func (c DeleteEvals) apply(tx *Txn) error {
	doomed := map[string]bool{}
	for _, id := range c.IDs {
		switch e := Evals.Get(tx, id); {
		case e != nil && !e.Open():
			doomed[id] = true
		case c.Each && e == nil:
			return fmt.Errorf("evaluation %q %w", id, ErrNotFound)
		case c.Each:
			return fmt.Errorf("%w: evaluation %s is still %s; stop job %q to end it", ErrInvalid, id, e.Status, e.JobID)
		}
	}
	for _, id := range c.IDs {
		collect(tx, Evals, id, func(_ Reader, e *model.Evaluation) bool { return doomed[e.ID] })
	}
	tx.result.Value = strconv.Itoa(len(doomed))
	return nil
}
